"""Stan, NumPyro, Bambi and PyMC's approximations, each run for real."""

import os
import shutil
import sys
from pathlib import Path

import cmdstanpy
import numpy as np
import pymc as pm
import pytest
from conftest import ROOT, replicator

import harness

pytestmark = [pytest.mark.usefixtures("no_figures"), pytest.mark.extras]
BY_HAND = {"model.prior": "schools_by_hand.py:prior", "model.simulator": "schools_by_hand.py:simulate"}
STAN_SIMULATOR = """
data { real<lower=0> tau; vector[8] errors; }
generated quantities {
  real mu = normal_rng(0, 5);
  array[8] real y = normal_rng(normal_rng(rep_vector(mu, 8), tau), errors);
}
"""


@pytest.fixture(autouse=True)
def _examples(_in_scratch_folder):
    for source in ROOT.glob("docs/examples/*.*"):
        shutil.copy(source, source.name)


@pytest.fixture
def stan():
    try:
        cmdstanpy.cmdstan_path()
    except ValueError:
        if os.environ.get("CI"):
            raise
        pytest.skip("CmdStan is not installed")


def plant(file, right, wrong):
    assert right in Path(file).read_text()
    Path(file).write_text(Path(file).read_text().replace(right, wrong))


def gate(**check):
    Path("mine.yaml").write_text("mode: sbc\nreplicates: 50")
    return harness.run_gate("mine", check)


def test_stan_passes_the_gate_until_it_disagrees_with_its_simulator(stan):
    settings = BY_HAND | {"model.fitter": "schools.stan"}
    verdict = gate(**settings)
    assert verdict.passed and {"mu", "tau"} < set(verdict.table["quantity"])
    (first,) = verdict.folder.glob("runs/*/first")
    assert "engine stan" in harness.replay(first, replicate=0).findings[0].text
    plant("schools_by_hand.py", '"errors": ERRORS', '"errors": np.sqrt(ERRORS)')
    # The model can explain the scatter that it is not told of only by a larger tau.
    assert "biased high" in gate(**settings).table.query("not passed and quantity == 'tau'")["detail"].item()


def test_a_stan_simulator_keeps_its_truths_from_the_fit(stan):
    Path("simulate.stan").write_text(STAN_SIMULATOR)
    settings = {"model.simulator": "simulate.stan", "model.fitter": "schools.stan", "design.errors": [1] * 8}
    dataset, truth, _ = replicator(**settings, truth={"tau": 0.01}).simulate(0)
    assert dataset.keys() == {"y"} and truth.keys() == {"mu", "tau"}
    assert abs(dataset["y"].mean() - truth["mu"]) < 4 / 8**0.5
    for changes, message in (({"truth.mu": 1}, "data block"), ({"model.fitter": "conjugate.py:fit"}, "model.observed")):
        with pytest.raises(harness.InputError, match=message):
            replicator(**settings | changes)
    plant("schools.stan", "real mu;", "real mu")
    with pytest.raises(harness.InputError, match="not valid Stan"):
        replicator(**settings)


def test_numpyro_passes_the_gate_until_it_disagrees_with_its_simulator():
    plant(
        "schools_by_hand.py",
        'rng.normal(parameters["mu"], parameters["tau"], size=8)',
        'parameters["mu"] + parameters["tau"] * parameters["offset"]',
    )
    settings = {"model.function": "schools_numpyro.py:schools", "model.simulator": "schools_by_hand.py:simulate"}
    verdict = gate(**settings)
    assert verdict.passed and {"mu", "offset[7]", "log_likelihood"} < set(verdict.table["quantity"])
    plant("schools_by_hand.py", '"errors": ERRORS', '"errors": np.sqrt(ERRORS)')
    assert gate(**settings).table.query("not passed")["detail"].str.startswith("too narrow").any()


def test_numpyro_draws_its_own_data_at_a_fixed_truth():
    model = {"function": "schools_numpyro.py:schools", "args": {"errors": [0.001] * 400}}
    dataset, truth, _ = replicator(model=model, truth={"mu": 3, "tau": 2}).simulate(0)
    assert dataset["y"] == pytest.approx(3 + 2 * truth["offset"], abs=0.005)
    with pytest.raises(harness.InputError, match=r"truth\.tau"):
        replicator(model=model, truth={"tau": -1})


def test_bambi_passes_the_gate_on_the_intercept_that_it_reports():
    def simulate(parameters, rng, centre=0):
        mean = parameters["Intercept"] + parameters["rain"] * (np.linspace(2, 6, 30) - centre)
        return {"growth": rng.normal(mean, parameters["sigma"])}

    settings = {"model.function": "growth.py:regression", "model.simulator": simulate}
    assert gate(**settings).passed and not gate(**settings, design={"centre": 4}).passed
    truth = replicator(model={"function": "growth.py:regression"}, truth={"Intercept": 2}).simulate(0).truth
    assert truth["Intercept"] == pytest.approx(2) and truth["Intercept_centered"] == pytest.approx(
        2 + 4 * truth["rain"]
    )


@pytest.mark.parametrize(
    ("library", "model"), [("bambi", "growth.py:regression"), ("numpyro", "schools_numpyro.py:schools")]
)
def test_a_missing_library_is_one_line_with_its_install_command(cli, monkeypatch, library, model):
    monkeypatch.setitem(sys.modules, library, None)
    assert cli(f"model.function={model}") == (
        2,
        f"error: model.function: needs {library}, which is not installed; run: pip install {library}\n",
    )


X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 40)


def correlated():
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("beta", shape=2), 1, observed=X @ [1, -1])
    return model


def test_mean_field_advi_is_read_as_too_narrow():
    results = harness.sbc(correlated, {"engine.iterations": 2000}, engine="advi", replicates=50)
    readings = results.summary.set_index("quantity")["reading"]
    assert results.verdict == "failed" and readings[["beta[0]", "beta[1]"]].str.startswith("too narrow").all()


@pytest.mark.parametrize("engine", ["laplace", pytest.param("pathfinder", marks=pytest.mark.slow)])
def test_approximations_of_a_normal_posterior_have_its_correlation(engine):
    covariance = np.linalg.inv(np.eye(2) + X.T @ X)
    draws = harness.fit(model=correlated, engine=engine).draws["posterior"]["beta"].to_numpy()[0]
    rho = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    found, error = np.arctanh(np.corrcoef(draws.T)[0, 1]), 1 / np.sqrt(len(draws))
    offsets = draws.mean(axis=0) - covariance @ X.T @ X @ [1, -1]
    if engine == "laplace":  # which is exact here
        assert abs(found - np.arctanh(rho)) < 4 * error and abs(offsets).max() < 4 * error * np.sqrt(covariance.max())
    else:  # Pathfinder only estimates the curvature, so no Monte Carlo error bounds its own
        assert found < -4 * error and offsets @ np.linalg.solve(covariance, offsets) < 1
