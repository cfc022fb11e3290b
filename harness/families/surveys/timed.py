"""Records with a time, as cameras and recorders write them, cut into visits."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.families.surveys.deployments import Spells, cut_windows, read_spells
from harness.families.surveys.effort import Named, Placed, place_records
from harness.families.surveys.roles import (
    is_listed,
    match_names,
    named_columns,
    need_site,
    site_columns,
    without_dropped_rows,
)
from harness.families.surveys.settings import SurveyData, listed, seconds
from harness.families.surveys.sheets import Sheet, read_beside
from harness.families.surveys.survey import Source
from harness.families.surveys.times import DAY, Times, read_times, show_times
from harness.families.surveys.words import first_few

_TIMES = (
    "eventstart",
    "datetimeoriginal",
    "timestamp",
    "datetime",
    "eventdate",
    "observationdate",
    "date",
    "begintime",
)
_FILES = ("file", "filepath", "beginpath", "beginfile", "filename", "infile")


def time_columns(sheet: Sheet, data: SurveyData) -> list[int]:
    """The column of the time, or those of the date and of the time of day."""
    if columns := named_columns(sheet, data.columns.time, "time"):
        if len(columns) > 2:
            raise InputError("data.columns.time: give one column, or two: the date and the time of day")
        return columns
    column = sheet.find(*_TIMES, *_FILES)
    column = sheet.column("time", "data.columns.time") if column is None else column
    clock = sheet.find("time", "timeobservationsstarted") if column == sheet.find("date", "observationdate") else None
    return [column] if clock is None else [column, clock]


def record_times(sheet: Sheet, data: SurveyData) -> Times:
    column, *clock = time_columns(sheet, data)
    times = read_times(sheet, [column], data.dates, *clock)
    sheet.refuse(np.isnan(times.wall), [column], "expected a date, found {}")
    if seconds(data.window or "1d") < DAY and not times.has_clock.any():
        raise InputError(
            f"data.window: {sheet.path} has dates alone; give the time too, as data.columns.time=[date,time]"
        )
    # BirdNET counts the seconds from the start of the recording.
    offset = sheet.find("fileoffsets", "starts", "begintimes", "offset", "start")
    if column == sheet.find(*_FILES) and offset is not None:
        return replace(times, wall=times.wall + sheet.numbers([offset]))
    return times


def with_recorders(sheet: Sheet, data: SurveyData) -> Sheet:
    """BirdNET names no site, so offer the folder of each recording and the start of its name as columns."""
    column, wanted = sheet.find(*_FILES), listed(data.columns.site)
    if column is None or sheet.find("deploymentid") is not None or (not wanted and site_columns(sheet, data)):
        return sheet
    if wanted and all(sheet.find(name) is not None or name not in ("folder", "prefix") for name in wanted):
        return sheet
    codes, paths = sheet.distinct(column)
    parts = [[part for part in re.split(r"[/\\]", path) if part.lower() != "data"] or [""] for path in paths]
    folders = [part[-2] if len(part) > 1 else "" for part in parts]
    prefixes = [re.split(r"[-_ ]*(?:19|20)\d{6}[_T$-]?\d{6}", part[-1])[0] for part in parts]
    if not wanted:
        raise InputError(
            f"{sheet.path}: no column names the site. Set data.columns.site to one that does, or to folder "
            f"({first_few(list(dict.fromkeys(folders)))}) or prefix ({first_few(list(dict.fromkeys(prefixes)))}) "
            "to take it from the recordings' paths"
        )
    for title, texts in (("folder", folders), ("prefix", prefixes)):
        sheet = sheet.with_column(title, codes, texts) if sheet.find(title) is None else sheet
    return sheet


def window_labels(time: np.ndarray, data: SurveyData) -> Named:
    """Windows that all sites share, from the day of the first record."""
    window, origin = seconds(data.window or ""), time.min() // DAY * DAY
    codes, opens = pd.factorize(origin + (time - origin) // window * window, sort=True)
    return codes, show_times(opens)


def _deployed_sites(sheet: Sheet, table: Sheet, data: SurveyData) -> tuple[list[int], list[int], list[int]]:
    """The columns that join the records to the deployments, in each, and those that name a deployment's site."""
    ours, theirs = sheet.find("deploymentid"), table.find("deploymentid")
    if ours is None or theirs is None:
        has_key = all(table.find(name) is not None for name in listed(data.columns.site))
        places = need_site(table, data if has_key else SurveyData())
        return need_site(sheet, data), places, places
    if data.columns.site is not None:
        return [ours], [theirs], named_columns(table, data.columns.site, "site")
    found = (table.find(name) for name in ("locationid", "locationname", "placename", "site", "station"))
    return [ours], [theirs], [next((c for c in found if c is not None and table.codes[:, c].all()), theirs)]


