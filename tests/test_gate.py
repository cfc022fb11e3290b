import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from conftest import ROOT, TOYS, start

import harness
from benchmarks.gate_power import gate_with
from harness.gate.plan import plan_gate
from harness.scoring.gating import Check, decide

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def toy_gate():
    base = {"model.family": f"{TOYS}:conjugate", "model.fitter": f"{TOYS}:exact", "replicates": 200}
    Path("gate.yaml").write_text(yaml.safe_dump({"checks": {"sbc": base | {"mode": "sbc"}, "recovery": base}}))


def test_the_gate_passes_only_with_its_own_baseline(cli, toy_gate):
    status, output = cli("gate")
    assert status == 2 and "update=true" in output
    assert cli("gate", "update=true")[0] == 0
    assert "beta_0 bias" in json.loads(Path("gate.baseline.json").read_text())["cells"]["recovery"]["mean_sd_n"]
    for _ in range(2):
        status, output = cli("gate")
        assert status == 0 and "400 of 400 fits to do" in output
    assert "PASSED" in Path("outputs/gate/gate.md").read_text()
    status, output = cli("gate", "design.num_pairs=50")
    assert status == 2 and "design.num_pairs: 100 -> 50" in output
    assert not Path("outputs/gate/junit.xml").exists()


def test_the_gate_says_what_moved(cli, toy_gate):
    cli("gate", "update=true")
    status, output = cli("gate", f"model.fitter={TOYS}:biased")
    assert status == 1 and "beta_0 bias" in output and "biased high" in output
    failed = ElementTree.parse("outputs/gate/junit.xml").findall(".//testcase[failure]")
    assert {"beta_0 bias", "beta_0 calibration"} <= {case.get("name") for case in failed}
    status, output = cli("gate", f"model.fitter={TOYS}:broken")
    assert status == 1 and "only 0 of 200" in output
    assert cli("gate", "replicates=5")[0] == 2


def test_a_few_enormous_errors_fail_the_gate(cli, toy_gate):
    cli("gate", "update=true")
    status, output = cli("gate", "only=recovery", f"model.fitter={TOYS}:seldom_wild")
    assert status == 1 and "beta_0 wild fits" in output


def test_max_failed_is_honoured(cli, toy_gate):
    words = "gate", "only=sbc", "baseline=base.json", f"model.fitter={TOYS}:often_fails"
    cli("gate", "update=true", "baseline=base.json")
    assert (cli(*words)[0], cli(*words, "max_failed=0.3")[0]) == (1, 0)


def test_a_users_yml_file_comes_before_our_gate(toy_gate):
    Path("studies").mkdir()
    Path("gate.yaml").rename("studies/gate.yml")
    assert set(plan_gate({}).settings.checks) == {"sbc", "recovery"}


@pytest.mark.parametrize("extra", [{"level": 0.1}, {"mode": "sbc", "truth.beta_0": 1}, {"n_jobs": 2}])
def test_no_key_of_a_check_is_ignored(extra):
    checks = {"first": {"n_jobs": 1}, "second": extra, "last": {}}
    Path("gate.yaml").write_text(yaml.safe_dump({"checks": checks}))
    with pytest.raises(harness.InputError, match=list(extra)[-1]):
        plan_gate({"seed": 3, "output": "elsewhere"})
    Path("gate.yaml").write_text(yaml.safe_dump({"checks": checks | {"second": {}}}))
    assert plan_gate({}).study.run.n_jobs == 1


@pytest.mark.parametrize(
    ("first", "second", "shares_baseline", "passed"),
    [
        (0.5, 0, False, True),
        (1e-4, 1, False, False),
        (0.01, 0.5, False, True),
        (0.01, 1e-3, False, False),
        (0.01, 1e-3, True, True),
    ],
)
def test_doubtful_results_are_retested(first, second, shares_baseline, passed):
    checks = [[Check("cell", "x", "bias", p_value, "", shares_baseline)] for p_value in (first, second)]
    (settled,) = decide(checks[0], lambda cells: checks[1], 0.001, 1)
    assert (settled.passed, settled.retested) == (passed, first == 0.01)


@pytest.mark.parametrize(("p_value", "passed"), [(1e-18, False), (1e-3, True)])
def test_a_retest_can_fail_a_check_that_was_not_in_doubt(p_value, passed):
    first, second = (
        [Check("cell", name, "calibration", p, "") for name, p in zip("xy", pair, strict=True)]
        for pair in ((0.01, 0.5), (0.5, p_value))
    )
    assert [check.passed for check in decide(first, lambda cells: second, 0.001, 1)] == [True, passed]


@pytest.mark.parametrize(
    "fault", ["half the data ignored", "returns the prior", "swapped covariates", "misaligned visits"]
)
def test_quick_planted_faults_are_caught(fault):
    verdict = gate_with(fault, seed=0)
    assert not verdict.passed and verdict.table["measure"][0] == "calibration"


@pytest.mark.slow
def test_an_edit_to_a_kernel_is_caught_despite_a_warm_cache(tmp_path):
    for name in ("harness", "conf", "studies"):
        shutil.copytree(ROOT / name, tmp_path / name)
    statuses = []
    for edit in (False, True):
        kernel = tmp_path / "harness/families/syntopy/fisher.py"
        if edit:
            kernel.write_text(kernel.read_text().replace("(n - m1 - m2 + j + 1)", "(n - m1 - m2 + j + 9)"))
        with start("gate", "only=route_small", "n_jobs=1") as process:
            statuses.append(("calibration:" in process.communicate()[0], process.returncode))
    assert statuses == [(False, 0), (True, 1)]


def test_sys_exit_in_a_users_code_never_passes_the_gate(cli):
    Path("quits.py").write_text(
        "import sys\ndef model(): sys.exit()\ndef simulate(parameters, rng): sys.exit(0)\n"
        "def fit(data, rng): sys.exit()"
    )
    Path("early.py").write_text("import sys\nsys.exit()")
    Path("gate.yaml").write_text(yaml.safe_dump({"checks": {"sbc": {"mode": "sbc", "replicates": 50}}}))
    assert cli("gate", "model.function=quits.py:model")[0] == cli("gate", "model.function=early.py:model")[0] == 2
    for part in ("model.simulator=quits.py:simulate", "model.fitter=quits.py:fit"):
        assert cli("gate", f"model.family={TOYS}:conjugate", part)[0] == 1


@pytest.mark.parametrize("mistake", ["typo=1", "no_equals_sign", "--unknown", "unreadable"])
@pytest.mark.parametrize("folder", ["outputs/gate", "named"])
def test_no_verdict_outlives_a_gate_that_cannot_start(cli, mistake, folder):
    check = {"model.family": f"{TOYS}:conjugate", "mode": "sbc", "replicates": 50}
    check |= {"output": folder} if folder == "named" else {}
    Path("gate.yaml").write_text(yaml.safe_dump({"checks": {"bell\a and null\0": check}}))
    assert cli("gate")[0] == 0
    assert ElementTree.parse(f"{folder}/junit.xml").find("testsuite").get("name") == r"bell\x07 and null\x00"
    if mistake == "unreadable":
        Path("gate.yaml").write_text("checks: [")
    assert cli("gate", *[mistake] * (mistake != "unreadable"))[0] == 2
    assert not [*Path(folder).glob("junit.xml"), *Path(folder).glob("gate.md")]
