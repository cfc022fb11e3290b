"""A community's own parameters: their coordinates, their prior, and two ways to move them.

A point holds the means, the cube roots of the sds, the angle whose sine is rho and, if the model is augmented, the
logit of omega. The posterior is nearly normal there. `theta`, `data` and `known` are those of `add_density`.
"""

import math
from typing import NamedTuple

import numpy as np

from harness.families.occupancy.community.centring import add_density, nothing_known
from harness.families.occupancy.community.redraw import leapfrog, overwrite
from harness.toolkit.jit import kernel

_WALKS = 4
_LENGTH = 2.0
"""Of a glide, in sds. Going past a quarter turn makes up for the scores holding the point back."""


class TopPriors(NamedTuple):
    means: np.ndarray
    precisions: np.ndarray
    sds: np.ndarray
    """As `sd_priors` gives them."""
    eta: float
    omega: tuple[float, float]


@kernel
def write_theta(point: np.ndarray, size: int, split: int, theta: np.ndarray) -> None:
    for k in range(size):
        theta[k], theta[size + k] = point[k], point[size + k] ** 3
    theta[2 * size] = theta[size + split] * math.sin(point[2 * size])
    theta[size + split] *= math.cos(point[2 * size])
    theta[2 * size + 1] = 1 / (1 + math.exp(-point[-1])) if len(point) > 2 * size + 1 else 1.0


@kernel
def _log_prior(priors: TopPriors, point: np.ndarray, axis: int) -> tuple[float, float]:
    """Of one coordinate, with its slope."""
    size, x = len(priors.means), point[axis]
    if axis < size:
        slope = priors.precisions[axis] * (priors.means[axis] - x)
        return slope * (x - priors.means[axis]) / 2, slope
    if axis < 2 * size:
        if x <= 0:
            return -np.inf, 0.0
        power, rate, bend = 3 * priors.sds[axis - size, 0] + 2, priors.sds[axis - size, 1], priors.sds[axis - size, 2]
        return power * math.log(x) - rate * x**3 - bend * x**6, power / x - 3 * rate * x**2 - 6 * bend * x**5
    if axis == 2 * size:
        if abs(x) >= math.pi / 2:
            return -np.inf, 0.0
        return (2 * priors.eta - 1) * math.log(math.cos(x)), (1 - 2 * priors.eta) * math.tan(x)
    alpha, beta = priors.omega
    return -alpha * np.logaddexp(0.0, -x) - beta * np.logaddexp(0.0, x), alpha - (alpha + beta) / (1 + math.exp(-x))


@kernel
def log_density(
    priors: TopPriors,
    data: tuple[np.ndarray, ...],
    point: np.ndarray,
    theta: np.ndarray,
    known: np.ndarray,
    slope: np.ndarray,
) -> float:
    """Of the point, given the scores in `theta`. Fills in the rest of `theta`, and the gradient."""
    size, split, total = len(priors.means), len(data[0]), 0.0
    for axis in range(len(point)):
        value, slope[axis] = _log_prior(priors, point, axis)
        total += value
    if not total > -np.inf:
        return -np.inf
    write_theta(point, size, split, theta)
    by_theta, tie, omega = np.zeros(len(theta)), 2 * size, theta[2 * size + 1]
    total += add_density(theta, data, known, by_theta)
    for k in range(size):
        slope[k] += by_theta[k]
        slope[size + k] += 3 * by_theta[size + k] * theta[size + k] / point[size + k]
    slope[size + split] += 3 * by_theta[tie] * theta[tie] / point[size + split]
    slope[tie] += by_theta[tie] * theta[size + split] - by_theta[size + split] * theta[tie]
    if len(point) > tie + 1:
        slope[-1] += by_theta[tie + 1] * omega * (1 - omega)
    return total


@kernel
def glide(
    priors: TopPriors,
    data: tuple[np.ndarray, ...],
    root: np.ndarray,
    step: float,
    point: np.ndarray,
    theta: np.ndarray,
    known: np.ndarray,
    slope: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """A Hamiltonian move that carries the species along, by holding their scores. Gives its chance of acceptance.

    `root` is that of the metric. `slope` gets the gradient at the start.
    """
    size, momentum = len(point), np.empty(len(point))
    gain = -log_density(priors, data, point, theta, known, slope)
    trial, trial_slope, trial_known, height = point.copy(), slope.copy(), known, -np.inf
    for i in range(size):
        momentum[i] = rng.standard_normal()
        gain += momentum[i] ** 2 / 2
    count, step = leapfrog(_LENGTH, step, rng)
    for _ in range(count):
        _push(root.T, trial_slope, step / 2, momentum)
        _push(root, momentum, step, trial)
        trial_known = nothing_known(len(known), len(priors.means))
        height = log_density(priors, data, trial, theta, trial_known, trial_slope)
        if not math.isfinite(height):
            break
        _push(root.T, trial_slope, step / 2, momentum)
    for i in range(size):
        gain -= momentum[i] ** 2 / 2
    chance = math.exp(min(gain + height, 0.0)) if math.isfinite(gain + height) else 0.0
    if rng.random() < chance:
        overwrite(point, trial)
        overwrite(known.ravel(), trial_known.ravel())
    write_theta(point, len(priors.means), len(data[0]), theta)
    return chance


@kernel
def _push(matrix: np.ndarray, vector: np.ndarray, step: float, target: np.ndarray) -> None:
    for i in range(len(target)):
        for j in range(len(vector)):
            target[i] += step * matrix[i, j] * vector[j]


@kernel
def _log_spread(point: np.ndarray, term: int, split: int, coefficients: np.ndarray) -> float:
    """The log density of every species' coefficient of one term; of both intercepts, if it is one of them."""
    (rows, size), squares = coefficients.shape, 0.0
    if term not in (0, split):
        for row in range(rows):
            squares += (coefficients[row, term] - point[term]) ** 2
        return -3 * rows * math.log(point[size + term]) - squares / (2 * point[size + term] ** 6)
    first, second = point[size] ** -3, point[size + split] ** -3
    rho, rest = math.sin(point[2 * size]), math.cos(point[2 * size])
    for row in range(rows):
        occurrence = (coefficients[row, 0] - point[0]) * first
        detection = ((coefficients[row, split] - point[split]) * second - rho * occurrence) / rest
        squares += occurrence**2 + detection**2
    return rows * math.log(first * second / rest) - squares / 2


@kernel
def walk(priors: TopPriors, split: int, coefficients: np.ndarray, point: np.ndarray, rng: np.random.Generator) -> None:
    """Metropolis steps that hold the species' coefficients, and so need no likelihood."""
    rows, size = coefficients.shape
    for axis in range(2 * size + 1):
        term = axis % size
        height = _log_prior(priors, point, axis)[0] + _log_spread(point, term, split, coefficients)
        for _ in range(_WALKS):
            old, jump, odds = point[axis], 2.4 * rng.standard_normal(), 0.0
            if axis < size:
                point[axis] += jump / math.sqrt(rows * point[size + term] ** -6 + priors.precisions[axis])
            elif axis < 2 * size:
                odds = jump / math.sqrt(18 * rows)
                point[axis] *= math.exp(odds)
            else:
                point[axis] += jump / math.sqrt(rows + 2 * priors.eta)
            other = _log_prior(priors, point, axis)[0]
            if other > -np.inf:
                other += _log_spread(point, term, split, coefficients)
            if odds + other - height > -rng.standard_exponential():
                height = other
            else:
                point[axis] = old
