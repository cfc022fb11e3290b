"""A table with a header, which names the row and column of whatever is wrong."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.families.surveys.grids import Grid, read_grid
from harness.families.surveys.words import GAPS, NOT_AVAILABLE, counted, first_few, name_key, squeezed

NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"


@dataclass(frozen=True)
class Sheet:
    path: str
    header: list[str]
    codes: np.ndarray
    """A row per record, of positions in `texts`. Code 0 is the empty cell."""
    texts: pd.Series
    lines: np.ndarray
    """The line of the file that each record starts on."""
    header_line: int
    titles: tuple[int, ...]
    """The lines above the header that have more than one cell."""
    separator: str
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def rows(self, chosen: np.ndarray) -> Self:
        return replace(self, codes=self.codes[chosen], lines=self.lines[chosen])

    def without(self, columns: Sequence[int]) -> Self:
        kept = np.delete(np.arange(len(self.header)), list(columns))
        return replace(self, header=[self.header[column] for column in kept], codes=self.codes[:, kept])

    def with_column(self, title: str, codes: np.ndarray, texts: Sequence[str]) -> Self:
        """With a further column, whose cells are `texts[codes]`."""
        positions, distinct = pd.factorize(np.array(["", *texts], dtype=object))
        added = np.where(positions, positions + len(self.texts), 0)[1:][codes].astype(np.int32)
        merged = pd.concat([self.texts, pd.Series(distinct, dtype=str)], ignore_index=True)
        return replace(self, header=[*self.header, title], codes=np.column_stack([self.codes, added]), texts=merged)

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def text(self, row: int, column: int) -> str:
        return str(self.texts.iloc[self.codes[row, column]])

    def distinct(self, columns: int | Sequence[int]) -> tuple[np.ndarray, pd.Series]:
        """Each cell's position among the distinct texts of these columns, and those texts."""
        block = self.codes[:, columns]
        codes, used = pd.factorize(block.ravel())
        return codes.reshape(block.shape), self.texts.take(used).reset_index(drop=True)

    def cells(self, column: int) -> np.ndarray:
        codes, texts = self.distinct(column)
        return texts.to_numpy(dtype=object)[codes]

    def among(self, columns: int | Sequence[int], words: Sequence[str]) -> np.ndarray:
        """Which cells hold one of these lower-case words."""
        codes, texts = self.distinct(columns)
        return texts.str.lower().isin(words).to_numpy()[codes]

    def error(self, row: int, column: int, problem: str) -> InputError:
        name = self.header[column] or f"{column + 1}"
        return InputError(f"{self.path}: row {row + 1} (line {self.lines[row]}), column {name}: {problem}")

    def refuse(self, wrong: np.ndarray, columns: Sequence[int], problem: str) -> None:
        """Raise for the first of the marked cells; `{}` in `problem` stands for its text."""
        if wrong.any():
            row, position = divmod(int(wrong.argmax()), wrong.size // len(self))
            text = self.text(row, columns[position])
            raise self.error(
                row, columns[position], problem.replace("{}", repr(text[:80]) if text else "an empty cell")
            )

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the sheet has, however it is spelled."""
        spellings = [(same, [same(title) for title in self.header]) for same in (str, name_key, squeezed)]
        for name in names:
            for same, titles in spellings:
                if titles.count(wanted := same(name)) > 1 and wanted:
                    raise InputError(f"{self.path}: more than one column is named {name!r}")
                if wanted and wanted in titles:
                    return titles.index(wanted)
        return None

    def column(self, name: str, key: str) -> int:
        """The position of a column that the config key `key` names."""
        index = self.find(name)
        if index is None:
            listed = first_few(self.header, 30)
            raise InputError(f"{self.path}: no column {name!r} (set {key}); its columns are {listed}")
        return index

    def numbers(self, columns: Sequence[int], gaps: tuple[str, ...] = ()) -> np.ndarray:
        """The columns as floats, with NaN for any of the texts in `gaps`."""
        codes, texts = self.distinct(columns)
        spelled = texts.str.lower().str.replace("−", "-")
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
        return np.where(is_gap, np.nan, values)[codes]

    def counts(self, columns: Sequence[int], gaps: tuple[str, ...] = ()) -> np.ndarray:
        """Like `numbers`, for whole numbers from 0."""
        values = self.numbers(columns, gaps)
        self.refuse((values < 0) | (values % 1 > 0), columns, "expected a whole number from 0, found {}")
        return values

    def spellings(self, column: int) -> tuple[np.ndarray, list[str]]:
        """Each row's index among the column's names, as first spelled. Case and spacing make no new name."""
        codes, texts = self.distinct(column)
        texts = _tidy(texts)
        keys = texts.str.replace("_", " ").str.rstrip(".").str.casefold()
        same = pd.factorize(keys.str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True) if _whole(keys) else keys)[0]
        return same[codes], texts[~pd.Index(same).duplicated()].tolist()

    def names(self, columns: int | Sequence[int], what: str) -> tuple[np.ndarray, list[str]]:
        """Like `spellings`, where every row needs a name. Several columns make one name together."""
        codes, names = np.zeros(len(self), int), [""]
        for column in [columns] if isinstance(columns, int) else columns:
            self.refuse(self.among(column, (*GAPS, "#n/a", "<na>", "n/a")), [column], f"expected a {what}, found {{}}")
            part, parts = self.spellings(column)
            codes, pairs = pd.factorize(codes * len(parts) + part)
            names = [f"{names[pair // len(parts)]} {parts[pair % len(parts)]}".strip() for pair in pairs.tolist()]
        return codes, names

    def unique_names(self, columns: int | Sequence[int], what: str, remedy: str = "") -> list[str]:
        codes, names = self.names(columns, what)
        first = [columns] if isinstance(columns, int) else columns[:1]
        self.refuse(pd.Index(codes).duplicated(), first, f"the {what} {{}} is listed twice{remedy}")
        return names


def _tidy(texts: pd.Series) -> pd.Series:
    return texts.str.normalize("NFKC").str.replace(r"\s+", " ", regex=True)


def _whole(texts: pd.Series) -> bool:
    return bool(texts.str.fullmatch(r"\d+([.,]0+)?").all())


def is_value(text: str) -> bool:
    """Whether a cell holds a number, or stands for a missing one."""
    return bool(re.fullmatch(NUMBER, text)) or text.lower() in (*GAPS, *NOT_AVAILABLE)


def _header_row(top: list[list[str]]) -> int:
    """A title above the header fills far fewer cells than the table's rows do."""
    filled = [[text for text in row if text] for row in top]
    widest = max(map(len, filled))
    least = min(max(2, widest / 2), widest)
    start = next(i for i, row in enumerate(filled) if len(row) + (widest == 2 and not top[i][0]) >= least)
    for below in range(start + 1, min(start + 8, len(top))):
        row = filled[below]
        if len(row) > max(map(len, filled[start:below])):
            is_header = len(set(row)) == len(row) and not any(len(text) < 2 or is_value(text) for text in row)
            return below if is_header and top[start][0] else start
    return start


def _sheet(grid: Grid, path: str, has_header: bool) -> Sheet:
    is_comment = grid.texts.str.startswith(("# ", "```")).to_numpy()[grid.codes[:, 0]]
    rows = np.flatnonzero(grid.codes.any(axis=1) & ~is_comment)
    if len(rows) < 1 + has_header:
        raise InputError(f"{path}: no rows of data below a header" + "".join(f". {note}" for note in grid.notes))
    top = [grid.texts.take(grid.codes[row]).tolist() for row in rows[:50]]
    if has_header:
        start = _header_row(top)
        header, body = top[start], rows[start + 1 :]
        body = body[(grid.codes != grid.codes[rows[start]]).any(axis=1)[body] | all(map(is_value, header))]
        if not len(body):
            raise InputError(f"{path}: no rows of data below a header")
        width = int(grid.widths[rows[start]])
        is_short = np.bincount(grid.widths[body]).argmax() == width + 1 and grid.codes[body, width].any()
        if is_short and pd.Index(grid.codes[body, 0]).is_unique:
            header, width = ["", *header[:-1]], width + 1  # R leaves the column of row names out of the header
        if (long := body[grid.codes[body, width:].any(axis=1)]).size:
            line, fields = grid.lines[long[0]], grid.widths[long[0]]
            raise InputError(f"{path}: line {line} has {fields} fields, but the header has {width}")
    else:
        start = next((i for i, row in enumerate(top) if any(text and is_value(text) for text in row)), 0)
        header, body = [""] * grid.codes.shape[1], rows[start:]
    codes = grid.codes[body]
    kept = np.flatnonzero(codes.any(axis=0) | np.array([bool(title) for title in header]))
    header = [header[column] if has_header else str(column - kept[0] + 1) for column in kept]
    notes = grid.notes + (f"Skipped {counted(start, 'line')} above the table in {Path(path).name}",) * bool(start)
    titles = tuple(int(grid.lines[rows[i]]) for i in range(start) if sum(map(bool, top[i])) > 1)
    first = int(grid.lines[rows[start]])
    codes = codes if len(kept) == codes.shape[1] else codes[:, kept]
    return Sheet(path, header, codes, grid.texts, grid.lines[body], first, titles, grid.separator, notes)


def read_sheet(path: str, key: str, sheet: str | None = None, has_header: bool = True) -> Sheet:
    """`key` is the config key that gave the path. Without a header, the columns are named 1, 2, 3 and so on."""
    return _sheet(read_grid(path, key, sheet), path, has_header)


def read_beside(main: Sheet, name: str, key: str) -> Sheet:
    """A second table: a file here or beside the main one, or else another sheet of the same workbook."""
    for file in (Path(name), Path(main.path).parent / name):
        if file.is_file():
            return read_sheet(str(file), key)
    if main.separator or Path(name).suffix:
        raise InputError(f"{key}: no such file: {name}")
    return read_sheet(main.path, key, name)
