"""Discrete parameters, summed out or sampled, against exact posteriors."""

import itertools
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from fitting import agree, fits, unguarded
from scipy import special, stats

from harness.fitters.pymc import discrete
from harness.fitters.pymc.density import Density
from harness.fitters.pymc.target import Target


@pytest.fixture(params=["summed", "sampled"])
def method(request, monkeypatch):
    if request.param == "sampled":
        monkeypatch.setattr(discrete, "MAX_NUMBERS", 1)
    return request.param


def means(found, *names):
    assert not any(fit.flags for fit in found)
    return [np.hstack([fit.draws[name].mean(axis=0) for name in names]) for fit in found]


def test_occupancy_states_are_drawn_given_the_data(method):
    counts = np.array([0, 0, 0, 1, 2, 0, 3, 1])
    with pm.Model() as model:
        present = pm.Bernoulli("present", pm.Beta("psi", 2, 2), shape=8)
        pm.Binomial("y", 4, present * pm.Beta("p", 2, 2), observed=counts)
        pm.Deterministic("occupied", present.sum())
    psi, p = np.meshgrid(*[np.arange(0.0025, 1, 0.005)] * 2)
    seen = psi[..., None] * stats.binom.pmf(counts, 4, p[..., None])
    either = seen + (1 - psi[..., None]) * (counts == 0)
    mass = either.prod(axis=-1) * psi * (1 - psi) * p * (1 - p)
    states = np.average((seen / either).reshape(-1, 8), axis=0, weights=mass.ravel())
    found = fits(model, count=12)
    assert found[0].engine == {"summed": "importance", "sampled": "nuts"}[method]
    assert agree(means(found, "psi", "present", "occupied"), [np.average(psi, weights=mass), *states, states.sum()])


def test_states_that_meet_in_a_term_are_summed_together(method):
    y, levels = np.array([[0.2, 2.5], [1.4, -0.3], [3.1, 1.0]]), np.array([0.0, 1.0, 2.0])
    with pm.Model() as model:
        first = pm.Bernoulli("first", 0.4, shape=3)
        second = pm.Categorical("second", pm.math.constant([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]])[first])
        pm.Normal("y", pm.math.stack([first + pm.math.constant(levels)[second], second], axis=1), 1, observed=y)
    pairs = np.array(list(itertools.product(range(2), range(3))))
    mass = np.array([0.36, 0.18, 0.06, 0.08, 0.12, 0.2]) * stats.norm.pdf(y[:, :1], pairs.sum(axis=1))
    mass *= stats.norm.pdf(y[:, 1:], pairs[:, 1])
    assert agree(means(fits(model, count=12), "first", "second"), (mass @ pairs / mass.sum(axis=1)[:, None]).T.ravel())


def test_the_range_of_a_count_grows_until_it_holds_the_tail():
    # At the initial point, where p is 0.9, a short range will do. The second survey then pulls p far lower.
    with pm.Model() as model:
        p = pm.Beta("p", 9, 1)
        pm.Binomial("y", pm.Geometric("animals", 0.01), p, observed=8)
        pm.Binomial("trial", 400, p, observed=40)
    n, p = np.arange(8, 1500)[:, None], np.arange(0.0005, 0.4, 0.001)
    mass = stats.geom.pmf(n, 0.01) * stats.binom.pmf(8, n, p) * stats.beta.pdf(p, 49, 361)
    found = fits(model, count=10)
    assert found[0].engine == "importance" and agree(means(found, "animals"), (n * mass).sum() / mass.sum())


def whole_or_a_tenth():
    with pm.Model() as model:
        animals = pm.Poisson("animals", pm.LogNormal("mean", 3, 1.5))
        pm.Poisson("y", animals * pm.math.switch(pm.Bernoulli("part", 0.5), 0.1, 1.0), observed=[40, 45, 36])
    n, logs = np.arange(900)[:, None], np.linspace(-4, 9, 3000)
    likelihood = sum(stats.poisson.pmf([40, 45, 36], n * share).prod(axis=1) for share in (0.1, 1))
    return model, stats.poisson.pmf(n, np.exp(logs)) @ stats.norm.pdf(logs, 3, 1.5) * likelihood


def outliers_or_not():
    y, n = np.tile([59.0, 60, 61], 5), np.arange(200)[:, None]
    with pm.Model() as model:
        centres = pm.math.stack([pm.Poisson("animals", 10), 50])
        pm.NormalMixture("y", [0.95, 0.05], centres, sigma=[2, 50], observed=y)
    either = 0.95 * stats.norm.pdf(y, n, 2) + 0.05 * stats.norm.pdf(y, 50, 50)
    return model, stats.poisson.pmf(n[:, 0], 10) * either.prod(axis=1)


@pytest.mark.parametrize("case", [whole_or_a_tenth, outliers_or_not])
def test_a_count_is_followed_across_a_valley(case):
    model, mass = case()
    assert agree(means(fits(model, count=8), "animals"), np.arange(len(mass)) @ mass / mass.sum())


def test_a_mode_too_far_to_sum_is_flagged(monkeypatch):
    monkeypatch.setattr(discrete, "MAX_NUMBERS", 3000)
    assert "modes" in fits(whole_or_a_tenth()[0])[0].flags


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::pymc.exceptions.ImputationWarning")
def test_missing_counts_are_drawn_rather_than_summed():
    y, years = np.array([5, np.nan, 4, 7, np.nan, 1, np.nan, 0, np.nan, 2]), np.arange(10)
    with pm.Model() as model:
        rates, change = pm.Exponential("rates", 0.3, shape=2), pm.DiscreteUniform("change", 1, 9)
        pm.Poisson("y", pm.math.switch(years < change, rates[0], rates[1]), observed=y)
    is_late = years >= np.arange(1, 10)[:, None]
    periods = np.stack([~is_late, is_late])
    shape, rate = 1 + periods @ np.nan_to_num(y), 0.3 + (periods & ~np.isnan(y)).sum(axis=2)
    mass = np.exp((special.gammaln(shape) - shape * np.log(rate)).sum(axis=0))
    expected = np.average((periods * (shape / rate)[..., None]).sum(axis=0), axis=0, weights=mass)
    found = fits(model, count=12)
    assert found[0].engine == "importance" and agree(means(found, "y_unobserved"), expected[np.isnan(y)])


def test_a_leaf_still_rules_out_its_invalid_parameters():
    with pm.Model() as model:
        pm.Poisson("future", rate := pm.Normal("rate", 2))
        pm.Normal("y", rate, 1, observed=2.0)
    density = Density(model, unguarded, summed=True)
    plain = Target.of(density)
    target = replace(plain, table=density.sums.counts(*plain.limits).table(np.arange(24), 18, discrete.MAX_NUMBERS))
    heights = target.value.flat(np.array([[-0.1], [300.0]]))[:, 0]
    assert not np.isfinite(heights[0]) and heights[1] == pytest.approx(2 * stats.norm.logpdf(300, 2))


def test_counts_with_a_fixed_sum_still_move():
    with pm.Model() as model:
        pm.Normal("y", pm.Multinomial("counts", 12, [0.5, 0.5]), 3, observed=[10.0, 3.0])
    first = np.arange(13)
    mass = stats.binom.pmf(first, 12, 0.5) * stats.norm.pdf(10, first, 3) * stats.norm.pdf(3, 12 - first, 3)
    found = fits(model, count=10)
    assert agree([fit.draws["counts"][:, 0].mean() for fit in found], first @ mass / mass.sum())
