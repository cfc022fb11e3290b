"""A normal stand-in for the posterior of the effects, and how far the true one departs from it.

With each table's log-likelihood replaced by a parabola, the betas and all effects are jointly normal given the
sds. The chain moves their standard scores under that normal, which leaves no funnel and few correlations, and
adds back the exact remainder. So the parabolas decide its speed, and never its target.
"""

import math
from typing import NamedTuple

import numpy as np

from harness.families.syntopy.fisher import log_pmf
from harness.families.syntopy.species.envelope import Envelope, factorise, multiply_upper, solve_lower, solve_upper
from harness.toolkit.jit import kernel


class Problem(NamedTuple):
    tables: np.ndarray
    design: np.ndarray
    pairs: np.ndarray
    """The places of each pair's species, the lower first."""
    beta_mean: np.ndarray
    beta_precision: np.ndarray
    sd_priors: np.ndarray
    """For sigma_species, then any sigma_pair: (a, b, c) of the log density a log(sd) - b sd - c sd²."""
    knots_per_unit: np.ndarray
    cubics: np.ndarray
    """Per table, the pieces of its log-likelihood that were last used: the knot, then four coefficients."""


class Surrogate(NamedTuple):
    linear: np.ndarray
    weight: np.ndarray
    """A table's parabola in its log odds x is linear x - weight x² / 2."""
    factor: Envelope
    centre: np.ndarray
    """The mean of the coefficients (species effects, then betas), times the factor's transpose."""
    rows: np.ndarray
    """Per table: its log odds is rows[0] times its linear predictor, plus rows[1], plus rows[2] times its score."""


@kernel
def condition(problem: Problem, surrogate: Surrogate, roots: np.ndarray) -> float:
    """Set the surrogate for sds of `roots` squared, and return the log posterior of `roots` under it."""
    design, pairs, (linear, weight, factor, centre, rows) = problem.design, problem.pairs, surrogate
    _, offset, values = factor
    betas, species = design.shape[1], len(centre) - design.shape[1]
    total = -2 * species * math.log(roots[0])
    for i in range(len(roots)):
        sd, prior = roots[i] * roots[i], problem.sd_priors[i]
        total += (prior[0] + 0.5) * math.log(sd) - prior[1] * sd - prior[2] * sd * sd
    variance = roots[1] ** 4 if len(roots) > 1 else 0.0
    values[:] = 0.0
    for i in range(species):
        values[offset[i] + i], centre[i] = 1 / roots[0] ** 4, 0.0
    for i in range(betas):
        values[offset[species + i] + species + i] = problem.beta_precision[i]
        centre[species + i] = problem.beta_precision[i] * problem.beta_mean[i]
    product = 1.0
    for row in range(len(design)):
        kept = 1 / (1 + weight[row] * variance)
        pull, precision, low, high = linear[row] * kept, weight[row] * kept, pairs[row, 0], pairs[row, 1]
        rows[0, row], rows[1, row], rows[2, row] = kept, variance * pull, math.sqrt(variance * kept)
        total += 0.5 * variance * pull * linear[row]
        product *= kept
        if product < 1e-200:
            total, product = total + 0.5 * math.log(product), 1.0
        centre[low] += pull
        centre[high] += pull
        values[offset[low] + low] += precision
        values[offset[high] + low] += precision
        values[offset[high] + high] += precision
        for i in range(betas):
            start, scaled = offset[species + i], precision * design[row, i]
            centre[species + i] += pull * design[row, i]
            values[np.uint64(start + low)] += scaled
            values[np.uint64(start + high)] += scaled
            for j in range(i + 1):
                values[np.uint64(start + species + j)] += scaled * design[row, j]
    total += 0.5 * math.log(product) - factorise(factor)
    solve_lower(factor, centre)
    for value in centre:
        total += 0.5 * value * value
    return total


@kernel
def _predict(problem: Problem, coefficients: np.ndarray, out: np.ndarray) -> None:
    design, pairs = problem.design, problem.pairs
    species = len(coefficients) - design.shape[1]
    for row in range(len(design)):
        total = coefficients[np.uint64(pairs[row, 0])] + coefficients[np.uint64(pairs[row, 1])]
        for i in range(design.shape[1]):
            total += design[row, i] * coefficients[np.uint64(species + i)]
        out[row] = total


