"""Hash a user's functions, classes and modules by what they hold in memory."""

import contextlib
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from joblib.hashing import Hasher, NumpyHasher

from harness.loading import is_installed, is_users_file, is_users_module
from harness.user_code.bytecode import globals_read, imports_made
from harness.user_code.packing import GRAPH_LIBRARIES, registrations
from harness.user_code.sources import places_of

# These differ between processes, or are filled in when a class is first used.
_UNSTABLE = ("__module__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl", "__signature__", "__pydantic")


def _value_read(names: list[str], scope: dict[str, Any]) -> Any:
    """Of a user's module, only the attribute that is read counts."""
    value = scope.get(names[0])
    for name in names[1:]:
        if is_users_module(value):
            value = getattr(value, name, None)
    return value


def _class_parts(cls: type) -> list[Any]:
    fields = vars(cls).get("__pydantic_fields__", {})
    defaults = {name: (field.default, field.default_factory) for name, field in fields.items()}
    return [cls.__bases__, defaults, {name: item for name, item in vars(cls).items() if not name.startswith(_UNSTABLE)}]


class _Fingerprint(NumpyHasher):
    dispatch_table = cloudpickle.Pickler.dispatch_table
    _batch_setitems = Hasher.__base__._batch_setitems  # joblib sorts a dict, but code can depend on its order

    def __init__(self) -> None:
        super().__init__()
        self.classes: list[type] = []
        self.imported_late: set[str] = set()

    def _late_imports(self, function: FunctionType) -> Iterator[Any]:
        """What a function imports of the user's only when it is called, and so from a worker's disk."""
        for name, taken in imports_made(function.__code__, function.__globals__.get("__package__")):
            if any(is_users_file(str(place)) for place in places_of(name)):
                self.imported_late |= {name, *(f"{name}.{part}" for part in taken)}
                with contextlib.suppress(Exception):  # reported if the function ever gets that far
                    module = __import__(name, fromlist=taken or ["_"])
                    yield [getattr(module, part, None) for part in taken] or module

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        yield function.__code__, function.__defaults__, function.__kwdefaults__
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # an empty cell
                yield cell.cell_contents
        if is_users_file(function.__code__.co_filename):
            yield vars(function)
            yield [_value_read(names, function.__globals__) for names in globals_read(function.__code__)]
            yield from self._late_imports(function)

    def _parts(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and is_installed(value):
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, type):
            self.classes.append(value)
            return _class_parts(value)
        if isinstance(value, ModuleType):
            own = vars(value) if is_users_module(value) else {}
            return [value.__name__, {name: item for name, item in own.items() if not name.startswith("__")}]
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if value is np.random.mtrand._rand:  # SciPy's distributions hold this unseeded generator
            return []
        library = sys.modules.get(type(value).__module__)
        if library is None or is_users_module(library):
            return None
        if library.__name__.partition(".")[0] in GRAPH_LIBRARIES:
            from harness.user_code.graphs import graph_parts  # PyMC is slow to import

            return graph_parts(value)
        return [value.__wrapped__] if callable(value) and hasattr(value, "__wrapped__") else None

    def reducer_override(self, value: Any) -> Any:
        parts = None if value is list else self._parts(value)
        return NotImplemented if parts is None else (list, (), None, iter(parts))

    def save(self, value: Any) -> None:
        if isinstance(value, MethodType):
            value = value.__func__, value.__self__
        elif isinstance(value, np.ma.MaskedArray):
            value = value.data, value.mask
        try:
            super().save(value)
        except RecursionError:
            raise
        except Exception:  # such as an open file, which holds no code
            super().save(type(value).__name__)


def fingerprint(values: list[Any]) -> tuple[str, set[str]]:
    """A digest of the values, the user's code that they reach and the data that it reads; and its late imports."""
    first, second = _Fingerprint(), _Fingerprint()
    digest = second.hash((first.hash(values), [function for *_, function in registrations(first.classes)]))
    return digest, first.imported_late | second.imported_late
