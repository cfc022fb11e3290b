"""Where joblib sends its tasks."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError

import joblib

from harness.core.schema import RunSettings
from harness.errors import InputError, RunError
from harness.runs.sandbox import pool


def local_workers(run: RunSettings) -> int:
    return joblib.cpu_count() if run.n_jobs == -1 else run.n_jobs


@contextlib.contextmanager
def _dask(run: RunSettings) -> Iterator[int]:
    try:
        from distributed import Client, KilledWorker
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
            logging.getLogger("harness").info("Waiting for a Dask worker to join %s", address)
        client.wait_for_workers(1)
        try:
            with joblib.parallel_config(backend="dask"):
                yield max(sum(client.nthreads().values()), run.n_jobs)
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
    if run.backend.name == "local":
        pool.prepare(min(local_workers(run), most))
