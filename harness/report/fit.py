"""The files and page of one fit."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.rcsetup import cycler

from harness.core.protocols import Figures
from harness.core.records import Arrays
from harness.report.findings import misfit
from harness.report.numbers import number
from harness.report.page import write_page
from harness.report.results import Finding, findings_html
from harness.report.tables import write_csv
from harness.runs.manifest import Heading
from harness.runs.single import SingleFit, misfits_of
from harness.runs.store import writing
from harness.scoring.replicate import effective_draws
from harness.scoring.scores import interval_ends
from harness.toolkit.style import BLUE, COLOURS, RED, panels

_MOST_PLOTTED = 12


@dataclass(frozen=True)
class Fit:
    folder: Path
    table: pd.DataFrame
    """As in posterior.csv."""
    draws: xr.DataTree
    """As in posterior.nc."""
    check: pd.DataFrame
    """The posterior predictive check."""
    findings: list[Finding]
    dataset: Arrays

    def _repr_html_(self) -> str:
        return findings_html(self.findings, self.folder) + self.table.head(20).to_html(index=False).replace(
            "$", "<span>$</span>"
        )


def _safe(name: str) -> str:
    """NetCDF reads a slash in a name as a folder."""
    return name.replace("/", "_")


def _named_dims(single: SingleFit) -> tuple[dict[str, tuple[str, ...]], dict[str, list[str]]]:
    """The dims of each quantity that has them, and the names along those dims, wherever the lengths agree."""
    coords = single.model.coords(single.dataset)
    dims, lengths = {}, {dim: len(names) for dim, names in coords.items()}
    for name, quantity in single.model.quantities.items():
        shape = single.draws[name].shape[1:] if name in single.draws else ()
        if len(shape) == len(quantity.dims) > 0 and shape == tuple(
            map(lengths.setdefault, quantity.dims, shape, strict=True)
        ):
            dims[name] = quantity.dims
    return dims, {dim: list(map(str, names)) for dim, names in coords.items()}


def to_tree(single: SingleFit) -> xr.DataTree:
    (dims, coords), chains = _named_dims(single), single.posterior.chains
    shaped = {_safe(name): v.reshape(chains, len(v) // chains, *v.shape[1:]) for name, v in single.draws.items()}
    if not shaped:
        return xr.DataTree.from_dict({"posterior": xr.Dataset()})
    pointwise = {f"by_{dim}": value.reshape(chains, -1, value.shape[1]) for dim, value in single.pointwise.items()}
    dims |= {f"by_{dim}": (dim,) for dim in single.pointwise}
    groups = {"posterior": shaped} | ({"log_likelihood": pointwise} if pointwise else {})
    return az.from_dict(groups, coords=coords, dims={_safe(name): list(own) for name, own in dims.items()})


def posterior_table(single: SingleFit) -> pd.DataFrame:
    (dims, coords), posterior, truth, frames = _named_dims(single), single.posterior, single.truth, []
    for name, value in single.draws.items():
        flat = value.reshape(len(value), -1).astype(float)
        if not flat.size:
            continue
        labels = coords.get(dims[name][0]) if name in dims and value.ndim == 2 else None
        places = labels or [",".join(map(str, place)) for place in np.ndindex(value.shape[1:])]
        if name in posterior.ess and value.ndim == 1:
            ess = posterior.ess[name]
        else:
            ess = az.ess(flat.T.reshape(flat.shape[1], posterior.chains, -1), chain_axis=1, draw_axis=2, method="mean")
        _, low, _, _, high, _ = interval_ends(np.sort(flat.T), effective_draws(name, len(flat), posterior))
        frame: dict[str, Any] = {"quantity": [f"{name}[{place}]" for place in places] if value.ndim > 1 else [name]}
        frame |= {"mean": flat.mean(axis=0), "sd": flat.std(axis=0, ddof=1), "q5.5": low, "q94.5": high, "ess": ess}
        if truth:
            known = np.ravel(truth.get(name, [])).astype(float)
            frame["truth"] = np.pad(known, (0, flat.shape[1] - len(known)), constant_values=np.nan)
        frames.append(pd.DataFrame(frame))
    for name, (value, se, ends) in posterior.estimates.items():
        names = [f"{name}[{','.join(map(str, place))}]" if place else name for place in np.ndindex(value.shape)]
        _, low, _, _, high, _ = ends.reshape(len(ends), -1)
        frame = {"quantity": names, "mean": value.ravel(), "sd": se.ravel(), "q5.5": low, "q94.5": high, "ess": np.nan}
        frames.append(pd.DataFrame(frame | ({"truth": np.ravel(truth[name])} if name in truth else {})))
    return pd.concat(frames, ignore_index=True)


def fit_findings(single: SingleFit, check: pd.DataFrame, read: str) -> list[Finding]:
    posterior = single.posterior
    found = [Finding("note", read)] if read else []
    diagnostics = ", ".join(
        f"{name} {number(value)}" for name, value in posterior.diagnostics.items() if not np.isnan(value)
    )
    ess = f"at least {min(posterior.ess.values()):,.0f} effective draws" if posterior.ess else ""
    how = ", ".join(filter(None, (f"engine {posterior.engine}", ess, diagnostics)))
    if posterior.flags:
        found.append(Finding("bad", f"Do not trust this fit: it is flagged for {', '.join(posterior.flags)} ({how})."))
    elif not posterior.ess:
        found.append(Finding("note", f"This fitter has no checks of its accuracy ({how}); a study can judge it."))
    else:
        found.append(Finding("good", f"The fit passed its computational checks ({how})."))
    found += [Finding("bad", f"{line[0].upper()}{line[1:]}.") for line in map(str, single.advice)]
    found += [misfit(one, "the data") for one in misfits_of(check)]
    if read and check.empty and single.draws:
        found.append(Finding("note", "The model cannot simulate data of this shape, so there is no predictive check."))
    if len(check) and not check["misfit"].any():
        found.append(
            Finding("good", f"Data simulated from the fit resemble the real data in all {len(check)} statistics.")
        )
    return found


def _figures(fit: Fit) -> Figures:
    """Of the scalars, then of the elements of short vectors."""
    draws = [v.to_numpy().reshape(*v.shape[:2], v[0, 0].size) for v in fit.draws["posterior"].data_vars.values()]
    columns = [(value.shape[2], value[:, :, place]) for value in draws for place in range(value.shape[2])]
    rows = fit.table.head(len(columns)).assign(size=[size for size, _ in columns]).query(f"size <= {_MOST_PLOTTED}")
    rows = rows.sort_values("size", kind="stable").head(_MOST_PLOTTED)
    if rows.empty:
        return {}
    traces, grid = panels(len(rows), 4, (2.75, 1.8))
    for axes, (index, name) in zip(grid, rows["quantity"].items(), strict=True):
        axes.set(title=name[:36], prop_cycle=cycler(color=COLOURS))
        axes.plot(columns[index][1][:, :1000].T, linewidth=0.5, rasterized=True)
    # One quantity on a far larger scale, such as richness, would flatten the rest.
    reach = rows["mean"].abs() + rows["sd"]
    rows = rows[~(reach > 20 * reach.median())][::-1]
    forest, (axes,) = panels(1, size=(7, 0.4 + 0.35 * len(rows)))
    axes.hlines(rows["quantity"], rows["q5.5"], rows["q94.5"], color=BLUE)
    axes.plot(rows["mean"], rows["quantity"], "o", color=BLUE)
    axes.plot(rows.get("truth", rows["mean"] * np.nan), rows["quantity"], "x", color=RED)
    return {
        "forest": ("Means with 89% intervals" + ("; crosses mark the truth." if "truth" in rows else "."), forest),
        "traces": ("The first draws in order. Each should look like noise, without drift.", traces),
    }


def write_fit(fit: Fit, about: Heading, own_figures: Callable[[], Figures]) -> None:
    write_csv(fit.folder / "posterior.csv", fit.table)
    with writing(fit.folder / "posterior.nc") as temporary:
        fit.draws.to_netcdf(temporary, engine="h5netcdf")
    if len(fit.check):
        write_csv(fit.folder / "check.csv", fit.check)
    explained = "Each statistic of the real data, against datasets simulated from the fit. A small p marks a misfit."
    tables = [
        ("Posterior", "The 89% interval runs from q5.5 to q94.5; ess counts effective draws.", fit.table),
        ("Posterior predictive check", explained, fit.check),
    ]

    def figures() -> list[tuple[str, Any]]:
        return sorted((_figures(fit) | own_figures()).items(), key=lambda named: named[0] == "traces")

    write_page(fit.folder, about, fit.findings, tables, figures)
