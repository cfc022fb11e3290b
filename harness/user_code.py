"""Tell a user's code from libraries, fingerprint it, and pack it for workers that lack the user's files."""

import contextlib
import dis
import functools
import importlib.util
import inspect
import io
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
from joblib.hashing import NumpyHasher

from harness.errors import InputError
from harness.loading import is_users_file, is_users_module, passing_imports

_GRAPH_LIBRARIES = ("pymc", "pytensor")
_Cached: Any = type(functools.cache(len))
_first_read: dict[Path, bytes] = {}


def _imported_source(module: Any) -> list[bytes]:
    """The files of a module that workers import by name, and of the rest of its package."""
    if not getattr(module, "__file__", None):
        return []
    file = Path(str(module.__file__))
    files = sorted(file.parent.glob("*.py")) if (file.parent / "__init__.py").exists() else [file]
    for path in files:
        if _first_read.setdefault(path, path.read_bytes()) != path.read_bytes():
            raise InputError(f"{path} has changed since this process imported it; restart Python")
    return [_first_read[path] for path in files]


def source_of(reference: str) -> list[bytes]:
    """The files behind a `package.module:name` that has been located; none for other references."""
    module = sys.modules.get(reference.rpartition(":")[0])
    return _imported_source(module) if module else []


def _is_installed(value: type | FunctionType) -> bool:
    """Whether a class or function is a library's, and found there by its name."""
    module = sys.modules.get(value.__module__)
    if module is None or is_users_module(module):
        return False
    found: Any = module
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value or (isinstance(value, type) and value.__module__ == "builtins")


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _import_if_users(name: str, scope: dict[str, Any], names: Any, level: int) -> list[Any]:
    """The module of an import statement, and what it takes from it."""
    with contextlib.suppress(ImportError, ValueError), passing_imports():
        spec = None if level else importlib.util.find_spec(name.partition(".")[0])
        if level or (spec and any(map(is_users_file, spec.submodule_search_locations or [spec.origin or ""]))):
            module = __import__(name, scope, None, names or ["_"], level)
            return [module, *(getattr(module, taken, None) for taken in names or ())]
    return []


def _late_imports(function: FunctionType) -> Iterator[Any]:
    """The user's modules that a function imports only when it is called, and so from a worker's disk."""
    for code in _nested(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                found = _import_if_users(step.argval, function.__globals__, names.argval, level.argval)
                yield found, [_imported_source(part) for part in found if is_users_module(part)]


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield function.__code__, function.__defaults__, function.__kwdefaults__
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # an empty cell
            yield cell.cell_contents
    if is_users_file(function.__code__.co_filename):
        names = (name for code in _nested(function.__code__) for name in code.co_names)
        yield {name: function.__globals__[name] for name in names if name in function.__globals__}
        yield from _late_imports(function)


class _Fingerprint(NumpyHasher):
    """Hashes a user's functions, classes and modules by what they hold in memory, which is what will run."""

    dispatch_table = cloudpickle.Pickler.dispatch_table

    def __init__(self) -> None:
        super().__init__()
        self.classes: list[type] = []

    def _parts(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and _is_installed(value):
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            return _function_parts(value)
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, type):
            self.classes.append(value)
            unstable = ("__module__", "__firstlineno__", "__slotnames__", "_abc_impl")
            return [value.__bases__, {name: item for name, item in vars(value).items() if name not in unstable}]
        if isinstance(value, ModuleType):
            own = vars(value) if is_users_module(value) else {}
            return [value.__name__, {name: item for name, item in own.items() if not name.startswith("__")}]
        if type(value).__module__.partition(".")[0] in _GRAPH_LIBRARIES and _is_installed(type(value)):
            # Graphs are numbered as they are made, so only the numbers in them count.
            return [value.get_value() if hasattr(value, "get_value") else getattr(value, "data", None)]
        if isinstance(value, frozenset):
            return [set(value)]
        return [value.__wrapped__] if callable(value) and hasattr(value, "__wrapped__") else None

    def reducer_override(self, value: Any) -> Any:
        parts = None if value is list else self._parts(value)
        return NotImplemented if parts is None else (list, (), None, iter(parts))

    def save(self, value: Any) -> None:
        try:
            super().save((value.__func__, value.__self__) if isinstance(value, MethodType) else value)
        except (TypeError, pickle.PicklingError):  # such as an open file, which holds no code
            super().save(type(value).__name__)


def _registrations(classes: list[type]) -> list[tuple[str, str, type, Any]]:
    """What PyMC and PyTensor know of these classes, such as a `CustomDist`'s logp. Pickling a class loses it."""
    found: dict[tuple[str, str, type], Any] = {}
    for module_name, module in sorted(sys.modules.items()) if classes else ():
        for name, item in vars(module).items() if module_name.partition(".")[0] in _GRAPH_LIBRARIES else ():
            if isinstance(item, FunctionType) and item.__module__ == module_name and hasattr(item, "registry"):
                found |= {(module_name, name, cls): item.registry[cls] for cls in classes if cls in item.registry}
    return [(*key, function) for key, function in found.items()]


def code_digest(values: list[Any]) -> str:
    """Covers the values, the user's code that they reach, and the data that it reads."""
    first = _Fingerprint()
    digest = first.hash(values)
    return _Fingerprint().hash((digest, [function for *_, function in _registrations(first.classes)]))


def _unpack(value: Any, registrations: list[tuple[str, str, type, Any]]) -> Any:
    for module, name, cls, function in registrations:
        getattr(importlib.import_module(module), name).register(cls, function)
    return value


class _Package:
    def __init__(self, *contents: Any) -> None:
        self.contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, self.contents


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A cached function pickles by its name, which workers may be unable to import.
        if isinstance(value, _Cached) and is_users_file(inspect.getfile(inspect.unwrap(value))):
            return functools.lru_cache(**value.cache_parameters()), (value.__wrapped__,)
        return super().reducer_override(value)


def dumps(value: Any) -> bytes:
    """A pickle that holds the code of loose files whole, and names what can be imported."""
    stream = io.BytesIO()
    try:
        _Pickler(stream).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"model: your code refers to something that cannot be sent to a worker: {error}") from error
    return stream.getvalue()


def pack(value: Any, classes: list[type]) -> bytes:
    """A pickle that holds all the user's code whole, importable or not. `classes` are those of its Ops."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [m for name, m in list(sys.modules.items()) if is_users_module(m) and m.__name__ == name]
    modules = [module for module in modules if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return dumps(_Package(value, _registrations([cls for cls in classes if not _is_installed(cls)])))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
