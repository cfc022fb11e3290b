"""Where joblib sends its tasks."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from pathlib import Path

import joblib
import psutil

from harness.core.schema import RunSettings
from harness.errors import InputError, RunError
from harness.runs.sandbox import pool

_WORKER_BYTES = 500_000_000
log = logging.getLogger("harness")


def _free_memory() -> int:
    """In bytes, counting what this process's idle workers hold, and within a container's limit."""
    free = psutil.virtual_memory().available + _WORKER_BYTES * pool.size
    with contextlib.suppress(OSError, ValueError):
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()) - psutil.Process().memory_info().rss)
    return free


def local_workers(run: RunSettings) -> int:
    wanted = joblib.cpu_count() if run.n_jobs == -1 else run.n_jobs
    return min(wanted, max(_free_memory() // _WORKER_BYTES, 1))


@contextlib.contextmanager
def _dask(run: RunSettings) -> Iterator[int]:
    try:
        from distributed import Client, KilledWorker
        from joblib._dask import DaskDistributedBackend
    except ImportError as error:
        raise InputError("backend: dask needs the extra: pip install '.[dask]' in the checkout") from error
    address = run.backend.address
    # Dask workers only wait on their sandboxes, so threads serve a local cluster.
    local: dict[str, object] = {"n_workers": local_workers(run), "threads_per_worker": 1, "processes": False}
    local |= {"scheduler_kwargs": {"dashboard": False}, "silence_logs": logging.CRITICAL}
    # Dask serves HTTP whether or not there is a dashboard, by default on every interface.
    local |= dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    local |= {"host": "127.0.0.1", "protocol": "tcp://"}
    try:
        client = Client(address, timeout=10) if address else Client(**local)
    except (OSError, ValueError) as error:
        raise RunError(f"backend.address: cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            log.info("Waiting for a Dask worker to join %s", address)
        client.wait_for_workers(1)
        workers = max(sum(client.nthreads().values()), run.n_jobs if address else 0)

        class Growing(DaskDistributedBackend):
            def effective_n_jobs(self, n_jobs: int) -> int:
                # joblib's own counts the threads that are there now, and at 1 it would run the tasks here.
                return max(workers, 2)

        try:
            with joblib.parallel_config(backend=Growing(client=client)):
                yield workers
        except (KilledWorker, CancelledError, ConnectionError) as error:
            raise RunError(f"the Dask cluster failed ({error}); run the same command again to resume") from error


@contextlib.contextmanager
def backend(run: RunSettings) -> Iterator[int]:
    """Configure joblib, and give the number of workers."""
    if run.backend.name == "dask":
        with _dask(run) as workers:
            yield workers
    else:
        # Each thread only waits on its sandbox, which is the worker process.
        with joblib.parallel_config(backend="threading"):
            yield local_workers(run)


def start_workers(run: RunSettings, most: int) -> None:
    workers, wanted = local_workers(run), joblib.cpu_count() if run.n_jobs == -1 else run.n_jobs
    if workers < wanted and not run.backend.address:
        log.warning("n_jobs: using %d workers, not %d, since each needs about 0.5 GB of memory", workers, wanted)
    if run.backend.name == "local":
        pool.prepare(min(workers, most))
