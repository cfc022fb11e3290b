"""Find the Python object that a config value names."""

import contextlib
import importlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from harness.errors import InputError

_LIBRARY_FOLDERS = (f"{sysconfig.get_path('stdlib')}{os.sep}", f"{Path(__file__).parent}{os.sep}")
_handed: dict[str, Any] = {}
_passing: dict[Path | None, dict[str, ModuleType]] = {}


def refer(value: Any, key: str) -> str:
    """A reference that `locate` resolves to an object handed over in a Python call."""
    reference = f"<python>:{key}"
    _handed[reference] = value
    return reference


def names_file(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def _file_named(reference: str) -> Path:
    return Path(reference.rpartition(":")[0]).resolve()


def folder_named(*references: str) -> Path | None:
    """The folder of the first `path/file.py:name` among them."""
    return next((_file_named(reference).parent for reference in references if names_file(reference)), None)


def module_named(reference: str) -> str | None:
    """The module of a `package.module:name`."""
    return None if reference in _handed or names_file(reference) else reference.rpartition(":")[0]


def locate(reference: str, key: str) -> Any:
    """The object at `package.module:name` or `path/file.py:name`; `key` is for messages."""
    if reference in _handed:
        return _handed[reference]
    source, _, name = reference.rpartition(":")
    if not source:
        raise InputError(f"{key}: write {reference!r} as file.py:name or package.module:name")
    try:
        module = _run_file(_file_named(reference)) if names_file(reference) else importlib.import_module(source)
    except Exception as error:
        raise InputError(f"{key}: cannot load {source}: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise InputError(f"{key}: {source} has no {name!r}")
    return getattr(module, name)


@contextlib.contextmanager
def passing_imports(folder: Path | None) -> Iterator[None]:
    """Import as a script in the folder would, and then take the user's modules out of sys.modules.

    So they are pickled whole and never go stale. Files in one folder share them, until `forget_files`.
    """
    kept, before = _passing.setdefault(folder, {}), set(sys.modules)
    sys.modules.update({name: module for name, module in kept.items() if name.partition(".")[0] not in before})
    if folder:
        sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        fresh = [name for name in sys.modules if name.partition(".")[0] not in before]
        kept |= {name: sys.modules.pop(name) for name in [n for n in fresh if is_users_module(sys.modules[n])]}
        if folder:
            sys.path.remove(str(folder))
            if str(folder) not in sys.path:
                sys.path.append(str(folder))  # for what its functions import when called


@cache
def _run_file(path: Path) -> ModuleType:
    module = ModuleType(f"{path.stem}_file")
    module.__file__ = str(path)
    importlib.invalidate_caches()
    sys.modules[module.__name__] = module  # dataclasses look their module up while it runs
    try:
        with passing_imports(path.parent):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]
    return module


def forget_files() -> None:
    """Run each file again when it is next named, since it, its helpers or its data may have changed."""
    _run_file.cache_clear()
    _passing.clear()


def is_users_file(file: str | None) -> bool:
    if not file or file in ("built-in", "frozen") or f"{file}{os.sep}".startswith(("<frozen", *_LIBRARY_FOLDERS)):
        return False
    return "site-packages" not in file and "dist-packages" not in file


def is_users_module(module: Any) -> bool:
    if not isinstance(module, ModuleType) or module.__name__.partition(".")[0] in ("pymc", "pytensor"):
        return False
    about = vars(module)
    if about.get("__file__") is None:  # a notebook, or a folder without __init__.py
        return module.__name__ == "__main__" or any(map(is_users_file, about.get("__path__", ())))
    return is_users_file(about["__file__"])


def is_installed(value: type | FunctionType) -> bool:
    """Whether a class or function is a library's, and found there by its name."""
    module = sys.modules.get(value.__module__)
    if module is None or is_users_module(module):
        return False
    found: Any = module
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value or (isinstance(value, type) and value.__module__ == "builtins")
