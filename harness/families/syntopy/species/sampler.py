"""Markov chains for the model with species effects. Each sweep moves the sds, then the scores of all else."""

import math
from typing import NamedTuple

import numpy as np

from harness.core.records import Arrays
from harness.families.syntopy.estimators import empirical_log_odds
from harness.families.syntopy.species.envelope import arrange
from harness.families.syntopy.species.surrogate import Problem, Surrogate, condition, pull_back, remainder, standardise
from harness.fitters.ellipse import (
    MOST_SHRINKS,
    Reference,
    draw_ellipse,
    log_reference,
    move_to,
    shrink,
    squared_length,
)
from harness.fitters.settings import ChainSettings
from harness.toolkit.jit import kernel

_MOST_STEPS = 100
_WIDENING = 2.0
"""The sds are skewed and trade off along a curve, whose ends a snug reference would seldom reach."""


class _Chain(NamedTuple):
    roots: np.ndarray
    """The square roots of the sds, whose posterior is nearer to normal than that of the sds or of their logs."""
    coefficients: np.ndarray
    """NaN before the first sweep."""
    found: np.ndarray
    """As `remainder` fills it."""
    step: np.ndarray


@kernel
def _trajectory(
    problem: Problem, surrogate: Surrogate, chain: _Chain, scores: np.ndarray, rest: float, rng: np.random.Generator
) -> tuple[float, float]:
    """A Hamiltonian move that follows the surrogate exactly. Returns the remainder, and the chance of acceptance."""
    size = len(scores)
    position, momentum, gradient = scores.copy(), np.empty(size), np.empty(size)
    for i in range(size):
        momentum[i] = rng.standard_normal()
    before = rest - 0.5 * (squared_length(position) + squared_length(momentum))
    angle = 1.2 + 0.8 * rng.random()
    step = chain.step[0] * (0.5 + rng.random())
    steps = min(math.ceil(angle / step), _MOST_STEPS)
    step = min(step, angle / steps)
    cosine, sine, proposed = math.cos(step), math.sin(step), rest
    pull_back(problem, surrogate, chain.found[1], gradient)
    for _ in range(steps):
        for i in range(size):
            kicked = momentum[i] + 0.5 * step * gradient[i]
            position[i], momentum[i] = cosine * position[i] + sine * kicked, cosine * kicked - sine * position[i]
        proposed = remainder(problem, surrogate, position, chain.coefficients, chain.found)
        pull_back(problem, surrogate, chain.found[1], gradient)
        for i in range(size):
            momentum[i] += 0.5 * step * gradient[i]
    gain = proposed - 0.5 * (squared_length(position) + squared_length(momentum)) - before
    chance = math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
    if rng.random() < chance:
        for i in range(size):
            scores[i] = position[i]
        return proposed, chance
    return remainder(problem, surrogate, scores, chain.coefficients, chain.found), chance


