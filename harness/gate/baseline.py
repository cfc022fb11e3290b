"""The committed record of what recovery should look like."""

import json
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.runs.folders import differences
from harness.runs.jobs import Job
from harness.runs.store import FORMAT, read_json, write_text
from harness.scoring.gating import Moments

Recorded = dict[str, dict[str, Moments]]
"""By quantity, then by measure."""
_UNDER_TEST = ("seed", "engine", "libraries", "model.family", "model.latent", "model.simulator", "model.fitter")


def _compared(design: dict[str, Any]) -> dict[str, Any]:
    """Code and engine are left out: a change in them is what the gate tests."""
    kept = [key for key in design if not (key.startswith(_UNDER_TEST) or key.endswith(" code") or key == "model.prior")]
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
    write_text(path, f'{{"format": {FORMAT}, "cells": {{\n{",\n".join(cells)}\n}}}}\n')


def read_baseline(path: Path, jobs: list[Job]) -> dict[str, Recorded]:
    """The record of each recovery cell, provided that it is for the same design."""
    remedy = "if that is intended, run the gate with update=true and commit the file"
    if not path.is_file():
        raise InputError(f"baseline: {path} is missing; run the gate with update=true and commit the file")
    stored, recorded = read_json(path).get("cells", {}), dict[str, Recorded]()
    for job in jobs:
        name = job.labels["check"]
        try:
            changed = differences(_compared(stored[name]["design"]), design_of(job))
            for key, (mean, sd, count) in stored[name]["mean_sd_n"].items():
                quantity, _, measure = key.rpartition(" ")
                recorded.setdefault(name, {}).setdefault(quantity, {})[measure] = (float(mean), float(sd), int(count))
        except (KeyError, TypeError, ValueError):
            recorded.pop(name, None)
        if name not in recorded:
            raise InputError(f"baseline: {path} has no record of {name}; {remedy}")
        if changed:
            raise InputError(f"baseline: {path} is for another design of {name} ({'; '.join(changed)}); {remedy}")
    return recorded