def _from_deployments(sheet: Sheet, data: SurveyData, times: Times) -> Placed:
    whole = read_beside(sheet, data.deployments or "", "data.deployments")
    ours, theirs, places = _deployed_sites(sheet, whole, data)
    table = without_dropped_rows(whole, [*theirs, *places], data)
    (record, names), (row, known) = sheet.names(ours, "site"), table.names(theirs, "site")
    site_of_row, sites = table.names(places, "site")
    matched = match_names(names, known)
    dropped = is_listed(names, data.drop) | (match_names(names, whole.names(theirs, "site")[1]) >= 0)
    sheet.refuse(((matched < 0) & ~dropped)[record], ours[:1], f"{{}} has no deployment in {table.path}")
    site_of_key = np.zeros(len(known), int)
    site_of_key[row] = site_of_row
    table.refuse(site_of_key[row] != site_of_row, theirs[:1], "{} is listed at two sites")
    spells, in_utc = read_spells(table, site_of_row, data, times.zoned)
    if not times.has_clock.any():  # a record of the first day belongs to it, whatever the hour of setting up
        spells = Spells(spells.site, spells.start // DAY * DAY, np.ceil(spells.end / DAY) * DAY)
    kept = matched[record] >= 0
    placed = cut_windows(sites, spells, site_of_key[matched[record[kept]]], times.seconds(in_utc)[kept, 0], data)
    visit = np.full(len(sheet), -1)
    visit[kept] = placed.visit
    named = f"The sites are the deployments' {', '.join(table.header[column] for column in places)} (data.columns.site)"
    named += ", and times are shown in UTC" if in_utc else ""
    return replace(
        placed, visit=visit, notes=(*table.notes, named, *placed.notes), sources=(Source(table, site_of_row),)
    )


def place_in_windows(sheet: Sheet, data: SurveyData) -> tuple[Sheet, Placed]:
    sheet = with_recorders(sheet, data)
    if data.deployments:
        return sheet, _from_deployments(sheet, data, record_times(sheet, data))
    if data.visits is None:
        raise InputError(
            f"data.deployments: the records of {sheet.path} cannot show when each site was watched; give a file with "
            "each deployment's site, start and end. Without one, data.visits=span takes each site as watched from "
            "its first record to its last, which overstates detection unless blank records mark the ends"
        )
    sheet = without_dropped_rows(sheet, need_site(sheet, data), data)
    (site, sites), time = sheet.names(need_site(sheet, data), "site"), record_times(sheet, data).wall[:, 0]
    if data.visits != "span":
        return sheet, place_records(sheet, data, (site, sites), window_labels(time, data))
    days = pd.Series(time // DAY * DAY).groupby(site)
    spells = Spells(np.arange(len(sites)), days.min().to_numpy(), days.max().to_numpy() + DAY)
    placed = cut_windows(sites, spells, site, time, data)
    note = "Took each site as watched from the day of its first record to that of its last"
    return sheet, replace(placed, notes=(note, *placed.notes))
