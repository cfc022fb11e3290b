"""Fit several formulas to one survey, and rank them by leave-one-out cross-validation."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import arviz as az
import pandas as pd

from harness.config.overrides import within
from harness.config.study import Point, Study
from harness.core.records import short_hash
from harness.errors import InputError
from harness.fitting import fit_data
from harness.report.fit import Fit
from harness.report.page import write_page
from harness.report.results import Finding
from harness.report.tables import write_csv
from harness.runs.folders import OUTPUTS, require_ours
from harness.runs.jobs import make_jobs
from harness.runs.manifest import Heading
from harness.runs.store import locked, versions

FORMULAS = ("model.occurrence", "model.detection")
_CLEAR = 4  # a smaller difference in elpd is slight, and its standard error unreliable (Sivula et al. 2020)
_EXPLAINED = (
    "elpd scores how well each site is predicted from all the others, so higher is better. p is the effective number "
    "of parameters. elpd_diff is the shortfall from the best model, with the standard error dse. high_k counts the "
    "sites whose Pareto k is too high for their part of the score to be trusted. Each fit has its own report."
)


@dataclass(frozen=True)
class Comparison:
    folder: Path
    table: pd.DataFrame
    """As in loo.csv: a row per fit, the best first."""
    findings: list[Finding]


def _with_formula(point: Point) -> Point:
    """A model that is given no formula at all keeps no pointwise log-likelihood."""
    cell = point.cell.as_observed()
    model = cell.model.model_copy(update={"occurrence": getattr(cell.model, "occurrence", None) or "1"})
    return replace(point, cell=cell.model_copy(update={"model": model}))


def _loo(fit: Fit) -> Any:
    sizes = fit.draws["log_likelihood"].sizes
    efficiency = min(fit.table["ess"].median() / (sizes["chain"] * sizes["draw"]), 1)
    with warnings.catch_warnings(action="ignore"):  # the findings give its warnings
        return az.loo(fit.draws, pointwise=True, reff=efficiency)


def _problems(name: str, fit: Fit, loo: Any) -> list[Finding]:
    found = [Finding("bad", f"{name}: {finding.text}") for finding in fit.findings if finding.tone == "bad"]
    k = loo.pareto_k.to_series()
    if len(high := k[~(k <= loo.good_k)].sort_values(ascending=False)):
        text = f"{name}: Pareto k is above {loo.good_k:.2f} at {len(high)} of {len(k)} sites, most at {high.index[0]}"
        found.append(Finding("bad", f"{text} ({high.iloc[0]:.2f}), so its elpd may be too high."))
    return found


def _verdict(table: pd.DataFrame, is_doubtful: bool) -> Finding:
    best, others = table.index[0], table.iloc[1:]
    close = others.index[others["elpd_diff"] < (2 * others["dse"]).clip(lower=_CLEAR)]
    text = f"{best} predicts best" + (f", but not clearly better than {'; '.join(close)}." if len(close) else ".")
    return Finding("answer", text + " Weigh that against the warnings above." * is_doubtful)


def compare_fits(study: Study) -> Comparison:
    swept = study.points[0].labels.keys() & FORMULAS
    if not swept or not all(any(within(axis, key) for key in (*FORMULAS, "priors")) for axis in study.axes):
        raise InputError(f"fit compares only formulas and their priors; give one value for {', '.join(study.axes)}")
    if study.run.dry_run:
        raise InputError("dry_run: reads the data of one model; give one value for each formula")
    jobs = make_jobs([_with_formula(point) for point in study.points], simulates=False)
    folder = Path(study.run.output or OUTPUTS / f"compare-{study.name}-{short_hash([job.id for job in jobs])[:8]}")
    require_ours(folder, "loo.csv")
    loos, rows, problems = {}, {}, []
    with locked(folder):
        for job in jobs:
            name = ", ".join(f"{key.removeprefix('model.')}={value}" for key, value in job.labels.items())
            run = study.run.model_copy(update={"output": str(folder / f"fit-{job.id[:8]}")})
            fit = fit_data(replace(study, run=run), job)
            if "log_likelihood" not in fit.draws:
                raise InputError(f"model: {name} gives no pointwise log-likelihood, so it cannot be compared")
            loos[name] = loo = _loo(fit)
            high_k = int((~(loo.pareto_k <= loo.good_k)).sum())
            rows[name] = job.labels | {"elpd": loo.elpd, "se": loo.se, "p": loo.p, "high_k": high_k}
            rows[name]["folder"] = fit.folder.name
            problems += _problems(name, fit, loo)
        table = pd.DataFrame.from_dict(rows, orient="index").sort_values("elpd", ascending=False)
        gaps = pd.DataFrame({name: (loos[table.index[0]].elpd_i - loo.elpd_i).values for name, loo in loos.items()})
        table.insert(len(table.columns) - 2, "elpd_diff", gaps.sum())
        table.insert(len(table.columns) - 2, "dse", gaps.std(ddof=0) * len(gaps) ** 0.5)
        findings, table = [*problems, _verdict(table, bool(problems))], table.reset_index(drop=True)
        write_csv(folder / "loo.csv", table)
        described = jobs[0].cell.data.path or ""
        about = Heading(name=f"Fits of {study.name}", description=described, command=study.command, versions=versions())
        write_page(folder, about, findings, [("PSIS-LOO", _EXPLAINED, table)], lambda: ())
    return Comparison(folder, table, findings)
