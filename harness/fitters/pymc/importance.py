"""Adaptive importance sampling, for models with few parameters.

Each round draws from a mixture fitted to the posterior so far, and all draws are weighed against
the pool of mixtures (Cornuet, Marin, Mira & Robert 2012). A mixture that was fitted to a draw
is replaced, in that draw's weight, by one fitted without it.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol

import numpy as np

from harness.core import clock
from harness.core.records import Arrays, Posterior
from harness.fitters.pymc import laplace
from harness.fitters.pymc.normal_scores import REACH, prior_quantiles, scores_of, to_unconstrained
from harness.toolkit.jit import kernel

MAX_PARETO_K = 0.7
_BUDGET = 150  # evaluations per effective draw asked for, before giving up
_BATCH = 4096  # bounds the memory of one evaluation
_DEGREES = 7
_FOLDS = 4
_POOR_YIELD = 0.1  # effective draws per evaluation
_MOST_PIECES = 5


class Batched(Protocol):
    """A model's log density for a batch of unconstrained points, as `BatchedModel` documents it."""

    start: np.ndarray
    names: list[str]
    parameters: list[str]
    evaluate: Any

    def log_priors(self, points: np.ndarray) -> list[np.ndarray]: ...

    def prior_key(self) -> Hashable: ...


@dataclass(frozen=True)
class _Component:
    """`count` draws from a multivariate t."""

    centre: np.ndarray
    root: np.ndarray
    degrees: int
    count: int


@kernel
def _volume(root: np.ndarray) -> float:
    return abs(np.linalg.det(root))


