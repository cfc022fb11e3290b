"""What a PyTensor graph consists of, so that a change to it is noticed."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile import Function, SharedVariable
from pytensor.graph import Constant, Op, Variable
from pytensor.graph.traversal import ancestors

from harness.loading import is_users_file


def _outputs(value: Any) -> list[Any]:
    if isinstance(value, pm.Model):
        return [*value.basic_RVs, *value.deterministics, *value.potentials, *value.data_vars]
    if isinstance(value, Function):
        return [output.variable for output in value.maker.outputs]
    return [value] if isinstance(value, Variable) else list(getattr(value, "inner_outputs", ()))


def _op_code(op: Op) -> Iterator[Any]:
    yield type(op)
    if type(op).__module__.partition(".")[0] not in ("pymc", "pytensor"):
        yield op
    # `wrap_py` keeps a user's function in a library's Op.
    yield from (f for f in vars(op).values() if inspect.isfunction(f) and is_users_file(f.__code__.co_filename))
    yield from _graph_code(op)


def _graph_code(value: Any) -> list[Any]:
    """The classes of a graph's Ops, inner graphs included, and what the Ops hold of the user's."""
    ops = [variable.owner.op for variable in ancestors(_outputs(value)) if variable.owner]
    return list({id(part): part for op in ops for part in _op_code(op)}.values())


def _constants(value: Any) -> Iterator[Constant]:
    """Those of inner graphs too."""
    for variable in ancestors(_outputs(value)):
        if isinstance(variable, Constant):
            yield variable
        elif variable.owner:
            yield from _constants(variable.owner.op)


def _contents(value: Any) -> tuple[list[str], list[np.ndarray]]:
    """The graph as text, and every number in it. Its objects will not do, as they are numbered when made."""
    outputs = _outputs(value)
    numbers = [
        variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)
        for variable in ancestors(outputs)
        if isinstance(variable, Constant | SharedVariable) and hasattr(variable.type, "dtype")
    ]
    # Which constants are one object depends on the graphs that PyTensor has seen before, so they are not numbered.
    printed = pytensor.dprint(outputs, file="str", used_ids=dict.fromkeys(_constants(value), ""))
    places: dict[str, int] = {}
    printed = re.sub(r"\[id \w+\]", lambda found: f"[{places.setdefault(found[0], len(places))}]", printed)
    text = [line.partition("RNG(")[0] for line in printed.splitlines()]  # generators print with their address
    return text, [np.array(number) for number in numbers]


def graph_parts(value: Any) -> list[Any]:
    """What stands for an object of PyMC or PyTensor in a fingerprint."""
    transforms = [variable.name for variable in value.value_vars] if isinstance(value, pm.Model) else []
    return [_contents(value), transforms, list(_op_code(value)) if isinstance(value, Op) else _graph_code(value)]
