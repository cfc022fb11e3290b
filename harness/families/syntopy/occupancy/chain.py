"""The sweeps of a Markov chain for `syntopy_occupancy`: every pair's chances at once, then the betas.

A species' coordinates are the logits of psi p, which one visit already tells, and of the share of the rest that is
occupied. They are held as offsets from where the pair's log odds would put them, so they follow when the betas move.
"""

import math
from typing import NamedTuple

import numpy as np

from harness.families.syntopy.occupancy.likelihood import add_sites, vector_log
from harness.fitters.ellipse import (
    DEGREES,
    MOST_SHRINKS,
    Reference,
    draw_ellipse,
    log_reference,
    move_to,
    shrink,
)
from harness.toolkit.jit import inline_kernel, kernel, vector_exp

BEND = 3.0
"""Log odds well beyond this change little, so a pair's coordinates follow x / sqrt(BEND² + x²)."""
_LARGEST_LOGIT = 200.0
_TARGET_ACCEPT = 0.3
_NUDGE = 1e-4


class Problem(NamedTuple):
    groups: np.ndarray
    powers: np.ndarray
    """(species, term, pair): what multiplies each log in `_density`, from the visits, the priors and the Jacobian."""
    columns: np.ndarray
    """The design, transposed."""
    beta_mean: np.ndarray
    beta_precision: np.ndarray


class Proposal(NamedTuple):
    """A pair's coordinates are `centre + slope * bent log odds + root @ scores`. The pairs are on the last axis."""

    centre: np.ndarray
    slope: np.ndarray
    root: np.ndarray
    step: np.ndarray
    """From 0 for no move to 1 for an independent draw."""


@inline_kernel
def _bent(log_odds: float) -> float:
    return log_odds / math.sqrt(BEND * BEND + log_odds * log_odds)


@kernel
def _density(problem: Problem, point: np.ndarray, log_odds: np.ndarray, chances: np.ndarray, out: np.ndarray) -> None:
    """Each pair's log posterior density at the coordinates `point`."""
    powers = problem.powers
    out[:] = 0.0
    for species in range(2):
        for i in range(len(out)):
            s, t = point[2 * species, i], point[2 * species + 1, i]
            is_sane = max(abs(s), abs(t)) < _LARGEST_LOGIT
            odds_s, odds_t = vector_exp(min(s, _LARGEST_LOGIT)), vector_exp(min(t, _LARGEST_LOGIT))
            unseen, empty = 1 / (1 + odds_s), 1 / (1 + odds_t)
            psi = unseen * (odds_s + odds_t * empty)
            log_unseen, log_empty, log_psi = vector_log(unseen), vector_log(empty), vector_log(psi)
            chances[species, 0, i], chances[species, 1, i] = psi, unseen * empty
            chances[species, 2, i] = log_unseen + log_empty + t - log_psi
            value = powers[species, 0, i] * s + powers[species, 1, i] * t + powers[species, 2, i] * log_psi
            value += powers[species, 3, i] * log_unseen + powers[species, 4, i] * log_empty
            out[i] += value if is_sane else -np.inf
    add_sites(problem.groups, chances, log_odds, out)


@kernel
def _offsets(proposal: Proposal, scores: np.ndarray, out: np.ndarray) -> None:
    centre, root = proposal.centre, proposal.root
    for j in range(4):
        for i in range(out.shape[1]):
            out[j, i] = centre[j, i]
        for k in range(j + 1):
            for i in range(out.shape[1]):
                out[j, i] += root[j, k, i] * scores[k, i]


@kernel
def _place(slope: np.ndarray, offsets: np.ndarray, bent: np.ndarray, point: np.ndarray) -> None:
    for j in range(4):
        for i in range(len(bent)):
            point[j, i] = offsets[j, i] + slope[j, i] * bent[i]


