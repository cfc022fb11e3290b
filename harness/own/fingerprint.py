"""Digests that change when a user's model or functions do, and not otherwise."""

import inspect
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import joblib
import numpy as np
import pymc as pm
import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors

_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))


def model_digest(model: pm.Model) -> str:
    """Covers the graph, every number in it, and the transforms."""
    outputs = [*model.basic_RVs, *model.deterministics, *model.potentials, *model.data_vars]
    numbers = [
        variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)
        for variable in ancestors(outputs)
        if isinstance(variable, Constant | SharedVariable) and hasattr(variable.type, "dtype")
    ]
    # Generators print with their address in memory.
    graph = [line.partition("RNG(")[0] for line in pytensor.dprint(outputs, file="str").splitlines()]
    return joblib.hash((graph, [np.array(number) for number in numbers], [v.name for v in model.value_vars]))


def _is_users(value: Any) -> bool:
    file = value.__code__.co_filename if isinstance(value, FunctionType) else getattr(value, "__file__", None)
    return file is not None and not file.startswith(_LIBRARIES)


def _code_parts(code: CodeType) -> Iterator[Any]:
    yield code.co_code
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_parts(constant)
        else:
            yield repr(sorted(constant, key=repr) if isinstance(constant, frozenset) else constant)


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    if id(value) in seen:
        return
    if isinstance(value, FunctionType | ModuleType):
        seen.add(id(value))
        if not _is_users(value):
            yield value.__name__
        elif isinstance(value, ModuleType):
            yield Path(inspect.getfile(value)).read_bytes()
        else:
            parts = list(_code_parts(value.__code__))
            yield from parts
            used = [value.__globals__[name] for name in parts if isinstance(name, str) and name in value.__globals__]
            used += [cell.cell_contents for cell in value.__closure__ or ()]
            for item in (*used, *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()):
                yield from _parts(item, seen)
    elif not isinstance(value, pm.Model):
        try:
            yield joblib.hash(value)
        except Exception:  # only cloudpickle can write what was defined in a notebook or a loose file
            yield cloudpickle.dumps(value)


def code_digest(functions: list[Any]) -> str:
    """Covers the functions, the user's other code that they call, and the values that they read."""
    return joblib.hash([repr(part) for function in functions for part in _parts(function, set())])
