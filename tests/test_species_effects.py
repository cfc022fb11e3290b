import numpy as np
import pytest
from conftest import replicator
from scipy import stats
from scipy.special import expit, log_expit, logsumexp

from harness.families.occupancy.histories import Histories
from harness.families.occupancy.species_effects import community_log_likelihood, draw_effects


def log_history(counts, visits, a, b):
    """One species' log-likelihood, without binomial coefficients, site by kind of site."""
    total = 0
    for level in np.unique(visits):
        here = counts[visits == level]
        found, hits = (here > 0).sum(), here.sum()
        empty = np.logaddexp(log_expit(-b), log_expit(b) + level * log_expit(-a))
        total = total + found * log_expit(b) + hits * log_expit(a) + (found * level - hits) * log_expit(-a)
        total = total + (len(here) - found) * empty
    return total


def brute_force(function, theta):
    """Logits on a dense even grid that zooms in on the mass, and the log integrand times the cell's area."""
    mean, sd, rho = np.array(theta[:2]), np.array(theta[2:4]), theta[4]
    low, high = mean - 12 * sd, mean + 12 * sd
    for points in (200, 200, 500):
        a, b = np.linspace(low[0], high[0], points)[:, None], np.linspace(low[1], high[1], points)[None]
        step, u, v = (high - low) / (points - 1), (a - mean[0]) / sd[0], (b - mean[1]) / sd[1]
        heights = function(a, b) - (u * u - 2 * rho * u * v + v * v) / (2 * (1 - rho**2))
        inside = np.argwhere(heights > heights.max() - 22)
        low, high = low + step * (inside.min(axis=0) - 2), low + step * (inside.max(axis=0) + 2)
    return a, b, heights + np.log(step.prod() / (2 * np.pi * sd.prod() * np.sqrt(1 - rho**2)))


def community(theta, sites, visits, species, rng):
    scores = rng.multivariate_normal([0, 0], [[1, theta[4]], [theta[4], 1]], species)
    p, psi = expit(theta[:2] + scores * theta[2:4]).T[:, :, None]
    visits = np.resize(visits, (species, sites))
    return rng.binomial(visits * (rng.random(visits.shape) < psi), p), visits


CASES = [
    ((-2, -2, 1.12, 2.25, 0.54), 50, 11),
    ((0, 1, 0.02, 0.02, 0), 5, 1),
    ((-1, 0, 0.02, 5, -0.98), 2000, 3),
    ((1, -3, 5, 5, 0.98), 2000, 30),
    ((-4, 2, 5, 0.02, 0.5), 5, 30),
    ((-1, -1, 2, 2, -0.98), 2000, 1),
    ((2, 2, 0.3, 0.3, 0.98), 200, 5),
    ((-1, 0, 1, 2, 0.3), 60, [1, 2, 3]),
]


@pytest.mark.parametrize(("theta", "sites", "visits"), CASES)
def test_integrated_likelihood_matches_brute_force(theta, sites, visits):
    rng, species = np.random.default_rng(0), 10
    counts, visits = community(np.array(theta, float), sites, visits, species, rng)
    batch = theta + 0.1 * rng.standard_normal((40, 5)) * [*theta[2:4], *theta[2:4], 1 - theta[4] ** 2]
    data = Histories.of(counts, visits, visits[0]).kernel_data
    expected = sum(
        logsumexp(brute_force(lambda a, b, row=row: log_history(row, visits[0], a, b), batch[0])[2]) for row in counts
    )
    unseen = logsumexp(brute_force(lambda a, b: log_history(0 * counts[0], visits[0], a, b), batch[0])[2])
    for draws in (batch, batch[:1]):
        listed, log_chance = community_log_likelihood(draws, data, False)[0][0]
        assert abs(listed - expected) < 0.02 * species / 138  # the promise is 0.02 for a whole community
        assert abs(np.exp(log_chance) + np.exp(unseen) - 1) < 0.02 / 250


