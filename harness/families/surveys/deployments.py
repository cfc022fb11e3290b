"""When each camera or recorder ran, and the windows that this cuts into."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.families.surveys.effort import Placed
from harness.families.surveys.settings import MAX_VISITS, SurveyData, seconds
from harness.families.surveys.sheets import Sheet
from harness.families.surveys.survey import VisitLog
from harness.families.surveys.times import DAY, read_times, show_times
from harness.families.surveys.words import counted, split_words, squeezed

_STARTS = split_words("deploymentstart setupdate startdate start starttime datestart deployed setup from")
_ENDS = split_words("deploymentend retrievaldate enddate end endtime dateend retrieved retrieval stop to")
_APART = 2.0**36  # seconds between sites, when all are laid on one line of time


@dataclass(frozen=True)
class Spells:
    """Stretches of time, in seconds, for which a site was watched. They may overlap."""

    site: np.ndarray
    start: np.ndarray
    end: np.ndarray


def read_spells(table: Sheet, site: np.ndarray, data: SurveyData, zoned: bool) -> tuple[Spells, bool]:
    """The deployments less camtrapR's problem periods, and whether their times are in UTC."""
    columns = []
    for role, usual in (("start", _STARTS), ("end", _ENDS)):
        found = None if getattr(data.columns, role) else table.find(*usual)
        columns.append(
            table.column(getattr(data.columns, role) or role, f"data.columns.{role}") if found is None else found
        )
    for column, title in enumerate(table.header):
        if match := re.fullmatch(r"(problem\d*)from", squeezed(title)):
            columns += [column, table.column(f"{match[1]}_to", "the end of the problem")]
    times = read_times(table, columns, data.dates)
    in_utc = zoned and times.zoned
    edges = times.seconds(in_utc).copy()
    table.refuse(np.isnan(edges[:, :2]), columns[:2], "expected a date, found {}")
    table.refuse(np.isnan(edges[:, ::2]) != np.isnan(edges[:, 1::2]), columns[1::2], "a problem needs both its dates")
    table.refuse(edges[:, 1::2] < edges[:, ::2], columns[1::2], "{} is before the start")
    edges[:, 1::2] += DAY * ~times.has_clock[:, 1::2]  # a last day counts whole
    start, end = edges[:, 0], edges[:, 1]
    row = np.arange(len(table))
    for down, up in zip(edges[:, 2::2].T, edges[:, 3::2].T, strict=True):
        down, up = np.nan_to_num(down[row], nan=np.inf), np.nan_to_num(up[row], nan=np.inf)
        start, end = np.concatenate([start, np.maximum(start, up)]), np.concatenate([np.minimum(end, down), end])
        row, start, end = np.tile(row, 2)[start < end], start[start < end], end[start < end]
    return Spells(site[row], start, end), in_utc


def _merged(spells: Spells) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends of the spells on one line of time, with overlaps joined."""
    start, end = spells.site * _APART + spells.start, spells.site * _APART + spells.end
    order = np.argsort(start)
    start, end = start[order], np.maximum.accumulate(end[order])
    opens = np.flatnonzero(np.concatenate([[True], start[1:] > end[:-1]]))
    return start[opens], end[np.append(opens[1:], len(end)) - 1]


def cut_windows(sites: list[str], spells: Spells, site: np.ndarray, time: np.ndarray, data: SurveyData) -> Placed:
    """Windows run from each site's first start. `site` and `time` are those of the records."""
    window, least = seconds(data.window or ""), 0.5 if data.min_effort is None else data.min_effort
    if not (spells.end > spells.start).any():
        raise InputError("data.deployments: no deployment lasts any time")
    table = pd.DataFrame({"start": spells.start, "end": spells.end}).groupby(spells.site)
    first = table["start"].min().reindex(range(len(sites)), fill_value=0).to_numpy()
    last = table["end"].max().reindex(range(len(sites)), fill_value=0).to_numpy()
    number = np.ceil((last - first) / window).astype(int)
    if number.max() > 10 * MAX_VISITS or number.sum() > 20_000_000:
        raise InputError(
            f"data.window: gives the site {sites[number.argmax()]!r} over the limit of {MAX_VISITS} visits"
        )
    owner, before = np.repeat(np.arange(len(sites)), number), np.cumsum(number) - number
    opens = first[owner] + window * (np.arange(len(owner)) - before[owner])

    start, end = _merged(spells)
    watched = np.concatenate([[0], np.cumsum(end - start)])

    def watched_until(moment: np.ndarray) -> np.ndarray:
        spell = np.searchsorted(start, moment, side="right") - 1
        return watched[spell] + np.minimum(moment, end[spell]) - start[spell]

    effort = (watched_until(owner * _APART + opens + window) - watched_until(owner * _APART + opens)) / window
    kept = (effort > 0) & (effort >= least)
    if not kept.any():
        raise InputError(f"data.window: no site was watched for {least:.0%} of {data.window}; shorten it")

    moment = site * _APART + time
    spell = np.searchsorted(start, moment, side="right") - 1
    # A record at the very end of a spell is of the camera being collected.
    inside = (spell >= 0) & (moment <= end[spell]) & (end > start)[spell]
    if not inside.any():
        raise InputError(
            "data.deployments: no record falls within its site's deployment; check the dates of both files"
        )
    place = (time - first[site] - 0.5 * (moment == end[spell])) // window
    entry = np.where(inside, before[site] + place, 0).astype(int)
    visit = np.where(inside & kept[entry], np.cumsum(kept)[entry] - 1, -1)

    dates = show_times(np.array([spells.start.min(), spells.end.max() - 1]) // DAY * DAY)
    notes = [f"Cut {dates[0]} to {dates[1]} into windows of {data.window}, from each site's start"]
    if short := int(((effort > 0) & ~kept).sum()):
        lost = counted(int((inside & (visit < 0)).sum()), "record")
        notes.append(f"Dropped {counted(short, 'window')} watched for under {least:.0%} (data.min_effort), with {lost}")
    if partial := int((kept & (effort < 1)).sum()):
        notes.append(f"Kept {counted(partial, 'window')} watched only in part")
    if outside := int((~inside).sum()):
        notes.append(f"Dropped {counted(outside, 'record')} from outside the deployments")
    label, moments = pd.factorize(opens[kept], sort=True)
    return Placed(sites, VisitLog(owner[kept], label, tuple(show_times(moments)), effort[kept]), visit, tuple(notes))
