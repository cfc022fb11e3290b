import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.false_alarms import exact_study, gate_passes
from harness.scoring import calibration, measures, scores, uniformity


def normal_ranks(count, rng, shift=0.0, scale=1.0):
    return scores.ranks(shift + scale * rng.standard_normal((count, 99)), rng.standard_normal(count), rng)


def test_scores_by_hand():
    row = scores.score(np.arange(1.0, 200)[None], np.array([20.0]))[0]
    expected = {"estimate": 100, "error": 80, "squared_error": 6400, "lower_89": 11, "upper_89": 189, "width_89": 178}
    expected |= {"variance": 199 * 200 / 12, "covered_50": 0, "covered_89": 1, "excludes_zero": 1, "wrong_sign": 0}
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_measures_by_hand():
    table = pd.DataFrame(np.nan, range(4), scores.SCORES).assign(
        error=[1.0, -1, 2, 2], squared_error=[1.0, 1, 4, 4], variance=[1.0, 1, 1, 13], covered_89=[1.0, 1, 1, 0],
        excludes_zero=[1.0, 1, 0, 0], wrong_sign=[1.0, 0, 0, 0], elements=1.0, replicate=range(4),
    )  # fmt: skip
    expected = {
        "bias": (1, 2**0.5 / 2),
        "rmse": (2.5**0.5, 3**0.5 / 2 / (2 * 2.5**0.5)),
        "empirical_se": (2**0.5, ((18 / 4 - 4 / 3) / 4) ** 0.5 / (2 * 2**0.5)),
        "model_se": (2, 0.75),
        "coverage_89": (0.75, (0.75 * 0.25 / 4) ** 0.5),
        "power": (0.5, 0.25),
        "sign_error": (0.5, 0.125**0.5),
    }
    for name, value in expected.items():
        assert measures.all_measures(table)[name] == pytest.approx(value), name
    other = table.assign(error=table["error"] - [0, 1, 1, 2]).iloc[1:]
    assert next(measures.paired_differences(table, other)) == pytest.approx(("bias", 4 / 3, 1 / 3, 3))


def test_intervals_of_few_draws_cover_as_they_claim():
    table = exact_study(100_000, np.random.default_rng(0))
    for level in (50, 89, 95):
        coverage, error = measures.all_measures(table)[f"coverage_{level}"]
        assert abs(coverage - level / 100) < 4 * error


def test_ties_are_broken_evenly():
    rng = np.random.default_rng(0)
    assert uniformity.rank_p_value(scores.ranks(rng.poisson(0.5, (5000, 99)), rng.poisson(0.5, 5000), rng)) > 0.001


def test_p_values_match_full_enumeration():
    pairs = [np.array(pair) for pair in itertools.product(range(100), repeat=2)]
    gammas = np.array([uniformity.gamma(pair) for pair in pairs])
    for index in (0, 3, 517, 2080, 4950):
        assert uniformity.rank_p_value(pairs[index]) == pytest.approx(np.mean(gammas <= gammas[index] * (1 + 1e-9)))


def test_the_rank_test_rejects_at_its_level():
    trials, ranks = 10_000, exact_study(10_000 * 20, np.random.default_rng(0))["rank"].to_numpy()
    rng = np.random.default_rng(1)
    p_values = np.array([uniformity.rank_p_value(rng.choice(ranks, 100)) for _ in range(trials)])
    for level in (0.05, 0.01, 0.001):
        assert abs(np.mean(p_values <= level) - level) < 4 * np.sqrt(level * (1 - level) / trials)


def test_the_far_tail_lies_between_its_bounds():
    for observed in (1e-6, 1e-30, 1e-150):
        assert observed / 2 < uniformity.gamma_p_value(20_000, observed) < observed * 99


def test_the_band_agrees_with_the_test():
    rng, (lower, upper) = np.random.default_rng(0), uniformity.band(200, 0.05)
    for _ in range(200):
        ranks = normal_ranks(200, rng, shift=0.15)
        ecdf = uniformity.counts_below(ranks) / 200
        assert ((ecdf < lower) | (ecdf > upper)).any() == (uniformity.rank_p_value(ranks) <= 0.05)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"shift": 0.5}, "biased high"),
        ({"shift": -3}, "biased low"),
        ({"scale": 0.7}, "too narrow"),
        ({"scale": 1.5}, "too wide"),
    ],
)
def test_readings(fault, words):
    assert calibration.reading(normal_ranks(2000, np.random.default_rng(0), **fault)).startswith(words)


def test_the_smallest_detectable_fault_is_detected():
    rng, trials, (shift, narrowing) = np.random.default_rng(0), 200, calibration.detectable(500, 0.001)
    for fault in ({"shift": shift}, {"scale": 1 - narrowing}):
        caught = np.mean([uniformity.rank_p_value(normal_ranks(500, rng, **fault)) <= 0.001 for _ in range(trials)])
        assert caught > 0.8 - 3 * np.sqrt(0.16 / trials)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_holm_lies_between_no_adjustment_and_bonferroni(p_values):
    p_values = np.array(p_values)
    adjusted = calibration.holm(np.append(p_values, np.nan))[:-1]
    assert (p_values <= adjusted).all() and (adjusted <= p_values * len(p_values)).all()
    assert adjusted.min() == min(1, p_values.min() * len(p_values))


@pytest.mark.slow
def test_false_alarms_stay_within_the_bound():
    """At a rate high enough to see quickly; benchmarks/false_alarms.py measures it at 0.1%."""
    rng, trials, rate = np.random.default_rng(0), 1500, 0.02
    alarms = sum(not gate_passes(rate, rng) for _ in range(trials))
    assert stats.binomtest(alarms, trials, rate, "greater").pvalue > 0.001


@pytest.mark.parametrize("errors", [stats.norm(), stats.t(9), stats.expon()], ids=["normal", "heavy", "skewed"])
def test_the_error_of_the_empirical_se_holds_for_any_errors(errors):
    samples = errors.rvs((400, 2000), random_state=0)
    unknown = dict.fromkeys(scores.SCORES, np.ones(2000))
    found = [measures.all_measures(unknown | {"error": e, "squared_error": e**2})["empirical_se"] for e in samples]
    values, claimed = np.transpose(found)
    assert np.mean(claimed**2) / values.var() == pytest.approx(1, abs=4 * np.sqrt(2 / len(samples)))


def test_intervals_of_repeated_draws_cover_as_they_claim():
    """100 resampled from 100 independent draws are worth 50, so that ignoring the ESS would lose 0.9 points."""
    rng = np.random.default_rng(0)
    resampled = np.take_along_axis(rng.random((20_000, 100)), rng.integers(100, size=(20_000, 100)), axis=1)
    ends = scores.interval_ends(np.sort(resampled), 50)
    held = ends[4] - ends[1]
    assert abs(held.mean() - 0.89) < 4 * held.std() / np.sqrt(len(held))
