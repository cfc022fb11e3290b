"""What all Markov chain samplers share: diagnostics, and longer runs when those fall short."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.core.records import Arrays, Posterior
from harness.fitters.settings import ChainSettings

MAX_R_HAT = 1.05
MAX_DIVERGENT = 0.001
MAX_LOST = 0.05
MIN_EFFICIENCY = 0.1
MINOR_SHARE = 0.25
USUAL_TUNE = 400
FLAGS = ("ess", "r_hat", "divergences", "lost_mass")


@dataclass(frozen=True)
class Run:
    """What a sampler is asked for. `tune` and `draws` are per chain."""

    chains: int
    tune: int
    draws: int
    target_accept: float
    seed: int
    may_shorten: bool = False
    """Whether the warm-up may end before `tune`, because the user did not set that."""
    continues: bool = False
    """Whether the draws will be added to the last run's, so that its chains may carry on with no warm-up."""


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

    def followed_by(self, more: Chains) -> Chains:
        draws = {name: np.concatenate([value, more.draws[name]], axis=1) for name, value in self.draws.items()}
        return Chains(draws, self.divergences + more.divergences, tuple(dict.fromkeys(self.flags + more.flags)))


def sample_chains(
    run: Callable[[Run], Chains],
    parameters: Sequence[str],
    settings: ChainSettings,
    rng: np.random.Generator,
    engine: str = "nuts",
    minor: Sequence[str] = (),
) -> Posterior:
    """Call `run` until the draws of `parameters` pass their checks, or `settings.retries` is spent.

    Sound but short chains are added to. Others are replaced, but remain as evidence against their replacement.
    The `minor` parameters need only a share of the target ESS, and the posterior gives theirs among its diagnostics.
    """
    draws = settings.draws or max(2 * math.ceil(1.25 * settings.target_ess / settings.chains), 100)
    request = Run(settings.chains, settings.tune or USUAL_TUNE, draws, settings.target_accept, 0, settings.tune is None)
    chains: Chains | None = None
    replaced: list[_Checks] = []
    for attempt in range(1, settings.retries + 2):
        fresh = run(replace(request, seed=int(rng.integers(1, 2**31))))
        chains = chains.followed_by(fresh) if chains and request.continues else fresh
        checks = _check(chains, parameters, settings.target_ess, minor)
        can_lengthen = settings.draws is None and checks.flags - {"divergences"}
        doubts = set(_doubts(replaced, checks))
        is_hopeless = "divergences" in doubts and any("divergences" in earlier.flags for earlier in replaced)
        if attempt > settings.retries or is_hopeless or not (can_lengthen or "divergences" in checks.flags):
            break
        length = draws = chains.shape[1]
        if can_lengthen:
            # The least of the many minor ESS overstates the shortfall, so their chains grow gently at first.
            most = 2**attempt if minor and checks.is_only_short else 4
            draws = 2 * math.ceil(length * min(max((1 + 0.2 * attempt) * checks.shortfall, 1.25), most) / 2)
        if checks.is_only_short:
            request = replace(request, draws=draws - length, continues=True)
            continue
        replaced.append(checks)
        request = replace(request, draws=draws, continues=False)
        if "r_hat" in checks.flags:
            request = replace(request, may_shorten=False)
        if "divergences" in checks.flags:
            request = replace(request, target_accept=1 - (1 - request.target_accept) / 4)
        if can_lengthen:
            request = replace(request, tune=max(request.tune, min(draws // 2, 1000)))
    assert chains
    flags = checks.flags | doubts
    minor_ess = {"minor_ess": min(checks.ess[name] for name in minor)} if minor else {}
    return Posterior(
        draws={name: value.reshape(math.prod(chains.shape), *value.shape[2:]) for name, value in chains.draws.items()},
        engine=engine,
        ess={name: ess for name, ess in checks.ess.items() if name not in minor},
        chains=chains.shape[0],
        attempts=attempt,
        flags=(*(flag for flag in FLAGS if flag in flags), *chains.flags),
        diagnostics={"r_hat": checks.r_hat, "divergences": chains.divergences} | minor_ess,
    )


@dataclass(frozen=True)
class _Checks:
    elements: np.ndarray
    """The parameters' draws, shaped (draw, element)."""
    ess: dict[str, float]
    shortfall: float
    """How many times as long the chains should be."""
    r_hat: float
    divergences: int
    flags: set[str]
    is_only_short: bool
    """Whether more draws are all they lack. At a minor parameter's low ESS, chance alone can raise its R-hat."""


def _check(found: Chains, parameters: Sequence[str], target_ess: int, minor: Sequence[str]) -> _Checks:
    from harness.fitters.convergence import convergence  # Numba is slow to import

    blocks = {name: found.draws[name].reshape(*found.shape, -1) for name in parameters if found.draws[name].size}
    elements, sizes = np.concatenate(list(blocks.values()), axis=2), [block.shape[2] for block in blocks.values()]
    bulk, tail, r_hats = convergence(elements)
    # ArviZ gives full marks to a chain that never moved, which only a discrete parameter may do.
    is_stuck = np.repeat([block.dtype.kind == "f" for block in blocks.values()], sizes)
    is_stuck &= ~(np.ptp(elements, axis=1).min(axis=0) > 0)
    least = np.minimum.reduceat(np.where(is_stuck, 0, np.minimum(bulk, tail)), np.cumsum(sizes) - sizes)
    r_hat = float(np.fmax.reduce(r_hats, initial=1.0))
    wanted = target_ess * np.array([MINOR_SHARE if name in minor else 1.0 for name in blocks])
    raised = {
        "ess": (least < wanted).any(),
        "r_hat": r_hat > MAX_R_HAT,
        "divergences": found.divergences > MAX_DIVERGENT * math.prod(found.shape),
    }
    ess = dict(zip(blocks, least.tolist(), strict=True))
    shortfall, flags = (wanted / np.maximum(least, 1)).max(), {flag for flag in raised if raised[flag]}
    is_major = np.repeat([name not in minor for name in blocks], sizes)
    is_only_short = not (raised["divergences"] or (r_hats[is_major] > MAX_R_HAT).any())
    return _Checks(elements.reshape(-1, sum(sizes)), ess, shortfall, r_hat, found.divergences, flags, is_only_short)


def _doubts(replaced: list[_Checks], last: _Checks) -> Iterator[str]:
    """What all the runs together say against the last. Without this, retries would select runs that miss mass."""
    for earlier in replaced:
        beyond = (earlier.elements < last.elements.min(axis=0)) | (earlier.elements > last.elements.max(axis=0))
        if beyond.mean(axis=0).max() > MAX_LOST:
            yield "lost_mass"
    # Divergences together with slow mixing mark a funnel. Smaller steps hide them sooner than they reach its neck.
    is_slow = min(last.ess.values()) < MIN_EFFICIENCY * len(last.elements)
    if is_slow and sum(run.divergences for run in (*replaced, last)) > 1:
        yield "divergences"
