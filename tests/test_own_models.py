import shutil
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from conftest import ROOT

import harness

pytestmark = pytest.mark.usefixtures("no_figures")
X = np.linspace(-1, 1, 20)


def poisson(scale=0.5):
    with pm.Model() as model:
        intercept, slope = pm.Normal("intercept", 1, scale), pm.Normal("slope", 0, scale)
        pm.Poisson("y", pm.math.exp(intercept + slope * pm.Data("x", X)), observed=np.arange(20) // 4)
    return model


@pytest.fixture
def schools():
    for name in ("schools.py", "schools.yaml"):
        shutil.copy(ROOT / "docs/examples" / name, name)


def test_eight_schools_passes_in_both_forms(schools):
    results = harness.run("schools", grid={"model.args.centered": [False, True]}, level=0.001, replicates=150)
    assert results.calibrated and results.cells["n_flagged"].max() <= 3


def test_an_edited_model_gets_its_own_folder(schools):
    first = harness.run("schools", replicates=2).folder
    assert harness.run("schools", replicates=3).folder == first
    Path("schools.py").write_text(Path("schools.py").read_text().replace('"mu", 0, 5', '"mu", 0, 6'))
    assert harness.run("schools", replicates=2).folder != first


def test_a_wrong_simulator_fails_and_names_the_quantity():
    def simulate(parameters, rng, sign):
        x = rng.uniform(-1, 1, 20)
        return {"x": x, "y": rng.poisson(np.exp(parameters["intercept"] + sign * parameters["slope"] * x))}

    results = harness.sbc(poisson(), simulator=simulate, grid={"design.sign": [1, -1]}, replicates=200, level=0.001)
    wrong = results.summary.query("reading != ''")
    assert set(wrong["design.sign"]) == {-1} and "slope" in set(wrong["quantity"])


def test_quantities_a_keep_rule_and_the_auto_engine():
    results = harness.sbc(
        poisson(),
        quantities=lambda parameters, data: {"residual": data["y"][0] - np.exp(parameters["intercept"])},
        keep=lambda data: data["y"].sum() > 50,
        engine="auto",
        replicates=400,
        level=0.001,
    )
    assert results.calibrated and "residual" in set(results.summary["quantity"])
    assert 0.3 < results.cells["acceptance"][0] < 0.8 and results.cells["engines"][0] == "importance 400"


def test_recovery_posterior_sbc_fit_and_replay():
    recovery = harness.run(
        model=poisson, truth={"slope": 0.3}, grid={"model.args.scale": [0.5, 1]}, replicates=20, engine="auto"
    )
    assert recovery.summary.query("quantity == 'slope'")["truth"].tolist() == [0.3, 0.3]
    assert harness.replay(recovery.folder, cell=1, replicate=2).table["truth"][1] == 0.3
    results = harness.run(model=poisson, mode="posterior_sbc", replicates=400, level=0.001, engine="auto")
    assert results.calibrated and (results.summary["contraction"].dropna() > 0.8).all()
    assert harness.fit(model=poisson, engine="auto").table["q5.5"][1] > 0


def test_a_potential_needs_a_simulator():
    with pm.Model() as model:
        pm.Potential("fit", -0.5 * ((pm.Data("y", np.zeros(5)) - pm.Normal("mu")) ** 2).sum())
    with pytest.raises(harness.InputError, match=r"model\.simulator: required"):
        harness.sbc(model)
    results = harness.sbc(
        model, simulator=lambda truth, rng: {"y": rng.normal(truth["mu"], 1, 5)}, replicates=200, level=0.001
    )
    assert results.calibrated


def test_whole_numbers_in_data_do_not_truncate_the_simulated_values():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 0.2, observed=pm.Data("measured", np.array([1, 2, 3])))
    assert harness.sbc(model, replicates=200, level=0.001, engine="auto").calibrated


def test_a_discrete_parameter_is_ranked():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("switch", 0.5) + pm.Normal("mu"), 1, observed=[0.0, 1.0])
    assert harness.sbc(model, replicates=200, level=0.001, n_jobs=1).calibrated


@pytest.mark.parametrize(
    "word", ["design.size=3", "truth.nu=1", "priors.mu.dist=Normal", "model.function=schools.py:nope"]
)
def test_mistakes_name_the_key(cli, schools, word):
    status, output = cli("study=schools", "mode=recovery", word)
    assert status == 2 and word.partition("=")[0].removesuffix(".dist") in output
