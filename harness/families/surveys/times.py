"""Dates and times, however they are spelled. An order of day and month is never guessed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.families.surveys.sheets import Sheet
from harness.families.surveys.words import GAPS, NOT_AVAILABLE

DAY = 86_400
_PLAIN = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%d%b%Y")
_ORDERS = {"dmy": ("%d-%m-%Y", "%d-%m-%y"), "mdy": ("%m-%d-%Y", "%m-%d-%y"), "ymd": ("%y-%m-%d",)}
_CLOCK = (
    r"^(?P<hour>\d{1,2})[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)(?:[.,]\d+)?)? ?(?P<half>[AP]M)?"
    r" ?(?P<zone>Z|UTC|GMT|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
_STAMP = r"(?:^|\D)(?P<day>(?:19|20)\d{6})[_T$-]?(?P<clock>\d{6})(?:\D|$)"


@dataclass(frozen=True)
class Times:
    """Seconds since 1970 on the wall clock, with NaN for an empty cell."""

    wall: np.ndarray
    offset: np.ndarray
    """Seconds ahead of UTC, or NaN where the cell does not say."""
    has_clock: np.ndarray

    @property
    def zoned(self) -> bool:
        return bool((np.isnan(self.offset) == np.isnan(self.wall)).all())

    def seconds(self, in_utc: bool) -> np.ndarray:
        return self.wall - self.offset if in_utc else self.wall


def _days(texts: pd.Series, order: str) -> np.ndarray:
    spelled = texts.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
    spelled = spelled.str.replace(r"[-/.:, ]+", "-", regex=True).str.strip("-")
    days = np.full(len(texts), np.nan)
    for form in (*_PLAIN, *_ORDERS[order]):
        if (open_ := np.isnan(days)).any():
            parsed = pd.to_datetime(spelled[open_], format=form, errors="coerce")
            days[open_] = (parsed.where(parsed.dt.year.between(1700, 2200)) - pd.Timestamp(0)).dt.total_seconds()
    return days


def _readings(texts: pd.Series, order: str | None) -> list[np.ndarray]:
    """The different ways to read all of these dates or, if there is none, the one that reads the most."""
    readings = [_days(texts, each) for each in ([order] if order else _ORDERS)]
    whole = {days.tobytes(): days for days in readings if not np.isnan(days).any()}
    return list(whole.values()) or [min(readings, key=lambda days: np.isnan(days).sum())]


def in_date_order(labels: Sequence[str], order: str | None) -> np.ndarray | None:
    """The order of labels that are all dates, if there is no doubt of it."""
    texts = pd.Series(labels, dtype=str)
    if not texts.str.fullmatch(r"\w+[-/. ]+\w+[-/., ]+\d+").all():
        return None
    readings = _readings(texts, order)
    return np.argsort(readings[0]) if len(readings) == 1 and not np.isnan(readings[0]).any() else None


def _clocks(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Seconds since midnight (0 for no clock, NaN for a bad one), and the offset from UTC."""
    parts = pc.extract_regex(pc.utf8_upper(texts), _CLOCK)
    text = {name: pd.Series(pc.struct_field(parts, name), dtype=str) for name in parts.type.names}
    hour, minute, second, hours, minutes = (
        text[name].replace("", "0").astype(float).to_numpy()
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    hour = np.where(text["half"] == "", hour, hour % 12 + 12 * (text["half"] == "PM"))
    clock = np.where((hour <= 24) & (minute < 60) & (second <= 60), 3600 * hour + 60 * minute + second, np.nan)
    offset = np.where(text["zone"] == "", np.nan, np.where(text["sign"] == "-", -1, 1) * (3600 * hours + 60 * minutes))
    return np.where(pd.Series(texts, dtype=str) == "", 0, clock), offset


def _split(texts: pd.Series) -> tuple[pa.Array, pa.Array]:
    """The date and the clock of each text. A recording's file name holds them as 20240501_053000."""
    cells = pa.chunked_array([pa.array(texts, pa.string())]).combine_chunks()
    if pc.all(pc.match_substring_regex(cells, r"^\d{4}-\d\d-\d\d([T ]|$)")).as_py():
        raw = cells.cast(pa.binary())  # the usual case, at a tenth of the cost
        return pc.binary_slice(raw, 0, 10).cast(pa.string()), pc.binary_slice(raw, 11, 99).cast(pa.string())
    names = pc.replace_substring_regex(cells, r"^.*[/\\]([^/\\]*\d{8}[^/\\]*)$", r"\1")
    stamps = pc.extract_regex(names, _STAMP)
    parts = pc.coalesce(stamps, pc.extract_regex(cells, r"^(?P<day>.*?)(?:[T ,]+(?P<clock>\d{1,2}:\d\d.*))?$"))
    return pc.struct_field(parts, "day").fill_null("?"), pc.struct_field(parts, "clock").fill_null("")


def read_times(sheet: Sheet, columns: Sequence[int], order: str | None, clock_column: int | None = None) -> Times:
    """Rows × `columns`, which share one order of day and month. `clock_column` has the times of day, if apart."""
    codes, texts = sheet.distinct(columns)
    empty = texts.str.lower().isin((*GAPS, *NOT_AVAILABLE)).to_numpy()
    days, clocks = (part.dictionary_encode() for part in _split(texts.where(~empty, "1970-01-01")))
    dates = pd.Series(days.dictionary, dtype=str)
    readings = _readings(dates, order)
    date = days.indices.to_numpy()[codes]
    if len(readings) > 1:
        problem = "{} does not show the order of day, month and year; set data.dates=dmy, mdy or ymd"
        sheet.refuse((readings[0] != readings[1])[date], columns, problem)
    sheet.refuse(np.isnan(readings[0])[date], columns, "expected a date such as 2024-05-31, found {}")
    which, spelled = clocks.indices.to_numpy()[codes], clocks.dictionary
    if clock_column is not None:
        which, given = sheet.distinct([clock_column])
        given = given.where(~given.str.lower().isin((*GAPS, *NOT_AVAILABLE)), "")
        spelled = pa.chunked_array([pa.array(given, pa.string())]).combine_chunks()
    clock, offset = _clocks(spelled)
    named = columns if clock_column is None else [clock_column]
    sheet.refuse(np.isnan(clock)[which], named, "expected a time of day such as 17:30, found {}")
    wall = np.where(empty[codes], np.nan, readings[0][date] + clock[which])
    return Times(wall, offset[which], (pd.Series(spelled, dtype=str) != "").to_numpy()[which])


def show_times(seconds: np.ndarray) -> list[str]:
    stamps = seconds.astype("datetime64[s]")
    shown = np.datetime_as_string(stamps, "m" if (seconds % DAY).any() else "D")
    return [text.replace("T", " ") for text in shown.tolist()]
