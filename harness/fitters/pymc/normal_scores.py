"""A change of variables under which each coordinate's prior is close to standard normal.

Posteriors are nearer to elliptical there than on PyMC's log and logit scales, where a weakly
identified parameter has an exponential tail. The map is a spline through the prior's numerical
quantiles, so it serves any distribution. Its Jacobian is exact, so its own error costs only efficiency.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri_exp

from harness.toolkit.jit import kernel

REACH = 7.0
_STEP = 0.05
_KNOTS = np.arange(-REACH, REACH + _STEP / 2, _STEP)


def prior_quantiles(log_priors: Callable[[np.ndarray], list[np.ndarray]], start: np.ndarray) -> np.ndarray | None:
    """Each coordinate's prior quantile at each knot; None if a prior is improper or cannot be evaluated."""
    offsets = 1e-6 * np.sinh(np.arange(-56, 56, 0.004))
    quantiles = np.empty((len(start), len(_KNOTS)))
    for axis in range(len(start)):
        points = np.tile(start, (len(offsets), 1))
        points[:, axis] += offsets
        log_density = np.nan_to_num(log_priors(points)[0][:, axis], nan=-np.inf, neginf=-np.inf)
        with np.errstate(all="ignore"):
            line = points[:, axis]
            log_mass = np.logaddexp(log_density[1:], log_density[:-1]) + np.log(np.diff(line))
            below = np.logaddexp.accumulate(log_mass)
            above = np.logaddexp.accumulate(log_mass[::-1])[::-1]
            below, above = below[:-1] - below[-1], above[1:] - below[-1]
            scores = np.where(below < above, ndtri_exp(below), -ndtri_exp(above))
        usable = np.isfinite(scores)
        if not (usable.any() and scores[usable][0] < -5 and scores[usable][-1] > 5):
            return None
        covered = _KNOTS[(scores[usable][0] < _KNOTS) & (scores[usable][-1] > _KNOTS)]
        known = np.interp(covered, scores[usable], line[1:-1][usable])
        ends = (np.searchsorted(_KNOTS, covered[0]), len(_KNOTS) - 1 - np.searchsorted(_KNOTS, covered[-1]))
        quantiles[axis] = np.pad(known, ends, mode="reflect", reflect_type="odd")
    return quantiles


def scores_of(point: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Roughly the inverse of `to_unconstrained`."""
    return np.array([np.interp(x, row, _KNOTS) for x, row in zip(point, quantiles, strict=True)])


@kernel
def to_unconstrained(scores: np.ndarray, quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points on PyMC's scale and the log Jacobian: a cubic B-spline, continued straight at both ends."""
    points, log_jacobian = np.empty(scores.shape), np.empty(len(scores))
    last = quantiles.shape[1] - 2
    for draw in range(len(scores)):
        jacobian = 1.0
        for axis in range(scores.shape[1]):
            position = (scores[draw, axis] + REACH) / _STEP
            inside = min(position, last - 1e-9) if position > 1.0 else 1.0
            knot = int(inside)
            t = inside - knot
            q = quantiles[axis, knot]
            before, after = q - quantiles[axis, knot - 1], quantiles[axis, knot + 1] - q
            bend = after - before
            twist = quantiles[axis, knot + 2] - quantiles[axis, knot + 1] - after - bend
            slope = (before + after) / 2 + t * (bend + t * twist / 2)
            value = q + bend / 6 + t * ((before + after) / 2 + t * (bend / 2 + t * twist / 6))
            points[draw, axis] = value + slope * (position - inside)
            jacobian *= slope / _STEP
        log_jacobian[draw] = np.log(jacobian)
    return points, log_jacobian
