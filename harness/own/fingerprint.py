"""What a user's model consists of, so that a change to it is noticed."""

from typing import Any

import joblib
import numpy as np
import pymc as pm
import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors


def _outputs(model: pm.Model) -> list[Any]:
    return [*model.basic_RVs, *model.deterministics, *model.potentials, *model.data_vars]


def _op_classes(outputs: list[Any]) -> list[type]:
    """The classes of a graph's Ops, inner graphs included."""
    ops = [variable.owner.op for variable in ancestors(outputs) if variable.owner]
    inner = [cls for op in ops for cls in _op_classes(list(getattr(op, "inner_outputs", ())))]
    return list(dict.fromkeys([*map(type, ops), *inner]))


def model_classes(model: pm.Model) -> list[type]:
    return _op_classes(_outputs(model))


def model_digest(model: pm.Model) -> str:
    """Covers the graph, every number in it, and the transforms."""
    outputs = _outputs(model)
    numbers = [
        variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)
        for variable in ancestors(outputs)
        if isinstance(variable, Constant | SharedVariable) and hasattr(variable.type, "dtype")
    ]
    # Generators print with their address in memory.
    graph = [line.partition("RNG(")[0] for line in pytensor.dprint(outputs, file="str").splitlines()]
    return joblib.hash((graph, [np.array(number) for number in numbers], [v.name for v in model.value_vars]))
