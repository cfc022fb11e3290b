"""The files behind the modules that a worker imports from its own disk."""

import contextlib
import hashlib
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.loading import is_users_file
from harness.user_code.bytecode import imports_made

Imports = list[tuple[str, str]]
"""Folders that modules are imported from, each with a digest of those modules."""

_first_read: dict[Path, tuple[Any, bytes]] = {}


def places_of(name: str) -> list[Path]:
    """The file or the folders of a module's top-level package, found without importing it."""
    with contextlib.suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(name.partition(".")[0]):
            return list(map(Path, spec.submodule_search_locations or [str(spec.origin)] * spec.has_location))
    return []


def _files(name: str, place: Path) -> Iterator[tuple[str, Path]]:
    """The modules that importing this one runs, its packages included."""
    parts = name.split(".")
    for depth in range(len(parts)):
        stem = place.joinpath(*parts[1 : depth + 1])
        for file in filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))):
            yield ".".join(parts[: depth + 1]), file


def _read(name: str, file: Path) -> bytes:
    """Workers would run the file as it is now, so this process must not hold an older version."""
    source, spec = file.read_bytes(), getattr(sys.modules.get(name), "__spec__", None)
    first_spec, first_source = _first_read.get(file, (None, b""))
    if spec is not None and spec is first_spec and source != first_source:  # a reload gives a module a new spec
        raise InputError(f"{file} has changed since this process imported it; reload it, or restart Python")
    _first_read[file] = spec, source
    return source


def read_imports(names: set[str], named: set[str]) -> Imports:
    """Follows imports through the user's files, and through the package of a `named` module even if it is installed."""
    packages = {name.partition(".")[0] for name in named}
    sources: dict[Path, dict[str, bytes]] = defaultdict(dict)
    waiting = [*names, *named]
    while waiting:
        wanted = waiting.pop()
        for place in places_of(wanted):
            if not is_users_file(str(place)) and wanted.partition(".")[0] not in packages:
                continue
            for name, file in _files(wanted, place):
                if name in sources[place.parent]:
                    continue
                source = sources[place.parent][name] = _read(name, file)
                package = name if file.stem == "__init__" else name.rpartition(".")[0]
                with contextlib.suppress(SyntaxError):  # reported if it is ever imported
                    for module, taken in imports_made(compile(source, file, "exec"), package):
                        waiting += [module, *(f"{module}.{part}" for part in taken)]
    digests = {str(folder): hashlib.sha256(repr(sorted(own.items())).encode()) for folder, own in sources.items()}
    return sorted(((folder, digest.hexdigest()) for folder, digest in digests.items()), key=lambda pair: pair[1])


def search_first(imports: Imports) -> None:
    """Make these the modules that their names find."""
    folders = [folder for folder, _ in imports if is_users_file(folder)]
    if folders:
        sys.path[:] = dict.fromkeys([*folders, *sys.path])
