"""A community's density, over scores from which each species' coefficients follow.

A species' coefficients are μ + C u, with u standard normal. If its likelihood were normal, with precision Λ and
shift h, then u would have precision L L' = I + C' Λ C and mean (L L')⁻¹ C' (h - Λ μ). The sampler moves u's scores
under that law (Papaspiliopoulos, Roberts & Sköld 2007), which frees them of the funnel and of each other. The
Jacobian is exact, so a poor Λ or h costs only time.

`theta` is μ, the diagonal of C, the one entry of C that ties the two intercepts, omega, then each species' scores.
"""

import numpy as np

from harness.families.occupancy.site_likelihood import contiguous, recall, work_space
from harness.toolkit.jit import inline_kernel, kernel

_PULL, _CENTRE, _WHITE, _STANDARD, _WHITE_SLOPE, _PULL_SLOPE = range(6)  # h - Λμ, L⁻¹C' of that, L'u, u, and slopes
_SCALED, _ROOT, _INVERSE, _RIGHT = range(4)  # ΛC, L, L⁻¹, and a product on the way back


@kernel
def place(
    theta: np.ndarray,
    species: int,
    split: int,
    precision: np.ndarray,
    shift: np.ndarray,
    vectors: np.ndarray,
    matrices: np.ndarray,
    coefficients: np.ndarray,
) -> float:
    """Fill in a species' coefficients. Gives the log density of its scores, less that of standard normal ones."""
    size = len(coefficients)
    tie, first, total, determinant = theta[2 * size], (2 + species) * size + 2, 0.0, 1.0
    for i in range(size):
        pull = shift[i]
        for j in range(size):
            pull -= precision[i, j] * theta[j]
            matrices[_SCALED, i, j] = precision[i, j] * theta[size + j]
        matrices[_SCALED, i, 0] += precision[i, split] * tie
        vectors[_PULL, i] = pull
    for i in range(size):
        for j in range(i + 1):
            entry = theta[size + i] * matrices[_SCALED, i, j]
            if i == 0:
                entry += tie * matrices[_SCALED, split, 0]
            for k in range(j):
                entry -= matrices[_ROOT, i, k] * matrices[_ROOT, j, k]
            if j < i:
                matrices[_ROOT, i, j] = entry * matrices[_INVERSE, j, j]
            else:
                matrices[_INVERSE, i, i] = 1.0 / np.sqrt(1.0 + entry)
        centre = theta[size + i] * vectors[_PULL, i] + (tie * vectors[_PULL, split] if i == 0 else 0.0)
        for j in range(i):
            entry = 0.0
            for k in range(j, i):
                entry -= matrices[_ROOT, i, k] * matrices[_INVERSE, k, j]
            matrices[_INVERSE, i, j] = entry * matrices[_INVERSE, i, i]
            centre -= matrices[_ROOT, i, j] * vectors[_CENTRE, j]
        vectors[_CENTRE, i] = centre * matrices[_INVERSE, i, i]
        vectors[_WHITE, i] = vectors[_CENTRE, i] + theta[first + i]
        determinant *= matrices[_INVERSE, i, i]
    for i in range(size):
        standard = 0.0
        for k in range(i, size):
            standard += matrices[_INVERSE, k, i] * vectors[_WHITE, k]
        vectors[_STANDARD, i] = standard
        coefficients[i] = theta[i] + theta[size + i] * standard
        total += (theta[first + i] ** 2 - standard**2) / 2
    coefficients[split] += tie * vectors[_STANDARD, 0]
    return total + np.log(determinant)


@inline_kernel
def score_slope(
    theta: np.ndarray, split: int, slope: np.ndarray, vectors: np.ndarray, matrices: np.ndarray
) -> np.ndarray:
    """The gradient in the scores of the species that was last placed, of its prior and a likelihood with this slope."""
    size = len(slope)
    for i in range(size):
        total = matrices[_INVERSE, i, 0] * theta[2 * size] * slope[split]
        for k in range(i + 1):
            total += matrices[_INVERSE, i, k] * (theta[size + k] * slope[k] - vectors[_STANDARD, k])
        vectors[_WHITE_SLOPE, i] = total
    return vectors[_WHITE_SLOPE]


