"""Finds the hierarchies of a PyMC model: centred, as `Normal(mu, tau)`, and non-centred, as `tau * Normal(0, 1)`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.timeseries import RandomWalkRV
from pymc.distributions.transforms import CholeskyCovPacked
from pytensor.graph import FunctionGraph
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Mul
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from harness.fitters.pymc.graphs import interpreted
from harness.fitters.pymc.hierarchies import Hierarchy
from harness.fitters.pymc.row_hierarchies import MAX_WIDTH, PackedRoot, RowHierarchy
from harness.fitters.pymc.series import Series

AnyHierarchy = Hierarchy | RowHierarchy | Series
_LOCATION_SCALE = (pm.Normal, pm.StudentT, pm.Laplace, pm.Logistic, pm.Cauchy)


def _as_written(model: pm.Model, variable: Any) -> Hierarchy | None:
    """The variable's own location and scale, if it has them."""
    node, value, transform = variable.owner, model.rvs_to_values[variable], model.rvs_to_transforms[variable]
    op, transformed, is_correlated = node.op, getattr(transform, "name", None), True
    if isinstance(op, pm.LogNormal if transformed == "log" else _LOCATION_SCALE) and transformed in (None, "log"):
        (location, scale), is_correlated = op.dist_params(node)[-2:], False
    elif isinstance(op, pm.ZeroSumNormal) and transformed == "zerosum":
        location, scale, is_correlated = 0.0, op.dist_params(node)[0], False
        scale = pt.shape_padright(scale, op.ndim_supp) if scale.ndim < variable.ndim else scale
    elif isinstance(op, pm.Gamma) and transformed == "log":  # about normal on the sampler's scale, as is the next
        shape, stretch = op.dist_params(node)
        location, scale = pt.log(shape * stretch), pt.sqrt(1 + 1 / shape) / pt.sqrt(shape)
    elif isinstance(op, pm.Beta) and transformed == "logodds":
        a, b = op.dist_params(node)
        location, scale = pt.log(a / b), pt.sqrt((1 + 1 / a) / a + (1 + 1 / b) / b)
    elif transform:
        return None
    elif isinstance(op, pm.MvNormal):
        location, covariance = op.dist_params(node)
        if not all(covariance.type.broadcastable[:-2]):
            return None
        root = pt.linalg.cholesky(covariance[(0,) * (covariance.ndim - 2)])
        scale = pt.sqrt((root**2).sum(axis=0).mean())
        return Hierarchy(value, location, root, scale, is_root=True)
    elif isinstance(op, pm.AR):
        location, scale = 0.0, pt.shape_padright(node.inputs[1])
    elif isinstance(op, pm.ICAR):
        location, scale = 0.0, op.dist_params(node)[1]
    elif isinstance(op, RandomWalkRV) and isinstance((step := node.inputs[1].owner).op, _LOCATION_SCALE):
        drift, scale = (pt.shape_padright(each[0]) for each in step.op.dist_params(step)[-2:])  # time comes first
        location = drift * pt.arange(node.inputs[2] + 1)
    else:
        return None
    return Hierarchy(value, pt.as_tensor(location), scale, scale, is_correlated)


def _parents(model: pm.Model, *graphs: Any) -> set[Any]:
    return set(model.free_RVs).intersection(ancestors(graphs))


def _non_centred(model: pm.Model, clients: Any, written: Hierarchy, shape: tuple[int, ...]) -> Iterator[AnyHierarchy]:
    """A hierarchy for each thing that the variable is multiplied by."""
    variable = model.values_to_rvs[written.value]
    pending = [variable]
    while pending:
        graph = pending.pop(0)
        for node, place in clients[graph]:
            op, others = getattr(node.op, "core_op", node.op), [*node.inputs[:place], *node.inputs[place + 1 :]]
            if isinstance(op, DimShuffle | Subtensor | AdvancedSubtensor | CumOp | Dot) and not _parents(
                model, *others
            ):
                pending.append(node.outputs[0])  # once its elements are mixed, only a single factor will do
            elif isinstance(op, Dot) and len(shape) == 1:  # as by the Cholesky factor of a Gaussian process
                yield replace(written, scale=written.scale * pt.sqrt((others[0] ** 2).mean()))
            elif isinstance(op, Dot) and _has_rows(shape, 1 - place) and graph is variable and others[0].ndim == 2:
                if all(written.scale.type.broadcastable) and not written.is_correlated and not written.is_root:
                    root = (others[0] if place else others[0].T) * written.scale.squeeze()
                    yield RowHierarchy(written.value, written.location, written.unit, root, shape[1 - place], 1 - place)
            elif isinstance(getattr(op, "scalar_op", None), Mul):
                factor = pt.mul(*others)
                if all(factor.type.broadcastable):
                    yield replace(written, scale=written.scale * factor.squeeze())
                elif graph is variable and node.outputs[0].type.broadcastable == variable.type.broadcastable:
                    yield replace(written, scale=written.scale * factor)


