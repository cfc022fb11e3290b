"""Moves of each species, given the community.

A species that is seldom found twice at a site may be scarce, or widespread and hard to detect. That is a long,
curved ridge, along which it slides. One that is hardly found at all resembles a fresh draw from the community.
"""

import math

import numpy as np

from harness.core.records import Arrays
from harness.families.occupancy.community.centring import place, score_slope, whiten
from harness.families.occupancy.site_likelihood import contiguous, recall, species_log_likelihood, work_space
from harness.toolkit.jit import kernel
from harness.toolkit.lanes import dot

_RARE = 6  # sites with a detection
_FEW_REPEATS = 0.5  # the share of those with a second one
_SLIDES, _FRESH_DRAWS, _SLOT_DRAWS = 4, 6, 2
_LENGTH, _MOST_STEPS = 1.5, 16


def tries_for(dataset: Arrays, rows: int) -> np.ndarray:
    """For each row: how many slides to try at a time, and how many fresh draws."""
    found, twice = (np.count_nonzero(dataset["counts"] > least, axis=1) for least in (0, 1))
    listed = np.column_stack([_SLIDES * (twice < _FEW_REPEATS * found), _FRESH_DRAWS * (found <= _RARE)])
    return np.vstack([listed, np.tile([0, _SLOT_DRAWS], (rows - len(listed), 1))])


@kernel
def _standardise(theta: np.ndarray, split: int, coefficients: np.ndarray, standard: np.ndarray) -> float:
    """Fill in u, and give its log density."""
    size, total = len(standard), 0.0
    for i in range(size):
        tied = theta[2 * size] * standard[0] if i == split else 0.0
        standard[i] = (coefficients[i] - theta[i] - tied) / theta[size + i]
        total -= standard[i] ** 2 / 2
    return total


@kernel
def _slide(coefficients: np.ndarray, split: int, offered: np.ndarray, rng: np.random.Generator) -> float:
    """Change psi, keeping psi × p and more or less of the slopes of its log. Gives the log Jacobian."""
    offered[0] = coefficients[0] + 2 * rng.random() * rng.standard_normal()
    psi, other_psi = 1 / (1 + math.exp(-coefficients[0])), 1 / (1 + math.exp(-offered[0]))
    p = 1 / (1 + math.exp(-coefficients[split]))
    other_p = p * psi / other_psi
    if not 0 < other_p < 1:
        return -np.inf
    offered[split] = math.log(other_p / (1 - other_p))
    occurrence = ((1 + math.exp(offered[0])) / (1 + math.exp(coefficients[0]))) ** rng.random()
    detection = (1 - p) / (1 - other_p)
    for i in range(1, len(offered)):
        if i != split:
            offered[i] = coefficients[i] * (occurrence if i < split else detection)
    return (split - 1) * math.log(occurrence) + (len(offered) - split) * math.log(detection)


@kernel
def overwrite(target: np.ndarray, source: np.ndarray) -> None:
    """As `target[:] = source`, which takes Numba seconds to compile."""
    for i in range(len(target)):
        target[i] = source[i]


@kernel
def _log_chance(log_likelihood: float, real: float) -> float:
    """Of a row's data, given the chance that the row is a real species."""
    return log_likelihood if real == 1 else math.log(1.0 - real + real * math.exp(log_likelihood))


@kernel
def redraw_species(
    theta: np.ndarray,
    data: tuple[np.ndarray, ...],
    tries: np.ndarray,
    every: np.ndarray,
    known: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Move `every` species' coefficients, and put their scores in `theta`. See `add_density` for the layout."""
    rounds, precisions, shifts = contiguous(data), data[5], data[6]
    size, split, work = shifts.shape[1], len(rounds[0]), work_space(rounds)
    offered, standard, omega = np.empty(size), np.empty(size), theta[2 * size + 1]
    vectors, matrices = np.empty((6, size)), np.empty((4, size, size))
    for row in range(len(tries)):
        coefficients, slides, first = every[row], tries[row, 0], (2 + row) * size + 2
        attempts, real = slides + tries[row, 1], 1.0 if row < len(rounds[3]) - 1 else omega
        likelihood = _log_chance(recall(coefficients, row, rounds, work, known[row]), real) if attempts else 0.0
        for attempt in range(attempts):
            if attempt < slides:
                odds = _slide(coefficients, split, offered, rng)
                odds += _standardise(theta, split, offered, standard)
                odds -= _standardise(theta, split, coefficients, standard)
                if not odds > -np.inf:
                    continue
            else:  # the community's density cancels
                for i in range(size):
                    standard[i] = rng.standard_normal()
                    offered[i] = theta[i] + theta[size + i] * standard[i]
                offered[split], odds = offered[split] + theta[2 * size] * standard[0], 0.0
            other = _log_chance(species_log_likelihood(offered, row, rounds, work[0], work[1], offered[:0]), real)
            if odds + other - likelihood > -rng.standard_exponential():
                likelihood, known[row, 0] = other, np.nan
                overwrite(coefficients, offered)
        place(theta, row, split, precisions[row], shifts[row], vectors, matrices, offered)
        _standardise(theta, split, coefficients, standard)
        whiten(standard, vectors, matrices, theta[first : first + size])


@kernel
def leapfrog(length: float, step: float, rng: np.random.Generator) -> tuple[int, float]:
    """The number and size of the steps of a Hamiltonian move. They vary, so that some suit each part of a posterior."""
    step *= 0.4 + 1.2 * rng.random()
    return min(int(1.0 + (length + 0.6 * rng.random()) / step), _MOST_STEPS), step


@kernel
def glide_species(
    theta: np.ndarray,
    data: tuple[np.ndarray, ...],
    known: np.ndarray,
    steps: np.ndarray,
    chances: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """A Hamiltonian move of each listed species' scores, with a step of its own. Fills in the chances of acceptance."""
    rounds, precisions, shifts = contiguous(data), data[5], data[6]
    size, split, work = shifts.shape[1], len(rounds[0]), work_space(rounds)
    coefficients, trial_known, start, momentum = np.empty(size), np.empty(1 + size), np.empty(size), np.empty(size)
    vectors, matrices = np.empty((6, size)), np.empty((4, size, size))
    for row in range(len(steps)):
        scores, gain = theta[(2 + row) * size + 2 :][:size], 0.0
        count, step = leapfrog(_LENGTH, steps[row], rng)
        for i in range(size):
            start[i], momentum[i] = scores[i], rng.standard_normal()
        for taken in range(count + 1):
            height = place(theta, row, split, precisions[row], shifts[row], vectors, matrices, coefficients)
            here, trial_known[0] = trial_known if taken else known[row], np.nan
            height += recall(coefficients, row, rounds, work, here)
            height -= dot(scores, 0, scores, 0, size) / 2
            if taken == 0:
                gain = dot(momentum, 0, momentum, 0, size) / 2 - height
            by_score = score_slope(theta, split, here[1:], vectors, matrices)
            for i in range(size):
                momentum[i] += step * by_score[i] * (1.0 if 0 < taken < count else 0.5)
                scores[i] += step * momentum[i] * (taken < count)
        gain += height - dot(momentum, 0, momentum, 0, size) / 2
        chances[row] = math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
        if rng.random() < chances[row]:
            overwrite(known[row], trial_known)
        else:
            overwrite(scores, start)
