"""The committed record of what recovery should look like."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from harness.errors import InputError
from harness.runs.folders import differences
from harness.runs.jobs import Job
from harness.runs.manifest import Stored, read_json
from harness.runs.store import write_text
from harness.scoring.gating import GATED_MEASURES, Moments

Recorded = dict[str, dict[str, Moments]]
"""By quantity, then by measure."""
_UNDER_TEST = ("seed", "engine", "libraries", "model.family", "model.latent", "model.simulator", "model.fitter")


class _Cell(Stored):
    design: dict[str, Any]
    mean_sd_n: dict[Annotated[str, Field(pattern=f" ({'|'.join(GATED_MEASURES)})$")], Moments]


class _Baseline(Stored):
    cells: dict[str, _Cell]


def _compared(design: dict[str, Any]) -> dict[str, Any]:
    """Code and engine are left out: a change in them is what the gate tests."""
    kept = [
        key
        for key in design
        if not (
            key.removeprefix("simulate_with.").startswith(_UNDER_TEST) or key.endswith(" code") or key == "model.prior"
        )
    ]
    return {key: design[key] for key in kept if design[key] is not None}


def design_of(job: Job) -> dict[str, Any]:
    """What a baseline holds for. The data that a user's model is built on is part of its code."""
    return _compared(job.identity.whole | ({} if job.cell.data.path else {"data contents": None}))


def write_baseline(path: Path, jobs: list[Job], recorded: dict[str, Recorded]) -> None:
    """JSON with a line per setting and per measure, so that it diffs well."""
    cells = []
    for job in jobs:
        name = job.labels["check"]
        measures = {
            f"{quantity} {measure}": [float(f"{mean:.6g}"), float(f"{sd:.4g}"), count]
            for quantity, moments in recorded[name].items()
            for measure, (mean, sd, count) in moments.items()
        }
        design, values = (
            ",\n".join(f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
            for part in (design_of(job), measures)
        )
        cells.append(f'  {json.dumps(name)}: {{"design": {{\n{design}\n  }}, "mean_sd_n": {{\n{values}\n  }}}}')
    write_text(path, f'{{"format": 1, "cells": {{\n{",\n".join(cells)}\n}}}}\n')


def read_baseline(path: Path, jobs: list[Job]) -> dict[str, Recorded]:
    """The record of each recovery cell, provided that it is for the same design."""
    remedy = "if that is intended, run the gate with update=true and commit the file"
    if not path.is_file():
        raise InputError(f"baseline: {path} is missing; run the gate with update=true and commit the file")
    stored, recorded = read_json(path, _Baseline).cells, dict[str, Recorded]()
    for job in jobs:
        name = job.labels["check"]
        if name not in stored or not stored[name].mean_sd_n:
            raise InputError(f"baseline: {path} has no record of {name}; {remedy}")
        if changed := differences(_compared(stored[name].design), design_of(job)):
            raise InputError(f"baseline: {path} is for another design of {name} ({'; '.join(changed)}); {remedy}")
        for key, moments in stored[name].mean_sd_n.items():
            quantity, _, measure = key.rpartition(" ")
            recorded.setdefault(name, {}).setdefault(quantity, {})[measure] = moments
    return recorded