def _has_rows(shape: tuple[int, ...], axis: int) -> bool:
    return len(shape) == 2 and shape[axis] <= MAX_WIDTH


def _form(model: pm.Model, clients: Any, variable: Any, shape: tuple[int, ...]) -> AnyHierarchy | None:
    if not (written := _as_written(model, variable)) or written.scale.ndim > len(shape):
        return None
    is_series = isinstance(op := variable.owner.op, pm.AR) and op.ar_order == 1 and shape[-1] > 1
    if is_series and _parents(model, written.scale):
        return Series.of(variable.owner, written.value, shape[-1])
    if written.is_root and len(shape) > 1:
        is_hierarchy = _has_rows(shape, 1) and _parents(model, written.unit)
        return RowHierarchy(written.value, written.location, None, written.unit, shape[1], 1) if is_hierarchy else None
    if _parents(model, written.scale):
        return written
    if not shape or is_bounded(model, variable) or _parents(model, written.location):
        return None
    for form in _non_centred(model, clients, written, shape):
        # A scale is bounded. That also keeps two variables from each being the other's scale.
        if (parents := _parents(model, form.scale)) and all(is_bounded(model, parent) for parent in parents):
            return form
    return None


def _fits(form: AnyHierarchy, shapes: dict[Any, tuple[int, ...]]) -> bool:
    """Whether the scale has a shape that suits the variable. A factor may have more elements, or other ones."""
    points = {value: np.zeros(shape, value.dtype) for value, shape in shapes.items()}
    with interpreted():
        found = tuple(form.scale.shape.eval(points, on_unused_input="ignore"))
    if isinstance(form, RowHierarchy):
        return found == (form.width, form.width)
    return all(length in (1, wanted) for length, wanted in zip(found[::-1], shapes[form.value][::-1], strict=False))


def _packed_roots(model: pm.Model, shapes: dict[Any, tuple[int, ...]]) -> list[PackedRoot]:
    packed = [
        variable for variable in model.free_RVs if isinstance(model.rvs_to_transforms[variable], CholeskyCovPacked)
    ]
    values = [value for value in map(model.rvs_to_values.get, packed) if value.ndim == 1]
    return [PackedRoot(value, math.isqrt(2 * shapes[value][0])) for value in values]


def find_hierarchies(model: pm.Model, shapes: dict[Any, tuple[int, ...]]) -> list[AnyHierarchy | PackedRoot]:
    clients = FunctionGraph(outputs=[*model.basic_RVs, *model.potentials], clone=False).clients
    discrete = {model.values_to_rvs[value] for value in model.discrete_value_vars}
    found = []
    for variable in model.free_RVs:
        form = _form(model, clients, variable, shapes[model.rvs_to_values[variable]])
        graphs = {name: getattr(form, name, None) for name in ("location", "unit", "scale", "carry")}
        graphs = {name: graph for name, graph in graphs.items() if graph is not None}
        if form and not discrete & _parents(model, *graphs.values()):
            found.append(
                replace(form, **dict(zip(graphs, model.replace_rvs_by_values([*graphs.values()]), strict=True)))
            )
    return [*(form for form in found if _fits(form, shapes)), *_packed_roots(model, shapes)]


def is_bounded(model: pm.Model, variable: Any) -> bool:
    return getattr(model.rvs_to_transforms[variable], "name", None) not in (None, "zerosum")
