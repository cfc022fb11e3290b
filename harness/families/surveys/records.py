"""Long records: a row for each sighting, or for each species on each visit."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.families.surveys.effort import Placed, place_records
from harness.families.surveys.marks import classify, read_amounts
from harness.families.surveys.roles import (
    is_listed,
    named_columns,
    need_site,
    read_species,
    refuse_totals,
    site_candidates,
    species_column,
    spelling_notes,
    without_dropped_rows,
)
from harness.families.surveys.settings import SurveyData
from harness.families.surveys.sheets import Sheet
from harness.families.surveys.survey import Source, Survey
from harness.families.surveys.timed import place_in_windows
from harness.families.surveys.words import (
    CONFIDENCE_COLUMNS,
    COUNT_WORDS,
    GAPS,
    NOT_AVAILABLE,
    SEASON_COLUMNS,
    counted,
    first_few,
    setting,
    split_words,
    squeezed,
    tokens,
)

_FILLERS = split_words("of no total birds animals species individual observation organism absence is")


def place_by_visit(sheet: Sheet, data: SurveyData) -> tuple[Sheet, Placed, list[str]]:
    """The rows that are kept, and their visits. With no visit column, each site has one visit."""
    places, rounds = need_site(sheet, data), named_columns(sheet, data.columns.visit, "visit")
    sheet = without_dropped_rows(sheet, places, data)
    for column in (*places, *rounds):
        sheet.refuse(sheet.among(column, NOT_AVAILABLE), [column], "expected a site and a visit, found {}")
    sites = sheet.names(places, "site")
    refuse_totals(sheet, data, sites[1])
    placed = place_records(sheet, data, sites, sheet.names(rounds, "visit"))
    # Visit 1 of one year is not visit 1 of the next, nor is one point of a site another.
    seasons = [column for column, title in enumerate(sheet.header) if squeezed(title) in SEASON_COLUMNS]
    for column in sorted({*seasons, *site_candidates(sheet)} - {*places, *rounds}) if rounds else ():
        codes, last = sheet.spellings(column)[0], np.zeros(len(placed.log), int)
        known = sheet.codes[:, column] > 0
        last[placed.visit[known]] = codes[known]
        title, named = sheet.header[column], [sheet.header[place] for place in places]
        problem = (
            f"one visit to this site has records with {{}} and with another {title}. To keep them apart, set "
            f"{setting('data.columns.site', [*named, title])} or add {title} to data.columns.visit; "
            f"to pool them, set {setting('data.drop', [*(data.drop or ()), title])}"
        )
        sheet.refuse(known & (last[placed.visit] != codes), [column], problem)
    return sheet, placed, spelling_notes(sheet, places[0], *sites) if len(places) == 1 else []


def _filled(who: np.ndarray, placed: Placed) -> float:
    """Of the visits to the sites where a species is listed, the share that have a record of it."""
    log, named = placed.log, (who >= 0) & (placed.visit >= 0)
    who, visit = who[named].astype(np.int64), placed.visit[named]
    recorded = np.bincount(log.site[pd.unique(visit)], minlength=len(placed.sites))
    possible = recorded[pd.unique(who * len(placed.sites) + log.site[visit]) % len(placed.sites)].sum()
    return len(pd.unique(who * len(log) + visit)) / max(possible, 1)


def _check_all_detections(sheet: Sheet, data: SurveyData, who: np.ndarray, placed: Placed) -> list[str]:
    """Every record is about to count as a detection, so no column may look as if it says otherwise."""
    used = {species_column(sheet, data), *named_columns(sheet, data.columns.visit, "visit"), *site_candidates(sheet)}
    used |= set() if data.window else set(need_site(sheet, data))
    named, flags = sheet if (who >= 0).all() else sheet.rows(who >= 0), []
    for column, title in enumerate(sheet.header):
        words = [word for word in tokens(title) if word not in _FILLERS]
        is_count = bool(words) and all(word in COUNT_WORDS for word in words)
        if column in used or not title or (data.window and not is_count):
            continue
        if not is_count and len(pd.unique(named.codes[:1000, column])) > 100:
            continue
        marks = classify(named, [column], data)
        unmarked = is_count and not data.window and (marks.gap | marks.missing).any() and (marks.amounts > 0).any()
        if not (marks.amounts == 0).any() and not unmarked:
            continue
        if is_count:
            raise InputError(
                f"{sheet.path}: the column {title!r} has zeros or gaps, which may be absences; if it "
                f"says what was detected, set {setting('data.columns.detected', title)}, or else "
                "data.columns.detected=always"
            )
        flags += [] if marks.unreadable.any() else [title]
    if sum(bool(re.search(r"\d$", title)) for title in flags) > 1 and not data.columns.visit:
        raise InputError(
            f"{sheet.path}: if the columns {first_few(flags)} are visits, list them in data.visit_columns; "
            "if every record is a detection, set data.columns.detected=always"
        )
    # A file may also mark its absences in words of its own, so a full grid of records is a doubt by itself.
    species, visits = who.max() + 1, len(pd.unique(placed.visit))
    is_grid = not data.window and min(species, visits) > 2 and len(named) == species * visits
    if ((is_grid and len(sheet.header) > len(used)) or flags) and _filled(who, placed) > 0.9:
        zeros = f" (there are zeros in {first_few(flags)})" if flags else ""
        raise InputError(
            f"{sheet.path}: each species is listed on almost every visit, as if some records were absences. Set "
            f"data.columns.detected to the column that tells, if one does{zeros}, "
            "or data.columns.detected=always if every record is a detection"
        )
    return [f"Counted every record as a detection, whatever it has in {first_few(flags)}"] if flags else []


def _amounts(sheet: Sheet, data: SurveyData, who: np.ndarray, placed: Placed) -> tuple[np.ndarray, list[str]]:
    amounts, name = np.ones(len(sheet)), data.columns.detected
    if name is None:
        return amounts, _check_all_detections(sheet, data, who, placed)
    if name == "always" and sheet.find(name) is None:
        return amounts, []
    column = sheet.column(name, "data.columns.detected")
    marks = classify(sheet, [column], data)
    if (species := species_column(sheet, data)) is not None and sheet.find("observationtype") is None:
        problem = "a count has no species beside it; repeat the name on every row, or write 'unknown'"
        sheet.refuse((sheet.codes[:, species] == 0) & (marks.amounts[:, 0] > 0), [species], problem)
    blank = (marks.gap | marks.missing)[:, 0] & (who >= 0)
    lists_absences = (marks.amounts[who >= 0] == 0).mean() >= 0.1 if (who >= 0).any() else False
    if data.gaps is None and not lists_absences:
        problem = (
            "{} may mean seen but not counted, absent or not surveyed. Set data.columns.detected=always if every "
            "record is a detection; or else data.gaps=absent or data.gaps=unsurveyed"
        )
        sheet.refuse(blank, [column], problem)
    found, notes = read_amounts(sheet.rows(who >= 0), [column], data, zeros_settle=True)
    amounts[who >= 0] = found[:, 0]
    return amounts, list(notes)


def confident(sheet: Sheet, data: SurveyData, who: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Which records reach `data.threshold`."""
    column = None if data.columns.confidence else sheet.find(*CONFIDENCE_COLUMNS)
    if data.threshold is None:
        unused = column is not None and sheet.codes[:, column].any()
        notes = [f"Kept records of any {sheet.header[column or 0]} (data.threshold)"] if unused else []
        return np.ones(len(sheet), bool), notes
    if column is None:
        column = sheet.column(data.columns.confidence or "confidence", "data.columns.confidence")
    scores, title = sheet.numbers([column], (*GAPS, *NOT_AVAILABLE))[:, 0], sheet.header[column]
    if data.threshold < 1 < np.nanmin(scores, initial=np.inf) < np.inf:
        raise InputError(f"data.threshold: {data.threshold} is below every {title}; give it on that column's scale")
    low = (scores < data.threshold) & (who >= 0)
    notes = [f"Counted {counted(int(low.sum()), 'record')} with {title} under {data.threshold:g} as effort only"]
    if unscored := int((np.isnan(scores) & (who >= 0)).sum()):
        notes.append(f"Kept {counted(unscored, 'record')} with no {title}")
    return ~low, notes


