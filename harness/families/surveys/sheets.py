"""Read delimited text as people save it, and name the row and column of whatever is wrong."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from harness.errors import InputError

MAX_BYTES = 200_000_000
MISSING = ("na", "n/a", "#n/a", "nan", "null", "-", ".")
ANSWERS = ("true", "false", "yes", "no", "present", "absent")
_TOTALS = ("total", "totals", "sum", "grand total", "row total", "column total")
_SEPARATORS = ",;\t|"


def name_key(name: str) -> str:
    """What is left of a name without its letter case, spacing and punctuation between words."""
    return re.sub(r"[\s_.]+", " ", name).strip().casefold()


@dataclass(frozen=True)
class Sheet:
    path: str
    header: list[str]
    cells: np.ndarray
    """Stripped text, a row per record."""
    lines: np.ndarray
    """The line of the file that each record starts on."""
    separator: str

    def error(self, row: int, column: int, problem: str) -> InputError:
        name = self.header[column] or f"{column + 1}"
        return InputError(f"{self.path}: row {row + 1} (line {self.lines[row]}), column {name}: {problem}")

    def find(self, name: str) -> int | None:
        for same in (str, name_key):
            matches = [index for index, title in enumerate(self.header) if same(title) == same(name)]
            if len(matches) > 1:
                raise InputError(f"{self.path}: more than one column is named {name!r}")
            if matches:
                return matches[0]
        return None

    def column(self, name: str, key: str) -> int:
        """The position of a column that the config key `key` names."""
        index = self.find(name)
        if index is None:
            listed = ", ".join(self.header[:25]) + (", ..." if len(self.header) > 25 else "")
            raise InputError(f"{self.path}: no column {name!r} (set {key}); its columns are {listed}")
        return index

    def refuse(self, wrong: np.ndarray, columns: list[int], problem: str) -> None:
        """Raise for the first of the marked cells; `{}` in `problem` stands for its text."""
        if wrong.any():
            row, position = np.argwhere(wrong.reshape(len(self.cells), -1))[0]
            text = self.cells[row, columns[position]]
            raise self.error(row, columns[position], problem.format(repr(text) if text else "an empty cell"))

    def numbers(self, columns: list[int], gaps: tuple[str, ...] = ()) -> np.ndarray:
        """The columns as floats, with NaN for any of the texts in `gaps`."""
        codes, texts = pd.factorize(self.cells[:, columns].ravel())
        shape = (len(self.cells), len(columns))
        spelled = pd.Series(texts, dtype=str).str.lower().str.replace("−", "-")
        is_gap = spelled.isin(gaps).to_numpy()
        spelled = spelled.replace({"true": "1", "false": "0"})
        grouped = spelled.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}")
        decimal_comma = spelled.str.fullmatch(r"[-+]?\d*,\d+(e[-+]?\d+)?")
        if not (decimal_comma & ~grouped).any():
            problem = "{} could have a decimal comma or a thousands separator; write it without"
            self.refuse(grouped.to_numpy()[codes], columns, problem)
        if self.separator == ";" and not spelled.str.fullmatch(r".*\.(\d{1,2}|\d{4,}.*)|-?0\.\d+").any():
            problem = "{} could have a decimal point or a thousands separator; write it without"
            self.refuse(spelled.str.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}").to_numpy()[codes], columns, problem)
        spelled = spelled.where(~decimal_comma, spelled.str.replace(",", "."))
        values = pd.to_numeric(spelled, errors="coerce").to_numpy(dtype=float)
        self.refuse((~np.isfinite(values) & ~is_gap)[codes], columns, "expected a number, found {}")
        return np.where(is_gap, np.nan, values)[codes].reshape(shape)

    def counts(self, columns: list[int], gaps: tuple[str, ...] = ()) -> np.ndarray:
        """Like `numbers`, for whole numbers from 0."""
        values = self.numbers(columns, gaps)
        self.refuse((values < 0) | (values % 1 > 0), columns, "expected a whole number from 0, found {}")
        return values

    def names(self, column: int, what: str) -> tuple[np.ndarray, list[str]]:
        """Each row's index among the column's distinct names, and those names as first spelled."""
        texts = self.cells[:, column]
        self.refuse(texts == "", [column], f"expected a {what}, found {{}}")
        spellings, distinct = pd.factorize(texts)
        keys = np.array([" ".join(text.split()).casefold() for text in distinct], dtype=object)
        codes = pd.factorize(keys)[0][spellings]
        return codes, list(texts[np.unique(codes, return_index=True)[1]])

    def unique_names(self, column: int, what: str) -> list[str]:
        codes, names = self.names(column, what)
        self.refuse(pd.Index(codes).duplicated(), [column], f"the {what} {{}} is listed twice")
        return names

    def row_labels(self, name: str | None, key: str) -> int:
        """The column of a matrix that names its rows: the one given, or else the first."""
        if name is not None:
            return self.column(name, key)
        role = key.rpartition(".")[2]
        if (named := self.find(role)) is not None:
            return named
        if name_key(self.header[0]).split()[:1] in (["site"], ["sites"]) and role not in name_key(self.header[0]):
            raise InputError(
                f"{self.path}: the first column is headed {self.header[0]!r}, but a matrix needs a row per species "
                f"and a column per site. Transpose it or, if that column names the {role}, set {key}={self.header[0]}"
            )
        if self.header[0] and all(text.isdigit() for text in self.cells[:, 0]):
            raise InputError(
                f"{self.path}: the first column, {self.header[0]!r}, holds numbers. If they name the {role}, "
                f"set {key}={self.header[0]}; if they are data, add a column of names before it"
            )
        return 0


def _records(text: str, separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    records, line = [], 1
    for fields in reader:
        stripped = [field.strip() for field in fields]
        if any(stripped) and not stripped[0].startswith("# "):
            records.append((line, stripped))
        line = reader.line_num + 1
    return records


def _usual_width(records: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(fields) for _, fields in records)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _separator(text: str) -> str:
    """The one that splits the most lines evenly. A comma loses ties, since it may be a decimal mark."""

    def merit(separator: str) -> tuple[int, bool]:
        records = _records(text[:100_000], separator)
        width = _usual_width(records)
        return sum(len(fields) >= max(width - 1, 2) for _, fields in records) * (width > 1), separator != ","

    return max(_SEPARATORS, key=merit)


def read_sheet(path: str, key: str) -> Sheet:
    """A table with a header. `key` is the config key that gave the path."""
    file = Path(path)
    if not file.is_file():
        raise InputError(f"{key}: no such file: {path}")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{key}: {path} is over the limit of {MAX_BYTES // 10**6} MB")
    decoded = charset_normalizer.from_path(file, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or "\0" in (text := str(decoded)) or file.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{key}: {path} is not a text table; save it as CSV")
    try:
        separator = _separator(text)
        records = _records(text, separator)
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from error

    # A title above the header fills far fewer cells than the table's rows do.
    filled = [sum(map(bool, fields)) for _, fields in records[:200]]
    typical = int(np.median(filled[len(filled) // 2 :])) if filled else 0
    start = next((i for i, count in enumerate(filled) if count >= min(max(2, typical / 2), typical)), 0)
    if len(records) < start + 2:
        raise InputError(f"{path}: no rows of data below a header")
    header = records[start][1]
    body = [(line, fields) for line, fields in records[start + 1 :] if fields != header]
    width = _usual_width(body)
    if len(header) == width - 1 and any(len(fields) == width and fields[-1] for _, fields in body):
        header = ["", *header]  # R leaves the column of row names out of the header
    for line, fields in body:
        if any(fields[len(header) :]):
            raise InputError(f"{path}: line {line} has {len(fields)} fields, but the header has {len(header)}")
    cells = np.array([[*fields, *[""] * len(header)][: len(header)] for _, fields in body], dtype=object)
    cells = cells.reshape(len(body), len(header))
    kept = [i for i, title in enumerate(header) if title or (cells[:, i] != "").any()]
    return Sheet(path, [header[i] for i in kept], cells[:, kept], np.array([line for line, _ in body]), separator)


def _is_annotation(sheet: Sheet, column: int) -> bool:
    """A column of words with no number in it, or R's unnamed column of row numbers."""
    texts = sheet.cells[:, column]
    if not sheet.header[column]:
        return column == 0
    words = {text.lower() for text in texts} - {"", *MISSING}
    return bool(words) and all(len(word) > 1 and word not in ANSWERS and word[0].isalpha() for word in words)


def read_matrix(sheet: Sheet, label: str | None, key: str) -> tuple[list[str], list[int]]:
    """The names of the rows of a species × sites matrix, and the positions of its site columns."""
    column = sheet.row_labels(label, key)
    names = sheet.unique_names(column, "species")
    is_total = np.array([name_key(name) in _TOTALS for name in names])
    sheet.refuse(is_total, [column], "{} is not a species; remove the row")
    sites = [index for index in range(len(sheet.header)) if index != column and not _is_annotation(sheet, index)]
    titles = [name_key(sheet.header[index]) for index in sites]
    for index, title, repeated in zip(sites, titles, pd.Index(titles).duplicated(), strict=True):
        if repeated or title in ("", *_TOTALS):
            problem = "repeats a site's name; the first row must name the sites" if repeated else "is not a site"
            raise InputError(f"{sheet.path}: column {index + 1}, {sheet.header[index]!r}, {problem}")
    if not sites:
        raise InputError(f"{sheet.path}: expected a column per site beside the species' names")
    return names, sites
