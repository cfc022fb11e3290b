"""Models written as PyMC users write them."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from conftest import replicator
from pymc.distributions.transforms import Interval, ordered
from pytensor.compile.ops import wrap_py
from scipy import stats

import harness
from harness.core.records import Posterior
from harness.loading import refer
from harness.scoring.replicate import Rubric, score_draws

pytestmark = pytest.mark.usefixtures("no_figures")
RNG = np.random.default_rng(0)


def own(model, **settings):
    return replicator(**{"model.function": refer(model, "model.function")}, **settings)


def unsigned(one):
    return {name for name, quantity in one.model.quantities.items() if quantity.support[0] >= 0}


def custom(scale=1.0, **methods):
    with pm.Model() as model:
        pm.CustomDist(
            "y", pm.Normal("mu"), logp=lambda y, mu: -0.5 * ((y - mu) / scale) ** 2, observed=[0.0] * 4, **methods
        )
    return model


@pytest.mark.parametrize(
    "methods",
    [
        {"random": lambda mu, rng, size: rng.normal(mu, 1, size)},
        {"dist": lambda mu, size: pm.Normal.dist(mu, size=size)},
    ],
    ids=["random", "dist"],
)
def test_a_hand_written_logp_is_tested(methods):
    results = [harness.sbc(custom(scale, **methods), replicates=200, level=0.001, engine="auto") for scale in (1, 0.4)]
    assert [(one.calibrated, one.cells["n"][0]) for one in results] == [(True, 200), (False, 200)]


def test_a_logp_alone_is_fitted_without_a_predictive_check():
    fit = harness.fit(model=custom(), engine="auto")
    assert fit.check.empty and "cannot simulate" in fit.findings[-1].text


def test_a_model_with_common_idioms_is_calibrated():
    with pm.Model() as model:
        y = pm.Data("measured", np.array([[0.0, 1.0]] * 3))
        cuts = pm.Normal("cuts", [-1, 1], 2, transform=ordered, initval=np.array([-1.0, 1.0]))
        sd = pm.HalfNormal("sd", initval=1.0)
        pm.Deterministic("residual", (y - cuts).mean())
        pm.Deterministic("log_likelihood", -sd)
        pm.Deterministic("one", (sd / 3) * 3 / sd)
        pm.Normal("y", cuts, 1 + sd, observed=y)
    results = harness.sbc(model, replicates=300, level=0.001)
    rows = results.summary.set_index("quantity")
    assert results.calibrated and (rows["n"] == 300).all() and model.rvs_to_initial_values[sd] == 1
    assert rows["rank_p"].isna().to_dict() == {name: name == "one" for name in rows.index}
    assert {"residual", "log_likelihood", "model.log_likelihood"} < set(rows.index)


def test_ordered_elements_of_one_prior_are_drawn_as_order_statistics():
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("cuts", np.zeros(12), transform=ordered, initval=np.arange(12.0)), observed=np.zeros(12)
        )
    draws = own(model).model.simulator.prior(500, np.random.default_rng(0))["cuts"]
    assert stats.kstest(stats.norm.cdf(draws[:, 2]), stats.beta(3, 10).cdf).pvalue > 0.001


def regression():
    with pm.Model(coords={"predictor": ["rain", "heat"]}) as model:
        beta, extra = pm.Normal("beta", 0, 0.5, dims="predictor"), pm.HalfNormal("extra")
        pm.Normal("y", beta, 1 + extra, observed=np.zeros((4, 2)))
    return model


def test_fixed_truths_are_judged_by_element_and_by_their_range():
    rows = harness.run(model=regression, truth={"beta": [1, -1], "extra": 0}, replicates=50, engine="auto").summary
    rows = rows.set_index("quantity")
    assert rows["bias"]["beta[0]"] < -0.3 and rows["bias"]["beta[1]"] > 0.3 and rows["elements"]["beta"] == 2
    assert rows.loc["extra", ["power", "coverage_89"]].isna().all() and rows["power"].notna().sum() == 3


def test_a_fit_names_elements_by_their_coords():
    assert harness.fit(model=regression, engine="auto").table["quantity"][:2].tolist() == ["beta[rain]", "beta[heat]"]


@pytest.mark.parametrize(
    ("name", "inside", "boundary", "outside"),
    [("sd", 2, 0, -1), ("shares", [0.2, 0.3, 0.5], [0, 0.5, 0.5], 0.2), ("effects", [1, 0, -1], None, 0.5)],
)
def test_truths_are_placed_in_their_range(name, inside, boundary, outside):
    with pm.Model() as model:
        mean = pm.Dirichlet("shares", np.ones(3)) + pm.ZeroSumNormal("effects", shape=3)
        pm.Normal("y", mean, pm.HalfNormal("sd"), observed=np.zeros(3))
    assert unsigned(own(model, truth={name: inside})) == {"sd", "shares"}
    for truth, has_coverage in ((inside, True), (boundary, False)) if boundary is not None else ():
        rubric = Rubric(False, 3, own(model, truth={name: truth}).model.quantities, frozenset([name]))
        draws = {name: np.ones((100, *np.shape(truth)))}
        assert (
            np.isfinite(score_draws(draws, {name: truth}, Posterior(draws), rubric, RNG)[name]["covered_89"])
            == has_coverage
        )
    with pytest.raises(harness.InputError, match=f"truth.{name}"):
        own(model, truth={name: outside})


def test_a_fixed_truth_reaches_the_data_past_a_pilots_draws():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0, pm.HalfNormal("tau"), shape=400), 0.01, observed=np.zeros(400))
    family = own(model, truth={"tau": 10}).model.simulator
    dataset, _ = family.simulate({"theta": np.zeros(400), "tau": 10}, np.random.default_rng(0))
    assert dataset["y"].std() == pytest.approx(10, abs=3.5 * 10 / np.sqrt(800))


@pytest.mark.parametrize(("values", "named"), [([0.0], r"shape \(1,\)"), ([[0.0]] * 4, "shape"), ([np.nan] * 4, "NaN")])
def test_a_simulators_mistake_is_named(values, named):
    simulator = refer(lambda truth, rng: {"y": values}, "model.simulator")
    with pytest.raises(harness.InputError, match=named):
        own(custom(), **{"model.simulator": simulator})


def named_dimensions():
    with pm.Model(coords={"site": ["a", "b", "c"], "visit": range(4)}) as model:
        shares = pmd.Dirichlet("shares", pmd.as_xtensor(np.ones(3), dims=("site",)), core_dims="site")
        effects = pmd.ZeroSumNormal("effects", core_dims="site")
        noise = pmd.HalfNormal("noise", dims=("visit",)) + pmd.Uniform("floor", 1, 2)
        mean = pmd.Deterministic("mean", shares + effects)
        pmd.Normal("y", mean, noise, observed=pmd.as_xtensor(np.zeros((3, 4)), dims=("site", "visit")))
    return model


def test_a_model_with_named_dimensions_is_calibrated_and_takes_truths():
    results = harness.sbc(named_dimensions, replicates=200, level=0.001)
    assert results.calibrated and results.cells["n"][0] == 200
    one = own(named_dimensions, truth={"noise": 0, "effects": [1, 0, -1]})
    assert one.model.quantities["noise"].support[0] == 0 and unsigned(one) == {"shares", "noise", "floor"}
    assert one.model.quantities["mean"].dims == ("site",) and one.model.coords({}) == {"site": ["a", "b", "c"]}
    with pytest.raises(harness.InputError, match=r"truth\.floor"):
        own(named_dimensions, truth={"floor": 3})


def test_an_interval_narrower_than_its_prior_bounds_the_truths():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", -2, 2, default_transform=Interval(0, 2), initval=1), observed=0)
    draws = own(model).model.simulator.prior(500, np.random.default_rng(0))["mu"]
    assert stats.kstest(draws, stats.uniform(0, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize("impossible", [{"count": 2.5}, {"count": -1}, {"present": 2}])
def test_a_discrete_truth_must_be_possible(impossible):
    with pm.Model() as model:
        pm.Normal("y", pm.Poisson("count", pm.Exponential("rate", 1)) + pm.Bernoulli("present", 0.5), observed=0)
    assert own(model, truth={"count": 40, "present": 1}).simulate(0).truth["count"] == 40
    with pytest.raises(harness.InputError, match="outside"):
        own(model, truth=impossible)


def test_a_simulator_of_another_size_gives_no_predictive_check():
    with pm.Model() as model:
        data = pm.Data("measured", np.array([-1.0, 0.0, 1.0]))
        pm.Normal("y", pm.Normal("mu"), observed=data, shape=data.shape)
    fit = harness.fit(model=model, simulator=lambda truth, rng: {"y": rng.normal(truth["mu"], 1, 500)}, engine="auto")
    assert fit.check.empty


def test_a_model_without_a_gradient_is_fitted():
    double = wrap_py([pt.dscalar], [pt.dscalar], infer_shape=lambda *_: [()])(lambda x: np.asarray(2 * x))
    with pm.Model() as model:
        pm.Normal("y", double(pm.Normal("mu")), observed=np.ones(4))
    row = harness.fit(model=model).table.iloc[0]
    assert row["mean"] == pytest.approx(8 / 17, abs=3.5 * np.sqrt(1 / 17 / row["ess"]))
