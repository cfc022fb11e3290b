"""Choose a study's folder, so that results of different configs never mix."""

import re
from pathlib import Path
from typing import Any

from harness.config.overrides import show, within
from harness.config.study import Study
from harness.core.records import short_hash
from harness.errors import InputError
from harness.runs.jobs import Job
from harness.runs.manifest import MANIFEST, read_manifest, stored_cells

OUTPUTS = Path("outputs")


def differences(old: dict[str, Any], new: dict[str, Any], keys: Any = None) -> list[str]:
    return [
        f"{key}: {show(old.get(key, 'unset'))} -> {show(new.get(key, 'unset'))}"
        for key in sorted(old.keys() | new.keys() if keys is None else keys)
        if old.get(key) != new.get(key)
    ]


def _unswept(identity: dict[str, Any], swept: set[str]) -> dict[str, Any]:
    """An identity without what the grid varies. A swept model stands for its name alone."""
    kept: dict[str, Any] = {}
    for key, value in identity.items():
        if key.startswith("priors."):
            kept |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            kept[key] = value
    free = {axis.removesuffix(".dist") for axis in swept - {"model", "engine"}}
    free |= {f"{key} code" for key in swept}
    return {key: value for key, value in kept.items() if key not in swept and not any(within(key, f) for f in free)}


def _compare(old: dict[str, Any], new: dict[str, Any], swept: set[str]) -> list[str]:
    """The differences between two identities that the swept keys do not account for."""
    before, after = _unswept(old, swept), _unswept(new, swept)
    moved = {key for key in swept if old.get(key) != new.get(key)}
    keys = before.keys() & after.keys() if moved & {"model", "engine"} else before.keys() | after.keys()
    if "model" in moved:  # each model has keys of its own, and so has each engine
        keys -= {"model.scale", "model.family", "data contents"}
    if any(key.startswith("data.") for key in moved):
        keys -= {"data contents"}
    if "model.function" in new and moved - {"seed", "engine"}:  # it builds its graph and data from its arguments
        keys -= {"data contents", "model.forward code", "model.function code"}
    if "model.function" in moved:
        keys -= {"model.source code"}
    return differences(before, after, keys)


def conflicts(folder: Path, jobs: list[Job]) -> list[str]:
    """How the jobs differ from what the folder holds, in anything but the values of swept keys."""
    stored = stored_cells(folder)
    swept = {key for labels in [jobs[0].labels, *(cell.labels for cell in stored.values())] for key in labels}
    # One stored cell stands for all that differ from it in swept keys alone.
    identities = [cell.identity for cell in stored.values()]
    distinct = {short_hash([old["model"], _unswept(old, swept)]): old for old in identities}.values()
    found: set[str] = set()
    for job in jobs:
        if job.id not in stored and distinct:
            peers = [old for old in distinct if old["model"] == job.identity.whole["model"]] or distinct
            closest = min((_compare(old, job.identity.whole, swept) for old in peers), key=len)
            found.update(closest)
    return sorted(found)


def require_ours(folder: Path, *marks: str) -> None:
    """Refuse a folder that holds anything but this kind of output."""
    if folder.is_file():
        raise InputError(f"output: {folder} is a file")
    names = {path.name for path in folder.glob("*") if not path.name.startswith(".")}
    if names & {"report.html", "summary.csv", "posterior.csv", "config.yaml"} and not names & set(marks):
        raise InputError(f"output: {folder} holds other results; choose another folder")


def choose_folder(study: Study, jobs: list[Job]) -> Path:
    if study.run.output is not None:
        folder = Path(study.run.output)
        require_ours(folder, MANIFEST, "cells")
        if found := conflicts(folder, jobs):
            listed = "".join(f"\n  {line}" for line in found[:12])
            raise InputError(f"output: {folder} holds results of another config; choose another folder.{listed}")
        return folder
    stem = re.sub(r"[^\w.-]", "_", study.name)
    swept = sorted(jobs[0].labels)
    fresh = OUTPUTS / f"{stem}-{short_hash([jobs[0].id, study.pinned, swept, [j.id for j in jobs]])[:8]}"
    if fresh.exists():
        return fresh
    for manifest in sorted(OUTPUTS.glob(f"{stem}-*/{MANIFEST}")):
        try:
            about = read_manifest(manifest.parent)
            same_grid = about.pinned == study.pinned and sorted(about.cells[0].labels) == swept
            if same_grid and not conflicts(manifest.parent, jobs):
                return manifest.parent
        except InputError:
            continue  # damaged, or from a later release: no reason to stop a new study
    return fresh