def test_a_species_far_outside_the_community():
    counts, visits, theta = np.full((1, 500), 9), np.full((1, 500), 10), np.array([[-2, -2, 0.4, 0.5, 0.0]])
    found = community_log_likelihood(theta, Histories.of(counts, visits, visits[0]).kernel_data, False)[0][0, 0]
    assert (
        abs(found - logsumexp(brute_force(lambda a, b: log_history(counts[0], visits[0], a, b), theta[0])[2])) < 0.002
    )


def test_a_thousand_sites_stay_in_log_space():
    counts, visits = np.resize([3, 0], (1, 1000)), np.full((1, 1000), 11)
    theta = np.array([[np.log(0.3 / 0.7), 0, 0, 0, 0]])
    found = community_log_likelihood(theta, Histories.of(counts, visits, visits[0]).kernel_data, False)[0][0, 0]
    assert found + 500 * np.log(165) == pytest.approx(-1363.0433, abs=1e-4)


def test_gradient():
    theta = np.array([[-1, -1, 1, 2, 0.4]])
    counts, visits = community(theta[0], 30, [2, 5], 40, np.random.default_rng(0))
    data, steps = Histories.of(counts, visits, visits[0]).kernel_data, 1e-3 * np.eye(5)
    values = community_log_likelihood(np.vstack([theta + steps, theta - steps]), data, False)[0]
    expected = (values[:5] - values[5:]).T / 2e-3
    np.testing.assert_allclose(community_log_likelihood(theta, data, True)[1][0], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("species", [1, 8])
def test_effects_drawn_back_follow_their_posterior(species):
    rng, theta = np.random.default_rng(0), np.array([[-1, -1, 1, 2, 0.5], [-0.5, 0, 0.7, 1.5, 0.2]])
    counts, visits = community(theta[0], 30, 4, species, rng)
    histories = Histories.of(counts, visits, visits[0])
    effects = draw_effects(theta.repeat(6000, axis=0), histories.kernel_data, histories.kinds, rng)
    for drawn, parameters in zip((effects[:1500, 0], effects[6000:7500, 0]), theta, strict=True):
        a, b, heights = brute_force(lambda a, b: log_history(counts[0], visits[0], a, b), parameters)
        for axis, x in enumerate((a.ravel(), b.ravel())):
            mass = np.exp(heights - logsumexp(heights)).sum(axis=1 - axis)
            assert stats.kstest(np.interp(drawn[:, axis], x, mass.cumsum() - mass / 2), "uniform").pvalue > 0.001 / 8


def test_richness_is_drawn_given_the_data():
    runner, count = replicator(model="occupancy_augmented", **{"model.M": 1000}), 400
    theta = np.array([[np.log(0.25), np.log(1 / 9), 0, 0, 0]])
    dataset = {"counts": np.zeros((0, 50), int), "visits": np.zeros((0, 50), int), "effort": np.full(50, 3)}
    chance = np.exp(community_log_likelihood(theta, Histories.of(**dataset).kernel_data, False)[0][0, 1])
    draws = {name: np.full(count, 0.5) for name in runner.cell.domains()} | {"detection_chance": np.full(count, chance)}
    richness = runner.model.fitter.derive(draws, dataset, np.random.default_rng(0))["richness"]
    assert abs(richness.mean() - 75.8) < 4 * richness.std() / np.sqrt(count)


@pytest.mark.parametrize("shape", ["normal", "heavy_tailed", "skewed"])
def test_every_community_shape_has_the_stated_mean_and_sd(shape):
    design = {"design.community": shape, "design.sites": 1, "truth.richness": 100_000, "truth.sd_occurrence": 0.5}
    psi = replicator(model="occupancy_known", **design).simulate(0).truth["psi"]
    scores = (np.log(psi / (1 - psi)) + 2.04) / 0.5
    for values, expected in ((scores, 0), (scores**2, 1)):
        assert abs(values.mean() - expected) < 4 * stats.sem(values)
    assert (stats.kurtosis(scores) > 1) == (shape != "normal")
