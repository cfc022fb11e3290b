"""Stored results are reused exactly when the user's code is the same."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from conftest import ROOT, TOYS, replicator, slow, start, toy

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
    yield
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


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


def ids_elsewhere(models):
    code = (
        f"import sys; sys.path += {[str(ROOT), str(ROOT / 'tests')]}\n"
        f"from conftest import replicator\nfor model in {models}: print(replicator(model=model).job.id)"
    )
    return subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True, check=True).stdout.split()


def test_ids_agree_between_processes_until_a_late_import_is_edited():
    names = ("by_class", "by_module", "by_partial", "by_late_import")
    models = [{"function": "m.py:model", "simulator": f"m.py:{name}"} for name in names]
    here = [own(name).job.id for name in names]
    assert ids_elsewhere(models) == here
    Path("my_constants.py").write_text("SD = 5.0")
    assert own("by_late_import").job.id == ids_elsewhere(models)[-1] != here[-1]


def test_data_that_a_file_reads_is_read_again():
    assert own("by_class").model.real["y"].tolist() == [0, 0]
    Path("y.csv").write_text("9\n9\n")
    assert own("by_class").model.real["y"].tolist() == [9, 9]


def test_an_edit_to_a_familys_helper_gets_a_new_id():
    source = TOYS.read_text().replace("import os", "import os, my_constants")
    Path("family.py").write_text(source.replace("rng.random(1)", "my_constants.SD * rng.random(1)"))
    before = replicator(model={"family": "family.py:conjugate"}).job.id
    Path("my_constants.py").write_text("SD = 5.0")
    assert replicator(model={"family": "family.py:conjugate"}).job.id != before


IDIOM = """
import enum, functools, time
import numpy as np, pydantic, pymc as pm, pytensor, pytensor.tensor as pt
from pytensor.compile.ops import wrap_py
from scipy.stats import norm
from m import model
import my_constants
{}
def simulate(truth: Unimported, rng):
    return {{"y": np.full(2, float({}))}}
"""
IDIOMS = {
    "enum keys": ("Kind = enum.Enum('Kind', 'a b')\nSD = {Kind.a: NUMBER, Kind.b: 0}", "SD[Kind.a]"),
    "enum set": ("Kind = enum.Enum('Kind', {'a': 1, 'b': 2})\nON = {Kind(NUMBER)}", "next(iter(ON)).value"),
    "dict order": ("SD = {NUMBER: 0, 3 - NUMBER: 0}", "next(iter(SD))"),
    "graph": ("DIST = pm.Normal.dist(NUMBER, 1e-30)", "pm.draw(DIST, mode='FAST_COMPILE')"),
    "compiled": ("x = pt.dscalar()\nf = pytensor.function([x], x + NUMBER, mode='FAST_COMPILE')", "f(0)"),
    "wrapped op": (
        "@wrap_py([pt.dscalar], [pt.dscalar])\ndef op(x): return x + NUMBER",
        "op(pt.as_tensor(np.float64(0))).eval(mode='FAST_COMPILE')",
    ),
    "wrapper": (
        "class Times:\n def __init__(self, f, k): functools.update_wrapper(self, f); self.k = k\n"
        " def __call__(self): return self.k * self.__wrapped__()\nf = Times(lambda: 1, NUMBER)",
        "f()",
    ),
    "masked": ("Y = np.ma.masked_equal([1, 2], 3 - NUMBER)", "Y.sum()"),
    "scipy": ("DIST = norm(NUMBER, 1)", "DIST.mean() + norm.mean()"),
    "pydantic": ("class Settings(pydantic.BaseModel):\n sd: float = NUMBER", "Settings().sd"),
    "late annotation": ("def sd(frame: Unimported = None): return NUMBER", "sd()"),
    "annotated class": ("class Plot:\n near: Plot | Unimported\n sd: float = NUMBER", "Plot().sd"),
    "dataclass": ("import dataclasses\n@dataclasses.dataclass\nclass Plot:\n sd: Unimported = NUMBER", "Plot().sd"),
    "set from outside": ("my_constants.SD = NUMBER", "my_constants.SD"),
}


def idiom(name, number):
    text = IDIOM.format(*IDIOMS[name])
    file = Path(f"idiom_{name.replace(' ', '_')}.py")
    file.write_text(text.replace("NUMBER", str(number)))
    return {"function": f"{file}:model", "simulator": f"{file}:simulate"}


@pytest.mark.parametrize("name", IDIOMS)
def test_an_edit_is_seen_however_the_value_is_held(name):
    ones = [replicator(model=idiom(name, number)) for number in (1, 2, 1)]
    assert ones[0].job.id == ones[2].job.id != ones[1].job.id
    assert [one.simulate(0).dataset["y"][0] for one in ones] == [1, 2, 1]


def test_ids_agree_between_processes_however_a_value_is_held():
    models = [idiom(name, 1) for name in IDIOMS]
    assert ids_elsewhere(models) == [replicator(model=model).job.id for model in models]


def test_a_model_keeps_its_id_after_a_copy_is_unpacked():
    script = """
