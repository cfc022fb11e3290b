"""Fits run in a child process, so that a crash or a hang costs one replicate and is known to be its doing."""

import atexit
import contextlib
import logging
import multiprocessing
import os
import pickle
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from joblib.externals.loky.backend import get_context

from harness.core import clock
from harness.loading import package_digest, script_imports
from harness.runs.records import TRANSIENT, Record
from harness.runs.replicate import Replicator

_ATTEMPTS = 2
_COMPILE_SECONDS = 3600
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS")


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _child(pipe: Any, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    warnings.simplefilter("ignore")  # what matters of a fit comes back as its flags
    logging.disable(logging.ERROR)
    with contextlib.suppress(EOFError, ConnectionError):  # the parent has gone
        _serve(pipe)


def _serve(pipe: Any) -> None:
    """In: a pickled job (None for the last one) and replicates. Out: records, and +1 or -1 pauses of the clock."""
    started, imports = 0.0, contextlib.ExitStack()

    @contextlib.contextmanager
    def pause_clock() -> Iterator[None]:
        nonlocal started
        elapsed = time.perf_counter() - started
        pipe.send(1)
        try:
            yield
        finally:
            pipe.send(-1)
            started = time.perf_counter() - elapsed

    clock.paused = pause_clock
    pipe.send(-1)
    while True:
        package, replicates = pipe.recv()
        if package is not None:
            latest, replicator = package, None
        for replicate in replicates:
            started = time.perf_counter()
            try:
                if replicator is None:
                    with pause_clock():
                        job = pickle.loads(latest)
                        if job.identity.whole["harness code"] != package_digest():
                            raise OSError("this worker has another version of the harness")
                        imports.close()  # another cell may have other modules of the same names
                        imports.enter_context(script_imports(job.folders))
                        replicator = Replicator(job)
                record = replicator.run(replicate)
            except BaseException as error:  # a panic in the sampler is no Exception
                status = "killed" if isinstance(error, MemoryError | OSError) else "error"
                reason = f"{type(error).__name__}: {str(error).partition('\n')[0]}"[:300]
                record = Record(replicate, status, reason, traceback.format_exc())
            pipe.send(replace(record, seconds=time.perf_counter() - started))


class Sandbox:
    def __init__(self) -> None:
        context = get_context("loky")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_child, args=(theirs, os.getpid()), env=dict.fromkeys(_THREADS, "1"))
        multiprocessing.current_process().daemon = False  # a Dask worker is one, and daemons may have no children
        self._process.start()
        theirs.close()
        self._job_id, self._pauses = "", 1  # the clock starts once the child has its imports
        self.usable = True

    def run(self, job_id: str, package: bytes, replicates: list[int], timeout: float) -> Iterator[Record]:
        """Records in order. If the child is lost, the last one says how and the rest are not run."""
        done = 0
        try:
            self._pipe.send((package if job_id != self._job_id else None, replicates))
            self._job_id = job_id
            while done < len(replicates):
                if not self._pipe.poll(_COMPILE_SECONDS if self._pauses else timeout):
                    self.close()
                    yield Record(replicates[done], "timeout", f"no result within engine.timeout = {timeout:g} s")
                    return
                message = self._pipe.recv()
                if isinstance(message, int):
                    self._pauses += message
                    continue
                done += 1
                yield message
        except EOFError, OSError:
            self.close()
            yield Record(replicates[done], "killed", f"the worker died with exit code {self._process.exitcode}")

    def close(self) -> None:
        self.usable = False
        if self._process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self._process.join(5)


class Pool:
    """This process's sandboxes. They outlive a study, and their compiled models with them."""

    def __init__(self) -> None:
        self._all: list[Sandbox] = []
        self._idle: list[Sandbox] = []
        self._lock = threading.Lock()
        self.closings = 0
        atexit.register(self.close)

    @property
    def size(self) -> int:
        return sum(sandbox.usable for sandbox in self._all)

    def prepare(self, count: int) -> None:
        """Start children ahead of need, since their imports take a second or two."""
        with self._lock:
            self._add(count - len(self._idle))

    def _add(self, count: int) -> None:
        fresh = [Sandbox() for _ in range(count)]
        self._all = [sandbox for sandbox in self._all if sandbox.usable] + fresh
        self._idle += fresh

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Sandbox]:
        with self._lock:
            self._add(not self._idle)
            sandbox = self._idle.pop()
        yield sandbox
        with self._lock:
            self._idle += [sandbox] * sandbox.usable

    def close(self) -> None:
        with self._lock:
            self.closings += 1
            for sandbox in self._all:
                sandbox.close()
            self._all, self._idle = [], []


pool = Pool()


def run_chunk(job_id: str, package: bytes, replicates: list[int], timeout: float) -> tuple[str, list[Record]]:
    """The task that joblib distributes. A kill or a timeout is retried, with the same seed."""
    records, closings = dict[int, Record](), pool.closings
    attempts = dict.fromkeys(replicates, 0)
    while attempts and closings == pool.closings:
        with pool.borrow() as sandbox:
            for record in sandbox.run(job_id, package, list(attempts), timeout):
                attempts[record.replicate] += 1
                if record.status not in TRANSIENT or attempts[record.replicate] == _ATTEMPTS:
                    records[record.replicate] = record
                    del attempts[record.replicate]
    return job_id, list(records.values())
