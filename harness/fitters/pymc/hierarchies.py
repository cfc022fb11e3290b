"""Partial centring: a change of variables that takes the funnel out of a hierarchy, however it was written.

Effects with prior sd s are standardised to z. If their likelihood is about normal, with precision λ and shift h,
then z given s has mean s h / (1 + λ s²) and variance 1 / (1 + λ s²), and the sampler moves z's score under that
law (Papaspiliopoulos, Roberts & Sköld 2007). The Jacobian is exact, so a poor λ or h costs only time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import FunctionGraph
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Mul
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.subtensor import AdvancedSubtensor

# Where the location and scale come among each distribution's parameters.
_LOCATION_SCALE = {pm.Normal: 0, pm.LogNormal: 0, pm.StudentT: 1, pm.Laplace: 0, pm.Logistic: 0, pm.Cauchy: 0}


class Centring(NamedTuple):
    """λ and h for each effect, and for each row of `directions` where the likelihood ties the effects together."""

    precisions: Any
    shifts: Any
    directions: Any
    joint_precisions: Any
    joint_shifts: Any


@dataclass(frozen=True)
class Hierarchy:
    """A value variable that equals `location + unit * z`, and whose effects have the prior sd `scale`."""

    value: Any
    location: Any
    unit: Any
    scale: Any

    def in_terms_of(self, scores: Any, centring: Centring) -> tuple[Any, Any, Any]:
        """Graphs of the value and of the log Jacobian, and the scale of each effect."""
        scales = pt.broadcast_to(self.scale, scores.shape).ravel()
        standard, log_jacobian = _given_scale(scores.ravel(), scales, centring.precisions, centring.shifts)
        along = centring.directions @ standard
        moved, more = _given_scale(along, scales[0], centring.joint_precisions, centring.joint_shifts)
        standard += (moved - along) @ centring.directions
        log_jacobian += more + pt.broadcast_to(pt.log(self.unit), scores.shape).sum()
        return self.location + self.unit * standard.reshape(scores.shape), log_jacobian, scales


def _given_scale(scores: Any, scale: Any, precisions: Any, shifts: Any) -> tuple[Any, Any]:
    sd = 1 / pt.sqrt(1 + precisions * scale**2)
    return sd * (scores + sd * scale * shifts), pt.log(sd).sum()


def placeholders() -> Centring:
    return Centring(pt.dvector(), pt.dvector(), pt.dmatrix(), pt.dvector(), pt.dvector())


def uncentred(size: int) -> Centring:
    return Centring(np.zeros(size), np.zeros(size), np.zeros((0, size)), np.zeros(0), np.zeros(0))


def fitted(standard: np.ndarray, scales: np.ndarray, curvature: np.ndarray) -> Centring:
    """From the effects' z at a peak, their scales there, and their block of the curvature, or its diagonal."""
    centring = uncentred(len(standard))
    if not (np.abs(scales) > 1e-100).all():
        return centring
    own = curvature.diagonal() if curvature.ndim == 2 else curvature
    if curvature.ndim == 2 and np.ptp(scales) == 0 and (np.abs(curvature).sum(axis=1) > 1.5 * np.abs(own)).any():
        values, vectors = np.linalg.eigh(curvature)
        values, directions = values[values > 1.2], vectors.T[values > 1.2]
        return centring._replace(
            directions=directions,
            joint_precisions=(values - 1) / scales[0] ** 2,
            joint_shifts=directions @ standard * values / scales[0],
        )
    own = np.maximum(own, 1)
    return centring._replace(precisions=(own - 1) / scales**2, shifts=standard * own / scales)


def _parents(model: pm.Model, graph: Any) -> set[Any]:
    return set(model.free_RVs).intersection(ancestors([graph]))


def _factors(clients: Any, variable: Any, indexed: bool = False) -> Iterator[Any]:
    """What the variable is multiplied by, wherever that factor has one value for each of its elements."""
    for node, place in clients[variable]:
        if isinstance(node.op, DimShuffle | AdvancedSubtensor) and place == 0:
            yield from _factors(clients, node.outputs[0], indexed=True)
        elif isinstance(getattr(node.op, "scalar_op", None), Mul):
            factor = pt.mul(*node.inputs[:place], *node.inputs[place + 1 :])
            if all(factor.type.broadcastable):
                yield factor.squeeze()
            elif not indexed and node.outputs[0].type.broadcastable == variable.type.broadcastable:
                yield factor


def find_hierarchies(model: pm.Model) -> list[Hierarchy]:
    """Centred ones, as `Normal(mu, tau)`, and non-centred ones, as `tau * Normal(0, 1)`."""
    clients = FunctionGraph(outputs=[*model.basic_RVs, *model.potentials], clone=False).clients
    found, standard = [], {}
    for variable in model.free_RVs:
        op, value, transform = variable.owner.op, model.rvs_to_values[variable], model.rvs_to_transforms[variable]
        kind = next((kind for kind in _LOCATION_SCALE if isinstance(op, kind)), None)
        if kind is None or getattr(transform, "name", None) != ("log" if kind is pm.LogNormal else None):
            continue
        location, scale = op.dist_params(variable.owner)[_LOCATION_SCALE[kind] :]
        if _parents(model, scale):
            found.append(Hierarchy(value, location, scale, scale))
        elif kind is pm.Normal and variable.ndim and not _parents(model, location):
            standard[variable] = Hierarchy(value, location, scale, scale)
    for variable, plain in standard.items():
        for factor in _factors(clients, variable):
            parents = _parents(model, factor)
            if parents and all(model.rvs_to_transforms[parent] for parent in parents):
                found.append(Hierarchy(plain.value, plain.location, plain.unit, plain.unit * factor))
                break
    discrete = {model.values_to_rvs[value] for value in model.discrete_value_vars}
    return [
        Hierarchy(each.value, *model.replace_rvs_by_values([each.location, each.unit, each.scale]))
        for each in found
        if not discrete & (_parents(model, each.location) | _parents(model, each.scale))
    ]
