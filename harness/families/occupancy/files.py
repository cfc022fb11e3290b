"""Survey files: a count matrix, a column per visit, or long records."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from harness.core.records import Inputs
from harness.errors import InputError
from harness.families.occupancy.schema import MAX_CELLS, MAX_VISITS, OccupancyCell, OccupancyData
from harness.families.surveys.sheets import ANSWERS, MISSING, Sheet, name_key, read_matrix, read_sheet

_GAPS = ("", *MISSING)


@dataclass(frozen=True)
class _Survey:
    species: list[str]
    counts: np.ndarray
    visits: np.ndarray
    note: str = ""


def _effort(data: OccupancyData, sites: list[str], path: str) -> tuple[np.ndarray, list[str]]:
    """Visits to each of `sites`, then to any further sites that a file of visits lists."""
    if data.visits is None:
        raise InputError(
            "data.visits: give the number of visits, or a file of visits per site; the counts cannot show it. "
            "For other layouts set data.visit_columns or data.columns.visit"
        )
    if isinstance(data.visits, int):
        return np.full(len(sites), data.visits), []
    beside = Path(path).parent / data.visits
    sheet = read_sheet(
        str(beside) if not Path(data.visits).exists() and beside.exists() else data.visits, "data.visits"
    )
    named = sheet.find("visits")
    if named is None and len(sheet.header) != 2:
        raise InputError(f"{sheet.path}: expected the columns site and visits")
    column = 1 if named is None else named
    visits = sheet.counts([column])[:, 0]
    sheet.refuse(visits > MAX_VISITS, [column], f"{{}} is over the limit of {MAX_VISITS} visits")
    if len(sheet.header) == 1:
        if len(visits) != len(sites):
            raise InputError(f"{sheet.path}: lists {len(visits)} sites, but {path} has {len(sites)}")
        return visits, []
    label = sheet.find(data.columns.site or "site")
    listed = sheet.unique_names(int(column == 0) if label is None else label, "site")
    by_site = {name_key(site): count for site, count in zip(listed, visits, strict=True)}
    keys = []
    for site in sites:
        # R puts an X before a column name that starts with a digit.
        key = next((key for key in (name_key(site), name_key(site).removeprefix("x")) if key in by_site), None)
        if key is None:
            raise InputError(f"{sheet.path}: has no row for the site {site!r} of {path}")
        keys.append(key)
    matched = set(keys)
    others = [site for site in listed if name_key(site) not in matched]
    return np.array([by_site[key] for key in (*keys, *map(name_key, others))]), others


def _count_matrix(sheet: Sheet, data: OccupancyData) -> _Survey:
    if data.visits is None:
        _effort(data, [], sheet.path)
    species, columns = read_matrix(sheet, data.columns.species, "data.columns.species")
    effort, others = _effort(data, [sheet.header[column] for column in columns], sheet.path)
    if others:
        raise InputError(f"data.visits: lists the site {others[0]!r}, which {sheet.path} has no column for")
    counts = sheet.counts(columns, gaps=MISSING)
    sheet.refuse(counts > effort, columns, "the count {} exceeds the visits to that site (data.visits)")
    return _Survey(species, np.nan_to_num(counts), np.where(np.isnan(counts), 0, effort))


def _index(sheet: Sheet, data: OccupancyData, roles: tuple[str, ...]) -> list[tuple[np.ndarray, list[str]]]:
    """Each record's species, site and perhaps visit. No two records may agree in all of them."""
    columns = [sheet.column(getattr(data.columns, role) or role, f"data.columns.{role}") for role in roles]
    index = [sheet.names(column, role) for column, role in zip(columns, roles, strict=True)]
    repeated = pd.MultiIndex.from_arrays([codes for codes, _ in index]).duplicated()
    sheet.refuse(repeated, columns[:1], f"the species {{}} is listed twice for this {' and '.join(roles[1:])}")
    if len(index[0][1]) * len(index[1][1]) > MAX_CELLS:
        raise InputError(f"{sheet.path}: species × sites is over the limit of {MAX_CELLS:,}")
    return index


def _tally(index: list[tuple[np.ndarray, list[str]]], values: np.ndarray) -> np.ndarray:
    (species, names), (sites, places) = index[:2]
    totals = np.zeros((len(names), len(places)))
    np.add.at(totals, (species, sites), values)
    return totals


def _fill_unlisted(index: list[tuple[np.ndarray, list[str]]], visits: np.ndarray) -> np.ndarray:
    """A species with no record at a site went undetected on all of that site's visits."""
    listed = _tally(index, np.ones(len(index[0][0]))) > 0
    return np.where(listed, visits, visits.max(axis=0))


