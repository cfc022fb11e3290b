import os
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import pandas as pd
import pytest
from hypothesis import settings

from harness.cli import main
from harness.config.study import compose_study
from harness.runs.jobs import make_jobs
from harness.runs.manifest import read_manifest
from harness.runs.replicate import Replicator
from harness.runs.store import CellStore

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
DATA = ROOT / "tests" / "data"
TOYS = ROOT / "tests" / "toys.py"

# The tests already fill the cores, and a second worker would compile each model again.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"
os.environ["XDG_CACHE_HOME"] = str(ROOT / ".test_cache")
mpl.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


COMPILE_NOTHING = "chains config files files_at_random runs stats stored_folders survey_layouts user_code verdicts"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Models compile one at a time, so the second worker starts on the tests that would never have to wait."""
    plain = [item for item in items if item.path.stem.removeprefix("test_") in COMPILE_NOTHING.split()]
    others = [item for item in items if item not in plain]
    half = len(items) // 2
    items[:] = [*others[:half], *plain, *others[half:]]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def data_file(name):
    """Ours if it may be in the project, else from the reference folder beside it."""
    if (DATA / name).exists():
        return DATA / name
    if not SHARED.is_dir():
        pytest.skip(f"{name} may not be redistributed, and ../shared/data is absent")
    return SHARED / name


def replicator(**settings):
    return Replicator(make_jobs(compose_study(settings).points)[0])


def toy(**changes):
    """Words for a study of the conjugate toy family, which needs no compiling."""
    settings = {"model.family": f"{TOYS}:conjugate", "model.fitter": f"{TOYS}:exact", **changes}
    return [f"{key}={value}" for key, value in settings.items()]


def stored(folder):
    """Every stored row, timings aside."""
    cells = read_manifest(Path(folder)).cells
    rows = pd.concat([CellStore(Path(folder), cell.id).read(cell.replicates) for cell in cells], ignore_index=True)
    return rows.drop(columns="seconds").astype(dict.fromkeys(rows.select_dtypes("category"), str))


def start(*words, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": environment} | options
    return subprocess.Popen([sys.executable, "-m", "harness", *words], **options)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, whose workers stay warm; give the status and all output."""

    def run(*words):
        status = main([str(word) for word in words])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("harness.report.page._draw", lambda folder, figures: [])
