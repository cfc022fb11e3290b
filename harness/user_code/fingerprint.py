"""Hash a user's functions, classes and modules by what they hold in memory."""

import contextlib
import importlib.util
import sys
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from joblib.hashing import Hasher, NumpyHasher

from harness.loading import is_users_file, is_users_module

GRAPH_LIBRARIES = ("pymc", "pytensor")
Registration = tuple[str, str, type, Any]
# These differ between processes, or are filled in when a class is first used.
_UNSTABLE = (
    "__module__",
    "__doc__",
    "__firstlineno__",
    "__slotnames__",
    "_abc_impl",
    "__signature__",
    "__pydantic",
    "__annotate",
    "__annotations_cache",
)


def places_of(name: str) -> list[Path]:
    """The file or the folders of a module's top-level package, found without importing it."""
    with contextlib.suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(name.partition(".")[0]):
            return list(map(Path, spec.submodule_search_locations or [str(spec.origin)] * spec.has_location))
    return []


def registrations(classes: list[type]) -> list[Registration]:
    """What PyMC and PyTensor know of these classes, such as a `CustomDist`'s logp. Pickling a class loses it."""
    found: list[Registration] = []
    for module_name, module in sorted(sys.modules.items()) if classes else ():
        for name, item in vars(module).items() if module_name.partition(".")[0] in GRAPH_LIBRARIES else ():
            if isinstance(item, FunctionType) and item.__module__ == module_name and hasattr(item, "registry"):
                found += [(module_name, name, cls, item.registry[cls]) for cls in classes if cls in item.registry]
    return found


def _is_installed(value: type | FunctionType) -> bool:
    """Whether a class or function is a library's, and found there by its name."""
    found = module = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return not is_users_module(module) and (found is value or value.__module__ == "builtins")


def _names(code: CodeType) -> list[str]:
    """The globals, attributes and imports that the code names, in its inner functions too."""
    return [
        *code.co_names,
        *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)),
    ]


class Fingerprint(NumpyHasher):
    dispatch_table = cloudpickle.Pickler.dispatch_table
    _batch_setitems = Hasher.__base__._batch_setitems  # joblib sorts a dict, but code can depend on its order

    def __init__(self) -> None:
        super().__init__()
        self.classes: list[type] = []
        self.imported_late: set[str] = set()

    def _parts(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and _is_installed(value):
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            parts, scope = (
                [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__],
                value.__globals__,
            )
            if not is_users_file(value.__code__.co_filename):
                return parts
            names = _names(value.__code__)
            # Any other name may be a module that the function imports when called, as may its own package.
            others = {name for name in names if name not in scope} | {scope.get("__package__") or ""}
            self.imported_late |= {name for name in others if any(is_users_file(str(p)) for p in places_of(name))}
            return [*parts, vars(value), [scope[name] for name in names if name in scope and not name.startswith("__")]]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, type):
            self.classes.append(value)
            fields = vars(value).get("__pydantic_fields__", {}).values()
            own = {name: item for name, item in vars(value).items() if not name.startswith(_UNSTABLE)}
            return [value.__bases__, [(field.default, field.default_factory) for field in fields], own]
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