def _refuse_strays(sheet: Sheet, pattern: str, titles: list[str]) -> None:
    """Where a pattern finds a numbered series, a column without a number is probably no visit."""
    strays = [title for title in titles if not re.search(r"\d", title)]
    if strays and len(titles) - len(strays) > 1:
        raise InputError(
            f"data.visit_columns: {pattern!r} also matches the column {strays[0]!r} of {sheet.path}; list the visits"
        )


def _visit_columns(sheet: Sheet, data: OccupancyData, patterns: list[str]) -> _Survey:
    columns: list[int] = []
    for pattern in patterns:
        if sheet.find(pattern) is None and (
            matches := [i for i, title in enumerate(sheet.header) if fnmatchcase(title.lower(), pattern.lower())]
        ):
            _refuse_strays(sheet, pattern, [sheet.header[column] for column in matches])
            columns += matches
        else:
            columns.append(sheet.column(pattern, "data.visit_columns"))
    index = _index(sheet, data, ("species", "site"))
    columns = sorted(set(columns))
    seen = sheet.counts(columns, gaps=_GAPS)
    visits = _tally(index, np.isfinite(seen).sum(axis=1))
    note = f"; the visits are the columns {', '.join(sheet.header[column] for column in columns)}"
    return _Survey(index[0][1], _tally(index, (seen > 0).sum(axis=1)), _fill_unlisted(index, visits), note)


def _refuse_absences(sheet: Sheet, data: OccupancyData) -> None:
    """Every record is about to count as a detection, so no other column may look as if it says otherwise."""
    used = {sheet.find(getattr(data.columns, role) or role) for role in ("species", "site", "visit")}
    for column, title in enumerate(sheet.header):
        texts = {text.lower() for text in pd.unique(sheet.cells[:, column])} - set(_GAPS)
        values = texts if all(re.fullmatch(r"\d+([.,]0*)?", text) or text in ANSWERS for text in texts) else set()
        absences = any(re.fullmatch(r"0+([.,]0*)?|false|no|absent", text) for text in values)
        if title and column not in used and (absences or name_key(title) in ("detected", "count", "present", "y")):
            raise InputError(
                f"{sheet.path}: the column {title!r} may say which records are detections; "
                f"set data.columns.detected={title}, or data.columns.detected=always if every record is one"
            )


def _long_records(sheet: Sheet, data: OccupancyData) -> _Survey:
    index = _index(sheet, data, ("species", "site", "visit"))
    (_, species), (site_codes, sites), (visit_codes, _) = index
    seen = np.ones(len(sheet.cells))
    if not data.columns.detected:
        _refuse_absences(sheet, data)
    elif data.columns.detected != "always" or sheet.find("always") is not None:
        seen = sheet.counts([sheet.column(data.columns.detected, "data.columns.detected")], gaps=_GAPS)[:, 0]
    counts, gaps = _tally(index, seen > 0), _tally(index, np.isnan(seen))
    if data.visits is None and (seen == 0).any():
        return _Survey(species, counts, _fill_unlisted(index, _tally(index, np.isfinite(seen))))
    effort, others = _effort(data, sites, sheet.path)
    recorded = np.bincount(np.unique(np.stack([site_codes, visit_codes]), axis=1)[0])
    column = sheet.column(data.columns.site or "site", "data.columns.site")
    problem = "the site {} has records from more visits than data.visits gives it"
    sheet.refuse((recorded > effort[: len(sites)])[site_codes], [column], problem)
    widths = ((0, 0), (0, len(others)))
    return _Survey(species, np.pad(counts, widths), effort - np.pad(gaps, widths))


def read_survey(cell: OccupancyCell, path: str) -> Inputs:
    data, sheet = cell.data, read_sheet(path, "data.path")
    if data.visit_columns:
        patterns = [data.visit_columns] if isinstance(data.visit_columns, str) else data.visit_columns
        survey = _visit_columns(sheet, data, patterns)
    else:
        survey = _long_records(sheet, data) if data.columns.visit else _count_matrix(sheet, data)
    counts, visits = survey.counts.astype(np.int64), survey.visits.astype(np.int64)
    detected = counts.any(axis=1)
    if cell.model.M and detected.sum() > cell.model.M:
        raise InputError(f"model.M: {cell.model.M} is below the {detected.sum()} species seen in {path}")
    if not visits.any():
        raise InputError(f"{path}: no site was visited")
    fewest, most = visits[visits > 0].min(), visits.max()
    description = (
        f"{len(counts)} species ({(~detected).sum()} never detected) at {counts.shape[1]} sites, "
        f"{fewest if fewest == most else f'{fewest} to {most}'} visits, {counts.sum()} detections; "
        f"{(visits == 0).sum()} species-site cells were not surveyed{survey.note}"
    )
    dataset = {"counts": counts, "visits": visits, "effort": visits.max(axis=0), "names": np.array(survey.species)}
    return Inputs(dataset, description)
