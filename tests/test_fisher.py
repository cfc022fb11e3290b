import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from conftest import DATA
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import gammaln, logsumexp

from harness.families.syntopy import simulate
from harness.families.syntopy.fisher import tables_log_likelihood
from harness.families.syntopy.row_effects import draw_effects, marginal_log_likelihood
from harness.syntopy import FisherNoncentralHypergeometric


def log_pmf(table, log_odds):
    k, m1, m2, n = table
    j = np.arange(max(0, m1 + m2 - n), min(m1, m2) + 1)
    terms = np.multiply.outer(log_odds, j) - gammaln(np.array([j, m1 - j, m2 - j, n - m1 - m2 + j]) + 1).sum(axis=0)
    return terms[..., k - j[0]] - logsumexp(terms, axis=-1)


def integrand(table, centre, sd):
    """Log odds on a dense grid around wherever the mass is, and the log integrand times the step."""
    coarse = centre + sd * np.linspace(-45, 45, 1501)
    heights = log_pmf(table, coarse) + stats.norm.logpdf(coarse, centre, sd)
    inside = coarse[heights > heights.max() - 30]
    x = np.linspace(inside[0] - 0.1 * sd, inside[-1] + 0.1 * sd, 1501)
    return x, log_pmf(table, x) + stats.norm.logpdf(x, centre, sd) + np.log(x[1] - x[0])


@st.composite
def tables(draw):
    n = draw(st.integers(0, 400))
    m1, m2 = draw(st.integers(0, n)), draw(st.integers(0, n))
    return draw(st.integers(max(0, m1 + m2 - n), min(m1, m2))), m1, m2, n


def test_reference_cases_hold_through_pymc():
    cases, log_odds = pd.read_csv(DATA / "fisher_cases.csv"), pt.vector()
    logp = pm.logp(FisherNoncentralHypergeometric.dist(log_odds, cases.m1, cases.m2, cases.N), cases.k.to_numpy())
    found = pytensor.function([log_odds], [logp, pt.grad(logp.sum(), log_odds)])(cases.log_odds.to_numpy())
    for values, expected in zip(found, (cases.log_pmf, cases.d_log_pmf), strict=True):
        assert (np.abs(values - expected) <= 1e-9 * np.maximum(1, np.abs(expected))).all()


def test_impossible_values_and_margins():
    logp = pm.logp(FisherNoncentralHypergeometric.dist(0.3, 8, 5, 10), np.arange(-1, 8)).eval()
    assert list(np.isfinite(logp)) == [False] * 4 + [True] * 3 + [False] * 2
    with pytest.raises(pm.logprob.utils.ParameterValueError):
        pm.logp(FisherNoncentralHypergeometric.dist(0.3, 11, 5, 10), 5).eval()


@pytest.mark.parametrize("source", ["distribution", "simulator"])
def test_draws_follow_the_pmf(source):
    count = 20_000
    if source == "distribution":
        k = pm.draw(FisherNoncentralHypergeometric.dist(0.7, 8, 9, 14, size=count), random_seed=0)
    else:
        k = simulate.draw_tables(np.tile([8, 9, 14], (count, 1)), np.full(count, 0.7), np.random.default_rng(0))[:, 0]
    expected = count * stats.nchypergeom_fisher.pmf(np.arange(3, 9), 14, 8, 9, np.exp(0.7))
    assert stats.chisquare(np.bincount(k, minlength=9)[3:], expected).pvalue > 0.001


@given(st.lists(tables(), min_size=1, max_size=5), st.lists(st.floats(-300, 300), min_size=1, max_size=9))
def test_batched_likelihood_is_the_sum_of_log_pmfs(rows, log_odds):
    value = tables_log_likelihood(np.array(log_odds)[:, None], (np.array(rows), np.ones((len(rows), 1))), False)[0]
    expected = sum(log_pmf(row, np.array(log_odds)) for row in rows)
    np.testing.assert_allclose(value[:, 0], expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("sd", [0, 0.02, 0.039, 0.2, 0.39, 0.41, 1, 5])
@pytest.mark.parametrize("n", [5, 50, 5000])
def test_integrating_an_effect_out(sd, n):
    rng, count = np.random.default_rng(0), 6 if n == 5000 else 40
    design = np.column_stack([np.ones(count), rng.standard_normal(count // 2).repeat(2)])
    log_odds = design @ [0.5, 2] + sd * rng.standard_normal(count)
    log_odds[0] += 20 * sd  # an outlier, far outside the usual window
    rows = simulate.draw_tables(np.column_stack([rng.integers(n + 1, size=(count, 2)), [n] * count]), log_odds, rng)
    theta = np.array([[0.5, 2, sd], [0.55, 1.95, 1.3 * sd]])
    found = marginal_log_likelihood(theta, (rows, design), False)[0][:, 0]
    for value, (*betas, scale) in zip(found, theta, strict=True):
        pairs = zip(rows, design @ betas, strict=True)
        expected = sum(logsumexp(integrand(row, x, scale)[1]) if scale else log_pmf(row, x) for row, x in pairs)
        assert abs(value - expected) < 0.01 * count / 100  # the promise is 0.01 for a whole dataset


@pytest.mark.parametrize("sd", [0.1, 0.9])
def test_marginal_gradient(sd):
    stops = pd.read_csv(DATA / "stops.csv")
    data = tuple(np.ascontiguousarray(stops[c]) for c in (["k_stops", "m1_stops", "m2_stops", "S_total"], ["prod"]))
    theta, steps = np.array([[0.3, sd]]), 1e-4 * np.eye(2)
    up, down = (marginal_log_likelihood(theta + sign * steps, data, False)[0][:, 0] for sign in (1, -1))
    np.testing.assert_allclose(marginal_log_likelihood(theta, data, True)[1][0, 0], (up - down) / 2e-4, rtol=2e-3)


@pytest.mark.parametrize(("table", "sd"), [((9, 13, 34, 50), 0.3), ((0, 13, 20, 50), 4), ((900, 2000, 2000, 5000), 2)])
def test_effects_drawn_back_follow_their_posterior(table, sd):
    effects = draw_effects(np.array([table]), np.ones((4000, 1)), np.full(4000, float(sd)), np.random.default_rng(0))
    x, heights = integrand(table, 1.0, sd)
    mass = np.exp(heights - logsumexp(heights))
    assert stats.kstest(1 + effects[:, 0], lambda at: np.interp(at, x, mass.cumsum() - mass / 2)).pvalue > 0.001


def test_missed_presences_thin_each_cell():
    count = 20_000
    seen = simulate.record(np.tile([10, 30, 20, 60], (count, 1)), 0.6, np.random.default_rng(0))
    assert (np.abs(seen.mean(axis=0) - [3.6, 18, 12, 60]) <= 4 * seen.std(axis=0) / np.sqrt(count)).all()
    assert (seen[:, 0] <= seen[:, 1:3].min(axis=1)).all()
