import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from harness.config.study import compose_study
from harness.fitters.chains import Chains, sample_chains
from harness.fitters.convergence import convergence


class Scripted:
    """Autoregressive chains, with the given faults in the first `faulty` runs."""

    def __init__(self, memory=0.0, offset=0.0, scale=1.0, divergences=0, faulty=99):
        self.script, self.faulty, self.runs = (memory, offset, scale, divergences), faulty, []

    def run(self, run):
        memory, offset, scale, divergences = self.script if len(self.runs) < self.faulty else (self.script[0], 0, 1, 0)
        self.runs.append(run)
        noise = np.random.default_rng(run.seed).standard_normal((run.chains, run.draws))
        draws = scale * lfilter([1], [1, -memory], noise) + offset * np.arange(run.chains)[:, None]
        return Chains({"x": draws}, divergences)

    def fit(self, **changes):
        settings = compose_study({"engine": changes}).points[0].cell.engine
        return sample_chains(self.run, ["x"], settings, np.random.default_rng(0))


def test_slow_chains_run_longer_until_their_ess_is_met():
    engine = Scripted(memory=0.8)
    posterior = engine.fit()
    assert posterior.flags == () and len(engine.runs) > 1
    assert len(posterior.draws["x"]) == sum(run.chains * run.draws for run in engine.runs)
    assert posterior.attempts == len(engine.runs) and all(run.continues for run in engine.runs[1:])
    chains = posterior.draws["x"].reshape(2, -1)
    expected = min(array_stats.ess(chains, method="bulk"), array_stats.ess(chains, method="tail", prob=0.89))
    assert posterior.ess["x"] == pytest.approx(expected, rel=0.01) and expected >= 400


@pytest.mark.parametrize("offset", [0, 2])
def test_minor_parameters_keep_their_draws_and_answer_for_them(offset):
    runs = []

    def run(asked):
        runs.append(asked)
        noise = np.random.default_rng(asked.seed).standard_normal((asked.chains, asked.draws, 200))
        effects = lfilter([1], [1, -0.85], noise[..., 1:], axis=1)
        effects[0, :, 0] += 5 * offset
        return Chains({"mean": noise[..., 0], "effects": effects})

    settings = compose_study({}).points[0].cell.engine
    posterior = sample_chains(run, ["mean", "effects"], settings, np.random.default_rng(0), minor=["effects"])
    assert len(runs) > 1 and len(posterior.draws["mean"]) == sum(asked.chains * asked.draws for asked in runs)
    assert posterior.flags == (("ess", "r_hat") if offset else ())


def test_a_fixed_length_is_not_rerun_for_luck():
    engine = Scripted(memory=0.8)
    assert engine.fit(draws=500).flags == ("ess",) and len(engine.runs) == 1


@pytest.mark.parametrize(
    ("fault", "flag"),
    [
        ({"offset": 2}, "r_hat"),
        ({"scale": np.array([[1], [4]])}, "r_hat"),
        ({"scale": 0}, "ess"),
        ({"divergences": 5}, "divergences"),
    ],
)
def test_bad_chains_are_flagged(fault, flag):
    assert flag in Scripted(**fault).fit(retries=1).flags


@pytest.mark.parametrize("fault", [{"offset": 2}, {"divergences": 5}])
def test_chains_that_disagree_or_diverge_are_replaced(fault):
    engine = Scripted(**fault)
    posterior = engine.fit(retries=1)
    assert len(engine.runs) == 2 and len(posterior.draws["x"]) == 2 * engine.runs[1].draws


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ({"offset": 10}, {"lost_mass"}),
        ({"divergences": 5}, set()),
        ({"divergences": 5, "memory": 0.9}, {"divergences"}),
    ],
)
def test_a_clean_retry_answers_for_what_the_first_run_showed(script, flags):
    posterior = Scripted(**script, faulty=1).fit()
    assert set(posterior.flags) - {"ess"} == flags and posterior.attempts >= 2


@pytest.mark.parametrize("seed", range(12))
def test_diagnostics_are_those_of_arviz(seed):
    rng = np.random.default_rng(seed)
    chains, length = rng.integers(2, 5), 2 * rng.integers(50, 400)
    noise = rng.standard_t(3, (chains, length, 4)) * rng.uniform(0.5, 2, (chains, 1, 4))
    draws = lfilter([1], [1, -rng.uniform(-0.6, 0.99)], noise, axis=1) + rng.normal(0, 0.3, (chains, 1, 4))
    draws[..., 0] = draws[..., 0].round()
    by_element = np.moveaxis(draws, -1, 0)
    expected = [array_stats.ess(by_element, method=method, prob=p) for method, p in (("bulk", None), ("tail", 0.89))]
    np.testing.assert_allclose(convergence(draws), [*expected, array_stats.rhat(by_element)], rtol=1e-6)
