"""Run a study into its folder, computing only what is missing."""

import logging
from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.config.methods import methods
from harness.config.study import Study
from harness.core.records import Inputs, short_hash
from harness.errors import InputError, RunError
from harness.runs.backends import local_workers, start_workers
from harness.runs.jobs import Job
from harness.runs.manifest import MANIFEST, Manifest, write_json
from harness.runs.records import TRANSIENT, Record
from harness.runs.runner import FIRST_FITS, Work, run_replicates
from harness.runs.single import fit_pilot
from harness.runs.store import CellStore
from harness.runs.stored_jobs import SOURCE, entry_of, read_arrays, write_job

log = logging.getLogger("harness")


Pilots = dict[str, Inputs]
"""The fits to real data so far."""


def with_pilots(jobs: list[Job], fitted: Pilots | None = None) -> list[Job]:
    """Fit each real dataset once, for truths to be drawn from."""
    fitted = {} if fitted is None else fitted
    ready = []
    for job in jobs:
        source = job.simulating
        if source.cell.uses_pilot and source.inputs.pilot is None:
            key = short_hash(
                {k: v for k, v in job.identity.datasets.items() if not k.startswith(("design.", "truth."))}
            )
            if key not in fitted:
                log.info("Fitting the real data: %s", source.inputs.description)
                fitted[key] = fit_pilot(source)
            job = _with_pilot_of(job, fitted[key])
        ready.append(job)
    return ready


def _with_pilot_of(job: Job, inputs: Inputs) -> Job:
    if job.source:
        return replace(job, source=_with_pilot_of(job.source, inputs))
    return replace(job, inputs=replace(job.inputs, pilot=inputs.pilot, misfits=inputs.misfits))


def _stored_pilot(store: CellStore, job: Job) -> Job:
    """Replicates added later must draw their truths from the same posterior draws."""
    try:
        return _with_pilot_of(job, read_arrays(store.folder / SOURCE if job.source else store.folder))
    except InputError:
        return job


def _remaining(store: CellStore, job: Job) -> Work:
    if not store.folder.exists():
        return Work(job, deque(range(job.cell.replicates)))
    stored = store.read_arrays(job.cell.replicates, ["replicate", "status"])
    is_final, is_ok = ~np.isin(stored["status"], TRANSIENT), stored["status"] == "ok"
    pending = np.setdiff1d(np.arange(job.cell.replicates), stored["replicate"][is_final])
    failures = stored["replicate"][is_final & ~is_ok]
    return Work(job, deque(pending.tolist()), bool(is_ok.any()), set(failures[failures < FIRST_FITS].tolist()))


def run_study(study: Study, jobs: list[Job], folder: Path, pilots: Pilots | None = None) -> None:
    """The caller holds the folder's lock. A series of studies can share its `pilots`."""
    distinct = {job.id: job for job in sorted(jobs, key=lambda job: job.cell.replicates)}
    stores = {cell_id: CellStore(folder, cell_id) for cell_id in distinct}
    works = [_remaining(stores[cell_id], job) for cell_id, job in distinct.items()]
    missing, total = (sum(len(work.pending) for work in works), sum(job.cell.replicates for job in distinct.values()))
    start_workers(study.run, missing)
    counted = f"{len(jobs)} cell{'s' * (len(jobs) != 1)}"
    log.info("%s: %s, %d of %d fits to do, in %s", study.name, counted, missing, total, folder)
    ready = with_pilots(
        [_stored_pilot(stores[w.job.id], w.job) if w.job.simulating.cell.uses_pilot else w.job for w in works], pilots
    )
    for work, job in zip(works, ready, strict=True):
        work.job = job
        write_job(stores[job.id].folder, job)
    by_id = {job.id: job for job in ready}
    cells = [job.cell for job in jobs]
    manifest = Manifest(
        name=study.name,
        description=study.run.description,
        command=study.command,
        versions={name: version for job in ready for name, version in job.versions.items()},
        methods=methods(study),
        level=study.run.level,
        headline=study.run.headline.or_else(cells[0].headline),
        nuisance=list(cells[0].nuisance),
        units={key: unit for cell in cells for key, unit in cell.units.items()},
        axes=study.axes,
        pinned=study.pinned,
        cells=[entry_of(replace(by_id[job.id], labels=job.labels, cell=job.cell)) for job in jobs],
    )
    write_json(folder / MANIFEST, manifest)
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
