"""Folders from earlier releases, from other people, and with damage."""

import json
import os
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
from conftest import DATA, toy

import harness
from harness.gate.baseline import read_baseline
from harness.gate.plan import plan_gate
from harness.runs.jobs import make_jobs

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def old():
    shutil.copytree(DATA / "format-1", "old")
    shutil.copy(DATA / "routes.csv", "routes.csv")


def test_a_study_of_0_1_opens(old):
    results = harness.summarise("old/study")
    assert results.cells["n"].tolist() == [3] and len(results.replicates()) == 18
    assert results.summary["bias"].tolist() == pytest.approx(json.loads(Path("old/bias.json").read_text()))
    assert harness.replay("old/study", replicate=1).table["truth"][0] == 0.5


@pytest.mark.parametrize("name", ["own", "pilot"])
def test_format_1_is_summarised_and_replayed(old, name):
    before = pd.read_csv(f"old/{name}/summary.csv").drop(columns=["empirical_se_mcse", "reading"])
    results = harness.summarise(f"old/{name}")
    pd.testing.assert_frame_equal(pd.read_csv(f"old/{name}/summary.csv")[before.columns], before)
    if name == "own":
        with pytest.raises(harness.InputError, match="trust=true"):
            harness.replay("old/own", replicate=2)
        with pytest.raises(harness.InputError, match=r"Python 3\.13 compiled.*mine\.py"):
            harness.replay("old/own", replicate=2, trust=True)
        shutil.copy("old/mine.py", "mine.py")
    table = harness.replay(f"old/{name}", replicate=2, trust=name == "own").table.set_index("quantity")
    stored = results.replicates().query("replicate == 2").set_index("quantity")
    scalars = table.index.intersection(stored.index)
    assert len(scalars) > 1 and table["truth"][scalars].tolist() == pytest.approx(stored["truth"][scalars].tolist())
    # Two fits of 400 effective draws each.
    assert ((table["mean"] - stored["estimate"])[scalars].abs() < 4 * table["sd"][scalars] / 200**0.5).all()


@pytest.mark.parametrize("name", ["gate-0.1", "gate"])
def test_format_1_baselines_still_match_their_gates(old, name):
    plan = plan_gate({"study": f"old/{name}.yaml"})
    recorded = read_baseline(plan.baseline, make_jobs(plan.study.points))
    assert recorded.keys() == plan.settings.checks.keys() and len(recorded["route"]) == 6
    assert harness.run_gate(f"old/{name}.yaml", only="route").passed


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_format_1_arrays_are_read_without_running_anything(old, cli):
    (inputs,) = Path("old/pilot").rglob("inputs.pkl")
    inputs.write_bytes(pickle.dumps({"dataset": Trap()}))
    status, output = cli("replay", "old/pilot", "replicate=0")
    assert status == 2 and "no part of an array" in output and not Path("sprung").exists()


@pytest.mark.parametrize("changed", ["code.pkl", "config.yaml"])
def test_only_code_that_this_harness_stored_runs_unasked(cli, changed):
    cli(*toy(), "replicates=2", "output=out")
    assert cli("replay", "out", "replicate=0")[0] == 0
    (file,) = Path("out/cells").rglob(changed)
    Path("trap.py").write_text("import os\nos.mkdir('sprung')")
    trapped = file.read_bytes().replace(b"harness.fitters.settings:", b"trap.py:")
    file.write_bytes(pickle.dumps(Trap()) if changed == "code.pkl" else trapped)
    status, output = cli("replay", "out", "replicate=0")
    assert status == 2 and "trust=true" in output and not Path("sprung").exists()


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("study.json", '{"format": 1}'),
        ("study.json", '{"format": "one"}'),
        ("study.json", "[]"),
        ("cells/*/cell.json", '{"format": 2, "id": 3}'),
        ("cells/*/config.yaml", "mode: sbc"),
        ("cells/*/config.yaml", "{"),
    ],
)
def test_a_damaged_file_is_named_without_a_traceback(cli, file, text):
    cli(*toy(), "replicates=2", "output=out")
    next(Path("out").glob(file)).write_text(text)
    status, output = cli("replay", "out", "replicate=0")
    assert (status, output.count("\n")) == (2, 1) and "out" in output
