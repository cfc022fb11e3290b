"""A linear map from coordinates in which the posterior is nearly a standard normal: NUTS's mass matrix."""

from typing import NamedTuple

import numpy as np

from harness.fitters.pymc.tape.machine import Program, evaluate
from harness.toolkit.jit import kernel
from harness.toolkit.lanes import dot

_WORTH_KEEPING = 1.3  # a direction whose sd is off by less costs more than it saves


class Metric(NamedTuple):
    """Takes w to `scale * (w + left.T @ (right @ w))`: a scale for each axis, and a few stretched directions."""

    scale: np.ndarray
    left: np.ndarray
    right: np.ndarray

    def spread(self, whitened: np.ndarray) -> np.ndarray:
        """The map, applied to each row."""
        return (whitened + whitened @ self.right.T @ self.left) * self.scale

    def whiten(self, offsets: np.ndarray) -> np.ndarray:
        """The inverse of `spread`."""
        scaled, core = offsets / self.scale, np.eye(len(self.left)) + self.right @ self.left.T
        return scaled - np.linalg.solve(core, self.right @ scaled.T).T @ self.left

    def pull(self, gradients: np.ndarray) -> np.ndarray:
        """Each row's gradient with respect to w."""
        scaled = gradients * self.scale
        return scaled + scaled @ self.left.T @ self.right

    def stretched(self, directions: np.ndarray, factors: np.ndarray) -> Metric:
        """With orthonormal directions of w stretched, where the factor is far enough from 1."""
        kept = np.abs(np.log(factors)) > np.log(_WORTH_KEEPING)
        left = self.spread(directions[kept] * (factors[kept, None] - 1)) / self.scale
        return Metric(self.scale, np.concatenate([self.left, left]), np.concatenate([self.right, directions[kept]]))


def diagonal(scale: np.ndarray) -> Metric:
    return Metric(scale, np.zeros((0, len(scale))), np.zeros((0, len(scale))))


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-12) ** exponent) @ vectors.T


def refined(metric: Metric, offsets: np.ndarray, gradients: np.ndarray) -> Metric:
    """Fitted better to centred draws and their gradients, by least Fisher divergence, as in nutpie.

    Under a perfect metric each whitened draw and its gradient cancel, so what is left shows the directions to mend.
    """
    draws, slopes = metric.whiten(offsets), metric.pull(gradients - gradients.mean(axis=0))
    with np.errstate(all="ignore"):
        factors = np.sqrt(draws.std(axis=0) / slopes.std(axis=0))
    factors = np.where((factors > 1e-12) & (factors < 1e12), factors, 1.0)  # an axis may not have moved
    metric = Metric(metric.scale * factors, metric.left / factors, metric.right * factors)
    draws, slopes = draws / factors, slopes * factors
    misfit, rank = draws + slopes, min(len(draws) // 4, 60)
    if len(draws) < 40:
        return metric
    if misfit.shape[1] <= len(misfit):
        basis = np.linalg.eigh(misfit.T @ misfit)[1][:, -rank:]
    else:
        basis = np.linalg.qr(misfit.T @ np.linalg.eigh(misfit @ misfit.T)[1][:, -rank:])[0]
    draws, slopes, doubt = draws @ basis, slopes @ basis, 3 * np.eye(basis.shape[1])
    spread, steepness = draws.T @ draws + doubt, slopes.T @ slopes + doubt
    root, inverse_root = _power(steepness, 0.5), _power(steepness, -0.5)
    variances, directions = np.linalg.eigh(inverse_root @ _power(root @ spread @ root, 0.5) @ inverse_root)
    return metric.stretched((basis @ directions).T, np.sqrt(np.maximum(variances, 1e-12)))


@kernel
def _stretch(first: np.ndarray, second: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    """Add `second.T @ (first @ source)` to the target."""
    rank, size = first.shape
    flat = first.reshape(-1)
    for row in range(rank):
        along = dot(flat, row * size, source, 0, size)
        for i in range(size):
            target[i] += along * second[row, i]


@kernel
def slope_at(
    program: Program, metric: Metric, origin: np.ndarray, whitened: np.ndarray, state: np.ndarray, slope: np.ndarray
) -> float:
    """The log density at a whitened offset from the origin, or -inf. Fills the whitened gradient, and a state.

    A state's rows are a point, then its log density and gradient, then scratch.
    """
    size = len(whitened)
    point, result = state[0, :size], state[1, : size + 1]
    for i in range(size):
        point[i] = whitened[i]
    _stretch(metric.right, metric.left, whitened, point)
    for i in range(size):
        point[i] = origin[i] + metric.scale[i] * point[i]
    evaluate(program, point, result)
    pull(metric, state, slope)
    return result[0] if np.isfinite(result[0] + dot(slope, 0, slope, 0, size)) else -np.inf


@kernel
def pull(metric: Metric, state: np.ndarray, slope: np.ndarray) -> None:
    """Fill in the whitened gradient of a state."""
    scaled = state[2]
    for i in range(len(slope)):
        scaled[i] = slope[i] = metric.scale[i] * state[1, i + 1]
    _stretch(metric.left, metric.right, scaled, slope)