@kernel
def _advance(
    problem: Problem,
    surrogate: Surrogate,
    reference: Reference,
    chain: _Chain,
    root_scores: np.ndarray,
    draws: int,
    thinning: int,
    target_accept: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of (roots, coefficients), and the mean of `found`. With a `target_accept` of 0 the step stays fixed."""
    roots, coefficients, found, step = chain
    sds, size = len(roots), len(coefficients)
    scores, axes = np.empty(size + (sds - 1) * found.shape[1]), np.empty((2, sds))
    path, mean = np.empty((draws, sds + size)), np.zeros(found.shape)
    marginal = condition(problem, surrogate, roots)
    if math.isnan(coefficients[0]):
        for i in range(len(scores)):
            scores[i] = rng.standard_normal()
    else:
        standardise(problem, surrogate, coefficients, found[0], scores)
    rest = remainder(problem, surrogate, scores, coefficients, found)
    for draw in range(draws):
        for _ in range(thinning):
            level = marginal + rest - log_reference(root_scores) - rng.standard_exponential()
            arc = draw_ellipse(root_scores, axes, rng)
            for _ in range(MOST_SHRINKS):
                move_to(arc[0], axes, reference, root_scores, roots)
                if roots[0] > 0 and roots[-1] > 0:
                    marginal = condition(problem, surrogate, roots)
                    rest = remainder(problem, surrogate, scores, coefficients, found)
                    if marginal + rest - log_reference(root_scores) > level:
                        break
                arc = shrink(arc, rng)
            rest, chance = _trajectory(problem, surrogate, chain, scores, rest, rng)
            if target_accept:
                step[0] = min(step[0] * math.exp((chance - target_accept) / math.sqrt(draw + 2)), 2.0)
        for i in range(sds + size):
            path[draw, i] = roots[i] if i < sds else coefficients[i - sds]
        for i in range(3):
            for row in range(found.shape[1]):
                mean[i, row] += found[i, row] / draws
    return path, mean


class SpeciesSampler:
    def __init__(
        self,
        dataset: Arrays,
        names: list[str],
        beta_priors: tuple[np.ndarray, np.ndarray],
        sd_priors: np.ndarray,
        settings: ChainSettings,
        rng: np.random.Generator,
    ) -> None:
        """`names` are those of the sds, then of the betas."""
        tables = np.array(dataset["routes"], np.int64, order="C")
        design = np.array(dataset["design"], float, order="C")
        (rows, betas), species, sds = design.shape, len(dataset["species_names"]), len(sd_priors)
        self._place, factor = arrange(dataset["species"], species, betas)
        # A cubic is off by step⁴ / 384 times k's fourth cumulant, which these steps keep under 1e-4.
        knots = 4 * np.maximum(tables[:, 1:3].min(axis=1) / 40, 1) ** 0.25
        cubics = np.full((rows, 64 if rows <= 1000 else 16, 5), np.nan)
        pairs = np.ascontiguousarray(np.sort(self._place[dataset["species"]], axis=1))
        self._problem = Problem(tables, design, pairs, *beta_priors, sd_priors, knots, cubics)
        log_odds, weight = empirical_log_odds(tables)
        self._surrogate = Surrogate(weight * log_odds, weight, factor, np.empty(species + betas), np.empty((3, rows)))
        self._reference = Reference(np.full(sds, 0.8), 0.2 * np.eye(sds))
        self._chains = [
            _Chain(rng.uniform(0.5, 1.1, sds), np.full(species + betas, np.nan), np.zeros((3, rows)), np.array([0.4]))
            for _ in range(settings.chains)
        ]
        self._names, self._sds, self._target_accept, self._rng = names, sds, settings.target_accept, rng

    def _advance(self, draws: int, thinning: int, target_accept: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The paths of the top-level parameters and of the species effects, and the mean of `found`."""
        wide = Reference(self._reference.centre, _WIDENING * self._reference.root)
        shared, how = (self._problem, self._surrogate, wide), (draws, thinning, target_accept, self._rng)
        runs = [_advance(*shared, chain, wide.scores(chain.roots), *how) for chain in self._chains]
        paths, effects = np.array([path for path, _ in runs]), self._sds + self._place
        return np.delete(paths, effects, axis=2), paths[..., effects], np.mean([mean for _, mean in runs], axis=0)

    def tune(self, sweeps: int) -> np.ndarray:
        # A sweep draws almost independently, so half as many as NUTS would take are enough.
        path, _, (log_odds, slope, curvature) = self._advance(max(sweeps // 2, 4), 1, self._target_accept)
        old, weight = self._surrogate, np.maximum(curvature, 0)
        self._surrogate = old._replace(linear=old.linear + slope + (weight - old.weight) * log_odds, weight=weight)
        self._reference = self._reference.refitted(path[..., : self._sds].reshape(-1, self._sds))
        return path

    def draw(self, draws: int, thinning: int) -> Arrays:
        path, effects, _ = self._advance(draws, thinning, 0.0)
        path[..., : self._sds] **= 2
        return {name: path[..., i] for i, name in enumerate(self._names)} | {"species_effect": effects}
