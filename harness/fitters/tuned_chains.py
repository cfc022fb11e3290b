"""Runs the Markov chains that are written for one model: tunes them, then draws until the checks pass."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from harness.core.records import Arrays, Posterior
from harness.fitters.chains import Chains, Run, sample_chains
from harness.fitters.settings import ChainSettings

_WINDOWS = np.array([1, 1, 2, 2, 4, 6, 10, 14]) / 40
"""Shares of `engine.tune`."""
_MOST_THINNING = 30


class Sampler(Protocol):
    """A set of chains, which share what they learn while tuning and are independent after."""

    def tune(self, sweeps: int) -> np.ndarray:
        """Advance and adapt; return the path of the top-level parameters, as (chain, sweep, parameter)."""

    def draw(self, draws: int, thinning: int) -> Arrays:
        """Shaped (chain, draw, ...)."""


def _thinning(path: np.ndarray) -> int:
    """The sweeps between draws that leave about two draws to an effective one."""
    offsets = path - path.mean(axis=(0, 1))
    correlation = (offsets[:, 1:] * offsets[:, :-1]).sum(axis=(0, 1)) / ((offsets**2).sum(axis=(0, 1)) + 1e-300)
    slowest = min(correlation.max(), 0.99)
    return min(max(round((1 + slowest) / (1 - slowest) / 2), 1), _MOST_THINNING)


def sample(
    sampler: Sampler, names: Sequence[str], settings: ChainSettings, rng: np.random.Generator, minor: Sequence[str] = ()
) -> Posterior:
    """Where more draws are needed, the chains go on from where they stopped."""
    tuned_for, thinning = -1, 1

    def run(asked: Run) -> Chains:
        nonlocal tuned_for, thinning
        if asked.tune != tuned_for:
            for share in _WINDOWS:
                path = sampler.tune(max(round(share * asked.tune), 4))
            tuned_for, thinning = asked.tune, _thinning(path)
        return Chains(sampler.draw(asked.draws, thinning))

    posterior = sample_chains(run, names, settings, rng, "gibbs", minor)
    del posterior.diagnostics["divergences"]  # which only NUTS can see
    return posterior
