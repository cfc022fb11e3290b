"""Find the smallest design that meets a target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from harness.config.files import suggest
from harness.config.overrides import flatten
from harness.config.study import Study, command_line, compose_study, validate
from harness.core.schema import Count, Positive, Section
from harness.errors import InputError, RunError
from harness.report.findings import fit_problems
from harness.report.numbers import number
from harness.report.plan_figure import plan_figure
from harness.report.results import Finding, Results, findings_html
from harness.report.study import write_report
from harness.report.summary import by_quantity, read_results
from harness.report.tables import write_csv
from harness.runs.folders import choose_folder
from harness.runs.jobs import make_jobs
from harness.runs.store import CellStore, locked
from harness.runs.study import Pilots, run_study
from harness.scoring.measures import ROOT_MEANS, SCORE_OF

_SEARCH_REPLICATES = 100
_SPREAD = np.array([0.7, 0.85, 1.0, 1.18, 1.4])


class Target(Section):
    quantity: str
    measure: Literal["power", "power_95", "width_89", "rmse"]
    value: Positive
    key: str
    min: Count = 2
    max: Count = 5000


class _Settings(Section):
    target: Target


@dataclass(frozen=True)
class Answer:
    folder: Path
    size: int
    """The estimate of the smallest size that meets the target."""
    low: int
    high: int
    """With `low`, a 95% Monte Carlo interval for it."""
    findings: list[Finding]

    def _repr_html_(self) -> str:
        return findings_html(self.findings, self.folder)


def _margin(target: Target, means: np.ndarray) -> np.ndarray:
    """How far a mean score is past the target, on a scale where that is near linear in log size."""
    if target.measure.startswith("power"):
        return ndtri(np.clip(means, 0.001, 0.999)) - ndtri(target.value)
    return np.log(target.value) - np.log(means) / (2 if target.measure in ROOT_MEANS else 1)


def _bracket(target: Target, start: int, margin_at: Callable[[int], float]) -> float:
    """Double or halve until the target is crossed; give the crossing, or the limit that was reached."""
    size = min(max(start, target.min), target.max)
    margin = margin_at(size)
    while True:
        other = max(size // 2, target.min) if margin > 0 else min(size * 2, target.max)
        if other == size:
            return size
        other_margin = margin_at(other)
        if (other_margin > 0) != (margin > 0):
            return size * (other / size) ** (margin / (margin - other_margin))
        size, margin = other, other_margin


def _lines(target: Target, sizes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The slopes and intercepts of the margin against log size: for the data, then for 1,000 bootstrap samples."""
    rng, count = np.random.default_rng(0), scores.shape[1]
    # Replicates share random numbers across sizes, so they are resampled whole.
    means = [np.nanmean(scores[:, rng.integers(count, size=count)], axis=1) for _ in range(1000)]
    return np.polyfit(np.log(sizes), _margin(target, np.array([np.nanmean(scores, axis=1), *means])).T, 1)


