import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from harness.config.study import compose_study
from harness.fitters.chains import Chains, sample_chains


class Scripted:
    """Autoregressive chains, with the given faults."""

    def __init__(self, memory=0.0, offset=0.0, scale=1.0, divergences=0):
        self.script, self.runs = (memory, offset, scale, divergences), []

    def run(self, run):
        memory, offset, scale, divergences = self.script
        self.runs.append(run)
        noise = np.random.default_rng(run.seed).standard_normal((run.chains, run.draws))
        draws = scale * lfilter([1], [1, -memory], noise) + offset * np.arange(run.chains)[:, None]
        return Chains({"x": draws}, divergences)

    def fit(self, **changes):
        settings = compose_study({"engine": changes}).points[0].cell.engine
        return sample_chains(self.run, ["x"], settings, np.random.default_rng(0))


def test_slow_chains_run_longer_until_their_bulk_ess_is_met():
    engine = Scripted(memory=0.8)
    posterior = engine.fit()
    assert posterior.flags == () and len(engine.runs) > 1
    assert len(posterior.draws["x"]) == sum(run.chains * run.draws for run in engine.runs)
    expected = array_stats.ess(posterior.draws["x"].reshape(2, -1), method="bulk")
    assert posterior.ess["x"] == pytest.approx(expected, rel=0.01) and expected >= 400


def test_a_fixed_length_is_not_rerun_for_luck():
    engine = Scripted(memory=0.8)
    assert engine.fit(draws=500).flags == ("ess",) and len(engine.runs) == 1


@pytest.mark.parametrize(
    ("fault", "flag"), [({"offset": 2}, "r_hat"), ({"scale": 0}, "ess"), ({"divergences": 5}, "divergences")]
)
def test_bad_chains_are_flagged(fault, flag):
    assert flag in Scripted(**fault).fit(retries=1).flags


@pytest.mark.parametrize("fault", [{"offset": 2}, {"divergences": 5}])
def test_chains_that_disagree_or_diverge_are_replaced(fault):
    engine = Scripted(**fault)
    posterior = engine.fit(retries=1)
    assert len(engine.runs) == 2 and len(posterior.draws["x"]) == 2 * engine.runs[1].draws
