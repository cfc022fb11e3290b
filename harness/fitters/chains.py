"""What all Markov chain samplers share: diagnostics, and longer runs when those fall short."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from harness.core.records import Arrays, Posterior
from harness.fitters.settings import ChainSettings

MAX_R_HAT = 1.05
MAX_DIVERGENT = 0.001


@dataclass(frozen=True)
class Run:
    """What a sampler is asked for. `tune` and `draws` are per chain."""

    chains: int
    tune: int
    draws: int
    target_accept: float
    seed: int


@dataclass(frozen=True)
class Chains:
    """What a sampler hands back: draws shaped (chain, draw, ...), and any flags of its own, which the fit keeps."""

    draws: Arrays
    divergences: int = 0
    flags: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of chains, and their length."""
        return next(iter(self.draws.values())).shape[:2]

    def followed_by(self, more: "Chains") -> "Chains":
        draws = {name: np.concatenate([value, more.draws[name]], axis=1) for name, value in self.draws.items()}
        return Chains(draws, self.divergences + more.divergences, tuple(dict.fromkeys(self.flags + more.flags)))


def sample_chains(
    run: Callable[[Run], Chains],
    parameters: Sequence[str],
    settings: ChainSettings,
    rng: np.random.Generator,
    engine: str = "nuts",
) -> Posterior:
    """Call `run` until the draws of `parameters` pass their checks, or `settings.retries` is spent."""
    draws = settings.draws or max(math.ceil(2.5 * settings.target_ess / settings.chains), 100)
    tune, target_accept = settings.tune, settings.target_accept
    chains = None
    for attempt in range(1, settings.retries + 2):
        fresh = run(Run(settings.chains, tune, draws, target_accept, int(rng.integers(1, 2**31))))
        chains = chains.followed_by(fresh) if chains else fresh
        posterior = _diagnose(chains, parameters, settings.target_ess, engine, attempt)
        flags = set(posterior.flags) - set(chains.flags)
        can_lengthen = settings.draws is None and flags - {"divergences"}
        if not can_lengthen and "divergences" not in flags:
            break
        length = draws = chains.shape[1]
        if can_lengthen:
            shortfall = settings.target_ess / max(min(posterior.ess.values()), 1)
            draws = math.ceil(length * min(max(1.3 * shortfall, 1.5), 4))
        if flags == {"ess"}:
            # Sound but short chains are added to. Dropping them would favour runs that missed a tail.
            draws -= length
            continue
        chains = None
        if "divergences" in flags:
            target_accept = 1 - (1 - target_accept) / 4
        if can_lengthen:
            tune = max(tune, min(draws // 2, 1000))
    return posterior


def _diagnose(found: Chains, parameters: Sequence[str], target_ess: int, engine: str, attempts: int) -> Posterior:
    from arviz_stats.base import array_stats
    from scipy.special import ndtri
    from scipy.stats import rankdata

    chains, length = found.shape
    ess, r_hat, total = {}, 1.0, chains * length
    for name in parameters:
        elements = np.moveaxis(found.draws[name].reshape(chains, length, -1), -1, 0)
        if len(elements) == 0:
            continue
        # Bulk ESS and R-hat (Vehtari et al. 2021). Ranking all elements at once halves their cost.
        ranks = rankdata(elements.reshape(len(elements), total), axis=1)
        scores = ndtri((ranks - 3 / 8) / (total + 1 / 4)).reshape(elements.shape)
        with np.errstate(all="ignore"):
            own = array_stats.ess(scores, method="mean")
            if chains > 1:
                r_hat = np.fmax.reduce(array_stats.rhat(scores, method="split"), initial=r_hat)
        if elements.dtype.kind == "f":
            # ArviZ gives full marks to a chain that never moved.
            own = np.where(np.ptp(elements, axis=2).min(axis=1) == 0, 0.0, own)
        ess[name] = float(np.nan_to_num(own).min())
    checks = {
        "ess": min(ess.values()) < target_ess,
        "r_hat": r_hat > MAX_R_HAT,
        "divergences": found.divergences > MAX_DIVERGENT * total,
    }
    return Posterior(
        draws={name: value.reshape(total, *value.shape[2:]) for name, value in found.draws.items()},
        engine=engine,
        ess=ess,
        chains=chains,
        attempts=attempts,
        flags=(*(flag for flag, raised in checks.items() if raised), *found.flags),
        diagnostics={"r_hat": float(r_hat), "divergences": found.divergences},
    )
