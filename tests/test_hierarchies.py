"""Partial centring is only a change of variables."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from fitting import agree, fits, unguarded
from scipy import stats

from harness.fitters.pymc.centring import centred
from harness.fitters.pymc.density import Density
from harness.fitters.pymc.graphs import interpreted
from harness.fitters.pymc.target import Target


def root():
    return pm.LKJCholeskyCov("root", n=3, eta=2, sd_dist=pm.HalfNormal.dist(shape=3), compute_corr=True)[0]


def sd():
    return pm.HalfNormal("sd")


FORMS = {
    "nested": lambda: pm.StudentT("x", 5, mu=pm.Normal("u", 0, sd(), shape=2)[[0, 0, 1]], sigma=pm.HalfNormal("s")),
    "summed steps": lambda: sd() * pm.Normal("x", 0, 2, shape=6).cumsum(),
    "zero sum": lambda: pm.ZeroSumNormal("x", sd(), shape=5),
    "walks": lambda: pm.GaussianRandomWalk("x", 0.3, pm.HalfNormal("sd", shape=2), init_dist=pm.Normal.dist(), steps=5),
    "autoregressions": lambda: pm.AR(
        "x", pm.Normal("rho", shape=(2, 2)), sd(), init_dist=pm.Normal.dist(), constant=True, ar_order=1, shape=(2, 6)
    ),
    "gamma": lambda: pm.Gamma("x", 1 + sd(), 2, shape=4),
    "beta": lambda: pm.Beta("x", 1 + sd(), 2, shape=4),
    "rows": lambda: pm.math.dot(root(), pm.Normal("x", shape=(3, 4))),
    "centred rows": lambda: pm.MvNormal("x", 1, chol=root(), shape=(4, 3)),
}


@pytest.mark.parametrize("form", FORMS)
@interpreted()
def test_the_density_is_pymcs_times_the_jacobian(form):
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        effects = FORMS[form]()
        pm.Normal("y", effects, 0.1, observed=rng.random(effects.shape.eval(mode="FAST_COMPILE")))
    for value in model.value_vars:
        pm.Deterministic(f"free {value.name}", value * 1, model=model)
    density = Density(model, unguarded)
    size = density.dimension
    target = centred(Target.of(density), 0.3 * rng.normal(size=size))[0]
    assert any(part.any() for centring in target.centrings for part in centring)

    point = 0.3 * rng.normal(size=size)
    nearby = point + 1e-6 * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
    values = [target.draws(nearby, rng)[f"free {value.name}"] for value in model.value_vars]
    flat = np.hstack([value.reshape(len(nearby), -1) for value in values])
    log_jacobian = np.linalg.slogdet((flat[1 : size + 1] - flat[size + 1 :]) / 2e-6)[1]
    plain = pytensor.function(model.value_vars, model.logp(), mode="FAST_COMPILE")(*(value[0] for value in values))
    found = target.gradient.flat(nearby)
    assert found[0, 0] == pytest.approx(plain + log_jacobian, abs=1e-5)
    np.testing.assert_allclose(found[0, 1:], (found[1 : size + 1, 0] - found[size + 1 :, 0]) / 2e-6, 1e-4, 1e-4)


def test_a_walk_that_could_pass_through_every_datum_is_fitted_to_its_mass():
    rng, steps = np.random.default_rng(0), np.arange(60)
    y = rng.normal(rng.normal(0, 0.2, 60).cumsum(), 0.5)
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk("walk", sigma=0.2, init_dist=pm.Normal.dist(), shape=60)
        pm.Normal("y", walk, pm.LogNormal("noise", -0.5, 0.5), observed=y)
    logs, covariance = np.linspace(-2, 1, 100), 1 + 0.04 * np.minimum.outer(steps, steps)
    mass = [stats.multivariate_normal.pdf(y, cov=covariance + np.exp(2 * each) * np.eye(60)) for each in logs]
    found = fits(model, count=8)
    assert not any(fit.flags for fit in found)
    exact = np.average(logs, weights=mass * stats.norm.pdf(logs, -0.5, 0.5))
    assert agree([np.log(fit.draws["noise"]).mean() for fit in found], exact)


@pytest.mark.slow
def test_a_small_sd_beside_a_large_one_makes_no_funnel():
    rng, group = np.random.default_rng(0), np.arange(400) % 20
    x = rng.normal(size=400)
    with pm.Model() as model:
        chol = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))[0]
        own = pm.Normal("mean", shape=2) + pm.math.dot(chol, pm.Normal("z", shape=(2, 20))).T
        pm.Normal("y", own[group, 0] + own[group, 1] * x, 1, observed=rng.normal(rng.normal(0, 2, 20)[group] * x))
    assert not any(fit.flags for fit in fits(model, count=4))
