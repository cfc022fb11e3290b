"""One transition of the no-U-turn sampler (Hoffman & Gelman 2014), multinomial, with Stan's checks for a turn."""

import numpy as np

from harness.fitters.pymc.metric import Metric, pull, slope_at
from harness.fitters.pymc.tape.machine import Program
from harness.toolkit.jit import kernel
from harness.toolkit.lanes import dot

MAX_DEPTH = 10
_DIVERGENT = 1000.0  # the error in energy
_SUM, _FIRST, _LAST = range(3)  # a stretch of path is known by the sum of its momenta, and those at its ends
_POSITION, _MOMENTUM, _SLOPE = range(3)


@kernel
def _copy(target: np.ndarray, source: np.ndarray) -> None:
    into, out_of = target.reshape(-1), source.reshape(-1)
    for i in range(len(into)):
        into[i] = out_of[i]


@kernel
def _joins(stretches: np.ndarray, early: int, late: int) -> bool:
    """Extend the early stretch by the late one. False if the path turns back, in all or across the joint."""
    size, flat = stretches.shape[2], stretches.reshape(-1)
    early_sum, early_first, early_last = 3 * early * size, (3 * early + 1) * size, (3 * early + 2) * size
    late_sum, late_first, late_last = 3 * late * size, (3 * late + 1) * size, (3 * late + 2) * size
    at_first, at_last = dot(flat, early_sum, flat, early_first, size), dot(flat, late_sum, flat, late_last, size)
    onward = (
        at_first + dot(flat, late_sum, flat, early_first, size) > 0
        and at_last + dot(flat, early_sum, flat, late_last, size) > 0
        and at_first + dot(flat, late_first, flat, early_first, size) > 0
        and at_last + dot(flat, early_last, flat, late_last, size) > 0
        and dot(flat, early_sum, flat, late_first, size) + dot(flat, late_first, flat, late_first, size) > 0
        and dot(flat, late_sum, flat, early_last, size) + dot(flat, early_last, flat, early_last, size) > 0
    )
    for i in range(size):
        stretches[early, _SUM, i] += stretches[late, _SUM, i]
    for i in range(size):
        stretches[early, _LAST, i] = stretches[late, _LAST, i]
    return onward


@kernel
def transition(
    program: Program, metric: Metric, state: np.ndarray, step: float, depth_limit: int, rng: np.random.Generator
) -> tuple[float, int, bool]:
    """Move the state. Gives the mean chance of acceptance, the number of gradients, and whether it diverged."""
    size = len(metric.scale)
    origin, trial, candidate = state[0, :size].copy(), state.copy(), state.copy()
    ends, stretches = np.zeros((2, 3, size)), np.empty((depth_limit + 2, 3, size))
    for i in range(size):
        ends[0, _MOMENTUM, i] = stretches[0, _SUM, i] = rng.standard_normal()
    pull(metric, state, ends[0, _SLOPE])
    _copy(ends[1], ends[0])
    energy = 0.5 * dot(ends[0, _MOMENTUM], 0, ends[0, _MOMENTUM], 0, size) - state[1, 0]
    weight, accepted, steps = 1.0, 0.0, 0
    for depth in range(depth_limit):
        side = int(rng.random() < 0.5)
        signed = step if side else -step
        position, momentum, slope = ends[side, _POSITION], ends[side, _MOMENTUM], ends[side, _SLOPE]
        for i in range(size):
            stretches[0, _FIRST, i], stretches[0, _LAST, i] = ends[1 - side, _MOMENTUM, i], momentum[i]
        new_weight, top = 0.0, 0
        for leaf in range(1 << depth):
            for i in range(size):
                momentum[i] += 0.5 * signed * slope[i]
                position[i] += signed * momentum[i]
            log_density = slope_at(program, metric, origin, position, trial, slope)
            for i in range(size):
                momentum[i] += 0.5 * signed * slope[i]
            steps += 1
            error = 0.5 * dot(momentum, 0, momentum, 0, size) - log_density - energy
            if not error < _DIVERGENT:
                return accepted / steps, steps, True
            own_weight = np.exp(min(-error, 600.0))
            accepted, new_weight = accepted + min(own_weight, 1.0), new_weight + own_weight
            if rng.random() * new_weight <= own_weight:
                candidate, trial = trial, candidate
            top += 1
            for part in range(3):
                for i in range(size):
                    stretches[top, part, i] = momentum[i]
            while leaf & 1:  # stretches of equal length join, like the carries of a binary counter
                if not _joins(stretches, top - 1, top):
                    return accepted / steps, steps, False
                top, leaf = top - 1, leaf >> 1
        if rng.random() * weight < new_weight:
            _copy(state, candidate)
        weight += new_weight
        if not _joins(stretches, 0, 1):
            break
    return accepted / steps, steps, False
