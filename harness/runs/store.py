"""A study's folder. Every file appears whole or not at all; docs/outputs.md describes the format."""

import contextlib
import logging
import os
import platform
import re
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from harness.errors import InputError, RunError
from harness.runs.records import Record, to_table

_MOST_PARTS = 64
_LIBRARIES = ("sbc-harness", "pymc", "pytensor", "nutpie", "numba", "numpy", "scipy", "pandas", "arviz", "hydra-core")
log = logging.getLogger("harness")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Path]:
    """A temporary path, which replaces `path` once it is written and on disk."""
    temporary = path.with_name(f".unfinished-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise RunError(f"cannot write {path}: {reason}. What was stored is safe; run again to resume") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_text(path: Path, text: str) -> None:
    with writing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


@cache
def versions(*further: str) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in (*_LIBRARIES, *further):
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system frees the lock when its holder dies, so it never goes stale."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"output: {folder} is in use by another run") from None
    except OSError as error:
        raise RunError(f"output: cannot write to {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


def _read_part(path: Path) -> pa.Table | None:
    """A file whose contents are corrupt is set aside. One that merely cannot be read just now is left alone."""
    text = ["status", "reason", "traceback", "engine", "flags", "advice", "quantity"]
    try:
        contents = pa.BufferReader(path.read_bytes())
        with pq.ParquetFile(contents, read_dictionary=text, page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
        if {"replicate", "truth", "rank"} <= set(table.column_names) and len(table):
            return table
    except (pa.ArrowException, OSError, KeyError, MemoryError) as error:
        # Arrow reports corruption as invalid input, or as an OSError of its own, which has no number.
        is_corrupt = isinstance(error, pa.ArrowInvalid | KeyError) or getattr(error, "errno", "none") is None
        if not is_corrupt or re.search("alloc|memory", str(error), re.IGNORECASE):
            raise RunError(f"cannot read {path} ({type(error).__name__}: {error}); it is unharmed") from error
    log.warning("%s is damaged; it is set aside, and running the study redoes its replicates", path)
    with contextlib.suppress(OSError):
        path.rename(path.with_suffix(".damaged"))
    return None


class CellStore:
    def __init__(self, root: Path, cell_id: str) -> None:
        self.folder = root / "cells" / cell_id

    def _parts(self) -> list[Path]:
        return sorted(self.folder.glob("part-*.parquet"))

    def _write(self, table: pa.Table) -> None:
        last = max((int(path.name[5:13]) for path in self.folder.glob("part-*")), default=0)
        with writing(self.folder / f"part-{last + 1:08d}.parquet") as temporary:
            text = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
            pq.write_table(table, temporary, use_dictionary=text, write_page_checksum=True)

    def append(self, records: list[Record]) -> None:
        self._write(to_table(records))
        parts = self._parts()
        if len(parts) > _MOST_PARTS:
            # Merging only the newest, no larger than their elder, rewrites each row a few times at most.
            sizes = np.array([path.stat().st_size for path in parts])
            start = int(np.argmax(sizes <= np.cumsum(sizes[::-1])[::-1] - sizes))
            self._merge(parts[start:])

    def _merge(self, parts: list[Path]) -> None:
        self._write(self._combine(parts, None))
        for path in parts:
            path.unlink(missing_ok=True)

    def _combine(self, parts: list[Path], columns: list[str] | None) -> pa.Table:
        """The parts' rows; a replicate that is in several is taken from the newest."""
        tables, seen = [], np.zeros(0, bool)
        for path in reversed(parts):
            if (table := _read_part(path)) is None:
                continue
            replicates = table["replicate"].to_numpy()
            seen = np.pad(seen, (0, max(0, replicates.max() + 1 - len(seen))))
            table = table.select(columns) if columns else table
            tables.append(table.filter(~seen[replicates]) if seen[replicates].any() else table)
            seen[replicates] = True
        if not tables:
            empty = to_table([Record(0, "")]).slice(0, 0)
            return empty.select(columns) if columns else empty
        return pa.concat_tables(tables[::-1], promote_options="default")

    def _in_order(self, replicates: int, columns: list[str] | None) -> Iterator[tuple[str, pa.ChunkedArray]]:
        """A column at a time, so that memory peaks at one table, not three."""
        table = self._combine(self._parts(), columns)
        number = table["replicate"].to_numpy()
        order = pa.array(np.argsort(number, kind="stable")[: (number < replicates).sum()])
        is_ready = len(order) == len(number) and (np.diff(number) >= 0).all()
        unread = dict(zip(table.column_names, table.columns, strict=True))
        del table
        for name in list(unread):
            yield name, unread.pop(name) if is_ready else unread.pop(name).take(order)
            if len(order) > 100_000:
                pa.default_memory_pool().release_unused()

    def read(self, replicates: int, columns: list[str] | None = None) -> pd.DataFrame:
        """The rows of the first `replicates` replicates, in order."""
        return pd.DataFrame({name: c.to_pandas().copy() for name, c in self._in_order(replicates, columns)}, copy=False)

    def read_arrays(self, replicates: int, columns: list[str] | None = None) -> dict[str, np.ndarray]:
        """The same without pandas, which would be most of the cost of a small cell."""
        return {name: column.to_numpy().copy() for name, column in self._in_order(replicates, columns)}