def _crossings(sizes: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Where each line meets the target."""
    slopes, intercepts = lines
    flat = np.where(slopes * np.log(sizes).mean() + intercepts > 0, 0.0, np.inf)
    with np.errstate(all="ignore"):
        return np.where(slopes > 1e-9, np.exp(-intercepts / slopes), flat)


def _report(target: Target, results: Results, lines: np.ndarray, crossings: np.ndarray, settled: bool) -> Answer:
    rows = results.summary[results.summary["quantity"] == target.quantity].set_index(target.key)
    measured = rows[[target.measure, f"{target.measure}_mcse"]].set_axis(["value", "error"], axis=1)
    unit, is_power = results.about.units.get(target.key), target.measure.startswith("power")
    name, note = {"rmse": "typical error (RMSE)", "width_89": "89% interval width"}.get(target.measure, "power"), ""
    if is_power and rows["truth"].isna().any():
        name = "assurance"
        note = f" Assurance is power averaged over the values that {target.quantity} may have; here it is not fixed."
    shown = "{:.0%}".format if is_power else number
    wanted = f"{name} of {'at least' if is_power else 'at most'} {shown(target.value)} for {target.quantity}"
    wanted = ("an " if name.startswith(("a", "8")) else "a ") + wanted
    wanted += " with 95% intervals" if target.measure == "power_95" else ""

    def sized(size: int) -> str:
        return f"{size:,} {unit}" if unit else f"{target.key}={size}"

    grid = np.geomspace(measured.index.min(), measured.index.max(), 50)
    margins = np.log(grid)[:, None] * lines[0] + lines[1]
    curves = ndtr(margins + ndtri(target.value)) if is_power else target.value * np.exp(-margins)
    low, high = np.quantile(curves[:, 1:], [0.025, 0.975], axis=1)
    fitted = pd.DataFrame({"low": low, "value": curves[:, 0], "high": high}, grid)
    problems = [finding for finding in fit_problems(results) if finding.tone == "bad"]

    def write(text: str, *crossing: int) -> None:
        labels = unit or target.key, f"{name} for {target.quantity}"
        figure = partial(plan_figure, measured, fitted, target.value, crossing, labels)
        write_report(results, [*problems, Finding("answer", text + note)], figures=lambda: [("headline", figure())])

    if crossings[0] > target.max or not settled:
        last, reached = int(measured.index[-1]), shown(float(measured["value"].iloc[-1]))
        text = f"No size up to {sized(last)} gives {wanted}: there it is {reached} (target.max is {target.max})."
        text += f" Its truth may be near zero, where no size is enough; fix truth.{target.quantity} instead." * bool(
            note
        )
        write(text)
        raise RunError(f"{text} See {results.folder / 'report.html'}")
    ends = np.quantile(crossings[1:].clip(target.min, 10 * target.max), [0.025, 0.975])
    size, low, high = (int(np.ceil(value)) for value in (max(crossings[0], target.min), *ends))
    text = f"To reach {wanted}, you need about {sized(size)} (95% Monte Carlo interval {low} to {high})."
    write(
        text + (" Do not rely on it, for the reasons above." if problems else f" To be safe, plan for {high}."),
        size,
        low,
        high,
    )
    write_csv(
        results.folder / "answer.csv", pd.DataFrame([target.model_dump() | {"size": size, "low": low, "high": high}])
    )
    return Answer(results.folder, size, low, high, results.findings)


def _read_target(settings: dict[str, Any]) -> Target:
    given = {key.removeprefix("target."): settings.pop(key) for key in list(settings) if key.startswith("target.")}
    target = validate(_Settings, {"target": given}).target
    if target.measure.startswith("power") and not 0.2 <= target.value <= 0.99:
        raise InputError("target.value: a power must lie between 0.2 and 0.99")
    if target.min >= target.max or not target.key.startswith("design."):
        raise InputError("target.key: name a size under design, such as design.num_pairs, with target.min < target.max")
    return target


def find_size(given: Mapping[str, Any], pilots: Pilots | None = None) -> Answer:
    settings, pilots = flatten(given), {} if pilots is None else pilots
    target = _read_target(settings)
    start = settings.pop(target.key, None)

    def study_at(sizes: list[int], **changes: Any) -> Study:
        study = compose_study(settings | changes | {"grid": {target.key: sizes}}, {"replicates": 1000})
        if len(study.points) != len(sizes) or study.points[0].cell.calibrates:
            raise InputError(
                f"study: plan needs one recovery cell; pin every axis but {target.key} ({', '.join(study.axes)})"
            )
        if study.run.dry_run:
            raise InputError("dry_run: has no effect on plan")
        return replace(study, name=f"plan-{study.name}", command=command_line(given, "plan"))

    study = study_at([target.min, target.max])
    folder = choose_folder(study, make_jobs(study.points))

    def scores_at(sizes: list[int], **changes: Any) -> np.ndarray:
        study = study_at(sizes, **changes)
        jobs = make_jobs(study.points)
        run_study(study, jobs, folder, pilots)
        scores = np.full((len(jobs), jobs[0].cell.replicates), np.nan)
        for row, job in zip(scores, jobs, strict=True):
            stored = CellStore(folder, job.id).read(len(row))
            quantities = by_quantity(stored)
            if not quantities:
                raise RunError(f"every fit failed at {job.labels}: {stored['reason'].iloc[0]}")
            if target.quantity not in quantities:
                raise InputError(
                    f"target.quantity: no quantity {target.quantity!r}; {suggest(target.quantity, quantities)}"
                )
            own = quantities[target.quantity]
            row[own["replicate"]] = own[SCORE_OF[target.measure]]
            if np.isnan(row).all():
                raise InputError(f"target.measure: {target.quantity} has no {target.measure}")
        return scores

    with locked(folder):
        quick = min(_SEARCH_REPLICATES, study.points[0].cell.replicates)
        guess = _bracket(
            target, start or 50, lambda n: float(_margin(target, np.nanmean(scores_at([n], replicates=quick))))
        )
        for _ in range(4):
            near = np.concatenate([np.rint(guess * _SPREAD), np.rint(guess) + np.array([-1, 1]) * (guess < 8)])
            sizes = np.unique(near.clip(target.min, target.max)).astype(int)
            lines = _lines(target, sizes, scores_at(sizes.tolist()))
            crossings = _crossings(sizes, lines)
            previous, guess = (
                guess,
                float(np.clip(crossings[0], max(guess / 3, target.min), min(guess * 3, target.max))),
            )
            if settled := sizes[0] <= crossings[0] <= sizes[-1] or guess == previous:
                break
        return _report(target, read_results(folder), lines, crossings, bool(settled))