@kernel
def _pull_back(
    theta: np.ndarray,
    species: int,
    split: int,
    slope: np.ndarray,
    vectors: np.ndarray,
    matrices: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add the gradient of `place`, and of a likelihood with this slope, through the Cholesky factor (Murray 2016)."""
    size, by_score = len(slope), score_slope(theta, split, slope, vectors, matrices)
    first = (2 + species) * size + 2
    for i in range(size):
        gradient[first + i] = by_score[i] + theta[first + i]
    for i in range(size):
        total = 0.0
        for k in range(i, size):
            total += matrices[_INVERSE, k, i] * vectors[_WHITE_SLOPE, k]
        vectors[_PULL_SLOPE, i] = total
        for j in range(i + 1):  # L is no longer needed, so its place takes the slope of L L', whitened
            entry = vectors[_WHITE, i] * vectors[_WHITE_SLOPE, j] + vectors[_WHITE_SLOPE, i] * vectors[_CENTRE, j]
            matrices[_ROOT, i, j] = matrices[_ROOT, j, i] = -entry - (i == j)
    for i in range(size):
        for j in range(size):
            total = 0.0
            for k in range(j, size):
                total += matrices[_ROOT, i, k] * matrices[_INVERSE, k, j]
            matrices[_RIGHT, i, j] = total
    for i in range(size):
        gradient[i] += slope[i]
        own = slope[i] * vectors[_STANDARD, i] + vectors[_PULL, i] * vectors[_PULL_SLOPE, i]
        tied = slope[i] * vectors[_STANDARD, 0] + vectors[_PULL, i] * vectors[_PULL_SLOPE, 0]
        for j in range(size):
            gradient[i] -= matrices[_SCALED, i, j] * vectors[_PULL_SLOPE, j]
            left = 0.0
            for k in range(j + 1):
                left += matrices[_SCALED, i, k] * matrices[_INVERSE, j, k]
            own += left * matrices[_RIGHT, j, i]
            tied += left * matrices[_RIGHT, j, 0]
        gradient[size + i] += own
        if i == split:
            gradient[2 * size] += tied


@kernel
def add_density(theta: np.ndarray, data: tuple[np.ndarray, ...], known: np.ndarray, gradient: np.ndarray) -> float:
    """The log density. Adds to its `gradient`, unless that is empty. `known` has a row of `recall` for each species.

    `data` is `Rounds`, Λ and h. Each row past the listed species is real with chance omega.
    """
    rounds, precisions, shifts = contiguous(data), np.ascontiguousarray(data[5]), np.ascontiguousarray(data[6])
    (rows, size), split, listed = shifts.shape, len(rounds[0]), len(rounds[3]) - 1
    work, vectors, matrices = work_space(rounds), np.empty((6, size)), np.empty((4, size, size))
    coefficients, slope, omega = np.empty(size), np.empty(size), theta[2 * size + 1]
    value, by_omega = (listed * np.log(omega), listed / omega) if listed else (0.0, 0.0)
    for i in range(rows):
        value += place(theta, i, split, precisions[i], shifts[i], vectors, matrices, coefficients)
        log_chance, real = recall(coefficients, i, rounds, work, known[i]), 1.0
        if i >= listed:
            missed = np.exp(log_chance)
            either = 1.0 - omega + omega * missed
            log_chance, real = np.log(either), omega * missed / either
            by_omega += (missed - 1.0) / either
        value += log_chance
        if len(gradient):
            for k in range(size):
                slope[k] = real * known[i, 1 + k]
            _pull_back(theta, i, split, slope, vectors, matrices, gradient)
    if len(gradient):
        gradient[2 * size + 1] += by_omega
    return value


@kernel
def nothing_known(rows: int, size: int) -> np.ndarray:
    return np.full((rows, 1 + size), np.nan)


@kernel
def community_density(theta: np.ndarray, data: tuple[np.ndarray, ...], gradient: bool) -> tuple[np.ndarray, np.ndarray]:
    """`add_density`, for `KernelOp`."""
    value, jacobian = np.zeros((len(theta), 1)), np.zeros((len(theta), 1, theta.shape[1]))
    for draw in range(len(theta)):
        known = nothing_known(len(data[6]), data[6].shape[1] * gradient)
        slope = jacobian[draw, 0, : theta.shape[1] * gradient]
        value[draw, 0] = add_density(np.ascontiguousarray(theta[draw]), data, known, slope)
    return value, jacobian


@kernel
def coefficients_of(theta: np.ndarray, split: int, precisions: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Shaped (draw, row, coefficient)."""
    rows, size = shifts.shape
    found, vectors, matrices = np.empty((len(theta), rows, size)), np.empty((6, size)), np.empty((4, size, size))
    for draw in range(len(theta)):
        for i in range(rows):
            place(theta[draw], i, split, precisions[i], shifts[i], vectors, matrices, found[draw, i])
    return found


@kernel
def whiten(standard: np.ndarray, vectors: np.ndarray, matrices: np.ndarray, scores: np.ndarray) -> None:
    """Fill in the scores at which the u of the species that was last placed is `standard`."""
    for i in range(len(standard)):
        scores[i] = standard[i] / matrices[_INVERSE, i, i] - vectors[_CENTRE, i]
        for k in range(i + 1, len(standard)):
            scores[i] += matrices[_ROOT, k, i] * standard[k]