@kernel
def standardise(
    problem: Problem, surrogate: Surrogate, coefficients: np.ndarray, log_odds: np.ndarray, scores: np.ndarray
) -> None:
    """The scores that `remainder` turns into these coefficients and log odds."""
    size, rows, predicted = len(coefficients), surrogate.rows, np.empty(len(log_odds))
    _predict(problem, coefficients, predicted)
    for row in range(len(scores) - size):
        scores[size + row] = (log_odds[row] - rows[0, row] * predicted[row] - rows[1, row]) / rows[2, row]
    for i in range(size):
        scores[i] = coefficients[i]
    multiply_upper(surrogate.factor, scores)
    for i in range(size):
        scores[i] -= surrogate.centre[i]


@kernel
def _fit_cubic(problem: Problem, row: int, knot: float, piece: np.ndarray) -> None:
    (k, m1, m2, n), step = problem.tables[row], 1 / problem.knots_per_unit[row]
    left, left_slope, _ = log_pmf(k, m1, m2, n, knot * step)
    right, right_slope, _ = log_pmf(k, m1, m2, n, (knot + 1) * step)
    piece[0], piece[1], piece[2] = knot, left, left_slope * step
    piece[3] = 3 * (right - left) - (2 * left_slope + right_slope) * step
    piece[4] = 2 * (left - right) + (left_slope + right_slope) * step


@kernel
def remainder(
    problem: Problem, surrogate: Surrogate, scores: np.ndarray, coefficients: np.ndarray, found: np.ndarray
) -> float:
    """The log-likelihood less its parabolas. Fills in the coefficients and, for each table, the log odds, the
    remainder's slope and the log-likelihood's downward curvature."""
    (linear, weight, factor, centre, rows), cubics, densities = surrogate, problem.cubics, problem.knots_per_unit
    size, total = len(centre), 0.0
    for i in range(size):
        coefficients[i] = centre[i] + scores[i]
    solve_upper(factor, coefficients)
    _predict(problem, coefficients, found[0])
    for row in range(len(scores) - size):
        found[0, row] = rows[0, row] * found[0, row] + rows[1, row] + rows[2, row] * scores[np.uint64(size + row)]
    for row in range(len(linear)):
        x, density = found[0, row], densities[row]
        if not abs(x) < 1e12:
            return -np.inf
        knot = np.floor(x * density)
        slot, t = np.uint64(np.int64(knot) & (cubics.shape[1] - 1)), x * density - knot
        if cubics[row, slot, 0] != knot:
            _fit_cubic(problem, row, knot, cubics[row, slot])
        a, b, c, d = cubics[row, slot, 1], cubics[row, slot, 2], cubics[row, slot, 3], cubics[row, slot, 4]
        total += a + t * (b + t * (c + t * d)) - x * (linear[row] - 0.5 * weight[row] * x)
        found[1, row] = (b + t * (2 * c + 3 * t * d)) * density - linear[row] + weight[row] * x
        found[2, row] = -(2 * c + 6 * t * d) * density * density
    return total


@kernel
def pull_back(problem: Problem, surrogate: Surrogate, slopes: np.ndarray, gradient: np.ndarray) -> None:
    """The gradient in the scores, from the slopes in the log odds."""
    design, pairs, rows, size = problem.design, problem.pairs, surrogate.rows, len(surrogate.centre)
    species = size - design.shape[1]
    gradient[:size] = 0.0
    for row in range(len(design)):
        slope = slopes[row] * rows[0, row]
        gradient[np.uint64(pairs[row, 0])] += slope
        gradient[np.uint64(pairs[row, 1])] += slope
        for i in range(design.shape[1]):
            gradient[np.uint64(species + i)] += slope * design[row, i]
    solve_lower(surrogate.factor, gradient)
    for row in range(len(gradient) - size):
        gradient[size + row] = slopes[row] * rows[2, row]
