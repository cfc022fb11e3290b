"""A text file or a workbook as a grid of cells."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

import charset_normalizer
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from harness.errors import InputError
from harness.families.surveys.settings import MAX_CELLS
from harness.families.surveys.words import first_few, name_key

MAX_BYTES = 200_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
Rows = Iterable[tuple[int, list[str]]]
Batches = Iterator[tuple[np.ndarray, pa.ListArray]]
"""Rows of cells, with the line that each starts on."""


@dataclass(frozen=True)
class Grid:
    codes: np.ndarray
    """Each cell's position in `texts`. Code 0 is the empty cell."""
    texts: pd.Series
    lines: np.ndarray
    """The line of the file that each row starts on."""
    widths: np.ndarray
    """The number of cells that each row was written with."""
    separator: str
    """Empty for a workbook."""
    notes: tuple[str, ...]


def _batches(rows: Rows) -> Batches:
    for batch in batched(rows, 500, strict=False):
        yield np.array([line for line, _ in batch]), pa.array([row for _, row in batch], pa.list_(pa.string()))


def _unquoted_batches(content: bytes, separator: str) -> Batches:
    """Where no cell is quoted, a line is a row, and splitting needs no parser."""
    stream, line = io.BytesIO(content), 1
    while block := stream.read(1_000_000) + stream.readline():
        rows = pa.array(block.splitlines(), pa.binary()).cast(pa.string())
        yield line + np.arange(len(rows)), pc.split_pattern(rows, separator)
        line += len(rows)


def _grid(batches: Batches, path: str, separator: str, notes: tuple[str, ...] = ()) -> Grid:
    # Each batch is kept as codes into its own distinct texts, which takes far less memory than its cells.
    texts, cells, lines, widths = [pa.array([""])], [], [np.empty(0, int)], [np.empty(0, int)]
    for numbers, fields in batches:
        encoded = fields.values.dictionary_encode()
        texts.append(pc.utf8_trim(encoded.dictionary, " \t\r\n\xa0\u200b\ufeff"))
        cells.append(encoded.indices.to_numpy())
        lines.append(numbers)
        widths.append(np.diff(fields.offsets.to_numpy()))
    width = np.concatenate(widths)
    if len(width) * width.max(initial=0) > MAX_CELLS:
        raise InputError(f"{path}: rows × columns is over the limit of {MAX_CELLS:,}")
    merged = pa.concat_arrays(texts).dictionary_encode()
    codes, code_of = np.zeros((len(width), width.max(initial=1)), np.int32), merged.indices.to_numpy()
    row, text = 0, 1
    for own, local, sizes in zip(texts[1:], cells, widths[1:], strict=True):
        codes[row : row + len(sizes)][np.arange(codes.shape[1]) < sizes[:, None]] = code_of[text + local]
        row, text = row + len(sizes), text + len(own)
    return Grid(codes, pd.Series(merged.dictionary, dtype=str), np.concatenate(lines), width, separator, notes)


def _swallows_rows(fields: list[str], separator: str, width: int) -> bool:
    """A remark may run over several lines, but it does not hold a row's worth of separators."""
    remarks = "".join(field for field in fields if "\n" in field or "\r" in field)
    inside, in_prose = remarks.count(separator), remarks.count(f"{separator} ")
    row = max(width, len(fields)) - 1
    return inside > 0 and (inside >= row or inside - in_prose >= max(row - 1, 1) or len(fields) < width)


def _text_rows(content: bytes, path: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    stream = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    line, width = 1, 0
    stray = "a quotation mark opens a cell that swallows the lines below; remove it, or close it"
    try:
        for fields in reader:
            if reader.line_num > line and _swallows_rows(fields, separator, width):
                raise InputError(f"{path}: line {line}: {stray}")
            yield line, fields
            line, width = reader.line_num + 1, len(fields)
    except csv.Error as error:
        raise InputError(f"{path}: line {line}: {stray if reader.line_num > line else error}") from error


def _read_text(file: Path, path: str) -> Grid:
    decoded = charset_normalizer.from_path(file, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError(f"{path} is neither a text table nor a workbook; save it as CSV")
    sample = "\n".join(line[:400] for line in text[:1_000_000].splitlines()[:40])
    candidates = [mark for mark in ",;\t|" if mark in sample] or [" "]
    dialect = clevercsv.Detector().detect(sample, delimiters=candidates, method="consistency")
    separator = (dialect and dialect.delimiter) or candidates[0]
    content = text.encode()
    del decoded, text
    # eBird never quotes a cell, and its users' comments are full of quotation marks.
    is_plain = (b'"' not in content and separator != " ") or b"\tSAMPLING EVENT IDENTIFIER\t" in content[:2000]
    batches = _unquoted_batches(content, separator) if is_plain else _batches(_text_rows(content, path, separator))
    return _grid(batches, path, separator)


def _cell_text(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    return value.value if isinstance(value, CellError) else str(value)


def _refuse_huge_workbook(file: Path, path: str) -> None:
    with zipfile.ZipFile(file) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path} unpacks to over the limit of {MAX_BYTES // 10**6} MB; save the sheet as CSV")
        for name in archive.namelist():
            # One stray cell in a far corner would make the reader fill the whole rectangle.
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d+)"', part.read(4000))
            if corner:
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
                if columns * int(corner[2]) > MAX_CELLS:
                    cell = (corner[1] + corner[2]).decode()
                    raise InputError(f"{path}: a sheet reaches cell {cell}, over the limit of {MAX_CELLS:,} cells")


def _read_workbook(file: Path, path: str, wanted: str | None) -> Grid:
    try:
        if zipfile.is_zipfile(file):
            _refuse_huge_workbook(file, path)
        with CalamineWorkbook.from_path(file) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            matches = [name for name in book.sheet_names if name_key(name) == name_key(wanted)] if wanted else names
            if wanted and not matches and wanted.isdecimal():
                matches = names[int(wanted) - 1 : int(wanted)]
            if not matches:
                raise InputError(f"data.sheet: {path} has no sheet {wanted!r}; it has {first_few(names, 20)}")
            sheet = book.get_sheet_by_name(matches[0], load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be opened as a workbook ({error}); save it as .xlsx or .csv") from error
    others = [name for name in names if name != matches[0]]
    note = f"Read the sheet {matches[0]!r} of {file.name}"
    note += f"; its other sheets (data.sheet) are {first_few(others)}" if others else ""
    cells = ([_cell_text(value) for value in row] for row in rows)
    return _grid(_batches(enumerate(cells, start=1)), path, "", (note,))


def read_grid(path: str, key: str, sheet: str | None = None) -> Grid:
    """`key` is the config key that gave the path."""
    file = Path(path)
    if not file.is_file():
        raise InputError(f"{key}: no such file: {path}")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{key}: {path} is over the limit of {MAX_BYTES // 10**6} MB")
    if file.suffix.lower() in _WORKBOOKS:
        return _read_workbook(file, path, sheet)
    if sheet is not None:
        raise InputError(f"data.sheet: {path} is not a workbook")
    return _read_text(file, path)
