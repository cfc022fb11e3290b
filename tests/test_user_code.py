"""Stored results are reused exactly when the user's code is the same."""

import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, TOYS, replicator

import harness

MODEL = """
import functools
import numpy as np
import pymc as pm
import my_helper as helper
from my_helper import Noise, scaled

Y = np.loadtxt("y.csv")

def model():
    with pm.Model() as built:
        pm.Normal("y", pm.Normal("mu"), 1, observed=Y)
    return built

def by_class(truth, rng):
    return {"y": Noise().draw(rng)}

def by_module(truth, rng):
    return {"y": helper.scaled(truth, rng, 1)["y"]}

by_partial = functools.partial(scaled, factor=1)

def by_late_import(truth, rng):
    from my_constants import SD
    return {"y": np.full(2, SD)}
"""
HELPER = """
import dataclasses, functools
import numpy as np
import my_constants

@dataclasses.dataclass
class Noise:
    size: int = 2
    def draw(self, rng):
        return np.full(self.size, self.sd)
    @property
    def sd(self):
        return my_constants.SD

@functools.cache
def sd():
    return my_constants.SD if "a" in {"a", "b", "c"} else 0

def scaled(truth, rng, factor):
    return {"y": np.full(2, factor * sd())}
"""


@pytest.fixture(autouse=True)
def _project(monkeypatch, _in_scratch_folder):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    files = {"m.py": MODEL, "my_helper.py": HELPER, "my_constants.py": "SD = 1.0", "y.csv": "0\n0\n"}
    for name, text in files.items():
        Path(name).write_text(text)


def own(simulator):
    return replicator(model={"function": "m.py:model", "simulator": f"m.py:{simulator}"})


@pytest.mark.parametrize("simulator", ["by_class", "by_module", "by_partial"])
def test_an_edit_to_a_helpers_helper_is_run_and_gets_a_new_id(simulator):
    before = own(simulator)
    assert own(simulator).job.id == before.job.id
    Path("my_constants.py").write_text("SD = 5.0")
    after = own(simulator)
    assert after.job.id != before.job.id
    assert [one.simulate(0).dataset["y"][0] for one in (before, after)] == [1, 5]


def test_ids_agree_between_processes_until_a_late_import_is_edited():
    code = (
        "from conftest import replicator\n"
        "for name in ('by_class', 'by_module', 'by_partial', 'by_late_import'):\n"
        "    print(replicator(model={'function': 'm.py:model', 'simulator': 'm.py:' + name}).job.id)"
    )

    def elsewhere():
        run = [sys.executable, "-B", "-c", f"import sys; sys.path += {[str(ROOT), str(ROOT / 'tests')]}\n{code}"]
        return subprocess.run(run, capture_output=True, text=True, check=True).stdout.split()

    here = [own(name).job.id for name in ("by_class", "by_module", "by_partial", "by_late_import")]
    assert elsewhere() == here
    Path("my_constants.py").write_text("SD = 5.0")
    assert elsewhere()[-1] != here[-1]
    with pytest.raises(harness.InputError, match="restart Python"):
        own("by_late_import")


def test_data_that_a_file_reads_is_read_again():
    assert own("by_class").family.real["y"].tolist() == [0, 0]
    Path("y.csv").write_text("9\n9\n")
    assert own("by_class").family.real["y"].tolist() == [9, 9]


def test_an_edit_to_a_familys_helper_gets_a_new_id():
    source = TOYS.read_text().replace("import os", "import os, my_constants")
    Path("family.py").write_text(source.replace("rng.random(1)", "my_constants.SD * rng.random(1)"))
    before = replicator(model={"family": "family.py:Conjugate"}).job.id
    Path("my_constants.py").write_text("SD = 5.0")
    assert replicator(model={"family": "family.py:Conjugate"}).job.id != before
