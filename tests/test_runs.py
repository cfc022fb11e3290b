"""Resuming, and surviving what goes wrong."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from conftest import DATA, TOYS, start, stored, toy
from distributed import Client

import harness
from harness.config.study import compose_study
from harness.runs.backends import backend
from harness.runs.records import Record
from harness.runs.sandbox import pool
from harness.runs.store import CellStore, locked

pytestmark = pytest.mark.usefixtures("no_figures")
KILLS = int(os.environ.get("KILLS", 3))
SLOW = toy(**{"model.fitter": f"{TOYS}:slow", "replicates": 130 * KILLS})


@pytest.fixture(autouse=True)
def _two_workers(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def parts(folder="out"):
    return sorted(Path(folder).glob("cells/*/part-*.parquet"))


def sandboxes(process):
    return [child for child in psutil.Process(process.pid).children(True) if "popen_loky" in " ".join(child.cmdline())]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return stored(harness.run(None, *SLOW, output=tmp_path_factory.mktemp("undisturbed")).folder)


def test_results_do_not_depend_on_workers_or_backend():
    words = ["study=syntopy_pairs", "design.num_pairs=30", "replicates=30"]
    one, *others = (
        stored(harness.run(None, *words, word, output=word).folder) for word in ("n_jobs=1", "n_jobs=2", "backend=dask")
    )
    for other in others:
        pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_a_local_dask_cluster_listens_on_loopback_only():
    with backend(compose_study({"backend": "dask", "n_jobs": 1}).run):
        listening = [item.laddr.ip for item in psutil.Process().net_connections() if item.status == "LISTEN"]
    assert set(listening) == {"127.0.0.1"}


def test_only_what_is_new_is_computed(cli):
    assert "40 of 40 fits to do" in cli("-m", *toy(), "design.num_pairs=4,8", "replicates=20")[1]
    assert "0 of 40 fits to do" in cli("-m", *toy(), "design.num_pairs=4,8", "replicates=20", "n_jobs=1")[1]
    assert "50 of 90 fits to do" in cli("-m", *toy(), "design.num_pairs=4,8,16", "replicates=30")[1]
    (folder,) = Path("outputs").iterdir()
    assert pd.read_csv(folder / "summary.csv")["n"].tolist() == [30, 30, 30]
    cli("-m", *toy(), "design.num_pairs=4,8", "replicates=20", "truth.beta_0=1")
    assert len(list(Path("outputs").iterdir())) == 2
    cli("-m", *toy(), "design.num_pairs=2,4", "replicates=10")
    assert harness.summarise(folder, all=True).cells["n"].sum() == 100


def test_a_named_folder_refuses_another_config_data_or_code(cli):
    Path("mine.py").write_text(TOYS.read_text())
    Path("routes.csv").write_text((DATA / "routes.csv").read_text())
    words = [*toy(**{"model.family": "mine.py:conjugate"}), "mode=sbc", "data.path=routes.csv", "design.num_pairs=3"]
    words += ["replicates=5", "output=out"]
    assert cli(*words)[0] == 0
    before = stored("out")
    assert "seed: 0 -> 1" in cli(*words, "seed=1")[1]
    Path("routes.csv").write_text((DATA / "routes.csv").read_text().replace("50,13,22,6", "50,13,22,7"))
    assert "data contents" in cli(*words)[1]
    Path("mine.py").write_text(TOYS.read_text().replace("-0.5 *", "-0.6 *"))
    status, output = cli(*words)
    assert status == 2 and "model.family code" in output
    pd.testing.assert_frame_equal(before, stored("out"))


def test_a_folder_in_use_is_refused():
    with locked(Path("out")), start(*toy(), "output=out") as second:
        assert "in use" in second.communicate()[1] and second.returncode == 2


def test_each_kind_of_failure_costs_its_replicate_alone(cli, monkeypatch, tmp_path):
    pool.close()  # so that new workers see the variable
    monkeypatch.setenv("TROUBLE", str(tmp_path / "trouble"))
    Path("trouble").touch()
    words = [*toy(**{"model.fitter": f"{TOYS}:troubled"}), "replicates=40", "engine.timeout=1"]
    assert cli(*words, "output=out")[0] == 0
    first = stored("out")
    assert set(first["status"]) == {"ok", "error", "killed", "timeout"}
    assert set(first["reason"][first["status"] == "error"]) == {"ValueError: bad data", "Panic: sampler panic"}

    Path("trouble").unlink()
    assert f"{first['status'].isin(['killed', 'timeout']).sum()} of 40 fits to do" in cli(*words, "output=out")[1]
    cli(*words, "output=calm")
    pd.testing.assert_frame_equal(stored("out"), stored("calm"))
    status, output = cli("replay", "out", f"replicate={first['replicate'][first['status'] == 'error'].iloc[0]}")
    assert status == 1 and "in troubled" in output
    assert {"data.npz", "traceback.txt"} <= {path.name for path in Path("out/replays").glob("*/*")}


def test_a_cell_that_only_fails_stops_early_and_the_sweep_goes_on(cli):
    words = [f"model.family={TOYS}:conjugate", f"model.fitter={TOYS}:broken,{TOYS}:exact"]
    status, output = cli("-m", *words, "replicates=500", "output=out")
    assert status == 1 and "ValueError: no good" in " ".join(output.split())
    summary = pd.read_csv("out/summary.csv")
    assert summary["n"].tolist() == [0, 500] and summary["n_failed"][0] < 30


def test_too_many_species_is_a_counted_failure():
    results = harness.run("occupancy_augmentation", "model.M=104", replicates=12)
    assert 0 < results.cells["n_failed"][0] < 12
    assert "more species detected than model.M" in " ".join(results.problems["reason"])


def test_killing_the_main_process_loses_nothing_stored(undisturbed):
    for delay in np.random.default_rng(0).uniform(0.5, 4.5, KILLS):
        with start(*SLOW, "output=out", "n_jobs=1") as process:
            time.sleep(delay)
            workers = sandboxes(process)
            process.kill()
        wait_for(lambda workers=workers: not any(w.is_running() and w.status() != "zombie" for w in workers))
    pd.testing.assert_frame_equal(stored(harness.run(None, *SLOW, output="out").folder), undisturbed)


def test_a_killed_worker_and_ctrl_c(undisturbed):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its child
    with start(*SLOW, "output=out", "n_jobs=1") as process:
        wait_for(parts)
        sandboxes(process)[0].kill()
        wait_for(lambda: len(parts()) > 1)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=10)[1]
    assert process.returncode == 1 and "Interrupted" in errors and "Traceback" not in errors
    assert 0 < len(stored("out")) < 130 * KILLS
    pd.testing.assert_frame_equal(stored(harness.run(None, *SLOW, output="out").folder), undisturbed)


@pytest.mark.extras
def test_a_real_dask_cluster_that_grows_from_one_thread_and_loses_its_first_worker(undisturbed, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [[*dask, "scheduler", "--port", str(port), *quiet]]
    commands += [[*dask, "worker", address, "--nthreads", "1", "--no-nanny", *quiet]]
    (tmp_path / "elsewhere").mkdir()
    cluster = [psutil.Popen(command, cwd=tmp_path / "elsewhere", stderr=subprocess.DEVNULL) for command in commands]
    try:
        with start(*SLOW, "output=out", "backend=dask", f"backend.address={address}", "n_jobs=8") as process:
            wait_for(lambda: parts() or process.poll() is not None)
            with Client(address, set_as_default=False) as client:
                assert client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) >= 8
            cluster.append(psutil.Popen(commands[1], cwd=tmp_path / "elsewhere", stderr=subprocess.DEVNULL))
            wait_for(lambda: sandboxes(cluster[2]))
            assert not sandboxes(process)
            for member in [*cluster[1].children(), cluster[1]]:
                member.kill()
            errors = process.communicate(timeout=120)[1]
        assert process.returncode == 0, errors
    finally:
        for member in cluster:
            with contextlib.suppress(psutil.NoSuchProcess):
                for each in [*member.children(True), member]:
                    each.kill()
            member.wait()
    pd.testing.assert_frame_equal(stored("out"), undisturbed)


def test_a_truncated_file_is_set_aside_and_redone(cli):
    cli(*toy(), "replicates=30", "output=out")
    before = stored("out")
    parts()[-1].write_bytes(parts()[-1].read_bytes()[:-100])
    status, output = cli(*toy(), "replicates=30", "output=out")
    assert status == 0 and "is damaged" in output
    pd.testing.assert_frame_equal(before, stored("out"))


@pytest.mark.parametrize("error", [pa.ArrowMemoryError("malloc"), MemoryError(), OSError(errno.EIO, "I/O error")])
def test_a_file_that_cannot_be_read_just_now_is_not_damaged(cli, monkeypatch, error):
    cli(*toy(), "replicates=3", "output=out")
    before = parts()
    monkeypatch.setattr("pyarrow.parquet.ParquetFile.read", Mock(side_effect=error))
    status, output = cli("report", "out")
    assert status == 1 and "unharmed" in output and parts() == before


def test_workers_are_capped_by_memory(cli, monkeypatch):
    pool.close()
    monkeypatch.setattr("psutil.virtual_memory", lambda: Mock(available=600_000_000))
    monkeypatch.setattr("harness.runs.sandbox.Pool.size", 0)
    status, output = cli(*toy(), "replicates=3", "n_jobs=500")
    assert status == 0 and "using 1 workers, not 500" in output and len(sandboxes(psutil.Process())) == 1


def test_a_full_disk_harms_nothing(cli, monkeypatch):
    cli(*toy(), "replicates=30", "output=out")
    before = parts()

    def no_space(table, path, **options):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "")

    with monkeypatch.context() as patch:
        patch.setattr("pyarrow.parquet.write_table", no_space)
        status, output = cli(*toy(), "replicates=60", "output=out")
    assert status == 1 and "No space left" in output
    assert parts() == before and not list(Path("out").rglob(".unfinished*"))
    assert "30 of 60 fits to do" in cli(*toy(), "replicates=60", "output=out")[1]


def test_files_are_merged_without_loss():
    store = CellStore(Path("out"), "cell")
    for replicate in range(200):
        store.append([Record(replicate, "timeout"), *([Record(replicate - 1, "error")] if replicate else [])])
    assert len(parts()) <= 65
    assert store.read(200)["status"].tolist() == ["error"] * 199 + ["timeout"]


def test_replay_gives_the_stored_result():
    results = harness.run("syntopy_pairs", "design.num_pairs=30", replicates=5)
    fit = harness.replay(results.folder, model="syntopy_stop", replicate=3)
    rows = results.replicates(1).query("replicate == 3 and quantity != 'log_odds'")
    np.testing.assert_allclose(fit.table["mean"][: len(rows)], rows["estimate"], rtol=1e-9)


@pytest.mark.parametrize("mode", ["sbc", "recovery"])
def test_a_fit_with_nan_draws_counts_as_failed(mode):
    results = harness.run(None, *toy(**{"model.fitter": f"{TOYS}:not_a_number"}), mode=mode, replicates=40)
    assert 0 < results.cells["n_failed"][0] < 40 and results.summary["bias"].notna().all()
    assert "the posterior of beta_0 holds NaN" in results.problems["reason"][0]


def test_the_error_of_contraction_covers_that_of_the_prior_variance():
    row = harness.run(None, *toy(), "design.num_pairs=1", replicates=2000).summary.iloc[0]
    assert abs(row["contraction"] - 0.5) < 3.5 * row["contraction_mcse"]
    assert row["contraction_mcse"] == pytest.approx(0.5 * np.sqrt(2 / 2000), rel=0.2)
