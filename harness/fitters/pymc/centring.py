"""Suits a target's centring, and a metric, to one point."""

import numpy as np

from harness.fitters.pymc.climb import Peak, Summit, climb, curvature, diagonal_of, normal_of
from harness.fitters.pymc.density import Density
from harness.fitters.pymc.hierarchy_forms import is_bounded
from harness.fitters.pymc.metric import diagonal
from harness.fitters.pymc.row_hierarchies import PackedRoot
from harness.fitters.pymc.target import Target


def centred(plain: Target, point: np.ndarray) -> tuple[Target, np.ndarray, np.ndarray]:
    """The target centred to suit this point of an uncentred one, the point's place in it, and rough sds there."""
    density, size = plain.density, plain.density.dimension
    if not density.hierarchies:
        return plain, point, np.ones(size)
    plain.gradient.inputs[:] = point
    bends = curvature(plain.gradient, point[:size])
    target, moved = plain.centred_at(point, bends)
    if not np.isfinite(target.gradient.flat(moved[None])).all():
        return plain, point, np.ones(size)
    sds = np.abs(diagonal_of(bends)).clip(1e-6) ** -0.5
    for each in density.hierarchies:
        if not isinstance(each, PackedRoot):
            sds[density.block(each.value)] = 1
    return target, moved, sds


def _scales(density: Density) -> np.ndarray:
    """Which parameters may be scales: those that are bounded, and are not effects."""
    found = np.zeros(density.dimension, bool)
    effects = {each.value for each in density.hierarchies if not isinstance(each, PackedRoot)}
    for value in set(density.model.continuous_value_vars) - effects:
        found[density.block(value)] = is_bounded(density.model, density.model.values_to_rvs[value])
    return found


def summit_given_scales(target: Target, start: np.ndarray) -> np.ndarray:
    """The scales are held, so that none can run to zero."""
    size, held = target.density.dimension, diagonal(np.where(_scales(target.density), 1e-30, 1.0))
    target.gradient.inputs[:] = start
    return np.r_[climb(target.gradient, start[:size], held).point, start[size:]]


def normal_given_scales(target: Target, point: np.ndarray, sds: np.ndarray | None = None) -> Peak:
    """Away from a peak, the curvature is a guide only to the other parameters. The scales get these sds, if given."""
    size, scales = target.density.dimension, _scales(target.density)
    height = target.gradient.flat(point[None])[0, 0]
    precision = curvature(target.gradient, point[:size])
    own = np.abs(diagonal_of(precision))[scales].clip(1)
    own = own if sds is None else np.minimum(own, sds[scales].clip(1e-9) ** -2)
    if precision.ndim == 2:
        precision[scales], precision[:, scales] = 0, 0
    precision[(scales,) * precision.ndim] = own
    return normal_of(Summit(point[:size], height, True), precision)
