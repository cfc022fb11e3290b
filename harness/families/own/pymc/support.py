"""The values that a free variable can take, as its transform tells them."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered, _default_transform
from pytensor.graph import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.xtensor import as_xtensor
from pytensor.xtensor.type import XTensorVariable

from harness.core.domains import REAL, Domain
from harness.errors import InputError


def like(variable: Any, value: Any) -> Any:
    """The value as a graph, with named dimensions if the variable is one of `pymc.dims`."""
    return as_xtensor(value, dims=variable.dims) if isinstance(variable, XTensorVariable) else pt.as_tensor(value)


def _unnamed(graph: Any, variable: Any) -> Any:
    return graph.transpose(*variable.dims).values if isinstance(graph, XTensorVariable) else graph


def _has_parents(model: pm.Model, graph: Any) -> bool:
    return not set(model.free_RVs).isdisjoint(ancestors([graph]))


def _through(model: pm.Model, variable: Any, direction: str, value: Any) -> np.ndarray | None:
    """A value on the other side of a variable's transform; None if it has none, or one that moves with a parameter."""
    transform = model.rvs_to_transforms[variable]
    if transform is None:
        return None
    result = getattr(transform, direction)(like(variable, value), *variable.owner.inputs)
    if _has_parents(model, result):
        return None
    with np.errstate(all="ignore"):
        return _unnamed(result, variable).eval(mode="FAST_COMPILE")


def shape_graph(variable: Any) -> Any:
    return _unnamed(variable, variable).shape


def shape_of(variable: Any) -> tuple[int, ...]:
    return tuple(shape_graph(variable).eval(mode="FAST_COMPILE"))


def _can_count(model: pm.Model, variable: Any, value: np.ndarray) -> bool:
    """Whether a discrete variable can take a value. An upper limit that is itself a parameter is not judged."""
    if not np.isfinite(value).all() or (value % 1).any():
        return False
    if value.min(initial=0) >= 0 and any(_has_parents(model, parameter) for parameter in variable.owner.inputs):
        return True
    logp = pm.logp(variable, like(variable, value.astype(variable.dtype)), warn_rvs=False)
    return not np.isneginf(pm.draw(logp, random_seed=0, mode="FAST_COMPILE")).any()


def _can_be(model: pm.Model, variable: Any, value: Any) -> bool:
    """Whether a value is in the variable's range, or on its boundary."""
    value = np.broadcast_to(np.asarray(value, dtype=float), shape_of(variable))
    if np.dtype(variable.dtype).kind in "iub":
        return _can_count(model, variable, value)
    free = _through(model, variable, "forward", value)
    if free is None:
        return True
    if np.isfinite(free).all():
        return np.allclose(np.asarray(_through(model, variable, "backward", free)), value, atol=1e-3)
    # A zero in a simplex gives NaN too, so see whether a step towards the middle mends it.
    middle = np.asarray(_through(model, variable, "backward", np.zeros_like(free)))
    return bool(np.isfinite(np.asarray(_through(model, variable, "forward", value + 1e-9 * (middle - value)))).all())


def check_truth(model: pm.Model, truth: dict[str, Any]) -> None:
    free = [variable.name for variable in model.free_RVs]
    for name, value in truth.items():
        if name not in free:
            raise InputError(f"truth.{name}: unknown key; choose from {', '.join(free)}")
        if any(model[name].owner is variable.owner for variable in model.observed_RVs):
            raise InputError(f"truth.{name}: it is drawn together with the observed part, so cannot be fixed")
        try:
            possible = _can_be(model, model[name], value)
        except (TypeError, ValueError) as error:
            raise InputError(f"truth.{name}: expected a number, or numbers in the variable's shape") from error
        if not possible:
            raise InputError(f"truth.{name}: {value} is outside the values that the variable can take")


def range_of(model: pm.Model, variable: Any) -> Domain:
    """The least and the greatest value of any element."""
    free = _through(model, variable, "forward", np.ones(shape_of(variable)))
    if free is None or not free.size:
        return REAL
    ends = np.array([_through(model, variable, "backward", np.full(free.shape, far)) for far in (-1e100, 1e100)])
    low, high = np.nanmin(ends, initial=np.inf), np.nanmax(ends, initial=-np.inf)
    return float(low) if abs(low) < 1e50 else REAL[0], float(high) if abs(high) < 1e50 else REAL[1]


def forward_parts(model: pm.Model, fixed: Collection[str], draws_data: bool, data: Collection[str]) -> list[Any]:
    """All that a forward draw depends on, which the prior of a fixed variable is not."""
    drawn = [variable for variable in model.free_RVs if variable.name not in fixed]
    outputs = [
        *drawn,
        *model.deterministics,
        *(model.observed_RVs if draws_data else ()),
        *map(model.__getitem__, data),
    ]
    cut = graph_replace(outputs, {model[name]: model[name].type(name) for name in fixed}, strict=False)
    return [*cut, *(model.rvs_to_values[variable].name for variable in drawn)]


def descendants(model: pm.Model, names: Collection[str]) -> set[str]:
    """The other free variables whose priors depend on those named."""
    parents = {model[name] for name in names}
    found = {variable.name for variable in model.free_RVs if parents.intersection(ancestors([variable]))}
    return found.difference(names)


def tied_to_data(model: pm.Model) -> list[str]:
    """The free variables that lie below an observed one, or are the missing part of one."""
    observed = {variable.owner for variable in model.observed_RVs}
    return [v.name for v in model.free_RVs if not observed.isdisjoint(above.owner for above in ancestors([v]))]


def is_restricted(model: pm.Model, variable: Any) -> bool:
    """Whether the variable's transform may narrow its distribution. The fit obeys it; a forward draw does not."""
    transform = model.rvs_to_transforms[variable]
    if transform is None:
        return False
    if transform.name == "interval":  # its ends need not be the distribution's
        return True
    if isinstance(variable, XTensorVariable):  # these register no default to compare with
        return transform.name not in ("simplex", "zerosum")
    return type(transform) is not type(_default_transform(variable.owner.op, variable))


def obeys(model: pm.Model, variable: Any) -> Any:
    """A graph of whether the variable's value is one that its transform allows."""
    transform, inputs = model.rvs_to_transforms[variable], variable.owner.inputs
    returned = transform.backward(transform.forward(variable, *inputs), *inputs)
    return pt.isclose(_unnamed(returned, variable), _unnamed(variable, variable)).all()


def can_sort(model: pm.Model, variable: Any) -> bool:
    """Whether the variable is ordered and its elements share one prior, so that sorting a draw is exact."""
    transform, op = model.rvs_to_transforms[variable], variable.owner.op
    last = getattr(transform, "transform_list", [transform])[-1]
    if not isinstance(last, Ordered) or last.positive or not last.ascending or op.ndim_supp:
        return False
    if descendants(model, {variable.name}) or not hasattr(op, "dist_params"):
        return False
    parameters = op.dist_params(variable.owner)
    return all(p.type.broadcastable[-1:] != (False,) or _is_level(model, p) for p in parameters)


def _is_level(model: pm.Model, parameter: Any) -> bool:
    return not _has_parents(model, parameter) and not np.ptp(parameter.eval(mode="FAST_COMPILE"), axis=-1).any()