import gc, cloudpickle, pymc as pm
from harness.user_code.fingerprint import Fingerprint
def build():
    with pm.Model() as model:
        pm.NormalMixture("y", [0.3, 0.7], pm.Normal("means", [0, 9]), sigma=1, observed=[0.0, 9.0])
    return model
print(Fingerprint().hash(build()))
packed = cloudpickle.dumps(build())
gc.collect()
unpacked = cloudpickle.loads(packed)
print(Fingerprint().hash(build()))
"""
    first, second = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert first == second


def test_a_helper_that_cannot_be_pickled_is_imported_by_workers(no_figures):
    Path("my_constants.py").write_text("import threading\nLOCK = threading.Lock()\nSD = 1.0")
    results = harness.run(model={"function": "m.py:model", "simulator": "m.py:by_module"}, replicates=3, engine="auto")
    assert results.cells["n"][0] == 3


def test_two_files_share_their_helpers_and_may_pickle_their_instances():
    Path("first.py").write_text(
        "import pickle, m, my_helper\n"
        "def model():\n"
        "    my_helper.KEPT = pickle.loads(pickle.dumps(my_helper.Noise(2)))\n"
        "    return m.model()"
    )
    Path("second.py").write_text("import my_helper\ndef simulate(truth, rng): return {'y': my_helper.KEPT.draw(rng)}")
    one = replicator(model={"function": "first.py:model", "simulator": "second.py:simulate"})
    assert one.simulate(0).dataset["y"].tolist() == [1, 1]


def test_workers_run_a_late_import_as_it_is_now_and_from_its_own_folder(no_figures):
    def estimates(*folders):
        cases = {
            name: {"model.function": f"{name}/m.py:model", "model.simulator": f"{name}/m.py:by_late_import"}
            for name in folders
        }
        Path("study.yaml").write_text(yaml.safe_dump({"model": {"function": "m.py:model"}, "grid": {"folder": cases}}))
        summary = harness.run("study", truth={"mu": 0}, replicates=2, engine="auto", n_jobs=1).summary
        return summary["bias"].round().tolist()

    for folder, value in (("a", "3"), ("b", "6")):
        Path(folder).mkdir()
        for name, text in {"m.py": MODEL, "my_helper.py": HELPER, "my_constants.py": f"SD = {value}"}.items():
            Path(folder, name).write_text(text)
    assert estimates("a", "b") == [2, 4]
    Path("b/my_constants.py").write_text("SD = 12")
    assert estimates("b") == [8]


def test_an_imported_module_is_used_as_it_stands_in_memory():
    sys.path.insert(0, str(Path.cwd()))
    Path("my_simulator.py").write_text("import my_constants\ndef run(truth, rng): return {'y': [my_constants.SD] * 2}")
    model = {"function": "m.py:model", "simulator": "my_simulator:run"}
    importlib.import_module("my_simulator")
    before = replicator(model=model)
    Path("my_constants.py").write_text("SD = 5.0")
    unchanged = replicator(model=model)
    importlib.reload(sys.modules["my_constants"])
    after = replicator(model=model)
    assert before.job.id == unchanged.job.id != after.job.id
    assert [one.simulate(0).dataset["y"][0] for one in (before, unchanged, after)] == [1, 1, 5]


@pytest.mark.parametrize("family", ["my_family.family:conjugate", slow("my_family/family.py:conjugate")])
def test_a_family_in_a_folder_resumes(family):
    Path("my_family").mkdir()
    Path("my_family/__init__.py").touch()
    Path("my_family/schema.py").write_text(
        "from harness.families.syntopy.schema import SyntopyCell\n"
        "class Cell(SyntopyCell):\n"
        "    def family(self):\n"
        "        from my_family.family import conjugate\n"
        "        return conjugate"
    )
    hinted = TOYS.read_text().replace("class Panic", "from my_family.schema import Cell\nclass Panic")
    Path("my_family/family.py").write_text(hinted.replace("    def simulate(", "    print(Cell)\n    def simulate("))
    words = toy(**{"model.family": family, "replicates": 4, "n_jobs": 1})
    outputs = [start(*words).communicate() for _ in range(2)]
    assert ["4 of 4 fits to do" in "".join(outputs[0]), "0 of 4 fits to do" in "".join(outputs[1])] == [True, True], (
        outputs
    )