def _mixture(centre: np.ndarray, root: np.ndarray, tails: list[laplace.Shape], count: int) -> list[_Component]:
    """The fit, a wider copy, the tails, and the prior wherever one of its draws could land on the posterior."""
    parts = [_Component(centre, 2 * root, 5, count // (10 if tails else 6))]
    parts += [_Component(*tail, _DEGREES, count // (3 * len(tails))) for tail in tails]
    if _volume(root) > 1e-4:
        parts.append(_Component(0 * centre, np.eye(len(centre)), 31, count // 10))
    return [_Component(centre, root, _DEGREES, count - sum(part.count for part in parts)), *parts]


def _draw(part: _Component, rng: np.random.Generator) -> np.ndarray:
    stretch = np.sqrt(part.degrees / rng.chisquare(part.degrees, (part.count, 1)))
    return part.centre + (rng.standard_normal((part.count, len(part.centre))) * stretch) @ part.root.T


@kernel
def _add_density(
    total: np.ndarray, scores: np.ndarray, centre: np.ndarray, root: np.ndarray, degrees: int, count: int
) -> None:
    size = len(centre)
    inverse = np.linalg.inv(root)
    gammas = math.exp(math.lgamma((degrees + size) / 2) - math.lgamma(degrees / 2))
    scale = count * gammas * abs(np.linalg.det(inverse)) / (degrees * math.pi) ** (size / 2)
    for draw in range(len(scores)):
        distance = 0.0
        for i in range(size):
            whitened = 0.0
            for j in range(size):
                whitened += inverse[i, j] * (scores[draw, j] - centre[j])
            distance += whitened * whitened
        total[draw] += scale * (1 / math.sqrt(1 + distance / degrees)) ** (degrees + size)


def _density(scores: np.ndarray, parts: list[_Component]) -> np.ndarray:
    """Of a mixture, times its number of draws."""
    total = np.zeros(len(scores))
    for part in parts:
        _add_density(total, scores, part.centre, part.root, part.degrees, part.count)
    return total


@kernel
def _own_ess(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Per row of `values`, the number of independent draws that would give its mean as precisely."""
    weights = weights / weights.sum()
    ess = np.empty(len(values))
    for row in range(len(values)):
        mean = variance = error = 0.0
        for draw in range(len(weights)):
            mean += weights[draw] * values[row, draw] if weights[draw] > 0 else 0.0
        for draw in range(len(weights)):
            spread = weights[draw] * (values[row, draw] - mean) ** 2 if weights[draw] > 0 else 0.0
            variance, error = variance + spread, error + weights[draw] * spread
        ess[row] = variance / error if error > 0 else 1 / (weights @ weights)
    return ess


def _refit(scores: np.ndarray, log_weights: np.ndarray, previous: _Component) -> laplace.Shape:
    """The weighted mean and a root of the covariance, tempered where a few draws hold all the weight."""
    for power in 0.7 ** np.arange(40):
        weights = np.exp(power * log_weights)
        weights /= weights.sum()
        if weights @ weights < 1 / (8 * len(previous.centre) + 10):
            break
    centre = weights @ scores
    offsets = scores - centre
    covariance = 0.9 * (offsets.T * weights) @ offsets + 0.02 * previous.root @ previous.root.T
    return centre, np.linalg.cholesky(covariance)


@cache
def _psis() -> Callable[[np.ndarray], Any]:
    """ArviZ takes most of a second to import, and many fits have no need of it."""
    with clock.paused():
        from arviz_stats.base import array_stats
    return array_stats.psislw


def _pareto_k(log_weights: np.ndarray) -> float:
    """NaN where no weight is 4 times the mean: there is then no tail to fit, and an estimate would be noise."""
    if np.exp(log_weights).mean() > 0.25:
        return np.nan
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(_psis()(-np.maximum(log_weights, -700))[1], nan=np.inf))


def _resample(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling in random order. Any evenly spaced subset is a systematic sample too,
    so it repeats a draw only if that draw holds more than the subset's spacing."""
    order = rng.permutation(len(weights))
    edges = np.cumsum(weights[order])
    passed = np.minimum(edges * (count / edges[-1]) + (1 - rng.random()), count).astype(int)
    passed[-1] = count
    passed[1:] -= passed[:-1].copy()
    return order.repeat(passed)


def _nearest(scores: np.ndarray, fits: list[_Component]) -> np.ndarray:
    """The mode that each draw belongs to."""
    return np.argmax([_density(scores, [fit]) for fit in fits], axis=0)


@dataclass(frozen=True)
class _Mode:
    """The proposal around one mode, and its share of the next draws."""

    shape: laplace.Shape
    long_tails: list[laplace.Shape]
    thinnest: list[laplace.Shape]
    share: float

    def mixture(self, count: int) -> list[_Component]:
        return _mixture(*self.shape, self.long_tails + self.thinnest, max(int(self.share * count), min(count, 40)))


def _refitted(modes: list[_Mode], fits: list[_Component], scores: np.ndarray, log_weights: np.ndarray) -> list[_Mode]:
    nearest = _nearest(scores, fits) if len(modes) > 1 else np.zeros(len(scores), int)
    masses = np.bincount(nearest, np.exp(log_weights - log_weights.max()), len(modes))
    shares = 0.8 * masses / masses.sum() + 0.2 / len(modes)
    refitted = []
    for index, (mode, fit) in enumerate(zip(modes, fits, strict=True)):
        if masses[index] > 0:
            own, own_weights = scores[nearest == index], log_weights[nearest == index]
            own_weights = own_weights - own_weights.max()
            # Squaring the weights finds where the proposal has been thinnest.
            mode = replace(mode, shape=_refit(own, own_weights, fit), thinnest=[_refit(own, 2 * own_weights, fit)])
        refitted.append(replace(mode, share=shares[index]))
    return refitted


def _split(modes: list[_Mode], fits: list[_Component]) -> tuple[list[_Mode], list[_Component]]:
    """Each cut in two across its longest axis, since several pieces can follow a curved ridge that one cannot."""
    halves = []
    for fit in fits:
        directions, lengths, _ = np.linalg.svd(fit.root)
        halves += [replace(fit, centre=fit.centre + side * lengths[0] * directions[:, 0]) for side in (-0.5, 0.5)]
    return [replace(mode, long_tails=[]) if side else mode for mode in modes for side in (0, 1)], halves


def _least_ess(draws: Arrays, parameters: list[str], weights: np.ndarray) -> dict[str, float]:
    """The least ESS among each parameter's elements."""
    columns = [draws[name].reshape(len(weights), -1).T for name in parameters]
    ess = iter(_own_ess(np.concatenate(columns), weights).tolist())
    return {name: min(next(ess) for _ in column) for name, column in zip(parameters, columns, strict=True)}


class ImportanceSampler:
    def __init__(self) -> None:
        self._quantiles: dict[Hashable, np.ndarray | None] = {}

    def sample(
        self, model: Batched, target_ess: int, rng: np.random.Generator, peaks: Sequence[np.ndarray] = ()
    ) -> tuple[Posterior, np.ndarray] | None:
        """The posterior at the model's current data and its draws as points, or None if the checks cannot be met.

        `peaks` are the modes, if they are known. Otherwise there is taken to be one.
        """
        key = model.prior_key()
        if key not in self._quantiles:
            if len(self._quantiles) > 256:
                self._quantiles.clear()
            self._quantiles[key] = prior_quantiles(model.log_priors, model.start)
        quantiles = self._quantiles[key]
        if quantiles is None:
            return None

        def evaluate(scores: np.ndarray) -> list[np.ndarray]:
            points, log_jacobian = to_unconstrained(scores, quantiles)
            log_density, *values = model.evaluate(points)
            return [np.fmax(log_density + log_jacobian, -np.inf), points, *values]

        def height(scores: np.ndarray) -> np.ndarray:
            return evaluate(scores)[0]

        starts = [scores_of(peak, quantiles) for peak in peaks]
        if np.abs(starts).max(initial=0) > REACH - 0.5:  # so far out in the prior, scores are no guide
            return None
        if not starts:
            both = np.array([np.zeros(len(model.start)), scores_of(np.zeros(len(model.start)), quantiles)])
            starts = [both[height(both).argmax()] if np.abs(both[1]).max() > 1 else both[0]]
        try:
            shapes = [laplace.approximate(height, start) for start in starts]
            modes = [_Mode(shape, laplace.long_tails(height, *shape), [], 1 / len(shapes)) for shape in shapes]
            return self._adapt(model, evaluate, modes, target_ess, rng)
        except np.linalg.LinAlgError:  # the proposal has collapsed
            return None

    def _adapt(
        self,
        model: Batched,
        evaluate: Callable[[np.ndarray], list[np.ndarray]],
        modes: list[_Mode],
        target_ess: int,
        rng: np.random.Generator,
    ) -> tuple[Posterior, np.ndarray] | None:
        pool: list[_Component] = []
        batches: list[list[np.ndarray]] = []
        held_out: list[list[_Mode]] = []
        scores, proposal, rounds = np.empty((0, len(model.start))), np.empty(0), 0
        count = int(1.9 * min(max(target_ess, 400), 1000) * len(modes) ** 0.5)
        while len(scores) < _BUDGET * max(target_ess, 400):
            mixtures, rounds = [mode.mixture(count) for mode in modes], rounds + 1
            parts = [part for mixture in mixtures for part in mixture]
            fresh = np.concatenate([_draw(part, rng) for part in parts])
            batches += [evaluate(fresh[first : first + _BATCH]) for first in range(0, len(fresh), _BATCH)]
            pool += parts
            for fold, others in enumerate(held_out):
                own = [part for mode in others for part in mode.mixture(count)]
                proposal[fold::_FOLDS] += _density(scores[fold::_FOLDS].copy(), own)
            scores, proposal = np.concatenate([scores, fresh]), np.concatenate([proposal, _density(fresh, pool)])

            log_density, points, *values = (np.concatenate(column) for column in zip(*batches, strict=True))
            log_weights = log_density - np.log(proposal)
            if not np.isfinite(log_weights.max()):
                return None
            log_weights -= log_weights.max()
            weights = np.exp(log_weights)
            draws = dict(zip(model.names, values, strict=True))
            weights_ess = weights.sum() ** 2 / (weights @ weights)
            chosen = _resample(weights, max(int(3 * weights_ess), 1), rng)
            # Judged after resampling, so that the ESS is that of the draws handed back.
            ess = _least_ess(draws, model.parameters, np.bincount(chosen, minlength=len(weights)).astype(float))
            least = min(weights_ess, *ess.values())
            if least >= target_ess and not (pareto_k := _pareto_k(log_weights)) >= MAX_PARETO_K:
                posterior = Posterior(
                    draws={name: value.take(chosen, axis=0) for name, value in draws.items()},
                    engine="importance",
                    ess=ess,
                    diagnostics={"pareto_k": pareto_k, "evaluations": len(scores)},
                )
                return posterior, points.take(chosen, axis=0)
            # A proposal flatters the draws that it was fitted to, which would shrink the weights of those in the tails.
            fits, folds = [mixture[0] for mixture in mixtures], np.arange(len(scores)) % _FOLDS
            if rounds > 1 and least < _POOR_YIELD * len(scores) and len(modes) < _MOST_PIECES:
                modes, fits = _split(modes, fits)
            held_out = [_refitted(modes, fits, scores[folds != k], log_weights[folds != k]) for k in range(_FOLDS)]
            modes = _refitted(modes, fits, scores, log_weights)
            missing = 1.1 * target_ess / least - 1
            count = int(len(scores) * min(max(missing, 0.25), 1.0 if least > 200 else 0.5))
        return None
