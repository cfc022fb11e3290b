"""Run a study into its folder, computing only what is missing."""

import logging
import pickle
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from harness.config.study import Study
from harness.errors import InputError, RunError
from harness.runs.backends import local_workers, start_workers
from harness.runs.jobs import Job, short_hash
from harness.runs.records import TRANSIENT, Record
from harness.runs.runner import FIRST_FITS, Work, run_replicates
from harness.runs.store import MANIFEST, CellStore, versions, write_json, write_text, writing

log = logging.getLogger("harness")


def with_pilots(jobs: list[Job]) -> list[Job]:
    """Fit each real dataset once, for truths to be drawn from."""
    fitted: dict[str, Any] = {}
    ready = []
    for job in jobs:
        if job.cell.uses_pilot and "pilot" not in job.inputs:
            from harness.runs.single import fit_pilot  # PyMC is slow to import

            key = short_hash({k: v for k, v in job.identity.items() if not k.startswith(("design.", "truth."))})
            if key not in fitted:
                log.info("Fitting the real data: %s", job.inputs["description"])
                fitted[key] = fit_pilot(job)
            job = replace(job, inputs=job.inputs | fitted[key])
        ready.append(job)
    return ready


def read_inputs(folder: Path) -> dict[str, Any]:
    try:
        return pickle.loads((folder / "inputs.pkl").read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{folder / 'inputs.pkl'} is missing or damaged; run the study again") from error


def _entry(job: Job) -> dict[str, Any]:
    """What summaries need to know of a cell."""
    return {
        "id": job.id,
        "labels": job.labels,
        "model": job.cell.model.name,
        "mode": job.cell.mode,
        "replicates": job.cell.replicates,
        "datasets": short_hash([job.cell.simulator_settings(), job.identity.get("data contents")]),
        "data": job.inputs.get("description", "") if job.cell.uses_pilot or job.cell.data.path else "",
        "pilot_misfits": job.inputs.get("pilot_misfits", []),
    }


def _describe(store: CellStore, job: Job) -> None:
    schema = type(job.cell)
    config = {"schema": f"{schema.__module__}:{schema.__name__}"} | job.cell.model_dump(mode="json")
    write_text(store.folder / "config.yaml", yaml.safe_dump(config, sort_keys=False))
    with writing(store.folder / "inputs.pkl") as temporary:
        temporary.write_bytes(pickle.dumps(job.inputs))
    write_json(store.folder / "cell.json", _entry(job) | {"identity": job.identity, "versions": versions()})


def _stored_pilot(store: CellStore, job: Job) -> Job:
    """Replicates added later must draw their truths from the same posterior draws."""
    try:
        stored = read_inputs(store.folder)
    except InputError:
        return job
    return replace(job, inputs=job.inputs | {key: value for key, value in stored.items() if key.startswith("pilot")})


def _remaining(store: CellStore, job: Job) -> Work:
    stored = store.read(job.cell.replicates, ["replicate", "status"])
    final = stored[~stored["status"].isin(TRANSIENT)]
    pending = np.setdiff1d(np.arange(job.cell.replicates), final["replicate"])
    failures = set(final["replicate"][(final["status"] != "ok") & (final["replicate"] < FIRST_FITS)].tolist())
    return Work(job, deque(pending.tolist()), bool((final["status"] == "ok").any()), failures)


def run_study(study: Study, jobs: list[Job], folder: Path) -> None:
    """The caller holds the folder's lock."""
    distinct = {job.id: job for job in sorted(jobs, key=lambda job: job.cell.replicates)}
    stores = {cell_id: CellStore(folder, cell_id) for cell_id in distinct}
    works = [_remaining(stores[cell_id], job) for cell_id, job in distinct.items()]
    missing, total = (sum(len(work.pending) for work in works), sum(job.cell.replicates for job in distinct.values()))
    start_workers(study.run, missing)
    cells = f"{len(jobs)} cell{'s' * (len(jobs) != 1)}"
    log.info("%s: %s, %d of %d fits to do, in %s", study.name, cells, missing, total, folder)
    ready = with_pilots([_stored_pilot(stores[w.job.id], w.job) if w.job.cell.uses_pilot else w.job for w in works])
    for work, job in zip(works, ready, strict=True):
        work.job = job
        _describe(stores[job.id], job)
    about: dict[str, Any] = {"name": study.name, "description": study.run.description, "command": study.command}
    about |= {"level": study.run.level, "axes": study.axes, "pinned": study.pinned, "versions": versions()}
    inputs = {job.id: job.inputs for job in ready}
    write_json(folder / MANIFEST, about | {"cells": [_entry(replace(job, inputs=inputs[job.id])) for job in jobs]})
    run_replicates(works, study.run, lambda job, records: stores[job.id].append(records))


def estimate_time(study: Study, jobs: list[Job], folder: Path) -> pd.DataFrame:
    """Per cell, the fits still to do and their likely time, from three trial fits that are not stored."""
    trials: dict[str, list[Record]] = {job.id: [] for job in jobs}
    works = [Work(job, deque(range(3))) for job in with_pilots(list({job.id: job for job in jobs}.values()))]
    run_replicates(works, study.run, lambda job, records: trials[job.id].extend(records))
    rows = []
    for job in jobs:
        times = [record.seconds for record in trials[job.id] if record.status == "ok"]
        if not times:
            raise RunError(f"the trial fits failed in {job.labels or study.name}: {trials[job.id][0].reason}")
        to_do = len(_remaining(CellStore(folder, job.id), job).pending)
        seconds = to_do * float(np.median(times)) / local_workers(study.run)
        rows.append(job.labels | {"replicates": job.cell.replicates, "to_do": to_do, "seconds": round(seconds, 1)})
    return pd.DataFrame(rows)