def _who(sheet: Sheet, data: SurveyData, placed: Placed) -> tuple[np.ndarray, list[str], list[str]]:
    column = species_column(sheet, data)
    if column is None:
        one_each = data.columns.detected not in (None, "always") and not pd.Index(placed.visit).has_duplicates
        if data.columns.species != "none" and not one_each:
            raise InputError(
                f"{sheet.path}: no column names the species; its columns are {first_few(sheet.header, 30)}. Set "
                "data.columns.species to the one that does, or to none if all records are of one species. "
                "If each species has a column, set data.rows=visits"
            )
        return np.zeros(len(sheet), int), [Path(sheet.path).stem], ["Read all records as of one species"]
    who, species, notes = read_species(sheet, column, data)
    vague = [name for name in species if re.fullmatch(r"\w+( spp?\.?)?", name)]
    if vague and "scientific" in sheet.header[column].lower():
        notes.append(f"Took each of these as one species (data.drop): {first_few(vague, 8)}")
    if (kind := sheet.find("observationtype")) is not None:
        other = sheet.among(kind, ("human", "vehicle", "blank")) & np.append(~is_listed(species, data.keep), False)[who]
        if other.any():
            notes.append(f"Counted {counted(int(other.sum()), 'record')} of people, vehicles and blanks as effort only")
            who = np.where(other, -1, who)
    return who, species, notes


