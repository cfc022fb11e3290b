"""Find the Python object that a config value names, and tell a user's code from a library's."""

import contextlib
import hashlib
import importlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.errors import InputError, failure

_PACKAGE = Path(__file__).parent
_LIBRARY_FOLDERS = (f"{sysconfig.get_path('stdlib')}{os.sep}", f"{_PACKAGE}{os.sep}")
_NO_PART_IN_RESULTS = ("report", "gate", "config", "cli.py", "api.py", "planning.py", "fitting.py", "__main__.py")
_handed: dict[str, Any] = {}
_entered: list[str] = []


def refer(value: Any, key: str) -> str:
    """A reference that `locate` resolves to an object handed over in a Python call."""
    # The values of a sweep have keys that end in their place; they are labelled by their names too.
    reference = f"<python>:{key}" + (f" {getattr(value, '__name__', '')}" if key[-1].isdigit() else "")
    _handed[reference] = value
    return reference


def names_file(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def names_stan(reference: str | None) -> bool:
    return reference is not None and reference.endswith(".stan")


def folders_of(references: Iterable[str]) -> list[str]:
    files = [Path(reference.rpartition(":")[0]) for reference in references if names_file(reference)]
    return list(dict.fromkeys(str(file.resolve().parent) for file in files))


def locate(reference: str, key: str) -> Any:
    """The object at `package.module:name` or `path/file.py:name`; `key` is for messages."""
    if reference in _handed:
        return _handed[reference]
    source, _, name = reference.rpartition(":")
    if not source:
        raise InputError(f"{key}: write {reference!r} as file.py:name or package.module:name")
    try:
        with script_imports(folders_of([reference])):
            module = _run_file(Path(source).resolve()) if names_file(reference) else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise failure(f"{key}: cannot load {source}:", error) from error
    if not hasattr(module, name):
        raise InputError(f"{key}: {source} has no {name!r}")
    return getattr(module, name)


@contextlib.contextmanager
def script_imports(folders: list[str]) -> Iterator[None]:
    """Import as a script in these folders would. What was loaded is then forgotten, so that it never goes stale."""
    if set(folders) <= set(_entered):
        yield
        return
    modules, path, entered = set(sys.modules), sys.path.copy(), len(_entered)
    sys.path[:0] = folders
    _entered.extend(folders)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        fresh = [name for name in sys.modules if name.partition(".")[0] not in modules]
        for name in [name for name in fresh if is_users_module(sys.modules[name])]:
            del sys.modules[name]
        sys.path[:] = dict.fromkeys([*path, *(entry for entry in sys.path if entry not in folders)])
        del _entered[entered:]
        _run_file.cache_clear()


@cache
def _run_file(path: Path) -> ModuleType:
    module = sys.modules[f"{path.stem}_file"] = ModuleType(f"{path.stem}_file")  # dataclasses look it up as it runs
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]
    return module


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


def files_digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(set(files)))).hexdigest()[:12]


@cache
def package_digest() -> str:
    """Of the harness's own code that a replicate runs."""
    return files_digest(
        f for f in _PACKAGE.rglob("*.py") if f.relative_to(_PACKAGE).parts[0] not in _NO_PART_IN_RESULTS
    )
