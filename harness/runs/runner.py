"""Hand replicates to joblib in chunks of about half a second, and pass the records on as they arrive."""

import math
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import cloudpickle
import joblib

from harness.core.schema import RunSettings
from harness.runs.backends import backend
from harness.runs.jobs import Job
from harness.runs.progress import Progress
from harness.runs.records import Record
from harness.runs.sandbox import pool, run_chunk

FIRST_FITS = 10
"""A cell is given up when this many replicates, its first ones, have all failed."""
_CHUNK_SECONDS = 0.5
_SAVE_SECONDS = 2.0


@dataclass
class Work:
    """What is left to do in one cell."""

    job: Job
    pending: deque[int]
    has_succeeded: bool = False
    early_failures: set[int] = field(default_factory=set)
    finished: int = 0
    seconds: float = 0.0
    longest: float = 0.0
    unsaved: list[Record] = field(default_factory=list)

    @property
    def given_up(self) -> bool:
        return not self.has_succeeded and len(self.early_failures) >= FIRST_FITS

    @property
    def pace(self) -> float:
        """Seconds per fit, leaving out the longest, which may have had to compile."""
        return (self.seconds - self.longest) / (self.finished - 1) if self.finished > 1 else self.seconds

    def next_chunk(self, workers: int, neighbour: Work) -> list[int]:
        """Until it has a pace of its own, a cell goes by that of a neighbour with the same model and engine."""
        guide, most = (self, 4 * self.finished) if self.finished else (neighbour, FIRST_FITS)
        mine, theirs = self.job.cell, guide.job.cell
        size = 1
        if guide.has_succeeded and guide.finished and (mine.model, mine.engine) == (theirs.model, theirs.engine):
            size = max(1, int(min(_CHUNK_SECONDS / max(guide.pace, 1e-6), most, len(self.pending) / workers + 1)))
        return [self.pending.popleft() for _ in range(min(size, len(self.pending)))]

    def receive(self, records: list[Record]) -> None:
        self.unsaved += records
        self.finished += len(records)
        for record in records:
            self.seconds, self.longest = self.seconds + record.seconds, max(self.longest, record.seconds)
            if record.status == "ok":
                self.has_succeeded = True
            elif record.replicate < FIRST_FITS:
                self.early_failures.add(record.replicate)


def _tasks(works: list[Work], workers: int) -> Iterator[Any]:
    for index, work in enumerate(works):
        # The last few cells may still be with the workers.
        neighbour = next((other for other in works[max(index - 4 * workers, 0) : index][::-1] if other.finished), work)
        package = cloudpickle.dumps(work.job) if work.pending else b""
        while work.pending and not work.given_up:
            job, replicates = work.job, work.next_chunk(workers, neighbour)
            yield joblib.delayed(run_chunk)(job.id, package, replicates, job.cell.engine.timeout)


def _seconds_left(works: list[Work], totals: dict[str, int], workers: int) -> float:
    """A cell that has hardly started is assumed to cost what the others have."""
    paces = [work.pace for work in works if work.finished > workers]
    usual = sum(paces) / len(paces) if paces else math.nan
    return sum(
        (totals[work.job.id] - work.finished) * (work.pace if work.finished > workers else usual) / workers
        for work in works
        if not work.given_up
    )


def run_replicates(works: list[Work], run: RunSettings, save: Callable[[Job, list[Record]], None]) -> None:
    """`save` gets each cell's new records every two seconds or so, and once more however the run ends."""
    totals = {work.job.id: len(work.pending) * (not work.given_up) for work in works}
    if not any(totals.values()):
        return
    by_id, progress, saved_at = {work.job.id: work for work in works}, Progress(sum(totals.values())), 0.0

    def flush() -> None:
        for work in works:
            if work.unsaved:
                save(work.job, work.unsaved)
                work.unsaved = []

    try:
        with backend(run) as workers, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="joblib")  # it objects to being interrupted
            parallel = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
            results = parallel(_tasks(works, workers))
            try:
                for job_id, records in results:
                    by_id[job_id].receive(records)
                    progress.advance(len(records), partial(_seconds_left, works, totals, workers))
                    if time.monotonic() - saved_at > _SAVE_SECONDS:
                        flush()
                        saved_at = time.monotonic()
            except BaseException:
                pool.close()
                results.close()
                raise
    finally:
        progress.close()
        flush()