@kernel
def _predict(problem: Problem, betas: np.ndarray, log_odds: np.ndarray, bent: np.ndarray) -> float:
    """Returns the betas' log prior."""
    columns, prior = problem.columns, 0.0
    log_odds[:] = 0.0
    for j in range(len(betas)):
        beta = betas[j]
        prior -= 0.5 * problem.beta_precision[j] * (beta - problem.beta_mean[j]) ** 2
        for i in range(len(log_odds)):
            log_odds[i] += beta * columns[j, i]
    for i in range(len(log_odds)):
        bent[i] = _bent(log_odds[i])
    return prior


@kernel
def advance(
    problem: Problem,
    proposal: Proposal,
    reference: Reference,
    beta_scores: np.ndarray,
    scores: np.ndarray,
    draws: int,
    thinning: int,
    tuning: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of the betas, and of each pair's four coordinates. While tuning, two more rows hold the slope of the
    pair's density in its log odds, and whether it moved."""
    pairs, size, step = scores.shape[1], len(beta_scores), proposal.step
    beta_path, path = np.empty((draws, size)), np.zeros((draws, 6 if tuning else 4, pairs))
    betas, axes, chances = np.empty(size), np.zeros((2, size)), np.empty((2, 3, pairs))
    tried, offsets, point = np.empty((4, pairs)), np.empty((4, pairs)), np.empty((4, pairs))
    log_odds, bent, density, other, ratio = (
        np.empty(pairs),
        np.empty(pairs),
        np.empty(pairs),
        np.empty(pairs),
        np.empty(pairs),
    )
    for j in range(size):
        axes[0, j] = beta_scores[j]
    move_to(0.0, axes, reference, beta_scores, betas)
    prior = _predict(problem, betas, log_odds, bent)
    _offsets(proposal, scores, offsets)
    _place(proposal.slope, offsets, bent, point)
    _density(problem, point, log_odds, chances, density)
    for draw in range(draws):
        for _ in range(thinning):
            # Crank and Nicolson's proposal, around a t.
            for i in range(pairs):
                before = after = DEGREES
                for j in range(4):
                    before += scores[j, i] * scores[j, i]
                spread, kept = step[i] * math.sqrt(before / rng.chisquare(DEGREES + 4)), math.sqrt(1 - step[i] ** 2)
                for j in range(4):
                    tried[j, i] = kept * scores[j, i] + spread * rng.standard_normal()
                    after += tried[j, i] * tried[j, i]
                ratio[i] = after / before
            _offsets(proposal, tried, offsets)
            _place(proposal.slope, offsets, bent, point)
            _density(problem, point, log_odds, chances, other)
            for i in range(pairs):
                ratio[i] = other[i] - density[i] + (DEGREES + 4) / 2 * vector_log(ratio[i])
            for i in range(pairs):
                moves = ratio[i] > -rng.standard_exponential()
                if moves:
                    density[i] = other[i]
                    for j in range(4):
                        scores[j, i] = tried[j, i]
                if tuning:
                    step[i] = min(step[i] * (1 + 0.7 * (moves - _TARGET_ACCEPT) / math.sqrt(draw + 1)), 1.0)
                    path[draw, 5, i] = moves
            _offsets(proposal, scores, offsets)

            level = prior + density.sum() - log_reference(beta_scores) - rng.standard_exponential()
            arc = draw_ellipse(beta_scores, axes, rng)
            for _ in range(MOST_SHRINKS):
                move_to(arc[0], axes, reference, beta_scores, betas)
                prior = _predict(problem, betas, log_odds, bent)
                _place(proposal.slope, offsets, bent, point)
                _density(problem, point, log_odds, chances, density)
                if prior + density.sum() - log_reference(beta_scores) > level:
                    break
                arc = shrink(arc, rng)
        for j in range(size):
            beta_path[draw, j] = betas[j]
        for j in range(4):
            for i in range(pairs):
                path[draw, j, i] = point[j, i]
        if tuning:
            for i in range(pairs):
                ratio[i] = log_odds[i] + _NUDGE
            _density(problem, point, ratio, chances, other)
            for i in range(pairs):
                path[draw, 4, i] = (other[i] - density[i]) / _NUDGE
    return beta_path, path
