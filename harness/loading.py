"""Find the Python object that a config value names."""

import importlib
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.errors import InputError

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
        if names_file(reference):
            path = Path(source).resolve()
            module = _run_file(path, path.read_bytes())
        else:
            module = importlib.import_module(source)
    except Exception as error:
        raise InputError(f"{key}: cannot load {source}: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise InputError(f"{key}: {source} has no {name!r}")
    return getattr(module, name)


@cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    # Left out of sys.modules, so its functions are pickled whole and workers need no copy of the file.
    module = ModuleType(f"{path.stem}_file")
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    sys.modules[module.__name__] = module  # dataclasses look their module up while it runs
    try:
        exec(compile(source, path, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]
    return module


def modules_beside(path: Path) -> list[ModuleType]:
    """Imported modules that are the user's own, judged by lying in the folder of `path`."""
    found = []
    for name, module in sorted(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        top = name.partition(".")[0]
        if not file or top in ("harness", "__main__"):
            continue
        if Path(file) == path.parent / f"{top}.py" or Path(file).is_relative_to(path.parent / top):
            found.append(module)
    return found
