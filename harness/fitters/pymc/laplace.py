"""A normal approximation at the mode, by Newton's method on batched finite differences."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from harness.toolkit.jit import kernel

_PROBE = 0.5  # differences span half a posterior sd, which steps over quadrature noise
_DISTANCES = np.array([-8.0, -4.0, -2.5, 2.5, 4.0, 8.0])
_FRACTIONS = np.array([0.6, 0.3, 0.1, 0.03, 0.01])[:, None]


Shape = tuple[np.ndarray, np.ndarray]
"""A centre, and a root of the covariance."""


@cache
def _stencil(dimension: int) -> np.ndarray:
    """The centre, a step each way on each axis, and a step on each pair of axes."""
    axes = np.eye(dimension)
    first, second = np.triu_indices(dimension, 1)
    return _PROBE * np.vstack([np.zeros(dimension), axes, -axes, axes[first] + axes[second]])


@kernel
def _newton(values: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
    """From the stencil's values: the step, a new root of the covariance, the step's length in sds,
    and the factor by which the stencil's scale was off."""
    size = len(root)
    slope, curvature = np.empty(size), np.empty((size, size))
    pair = 1 + 2 * size
    for i in range(size):
        slope[i] = (values[1 + i] - values[1 + size + i]) / (2 * _PROBE)
        curvature[i, i] = (2 * values[0] - values[1 + i] - values[1 + size + i]) / _PROBE**2
        for j in range(i + 1, size):
            mixed = (values[1 + i] + values[1 + j] - values[0] - values[pair]) / _PROBE**2
            curvature[i, j] = curvature[j, i] = mixed
            pair += 1
    inverse = np.linalg.inv(root)
    precisions, axes = np.linalg.eigh(inverse.T @ curvature @ inverse)
    # The prior alone has precision 1, so far less, or less than none, is a local accident.
    new_root = axes / np.sqrt(np.maximum(np.abs(precisions), 0.5))
    whitened = new_root.T @ (inverse.T @ slope)
    lengths = ((inverse @ new_root) ** 2).sum(axis=0)
    mismatch = np.sqrt(max(lengths.max(), 1 / lengths.min()))
    return new_root @ whitened, np.ascontiguousarray(new_root), math.sqrt(whitened @ whitened), mismatch


def approximate(log_density: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> Shape:
    """A centre near the mode and a root of the covariance there. Rough is enough: the sampler adapts."""
    stencil = _stencil(len(start))
    centre, root = start, 0.05 * np.eye(len(start))
    best, height, reach = centre, -np.inf, 1.0
    for _ in range(60):
        values = log_density(centre + stencil @ root.T)
        if not values[0] >= height:
            shorter = best + _FRACTIONS * (centre - best)
            heights = log_density(shorter)
            if not heights.max() > height:
                break
            centre, height = shorter[heights.argmax()], -np.inf
            reach = max(float(np.abs(centre - best).max()), 0.1)
            continue
        best, height = centre, values[0]
        if not np.isfinite(values).all():
            root = root / 4
            continue
        step, root, distance, mismatch = _newton(values, root)
        if distance < 1.0 and mismatch < 5:
            return centre + step, root
        centre = centre + step * min(1.0, reach / (np.abs(step).max() + 1e-300))
        height -= 1e-3 * (distance < 1.0)
        reach *= 1.5
    return best, root


def long_tails(log_density: Callable[[np.ndarray], np.ndarray], centre: np.ndarray, root: np.ndarray) -> list[Shape]:
    """A shape for each direction in which the density falls much more slowly than its curvature promises.

    A small effect sd is the usual case: its posterior has a peak, then a shelf all the way to zero.
    """
    covariance = root @ root.T
    directions = covariance / np.sqrt(covariance.diagonal())[:, None]
    offsets = (_DISTANCES[:, None, None] * directions).reshape(-1, len(centre))
    values = log_density(centre + np.concatenate([offsets, offsets[:1] * 0]))
    drops = (values[-1] - values[:-1]).reshape(2, -1, len(centre))
    with np.errstate(invalid="ignore"):
        widths = np.abs(_DISTANCES).reshape(2, -1, 1) / np.sqrt(2 * np.maximum(drops, 1.0))
    widths = np.where(drops < 10, widths, 0).max(axis=1)
    shapes = []
    for side, axis in zip(*(widths > 1.4).nonzero(), strict=True):
        stretch = widths[side, axis] * directions[axis]
        shapes.append((centre + (2 * side - 1) * stretch, np.linalg.cholesky(covariance + np.outer(stretch, stretch))))
    return shapes
