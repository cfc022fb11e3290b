"""The files and page of one fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

from harness.core.protocols import Arrays, Posterior, Values
from harness.report.findings import Finding, misfit
from harness.report.numbers import number
from harness.report.page import write_page
from harness.report.tables import readable, write_csv
from harness.runs.store import writing
from harness.toolkit.style import BLUE, COLOURS, RED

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


def _safe(name: str) -> str:
    """NetCDF reads a slash in a name as a folder."""
    return name.replace("/", "_")


def to_tree(draws: Arrays, chains: int, labels: dict[str, list[str]]) -> xr.DataTree:
    shaped = {name: value.reshape(chains, len(value) // chains, *value.shape[1:]) for name, value in draws.items()}
    shaped = {_safe(name): value for name, value in shaped.items()}
    coords = {f"{name}_dim_0": [str(label) for label in names] for name, names in labels.items() if name in shaped}
    return az.from_dict({"posterior": shaped}, coords=coords)


def posterior_table(draws: Arrays, posterior: Posterior, labels: dict[str, list[str]], truth: Values) -> pd.DataFrame:
    frames = []
    for name, value in draws.items():
        flat = value.reshape(len(value), -1).astype(float)
        if not flat.size:
            continue
        places = labels.get(name) or [",".join(map(str, place)) for place in np.ndindex(value.shape[1:])]
        if name in posterior.ess and value.ndim == 1:
            ess = posterior.ess[name]
        else:
            ess = az.ess(flat.T.reshape(flat.shape[1], posterior.chains, -1), chain_axis=1, draw_axis=2, method="mean")
        low, high = np.quantile(flat, [0.055, 0.945], axis=0)
        frame: dict[str, Any] = {"quantity": [f"{name}[{place}]" for place in places] if value.ndim > 1 else [name]}
        frame |= {"mean": flat.mean(axis=0), "sd": flat.std(axis=0, ddof=1), "q5.5": low, "q94.5": high, "ess": ess}
        if truth:
            known = np.ravel(truth.get(name, [])).astype(float)
            frame["truth"] = np.pad(known, (0, flat.shape[1] - len(known)), constant_values=np.nan)
        frames.append(pd.DataFrame(frame))
    return pd.concat(frames, ignore_index=True)


def fit_findings(posterior: Posterior, advice: list[str], check: pd.DataFrame, read: str) -> list[Finding]:
    found = [Finding("note", f"Read {read}.")] if read else []
    diagnostics = ", ".join(
        f"{name} {number(value)}" for name, value in posterior.diagnostics.items() if not np.isnan(value)
    )
    how = f"engine {posterior.engine}, at least {min(posterior.ess.values()):,.0f} effective draws, {diagnostics}"
    if posterior.flags:
        found.append(Finding("bad", f"Do not trust this fit: it is flagged for {', '.join(posterior.flags)} ({how})."))
    else:
        found.append(Finding("good", f"The fit passed its computational checks ({how})."))
    found += [Finding("bad", f"{line[0].upper()}{line[1:]}.") for line in advice]
    found += [misfit(row, "the data") for row in check.to_dict("records") if row["misfit"]]
    if read and check.empty:
        found.append(Finding("note", "The model cannot simulate data of this shape, so there is no predictive check."))
    if len(check) and not check["misfit"].any():
        found.append(
            Finding("good", f"Data simulated from the fit resemble the real data in all {len(check)} statistics.")
        )
    return found


def _finished(collection: Any) -> Any:
    figure = collection.viz["figure"].item()
    plt.close(figure)
    return figure


def _plotted(fit: Fit) -> Arrays:
    """The scalars, then the elements of short vectors, each as a variable of its own."""
    draws = [
        value.to_numpy().reshape(*value.shape[:2], value[0, 0].size)
        for value in fit.draws["posterior"].data_vars.values()
    ]
    sizes = np.array([value.shape[2] for value in draws for _ in range(value.shape[2])])
    columns = [value[:, :, place] for value in draws for place in range(value.shape[2])]
    chosen = [row for row in np.argsort(sizes, kind="stable")[:_MOST_PLOTTED] if sizes[row] <= _MOST_PLOTTED]
    return {_safe(fit.table["quantity"][row]): columns[row] for row in chosen}


def _forest(fit: Fit, plotted: xr.DataTree, names: list[str]) -> Any:
    options = {"figsize": (7, 0.9 + 0.35 * len(names)), "layout": "constrained"}
    collection = az.plot_forest(
        plotted, var_names=names, combined=True, ci_probs=(0.5, 0.89), ci_kind="eti", point_estimate="mean",
        labels=["__variable__"], backend="matplotlib", figure_kwargs=options,
    )  # fmt: skip
    figure = _finished(collection)
    if "truth" in fit.table:
        truth = dict(zip(map(_safe, fit.table["quantity"]), fit.table["truth"], strict=True))
        heights = [float(collection.aes["y"][name]) for name in names]
        figure.axes[-1].plot([truth.get(name, np.nan) for name in names], heights, "x", color=RED, zorder=5)
    return figure


def _figures(fit: Fit) -> Iterator[tuple[str, tuple[str, Any]]]:
    if not (draws := _plotted(fit)):
        return
    plotted, names = az.from_dict({"posterior": draws}), list(draws)
    # One quantity on a far larger scale, such as richness, would flatten the rest.
    reach = {name: float(abs(draws[name]).mean()) for name in names}
    alike = [name for name in names if reach[name] <= 20 * np.median(list(reach.values()))]
    with plt.rc_context({"axes.prop_cycle": plt.cycler(color=[BLUE, *COLOURS[1:]])}):
        caption = "Means with 50% and 89% intervals" + ("; crosses mark the truth." if "truth" in fit.table else ".")
        yield "forest", (caption, _forest(fit, plotted, alike or names))
        options = {"figsize": (11, 1.8 * -(-len(names) // 4)), "layout": "constrained"}
        first = plotted.isel(draw=slice(1000))
        traces = az.plot_trace(first, var_names=names, backend="matplotlib", col_wrap=4, figure_kwargs=options)
        yield ("traces", ("The first draws in order. Each should look like noise, without drift.", _finished(traces)))


def write_fit(fit: Fit, about: dict[str, Any], own_figures: Callable[[], dict[str, tuple[str, Any]]]) -> None:
    write_csv(fit.folder / "posterior.csv", fit.table)
    with writing(fit.folder / "posterior.nc") as temporary:
        fit.draws.to_netcdf(temporary, engine="h5netcdf")
    if len(fit.check):
        write_csv(fit.folder / "check.csv", fit.check)
    explained = "Each statistic of the real data, against datasets simulated from the fit. A small p marks a misfit."
    tables = [
        ("Posterior", "The 89% interval runs from q5.5 to q94.5; ess counts effective draws.", readable(fit.table)),
        ("Posterior predictive check", explained, readable(fit.check)),
    ]
    write_page(fit.folder, about, fit.findings, tables, lambda: [*_figures(fit), *own_figures().items()])
