"""What the Markov chain engines share: diagnostics, and longer runs when those fall short."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pymc as pm
from arviz_stats.base import array_stats
from scipy.special import ndtri
from scipy.stats import rankdata

from harness.core.protocols import Arrays, Compiling, Posterior
from harness.core.schema import EngineSettings
from harness.fitters.pymc.graphs import set_data

MAX_R_HAT = 1.05
MAX_DIVERGENT = 0.001


@dataclass(frozen=True)
class Run:
    chains: int
    tune: int
    draws: int
    target_accept: float
    seed: int


def _shape(draws: Arrays) -> tuple[int, ...]:
    """The number of chains, and their length."""
    return next(iter(draws.values())).shape[:2]


class ChainEngine(ABC):
    name: str

    def __init__(self, model: pm.Model, compiling: Compiling, one_mode: bool = False) -> None:
        self.model = model

    @abstractmethod
    def run(self, data: Arrays, run: Run) -> tuple[Arrays, int]:
        """Draws shaped (chain, draw, ...), and the number of divergences."""

    def sample(self, data: Arrays, settings: EngineSettings, rng: np.random.Generator) -> Posterior:
        set_data(self.model, data)
        draws = settings.draws or max(math.ceil(2.5 * settings.target_ess / settings.chains), 100)
        tune, target_accept = settings.tune, settings.target_accept
        chains: Arrays = {}
        divergences = 0
        for _ in range(settings.retries + 1):
            run = Run(settings.chains, tune, draws, target_accept, int(rng.integers(1, 2**31)))
            fresh, diverged = self.run(data, run)
            chains = {name: np.concatenate([old, fresh[name]], axis=1) for name, old in chains.items()} or fresh
            divergences += diverged
            posterior = self._diagnose(chains, divergences, settings.target_ess)
            can_lengthen = settings.draws is None and set(posterior.flags) - {"divergences"}
            if not can_lengthen and "divergences" not in posterior.flags:
                break
            length = draws = _shape(chains)[1]
            if can_lengthen:
                shortfall = settings.target_ess / max(min(posterior.ess.values()), 1)
                draws = math.ceil(length * min(max(1.3 * shortfall, 1.5), 4))
            if posterior.flags == ("ess",):
                # Sound but short chains are added to. Dropping them would favour runs that missed a tail.
                draws -= length
                continue
            chains, divergences = {}, 0
            if "divergences" in posterior.flags:
                target_accept = 1 - (1 - target_accept) / 4
            if can_lengthen:
                tune = max(tune, min(draws // 2, 1000))
        return posterior

    def _diagnose(self, draws: Arrays, divergences: int, target_ess: int) -> Posterior:
        chains, length = _shape(draws)
        ess, r_hat, total = {}, 1.0, chains * length
        for variable in self.model.free_RVs:
            elements = np.moveaxis(draws[variable.name].reshape(chains, length, -1), -1, 0)
            if len(elements) == 0:
                continue
            # Bulk ESS and R-hat (Vehtari et al. 2021). Ranking all elements at once halves their cost.
            ranks = rankdata(elements.reshape(len(elements), total), axis=1)
            scores = ndtri((ranks - 3 / 8) / (total + 1 / 4)).reshape(elements.shape)
            with np.errstate(all="ignore"):
                own = array_stats.ess(scores, method="mean")
                if chains > 1:
                    r_hat = np.fmax.reduce(array_stats.rhat(scores, method="split"), initial=r_hat)
            if variable.dtype.startswith("float"):
                # ArviZ gives full marks to a chain that never moved.
                own = np.where(np.ptp(elements, axis=2).min(axis=1) == 0, 0.0, own)
            ess[variable.name] = float(np.nan_to_num(own).min())
        checks = {
            "ess": min(ess.values()) < target_ess,
            "r_hat": r_hat > MAX_R_HAT,
            "divergences": divergences > MAX_DIVERGENT * total,
        }
        return Posterior(
            draws={name: value.reshape(total, *value.shape[2:]) for name, value in draws.items()},
            engine=self.name,
            ess=ess,
            chains=chains,
            flags=tuple(flag for flag, raised in checks.items() if raised),
            diagnostics={"r_hat": float(r_hat), "divergences": divergences},
        )
