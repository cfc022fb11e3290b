"""Pickle a user's code for workers that may lack the user's files."""

import contextlib
import functools
import importlib
import inspect
import io
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from harness.errors import InputError
from harness.loading import is_installed, is_users_file, is_users_module, passing_imports

GRAPH_LIBRARIES = ("pymc", "pytensor")
_Cached: Any = type(functools.cache(len))
Registration = tuple[str, str, type, Any]


def registrations(classes: list[type]) -> list[Registration]:
    """What PyMC and PyTensor know of these classes, such as a `CustomDist`'s logp. Pickling a class loses it."""
    found: dict[tuple[str, str, type], Any] = {}
    for module_name, module in sorted(sys.modules.items()) if classes else ():
        for name, item in vars(module).items() if module_name.partition(".")[0] in GRAPH_LIBRARIES else ():
            if isinstance(item, FunctionType) and item.__module__ == module_name and hasattr(item, "registry"):
                found |= {(module_name, name, cls): item.registry[cls] for cls in classes if cls in item.registry}
    return [(*key, function) for key, function in found.items()]


def _unpack(value: Any, registered: list[Registration]) -> Any:
    """Stored results name this function, so it cannot move."""
    for module, name, cls, function in registered:
        getattr(importlib.import_module(module), name).register(cls, function)
    return value


class _Package:
    def __init__(self, *contents: Any) -> None:
        self.contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, self.contents


class _Pickler(cloudpickle.Pickler):
    """Notes the user's modules that it names and does not hold."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.by_name: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        # A cached function pickles by its name, which workers may be unable to import.
        if isinstance(value, _Cached) and is_users_file(inspect.getfile(inspect.unwrap(value))):
            return functools.lru_cache(**value.cache_parameters()), (value.__wrapped__,)
        if type(value).__name__ == "FromFunctionOp":  # so does an Op made by `wrap_py`
            return object.__new__, (type(value),), vars(value)
        if isinstance(value, ModuleType | type | FunctionType):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if is_users_module(sys.modules.get(name)) and name != "__main__":
                self.by_name |= {name} - cloudpickle.list_registry_pickle_by_value()
        return super().reducer_override(value)


def _dumps(value: Any) -> tuple[bytes, set[str]]:
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    pickler.dump(value)
    return stream.getvalue(), pickler.by_name


@contextlib.contextmanager
def _users_modules_by_value() -> Iterator[None]:
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [m for name, m in list(sys.modules.items()) if is_users_module(m) and m.__name__ == name]
    modules = [module for module in modules if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def pack(value: Any, folder: Path | None, classes: list[type], whole: bool) -> tuple[bytes, set[str]]:
    """A pickle, and the user's modules that it imports. It holds loose files, and if `whole` importable ones too."""
    package = _Package(value, registrations([cls for cls in classes if not is_installed(cls)]))
    with (
        contextlib.suppress(TypeError, pickle.PicklingError),
        _users_modules_by_value() if whole else contextlib.nullcontext(),
    ):
        return _dumps(package)
    # A module that holds an open file, say, can still be imported.
    try:
        with passing_imports(folder):
            return _dumps(package)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"model: your code refers to something that cannot be sent to a worker: {error}") from error