def assemble(
    sheet: Sheet, placed: Placed, who: np.ndarray, species: list[str], amounts: np.ndarray, notes: list[str]
) -> Survey:
    """A species counts if some record of it is left: one heard only below the threshold is not on the list."""
    used = (who >= 0) & (placed.visit >= 0)
    present = np.bincount(who[used], minlength=len(species)) > 0
    if not present.all():
        gone = np.array(species)[~present].tolist()
        notes = [*notes, f"Left out {counted(len(gone), 'species')} with no record left: {first_few(gone)}"]
    records = (np.cumsum(present) - 1)[who[used]], placed.visit[used], amounts[used]
    source = Source(sheet, np.where(placed.visit >= 0, placed.log.site[placed.visit], -1), placed.visit)
    names, notes = np.array(species)[present].tolist(), [*sheet.notes, *placed.notes, *notes]
    return Survey.of_visits(names, placed.sites, placed.log, records, notes, (source, *placed.sources))


def _shows_its_visits(who: np.ndarray, amounts: np.ndarray, placed: Placed) -> bool:
    """Whether the records plainly list the visits with no detection too. One stray zero does not show that."""
    zeros = int((amounts[who >= 0] == 0).sum())
    if zeros >= max(2, 0.1 * len(who)) and _filled(who, placed) == 1:
        return True
    return bool((who < 0).sum() > 1 and np.ptp(np.bincount(placed.log.site)) == 0)


def read_records(sheet: Sheet, data: SurveyData, needs_visits: bool) -> Survey:
    if data.window:
        (sheet, placed), notes = place_in_windows(sheet, data), list[str]()
    else:
        sheet, placed, notes = place_by_visit(sheet, data)
    who, species, species_notes = _who(sheet, data, placed)
    amounts, amount_notes = _amounts(sheet, data, who, placed)
    if needs_visits and not data.window and data.visits is None and not _shows_its_visits(who, amounts, placed):
        raise InputError(
            f"data.visits: the records of {sheet.path} do not show the visits on which nothing was found. Give the "
            "number of visits to each site, or a file of visits per site; or data.visits=listed if every visit "
            "that was made has a record"
        )
    if needs_visits and isinstance(data.visits, int):
        notes.append("A site with no record is unknown; a file in data.visits can list it")
    sure, threshold_notes = confident(sheet, data, who)
    notes += [*species_notes, *amount_notes, *threshold_notes]
    return assemble(sheet, placed, np.where(sure, who, -1), species, amounts, notes)
