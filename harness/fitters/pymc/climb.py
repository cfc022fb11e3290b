"""Finds a peak of the log density, and the curvature there."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harness.fitters.pymc.metric import Metric, diagonal, slope_at
from harness.fitters.pymc.tape.linked import Linked
from harness.fitters.pymc.tape.machine import Program
from harness.toolkit.jit import kernel
from harness.toolkit.lanes import dot

MAX_DENSE = 600
"""With more parameters than this, only the diagonal of the curvature is measured."""

_MEMORY = 10


@kernel
def _add(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel
def _direction(slope: np.ndarray, moves: np.ndarray, changes: np.ndarray, count: int) -> np.ndarray:
    """The two loops of L-BFGS."""
    size, direction, weights = len(slope), slope.copy(), np.empty(_MEMORY)
    for pair in range(count - 1, max(count - _MEMORY, 0) - 1, -1):
        move, change = moves[pair % _MEMORY], changes[pair % _MEMORY]
        weights[pair % _MEMORY] = dot(move, 0, direction, 0, size) / dot(move, 0, change, 0, size)
        _add(direction, -weights[pair % _MEMORY], change)
    scale = 1 / max(np.sqrt(dot(slope, 0, slope, 0, size)), 1.0)
    if count:
        move, change = moves[(count - 1) % _MEMORY], changes[(count - 1) % _MEMORY]
        scale = dot(move, 0, change, 0, size) / dot(change, 0, change, 0, size)
    _add(direction, scale - 1, direction.copy())
    for pair in range(max(count - _MEMORY, 0), count):
        move, change = moves[pair % _MEMORY], changes[pair % _MEMORY]
        along = dot(change, 0, direction, 0, size) / dot(move, 0, change, 0, size)
        _add(direction, weights[pair % _MEMORY] - along, move)
    return direction


@kernel
def _ascend(
    program: Program, metric: Metric, origin: np.ndarray, whitened: np.ndarray, home: float, limit: int
) -> tuple[np.ndarray, float, bool]:
    size = len(whitened)
    state, slope, new_slope = np.zeros((3, size + 1)), np.empty(size), np.empty(size)
    moves, changes = np.zeros((_MEMORY, size)), np.zeros((_MEMORY, size))
    height = slope_at(program, metric, origin, whitened, state, slope)
    point, count, calm, stride = state[0, :size].copy(), 0, 0, 1.0
    while limit > 0 and calm < 5 and height > -np.inf and dot(whitened, 0, whitened, 0, size) >= home * home:
        direction = _direction(slope, moves, changes, count)
        promise, length = dot(direction, 0, slope, 0, size), stride
        for _ in range(30):
            trial, limit = whitened.copy(), limit - 1
            _add(trial, length, direction)
            new_height = slope_at(program, metric, origin, trial, state, new_slope)
            if new_height >= height + 1e-4 * length * promise:
                break
            length *= 0.3
        else:
            return point, height, True
        bend = promise - dot(direction, 0, new_slope, 0, size)
        if bend > 1e-10 * promise:
            for i in range(size):
                moves[count % _MEMORY, i], changes[count % _MEMORY, i] = length * direction[i], slope[i] - new_slope[i]
            count, stride = count + 1, 1.0
        else:  # no curvature to learn from, so stride out
            stride = 3 * length
        calm = calm + 1 if new_height - height < 1e-4 else 0
        whitened, height, point = trial, new_height, state[0, :size].copy()
        slope, new_slope = new_slope, slope
    return (
        point,
        height,
        (calm == 5 or limit > 0) and height > -np.inf and dot(whitened, 0, whitened, 0, size) >= home**2,
    )


@dataclass(frozen=True)
class Summit:
    point: np.ndarray
    height: float
    arrived: bool
    """False if the climb ended early, or was still rising when its steps ran out."""


def climb(gradient: Linked, start: np.ndarray, metric: Metric, home: np.ndarray | None = None) -> Summit:
    """By L-BFGS. It ends early if it comes within 2 sds of `home`, a peak that is already known."""
    origin = start if home is None else home
    whitened = metric.whiten(start - origin)
    summit = Summit(*_ascend(gradient.program, metric, origin, whitened, 0.0 if home is None else 2.0, 1000))
    gradient.check()
    return summit


def curvature(gradient: Linked, point: np.ndarray, steps: np.ndarray | None = None) -> np.ndarray:
    """Minus the Hessian, by differences of the gradient; or past `MAX_DENSE`, an estimate of its diagonal."""
    size, steps = len(point), 1e-6 * (np.abs(point) + 0.01) if steps is None else steps
    signs = np.eye(size) if size <= MAX_DENSE else np.random.default_rng(0).choice([-1.0, 1.0], (100, size))
    slopes = gradient.flat(np.concatenate([point[None], point + signs * steps]))[:, 1:]
    with np.errstate(all="ignore"):
        changes = np.nan_to_num(slopes[0] - slopes[1:], posinf=0, neginf=0)
    if size > MAX_DENSE:
        return np.abs((changes * signs).mean(axis=0)) / steps
    changes /= steps[:, None]
    return (changes + changes.T) / 2


def diagonal_of(curvature: np.ndarray) -> np.ndarray:
    return curvature.diagonal() if curvature.ndim == 2 else curvature


@dataclass(frozen=True)
class Peak:
    """A normal approximation: sds along the axes, then orthonormal directions with a further factor for each."""

    centre: np.ndarray
    height: float
    scale: np.ndarray
    directions: np.ndarray
    factors: np.ndarray
    is_near_normal: bool = False
    drift: float = 0.0
    """How many sds the mass lies from the peak, along the axis where that is most."""

    @cached_property
    def metric(self) -> Metric:
        return diagonal(self.scale).stretched(self.directions, self.factors)

    @cached_property
    def log_volume(self) -> float:
        return float(np.log(self.scale).sum() + np.log(self.factors).sum())

    @property
    def log_mass(self) -> float:
        return self.height + self.log_volume

    def spread(self, whitened: np.ndarray) -> np.ndarray:
        """Rows of standard normal numbers as offsets from the centre."""
        return (whitened + (whitened @ self.directions.T * (self.factors - 1)) @ self.directions) * self.scale


def normal_of(summit: Summit, precision: np.ndarray) -> Peak:
    own = np.abs(diagonal_of(precision))
    scale = np.where(own > 1e-24, own, 1.0) ** -0.5
    if precision.ndim == 1:
        return Peak(summit.point, summit.height, scale, np.zeros((0, len(scale))), np.zeros(0))
    values, vectors = np.linalg.eigh(precision * scale * scale[:, None])
    return Peak(summit.point, summit.height, scale, vectors.T.copy(), np.maximum(np.abs(values), 1e-10) ** -0.5)


def peak_at(gradient: Linked, summit: Summit, rng: np.random.Generator) -> Peak | None:
    """The normal approximation at the top. None if there is no top, as in the neck of a funnel."""
    for _ in range(3):
        if not (peak := _tried_out(gradient, summit, rng)) or (peak.scale < 1e-12 * np.abs(peak.centre)).any():
            return None
        # A climb can stall on a narrow ridge, which the curvature straightens.
        summit = climb(gradient, peak.centre, peak.metric)
        if summit.height < peak.height + 0.5:
            return peak
    return None


def _tried_out(gradient: Linked, summit: Summit, rng: np.random.Generator) -> Peak | None:
    """A normal approximation whose own draws bear it out."""
    size, steps = len(summit.point), None
    for _ in range(4):
        peak = normal_of(summit, curvature(gradient, summit.point, steps))
        offsets = peak.spread(rng.standard_normal((16, size)))
        results = gradient.flat(peak.centre + np.vstack([offsets, -offsets]))
        with np.errstate(all="ignore"):
            pairs = (results[:16, 1:] + results[16:, 1:]) / 2
        results = results[np.isfinite(results).all(axis=1)]
        if not len(results):
            steps = peak.scale / 100
            continue
        # Curvature at a kink says nothing of the slopes around it, so there it is measured over a longer step.
        steepness = np.median(np.abs(results[:, 1:]), axis=0) * peak.scale / 0.6745
        drop = summit.height - np.median(results[:, 0])
        if steepness.min() > 0.15 and drop < 10 * size + 100:
            # Opposite draws cancel a normal's gradient. What they leave points to where the mass is.
            pairs = pairs[np.isfinite(pairs).all(axis=1)]
            drift = np.abs(np.median(pairs, axis=0) * peak.scale).max() if len(pairs) else 0.0
            return replace(peak, is_near_normal=bool(drop < 2 * size + 10), drift=float(drift))
        steps = peak.scale / np.clip(steepness, 0.01, 100)
    return None
