"""A chain's iterations: NUTS, then Metropolis moves for what it cannot do, between modes and among whole numbers."""

from typing import NamedTuple

import numpy as np

from harness.fitters.pymc.hamiltonian import transition
from harness.fitters.pymc.metric import Metric
from harness.fitters.pymc.tape.machine import Program, evaluate
from harness.toolkit.jit import kernel
from harness.toolkit.lanes import dot

ACCEPTANCE, GRADIENTS, DIVERGED = -3, -2, -1


class Jumps(NamedTuple):
    """Per mode: its centre, a root of its covariance, the root's inverse, its log determinant, and its height."""

    centres: np.ndarray
    roots: np.ndarray
    inverses: np.ndarray
    log_volumes: np.ndarray
    heights: np.ndarray


class Counts(NamedTuple):
    """The discrete parameters left to the chain. They follow the continuous ones in the inputs of a program."""

    program: Program
    """Gives the log density alone."""
    limits: np.ndarray
    """Per element: its least value, its greatest, and the first and last elements of its variable."""


@kernel
def nearest(jumps: Jumps, point: np.ndarray) -> tuple[int, np.ndarray]:
    """The mode whose normal approximation is highest at the point, and the point in that mode's sds."""
    size = jumps.centres.shape[1]
    best, height, found, offset = 0, -np.inf, np.zeros(size), np.empty(size)
    for mode in range(len(jumps.centres)):
        whitened = np.empty(size)
        for i in range(size):
            offset[i] = point[i] - jumps.centres[mode, i]
        for i in range(size):
            whitened[i] = dot(jumps.inverses[mode, i], 0, offset, 0, size)
        own = jumps.heights[mode] - 0.5 * dot(whitened, 0, whitened, 0, size)
        if own > height:
            best, height, found = mode, own, whitened
    return best, found


@kernel
def _jump(program: Program, jumps: Jumps, state: np.ndarray, rng: np.random.Generator) -> None:
    """Propose the matching point of another mode. The map is its own way back, so the modes get their true weights."""
    count, size = jumps.centres.shape
    here, whitened = nearest(jumps, state[0])
    there, trial = (here + 1 + int(rng.random() * (count - 1))) % count, state.copy()
    for i in range(size):
        trial[0, i] = jumps.centres[there, i] + dot(jumps.roots[there, i], 0, whitened, 0, size)
    if nearest(jumps, trial[0])[0] != there:
        return
    evaluate(program, trial[0, :size], trial[1])
    gain = trial[1, 0] - state[1, 0] + jumps.log_volumes[there] - jumps.log_volumes[here]
    # Refusing half stops two equal modes from taking strict turns, which evenly spaced draws would not mix.
    if np.isfinite(trial[1].sum()) and rng.random() < 1 / (1 + np.exp(-gain)):
        for i in range(size + 1):
            state[0, i], state[1, i] = trial[0, i], trial[1, i]


@kernel
def _sweep(counts: Counts, point: np.ndarray, rng: np.random.Generator) -> None:
    """Propose a change to each discrete element in turn."""
    first, result = len(point) - len(counts.limits), np.empty(1)
    evaluate(counts.program, point, result)
    height = result[0]
    for element in range(len(counts.limits)):
        low, high = counts.limits[element, 0], counts.limits[element, 1]
        place = other = first + element
        if high - low < 8:
            step = low + np.floor(rng.random() * (high - low + 1)) - point[place]
        else:
            step = np.floor(rng.random() ** -0.7) * (1 if rng.random() < 0.5 else -1)
            if rng.random() < 0.2:  # another element makes up for it, in case their sum is fixed
                start, end = counts.limits[element, 2], counts.limits[element, 3]
                other = first + int(start + rng.random() * (end - start + 1))
        if step == 0 or not low <= point[place] + step <= high:
            continue
        own, others = point[place], point[other]
        point[other] = others - step
        point[place] = own + step
        evaluate(counts.program, point, result)
        if np.log(rng.random()) < result[0] - height:
            height = result[0]
        else:
            point[place], point[other] = own, others


@kernel
def iterate(
    program: Program,
    metric: Metric,
    jumps: Jumps,
    counts: Counts,
    point: np.ndarray,
    log_step: float,
    gains: np.ndarray,
    target_accept: float,
    depth_limit: int,
    rng: np.random.Generator,
    records: np.ndarray,
) -> float:
    """Move the point once per gain, which is how fast the step size adapts. Gives the new log step size.

    A row of `records` gets the point, its gradient, and the three statistics named above.
    """
    size, state = len(metric.scale), np.zeros((3, len(metric.scale) + 1))
    for row in range(len(gains)):
        if row == 0 or len(counts.limits):
            evaluate(program, point, state[1])
            for i in range(size):
                state[0, i] = point[i]
        acceptance, gradients, diverged = transition(program, metric, state, np.exp(log_step), depth_limit, rng)
        log_step += max(gains[row] * (acceptance - target_accept), -1.0)
        if len(jumps.centres) > 1:
            _jump(program, jumps, state, rng)
        for i in range(size):
            point[i], records[row, len(point) + i] = state[0, i], state[1, i + 1]
        if len(counts.limits):
            _sweep(counts, point, rng)
        for i in range(len(point)):
            records[row, i] = point[i]
        records[row, ACCEPTANCE], records[row, GRADIENTS], records[row, DIVERGED] = acceptance, gradients, diverged
    return log_step
