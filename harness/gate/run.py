"""Run a gate. Every run simulates afresh, into a folder of its own."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.config.study import Point
from harness.errors import InputError, RunError
from harness.gate.baseline import Recorded, read_baseline, write_baseline
from harness.gate.plan import GatePlan
from harness.gate.verdict import Verdict, gate_findings, write_verdict
from harness.gate.withdraw import default_folder, withdraw_verdict
from harness.report.diagnosis import diagnose
from harness.report.results import Finding
from harness.report.study import study_figures, write_report
from harness.report.summary import by_quantity, read_results
from harness.runs.folders import require_ours
from harness.runs.jobs import Job, make_jobs
from harness.runs.store import CellStore, locked
from harness.runs.study import run_study
from harness.scoring import data_use
from harness.scoring.calibration import is_ranked, why_untestable
from harness.scoring.gating import (
    Check,
    calibration_check,
    decide,
    enough_finished,
    moments,
    rate_check,
    recovery_checks,
)

# Added to the seed, so that no stage shares a dataset with another.
_STAGES = {"first": 0, "retest": 2**40, "baseline": 2**41}


def _run_stage(
    plan: GatePlan, points: list[Point], stage: str, factor: int, runs: Path
) -> Iterator[tuple[Job, pd.DataFrame]]:
    def staged(point: Point) -> Point:
        changes = {"seed": point.cell.seed + _STAGES[stage], "replicates": point.cell.replicates * factor}
        source = point.source and point.source.model_copy(update=changes)
        return replace(point, cell=point.cell.model_copy(update=changes), source=source)

    jobs = make_jobs(list(map(staged, points)))
    run_study(plan.study, jobs, runs / stage)
    for job in jobs:
        yield job, CellStore(runs / stage, job.id).read(job.cell.replicates)


def _testable(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {name: scores for name, scores in by_quantity(rows).items() if not why_untestable(scores)}


def _checks(plan: GatePlan, job: Job, rows: pd.DataFrame, baseline: dict[str, Recorded]) -> list[Check]:
    cell, fits, wanted = job.labels["check"], rows.drop_duplicates("replicate"), job.cell.replicates
    finished = fits[fits["status"] == "ok"]
    if not enough_finished(len(finished), wanted, plan.settings.max_failed):
        reason = fits["reason"][fits["status"] != "ok"].mode().iloc[0]
        return [Check(cell, "fits", "finished", 0.0, f"only {len(finished)} of {wanted} ({reason})")]
    checks = [
        rate_check(cell, "failed", wanted - len(finished), wanted, plan.settings.max_failed),
        rate_check(cell, "flagged", int((finished["flags"] != "").sum()), len(finished), plan.settings.max_flagged),
    ]
    quantities = _testable(rows)
    if job.cell.calibrates:
        ranks = {name: scores["rank"].to_numpy() for name, scores in quantities.items() if is_ranked(scores)}
        if not ranks:
            return [*checks, Check(cell, "fits", "ranked", 0.0, "no quantity could be ranked, so nothing was tested")]
        if use := data_use.data_use(ranks, dict(finished.items()), wanted - len(finished)):
            checks.append(Check(cell, "fits", data_use.NAME, use.p_value, use.reading if use.p_value < 0.01 else ""))
        return checks + [calibration_check(cell, name, own) for name, own in ranks.items()]
    for name, recorded in baseline[cell].items():
        checks += recovery_checks(cell, name, quantities.get(name), recorded)
    return checks


def _update(plan: GatePlan, path: Path, folder: Path, runs: Path) -> Verdict:
    points = [point for point in plan.study.points if not point.cell.calibrates]
    jobs, recorded = [], {}
    for job, rows in _run_stage(plan, points, "baseline", plan.settings.baseline_factor, runs) if points else ():
        name = job.labels["check"]
        finished = rows["replicate"][rows["status"] == "ok"].nunique()
        if not enough_finished(finished, job.cell.replicates, plan.settings.max_failed):
            raise RunError(
                f"too few fits of {name} finished to make a baseline; see: python -m harness report {runs}/baseline"
            )
        jobs.append(job)
        recorded[name] = {quantity: moments(scores) for quantity, scores in _testable(rows).items()}
    write_baseline(path, jobs, recorded)
    return Verdict(
        folder, [], [Finding("note", f"Wrote the baseline of {len(jobs)} recovery cells to {path}. Commit it.")]
    )


def carry_out(plan: GatePlan, report: bool = True) -> Verdict:
    study, settings = plan.study, plan.settings
    folder = Path(study.run.output) if study.run.output else default_folder(study.name)
    require_ours(folder, "runs")
    if (folder / "cells").exists():
        raise InputError(f"output: {folder} holds a study; choose another folder")
    with locked(folder):
        withdraw_verdict(None, folder)
        recovering = [job for job in make_jobs(study.points) if not job.cell.calibrates]
        baseline = read_baseline(plan.baseline, recovering) if plan.baseline and not settings.update else {}
        (folder / "runs").mkdir(exist_ok=True)
        runs = (
            folder / "runs" / Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=folder / "runs")).name
        )
        if plan.baseline and settings.update:
            return _update(plan, plan.baseline, folder, runs)

        def run_checks(stage: str, factor: int, cells: list[str] | None = None) -> list[Check]:
            points = [point for point in study.points if cells is None or point.labels["check"] in cells]
            done = _run_stage(plan, points, stage, factor, runs)
            return [check for job, rows in done for check in _checks(plan, job, rows, baseline)]

        checks = decide(
            run_checks("first", 1),
            lambda cells: run_checks("retest", settings.retest_factor, cells),
            settings.false_alarm_rate,
            plan.all_cells,
        )
        first, (heading, *failures) = read_results(runs / "first"), gate_findings(checks, settings.false_alarm_rate)
        # Where to look comes early, since the terminal shows only the first findings.
        verdict = Verdict(
            folder, checks, [heading, *failures[:3], *(diagnose(first) if failures else ()), *failures[3:]]
        )
        write_verdict(verdict)
        if report:
            explained = f"Each check, worst first. What follows is the first stage, whose fits are in {runs / 'first'}."
            shown = replace(first, folder=folder)
            write_report(shown, verdict.findings, [("Checks", explained, verdict.table)], lambda: study_figures(first))
        return verdict
