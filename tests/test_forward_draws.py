"""A correct model passes, or is refused with the remedy. It is never said to have a fault."""

import numpy as np
import pymc as pm
import pytest
from conftest import replicator
from scipy import stats

import harness
from harness.loading import refer

pytestmark = pytest.mark.usefixtures("no_figures")


def missing_in_a_vector():
    y = np.zeros((6, 2))
    y[:3, 1] = np.nan
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.MvNormal("y", pm.Normal("mu") * np.ones(2), cov=np.array([[1, 0.9], [0.9, 1]]), observed=y)
    return model


def latent_below_observed():
    with pm.Model() as model:
        x = pm.Normal("x", pm.Normal("mu"), 1, observed=np.zeros(3))
        pm.Normal("y", pm.Normal("u", x, 0.5, shape=3), 1, observed=np.zeros(3))
    return model


def rows_vary(dims=None):
    with pm.Model() as model:
        x, y = pm.Data("x", np.linspace(-1, 1, 5), dims=dims), pm.Data("seen", np.zeros(5), dims=dims)
        fitted = pm.Deterministic("fitted", pm.Normal("slope") * x, dims=dims)
        pm.Normal("y", fitted, 1, observed=y, **({"dims": dims} if dims else {"shape": x.shape}))
    return model


def simulate_rows(parameters, rng):
    x = rng.normal(size=rng.integers(4, 7))
    return {"x": x, "y": rng.normal(parameters["slope"] * x, 1)}


@pytest.mark.parametrize(
    ("model", "simulator"), [(missing_in_a_vector, None), (latent_below_observed, None), (rows_vary, simulate_rows)]
)
def test_it_passes(model, simulator):
    results = harness.sbc(model(), simulator=simulator, replicates=200, level=0.001)
    assert results.verdict == "passed" and results.cells["n"][0] == 200


def test_rows_may_vary_along_a_named_dim():
    one = replicator(model={"function": refer(rows_vary("row"), "f"), "simulator": refer(simulate_rows, "s")})
    simulations = [one.simulate(index) for index in range(12)]
    assert {len(truth["fitted"]) for _, truth, _ in simulations} == {4, 5, 6}
    for dataset, truth, _ in simulations:
        found = one.model.fitter.log_likelihood({"slope": truth["slope"][None]}, dataset)
        assert found == pytest.approx(stats.norm(truth["fitted"]).logpdf(dataset["y"]).sum())


def minibatch():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=pm.Minibatch(np.zeros(500), batch_size=10), total_size=500)
    return model


def lagged(sliced=False):
    with pm.Model() as model:
        y, rho = pm.Data("series", np.arange(30.0)), pm.Uniform("rho", -0.9, 0.9)
        before = y[:-1] if sliced else pm.math.concatenate([np.zeros(1), y[:-1]])
        pm.Normal("y", rho * before, 1, observed=y[1:] if sliced else y)
    return model


def vague():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1000), tau=pm.Gamma("tau", 0.001, 0.001), observed=np.zeros(5))
    return model


def flat_prior():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mean"), observed=[0.0, 1.0])
    return model


def vague_counts():
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("small") + pm.Normal("log_rate", 0, 100)), observed=[1, 2])
    return model


def potential_on_an_array(covariate=False):
    with pm.Model() as model:
        mean = pm.Data("x", np.zeros(5)) if covariate else 0
        pm.Potential("y", pm.logp(pm.Normal.dist(mean, pm.HalfNormal("spread", 2)), np.zeros(5)).sum())
    return model


def steps(parameters, rng):
    return {"y": rng.normal(0, parameters["spread"], 5)}


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (minibatch, {}, r"y uses pm\.Minibatch.*observe the whole array"),
        (lagged, {}, r"model\.simulator: required.*'series', which is also a predictor of y"),
        (lagged, {"design.sliced": True}, "'series', which is also a predictor of y"),
        (vague, {}, "prior's draws overflow: tau = .*Narrow that prior"),
        (flat_prior, {}, r"cannot be drawn from.*model\.prior"),
        (vague_counts, {}, "prior's draws overflow: log_rate"),
        (potential_on_an_array, {"simulator": steps}, r"Potential 'y'; its data must be in pm\.Data"),
        (potential_on_an_array, {"simulator": steps, "design.covariate": True}, r"put in pm\.Data"),
        (latent_below_observed, {"simulator": lambda *_: {"x": [0.0] * 3, "y": [0.0] * 3}}, "u depends on the simul"),
        (latent_below_observed, {"mode": "posterior_sbc"}, "shares u between two datasets"),
    ],
)
def test_it_is_refused_before_any_fit(model, options, message, tmp_path):
    with pytest.raises(harness.InputError, match=message):
        harness.sbc(model, options)
    assert not (tmp_path / "outputs").exists()


def normal_mean():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=np.zeros(4))
    return model


@pytest.mark.parametrize("mode", ["sbc", "recovery"])
def test_a_quantity_that_is_sometimes_nan_costs_no_other_its_replicates(mode):
    results = harness.sbc(
        normal_mean,
        quantities=lambda truth, data: {"log_mu": np.log(truth["mu"])},
        mode=mode,
        replicates=100,
        level=0.001,
    )
    rows = results.summary.set_index("quantity")
    assert rows["n"]["mu"] == 100 and results.verdict == ("passed" if mode == "sbc" else None)
    assert rows["reading"]["log_mu"].startswith("not testable") and rows.loc["log_mu", ["bias", "rank_p"]].isna().all()
    assert "log_mu is not testable" in (results.folder / "report.html").read_text()


def test_a_study_whose_fits_mostly_fail_is_inconclusive():
    def mostly_raises(parameters, data):
        if data["y"].mean() > -0.6:
            raise ValueError("not defined for these data")
        return {"cube": parameters["mu"] ** 3}

    results = harness.sbc(normal_mean, quantities=mostly_raises, replicates=200)
    assert (results.verdict, results.calibrated) == ("inconclusive", False)
