"""A gate's file, as the cells that it runs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from harness.config.files import find_study, read_yaml, suggest
from harness.config.hydra_keys import without_hydra_keys
from harness.config.overrides import within
from harness.config.study import Study, command_line, compose_study, validate
from harness.core.schema import Count, Level, Section, Text
from harness.errors import InputError
from harness.gate.withdraw import note_folder, withdraw_verdict

MIN_REPLICATES = 50


class GateSettings(Section):
    description: str = ""
    checks: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    baseline: str | None = None
    false_alarm_rate: Annotated[Level, Field(le=0.05)] = 0.001
    max_failed: Level = 0.005
    max_flagged: Level = 0.02
    retest_factor: Count = 4
    baseline_factor: Count = 4
    update: bool = False
    only: Text | None = None


@dataclass(frozen=True)
class GatePlan:
    settings: GateSettings
    study: Study
    """Its cells are labelled by `check`."""
    baseline: Path | None
    all_cells: int
    """How many cells share the false-alarm rate, those that `only` leaves out included."""


def plan_gate(settings: Mapping[str, Any]) -> GatePlan:
    """A file with `checks` is a gate; any other study is gated as it stands."""
    overrides = without_hydra_keys(dict(settings), "grid" in settings)
    name = str(overrides.pop("study", None) or "gate")
    withdraw_verdict(name, overrides.get("output"))
    path = find_study(name)
    file = read_yaml(path)
    if "checks" not in file:
        file = {"description": file.get("description", ""), "checks": {path.stem: {"study": str(path)}}}
    own = {key: overrides.pop(key) for key in GateSettings.model_fields if key in overrides}
    gate = validate(GateSettings, file | own)
    for key in ("level", "dry_run"):
        if any(key in layer for layer in (overrides, *gate.checks.values())):
            raise InputError(f"{key}: has no effect on a gate")
    if gate.only is not None and (gate.update or gate.only not in gate.checks):
        problem = "update=true writes the whole baseline" if gate.update else suggest(gate.only, gate.checks)
        raise InputError(f"only: cannot run just {gate.only!r}; {problem}")

    points, all_cells, running = [], 0, dict[str, Any]()
    for check, base in gate.checks.items():
        selected = gate.only in (None, check)
        beside = [path.parent / f"{base['study']}{suffix}" for suffix in (".yaml", ".yml") if "study" in base]
        if found := next(filter(Path.is_file, beside), None):
            base = base | {"study": str(found)}
        study = compose_study(overrides if selected else {}, base)
        # One gate has one way of running, whichever check sets it.
        for key in ("n_jobs", "backend", "output"):
            is_set = any(within(given, key) for given in base) and not any(within(given, key) for given in overrides)
            if is_set and running.setdefault(key, getattr(study.run, key)) != getattr(study.run, key):
                raise InputError(f"{key}: the checks of a gate cannot differ in it")
        all_cells += len(study.points)
        if not selected:
            continue
        run = study.run
        varying = [axis for axis in study.axes if len({point.labels[axis] for point in study.points}) > 1]
        for point in study.points:
            if point.cell.replicates < MIN_REPLICATES:
                raise InputError(f"replicates: a gate needs at least {MIN_REPLICATES}, and {check} has fewer")
            label = " ".join([check, *(f"{axis}={point.labels[axis]}" for axis in varying)])
            points.append(replace(point, labels={"check": label}))

    run = run.model_copy(update=running | {"description": gate.description, "level": gate.false_alarm_rate})
    if run.output and "output" not in overrides:
        note_folder(name, Path(run.output))
    whole = replace(study, name=path.stem, points=points, axes=["check"], pinned={}, run=run)
    baseline = path.with_suffix(".baseline.json")
    if gate.baseline is not None:
        baseline = Path(gate.baseline) if "baseline" in own else path.parent / gate.baseline
    needed = gate.baseline is not None or gate.update or any(not point.cell.calibrates for point in points)
    return GatePlan(
        gate, replace(whole, command=command_line(settings, "gate")), baseline if needed else None, all_cells
    )
