"""Find the Python object that a config value names."""

import contextlib
import importlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.errors import InputError

_LIBRARY_FOLDERS = (f"{sysconfig.get_path('stdlib')}{os.sep}", f"{Path(__file__).parent}{os.sep}")
_handed: dict[str, Any] = {}


def refer(value: Any, key: str) -> str:
    """A reference that `locate` resolves to an object handed over in a Python call."""
    reference = f"<python>:{key}"
    _handed[reference] = value
    return reference


def names_file(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def locate(reference: str, key: str) -> Any:
    """The object at `package.module:name` or `path/file.py:name`; `key` is for messages."""
    if reference in _handed:
        return _handed[reference]
    source, _, name = reference.rpartition(":")
    if not source:
        raise InputError(f"{key}: write {reference!r} as file.py:name or package.module:name")
    try:
        module = _run_file(Path(source).resolve()) if names_file(reference) else importlib.import_module(source)
    except Exception as error:
        raise InputError(f"{key}: cannot load {source}: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise InputError(f"{key}: {source} has no {name!r}")
    return getattr(module, name)


@contextlib.contextmanager
def passing_imports() -> Iterator[None]:
    """Keep the user's modules imported meanwhile out of sys.modules: they are pickled whole, and never go stale."""
    before = set(sys.modules)
    try:
        yield
    finally:
        fresh = [name for name in sys.modules if name.partition(".")[0] not in before]
        for name in [name for name in fresh if is_users_module(sys.modules[name])]:
            del sys.modules[name]


@cache
def _run_file(path: Path) -> ModuleType:
    module = ModuleType(f"{path.stem}_file")
    module.__file__, folder = str(path), str(path.parent)
    importlib.invalidate_caches()
    sys.path.insert(0, folder)  # its own helpers come first, as for a script
    sys.modules[module.__name__] = module  # dataclasses look their module up while it runs
    try:
        with passing_imports():
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]
        sys.path.remove(folder)
    if folder not in sys.path:
        sys.path.append(folder)  # for what its functions import when called
    return module


def forget_files() -> None:
    """Run each file again when it is next named, since it, its helpers or its data may have changed."""
    _run_file.cache_clear()


def is_users_file(file: str | None) -> bool:
    if not file or file in ("built-in", "frozen") or file.startswith(("<frozen", *_LIBRARY_FOLDERS)):
        return False
    return "site-packages" not in file and "dist-packages" not in file


def is_users_module(module: Any) -> bool:
    if not isinstance(module, ModuleType) or module.__name__.partition(".")[0] in ("pymc", "pytensor"):
        return False
    about = vars(module)
    if about.get("__file__") is None:  # a notebook, or a folder without __init__.py
        return module.__name__ == "__main__" or any(map(is_users_file, about.get("__path__", ())))
    return is_users_file(about["__file__"])
