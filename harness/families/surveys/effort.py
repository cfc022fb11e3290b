"""The visits that were made, where a file of detections cannot show them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.families.surveys.roles import match_names, named_columns, need_site, site_columns, without_dropped_rows
from harness.families.surveys.settings import MAX_CELLS, MAX_VISITS, SurveyData, listed
from harness.families.surveys.sheets import Sheet, read_beside
from harness.families.surveys.survey import Source, VisitLog
from harness.families.surveys.times import in_date_order
from harness.families.surveys.words import counted

Named = tuple[np.ndarray, list[str]]
"""Each row's index among some names, and those names."""


@dataclass(frozen=True)
class Placed:
    """The visits of a survey, and the one that each record belongs to."""

    sites: list[str]
    log: VisitLog
    visit: np.ndarray
    """Each record's entry of `log`, or -1 for a record that is dropped."""
    notes: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()


def _ordered(visits: Named, data: SurveyData) -> Named:
    """With the labels in order: of their dates if they are dates, or else 1, 2, 10. Words stay as they came."""
    codes, labels = visits
    order = in_date_order(labels, data.dates)
    if order is None and all(re.search(r"\d", label) for label in labels):
        order = np.argsort([re.sub(r"\d+", lambda digits: digits[0].zfill(15), label.casefold()) for label in labels])
    return visits if order is None else (np.argsort(order)[codes], [labels[index] for index in order])


def listed_visits(sites: Named, visits: Named) -> Placed:
    """The visits that the rows themselves name."""
    (site, places), (label, labels) = sites, visits
    entry, keys = pd.factorize(site.astype(np.int64) * len(labels) + label, sort=True)
    return Placed(places, VisitLog(keys // len(labels), keys % len(labels), tuple(labels), np.ones(len(keys))), entry)


def _read_table(main: Sheet, data: SurveyData) -> Sheet:
    if str(data.visits).lstrip("-").replace(".", "", 1).isdigit():
        raise InputError(f"data.visits: expected a whole number from 1 to {MAX_VISITS}, got {data.visits}")
    return read_beside(main, str(data.visits), "data.visits")


def _counted_visits(
    table: Sheet, data: SurveyData, sites: Sequence[str], path: str
) -> tuple[np.ndarray, list[str], Source]:
    named = table.find("visits", "nvisits", "numvisits", "surveys", "nsurveys", "occasions")
    if named is None and len(table.header) != 2:
        raise InputError(f"{table.path}: expected the columns site and visits")
    column = 1 if named is None else named
    visits = table.counts([column])[:, 0].astype(int)
    table.refuse(visits > MAX_VISITS, [column], f"{{}} is over the limit of {MAX_VISITS} visits")
    if len(table.header) == 1:
        if len(visits) != len(sites):
            raise InputError(f"{table.path}: lists {len(visits)} sites, but {path} has {len(sites)}")
        return visits, [], Source(table, np.arange(len(table)))
    has_key = all(table.find(name) is not None for name in listed(data.columns.site))
    label = site_columns(table, data if has_key else SurveyData()) or [int(column == 0)]
    names = table.unique_names(label, "site")
    rows = match_names(sites, names)
    if (rows < 0).any():
        raise InputError(f"{table.path}: has no row for the site {sites[int(rows.argmin())]!r} of {path}")
    if (twice := pd.Index(rows).duplicated()).any():
        raise InputError(f"{path}: the site {sites[twice.argmax()]!r} is also there in another spelling")
    others = np.setdiff1d(np.arange(len(names)), rows)
    rows = np.concatenate([rows, others])
    return visits[rows], [names[row] for row in others], Source(table, np.argsort(rows))


def visits_per_site(main: Sheet, data: SurveyData, sites: Sequence[str]) -> tuple[np.ndarray, list[str], Source | None]:
    """The number of visits to each of `sites` and then to the others that a file lists; those others; that file."""
    if data.visits in (None, "listed", "span"):
        raise InputError(
            "data.visits: give the number of visits, or a file of visits per site; the counts cannot show it. "
            "For other layouts set data.visit_columns or data.columns.visit"
        )
    if isinstance(data.visits, int):
        return np.full(len(sites), data.visits), [], None
    return _counted_visits(_read_table(main, data), data, sites, main.path)


def _from_log(main: Sheet, table: Sheet, data: SurveyData, sites: Named, visits: Named) -> Placed:
    """The visits are the rows of a second file."""
    table = without_dropped_rows(table, need_site(table, data), data)
    places = table.names(need_site(table, data), "site")
    labels = _ordered(table.names(named_columns(table, data.columns.visit, "visit"), "visit"), data)
    made = listed_visits(places, labels)
    site, label = match_names(sites[1], places[1])[sites[0]], match_names(visits[1], labels[1])[visits[0]]
    entry = pd.Index(made.log.site * len(labels[1]) + made.log.label).get_indexer(site * len(labels[1]) + label)
    if (unknown := (site < 0) | (label < 0) | (entry < 0)).any():
        row = int(unknown.argmax())
        visit = f"the visit {visits[1][visits[0][row]]!r} to the site {sites[1][sites[0][row]]!r}"
        raise InputError(f"{main.path}: line {main.lines[row]}: {table.path} does not list {visit}")
    return Placed(made.sites, made.log, entry, table.notes, (Source(table, places[0], made.visit),))


def _topped_up(made: Placed, effort: np.ndarray, others: list[str], sources: tuple[Source, ...]) -> Placed:
    """With further visits, on which nothing was recorded, until each site has its number."""
    log, size = made.log, len(made.log.labels)
    if effort.sum() > MAX_CELLS:
        raise InputError(f"data.visits: sites × visits is over the limit of {MAX_CELLS:,}")
    recorded = np.bincount(log.site, minlength=len(effort))
    site = np.repeat(np.arange(len(effort)), effort)
    starts = np.cumsum(effort) - effort
    # Where a site had as many visits as there are labels, the labels tell which ones have no record.
    label = np.where(effort[site] == size, np.arange(len(site)) - starts[site], size)
    entry = starts[log.site] + np.where(effort[log.site] == size, log.label, log.order)
    label[entry] = log.label
    silent = int((effort - recorded).sum())
    notes = (f"Took {counted(silent, 'visit')} with no record as made, with nothing detected",) * bool(silent)
    full = VisitLog(site, label, (*log.labels, ""), np.ones(len(site)))
    return Placed([*made.sites, *others], full, entry[made.visit], notes, sources)


def place_records(main: Sheet, data: SurveyData, sites: Named, visits: Named) -> Placed:
    """The visits that `data.visits` gives or, without it, those that the records name."""
    made = listed_visits(sites, _ordered(visits, data))
    if data.visits in (None, "listed"):
        return made
    if data.visits == "span":
        raise InputError("data.visits: span is for records with a time, and needs data.window")
    sources: tuple[Source, ...] = ()
    if isinstance(data.visits, int):
        effort, others = np.full(len(made.sites), data.visits), list[str]()
    else:
        table = _read_table(main, data)
        if data.columns.visit and all(table.find(name) is not None for name in listed(data.columns.visit)):
            return _from_log(main, table, data, sites, visits)
        effort, others, source = _counted_visits(table, data, made.sites, main.path)
        sources = (source,)
    recorded = np.bincount(made.log.site)
    if (over := recorded > effort[: len(recorded)]).any():
        site = int(over.argmax())
        raise InputError(
            f"{main.path}: the site {made.sites[site]!r} has records from more visits ({recorded[site]}) "
            f"than data.visits gives it ({effort[site]})"
        )
    return _topped_up(made, effort, others, sources)
