"""The values that a free variable can take, as its transform tells them."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered, _default_transform
from pytensor.graph.traversal import ancestors


def _through(model: pm.Model, variable: Any, direction: str, value: Any) -> np.ndarray | None:
    """A value on the other side of a variable's transform; None if it has none, or one that moves with a parameter."""
    transform = model.rvs_to_transforms[variable]
    if transform is None:
        return None
    result = getattr(transform, direction)(pt.as_tensor(value), *variable.owner.inputs)
    if set(model.free_RVs).intersection(ancestors([result])):
        return None
    with np.errstate(all="ignore"):
        return result.eval(mode="FAST_COMPILE")


def shape_of(variable: Any) -> tuple[int, ...]:
    return tuple(variable.shape.eval(mode="FAST_COMPILE"))


def place(model: pm.Model, variable: Any, value: Any) -> str:
    """Whether a value is `inside` the variable's range, on its `boundary`, or `outside`."""
    value = np.broadcast_to(np.asarray(value, dtype=float), shape_of(variable))
    free = _through(model, variable, "forward", value)
    if free is None:
        return "inside"
    if np.isfinite(free).all():
        return (
            "inside"
            if np.allclose(np.asarray(_through(model, variable, "backward", free)), value, atol=1e-3)
            else "outside"
        )
    # A zero in a simplex gives NaN too, so see whether a step towards the middle mends it.
    middle = np.asarray(_through(model, variable, "backward", np.zeros_like(free)))
    near = np.asarray(_through(model, variable, "forward", value + 1e-9 * (middle - value)))
    return "boundary" if np.isfinite(near).all() else "outside"


def is_unsigned(model: pm.Model, variable: Any) -> bool:
    free = _through(model, variable, "forward", np.ones(shape_of(variable)))
    if free is None or not free.size:
        return False
    ends = [_through(model, variable, "backward", np.full(free.shape, far)) for far in (-30.0, 30.0)]
    return bool(np.min(np.array(ends)) >= 0)


def descendants(model: pm.Model, names: Collection[str]) -> set[str]:
    """The other free variables whose priors depend on those named."""
    parents = {model[name] for name in names}
    found = {variable.name for variable in model.free_RVs if parents.intersection(ancestors([variable]))}
    return found.difference(names)


def restricted(model: pm.Model) -> list[Any]:
    """The variables whose transform is not their distribution's own. The fit obeys it; a forward draw does not."""
    return [
        variable
        for variable in model.free_RVs
        if (transform := model.rvs_to_transforms[variable]) is not None
        and type(transform) is not type(_default_transform(variable.owner.op, variable))
    ]


def obeys(model: pm.Model, variable: Any) -> Any:
    """A graph of whether the variable's value is one that its transform allows."""
    transform, inputs = model.rvs_to_transforms[variable], variable.owner.inputs
    return pt.isclose(transform.backward(transform.forward(variable, *inputs), *inputs), variable).all()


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
    if set(model.free_RVs).intersection(ancestors([parameter])):
        return False
    return not np.ptp(parameter.eval(mode="FAST_COMPILE"), axis=-1).any()
