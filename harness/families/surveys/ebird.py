"""eBird's downloads: each complete checklist is a visit to its locality."""

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.families.surveys.effort import Placed, listed_visits
from harness.families.surveys.marks import classify
from harness.families.surveys.records import assemble
from harness.families.surveys.roles import is_listed, named_columns, read_species, species_column
from harness.families.surveys.settings import SurveyData
from harness.families.surveys.sheets import Sheet, read_beside
from harness.families.surveys.survey import Source, Survey
from harness.families.surveys.timed import record_times, window_labels
from harness.families.surveys.times import DAY, show_times
from harness.families.surveys.words import GAPS, NOT_AVAILABLE, counted, first_few

# The Basic Dataset's name comes first, then that of "Download my data".
_CHECKLIST = ("sampling event identifier", "submission id")
_COMPLETE = ("all species reported", "all obs reported")
_NOT_ONE_SPECIES = r" sp\.|/| x |\((?:Domestic|hybrid|undescribed)"


def is_ebird(sheet: Sheet, data: SurveyData) -> bool:
    """Whether it has eBird's columns, and no key says that something other than a checklist is a visit."""
    if (checklist := sheet.find(*_CHECKLIST)) is None or sheet.find(*_COMPLETE) is None:
        return False
    return named_columns(sheet, data.columns.visit, "visit") in ([], [checklist])


def _column(sheet: Sheet, names: tuple[str, ...]) -> int:
    if (column := sheet.find(*names)) is None:
        raise InputError(f"{sheet.path}: expected eBird's column {names[0].upper()}")
    return column


def _is_complete(sheet: Sheet, data: SurveyData) -> np.ndarray:
    column = _column(sheet, _COMPLETE)
    answers = classify(sheet, [column], data).amounts[:, 0]
    sheet.refuse(np.isnan(answers), [column], "expected 0 or 1, found {}")
    return answers > 0


def _checklists(table: Sheet, data: SurveyData) -> tuple[Placed, pd.Series, Source]:
    """The visits, and for each checklist its visit, or -1 if it is dropped."""
    checklist, names = table.names(_column(table, _CHECKLIST), "checklist")
    table = table.rows(~pd.Index(checklist).duplicated())
    complete = _is_complete(table, data)
    places = named_columns(table, data.columns.site, "site") or [_column(table, ("locality id", "location id"))]
    kept = complete & ~is_listed(table.cells(places[0]).tolist(), data.drop)
    if not kept.any():
        raise InputError(f"{table.path}: no checklist is complete, so none shows what was not seen")
    notes = [f"Dropped {counted(int((~complete).sum()), 'incomplete checklist')}"] * (not complete.all())
    table, outings = table.rows(kept), np.array(names, dtype=object)[kept]
    if (group := table.find("group identifier")) is not None:
        outings = np.where(table.among(group, (*GAPS, *NOT_AVAILABLE)), outings, table.cells(group))
    outing, labels = pd.factorize(outings)
    if copies := len(outing) - len(labels):
        notes.append(f"Merged {counted(copies, 'shared checklist')} with the others of the same group")
    leaders = table.rows(~pd.Index(outing).duplicated())
    time = record_times(leaders, data).wall[:, 0]
    order = np.argsort(time, kind="stable")
    visits = window_labels(time, data) if data.window else (np.argsort(order), labels[order].tolist())
    sites = leaders.names(places, "site")
    made = listed_visits(sites, visits)
    first, last = show_times(time[order[[0, -1]]] // DAY * DAY)
    notes.append(f"Took the complete checklists of {first} to {last} as one season")
    visit = np.full(len(names), -1)
    visit[kept] = made.visit[outing]
    placed = Placed(made.sites, made.log, made.visit, tuple(notes))
    return placed, pd.Series(visit, index=names), Source(leaders, sites[0], made.visit)


def read_ebird(sheet: Sheet, data: SurveyData) -> Survey:
    own_data = sheet.find(_CHECKLIST[0]) is None
    if isinstance(data.visits, int) or data.visits == "span" or (data.visits is None and not own_data):
        raise InputError(
            f"data.visits: {sheet.path} is an eBird download, which lacks the checklists on which its species were not "
            "seen. Give its sampling-event file or, only if it has every checklist already, data.visits=listed"
        )
    table = sheet if data.visits in (None, "listed") else read_beside(sheet, str(data.visits), "data.visits")
    made, visit_of, source = _checklists(table, data)
    column = _column(sheet, _CHECKLIST)
    checklist, names = sheet.names(column, "checklist")
    visit = visit_of.reindex(names).to_numpy(dtype=float)[checklist]
    complete = _is_complete(sheet, data)
    if not (np.nan_to_num(visit, nan=-1) >= 0).any():
        raise InputError(f"data.visits: {table.path} has none of the complete checklists of {sheet.path}")
    notes = []
    if unlisted := int((np.isnan(visit) & complete).sum()):
        notes.append(f"Dropped {counted(unlisted, 'record')} from checklists that the sampling-event file lacks")

    named = species_column(sheet, data)
    named = _column(sheet, ("scientific name",)) if named is None else named
    codes, taxa = sheet.distinct(named)
    if own_data:  # subspecies are not rolled up there: "Junco hyemalis hyemalis/carolinensis"
        taxa = taxa.str.replace(r" [(\[](?!Domestic|hybrid|undescribed).*", "", regex=True)
        if named == sheet.find("scientific name"):
            taxa = taxa.str.replace(r"^(\w+ \w+) (?!x |\().*", r"\1", regex=True)
    vague = taxa.str.contains(_NOT_ONE_SPECIES).to_numpy() & ~is_listed(taxa.tolist(), data.keep)
    if vague.any():
        notes.append(f"Left out taxa that are not one wild species: {first_few(taxa[vague].tolist())}")
    rolled = sheet.with_column("", codes, taxa.tolist())
    who, species, species_notes = read_species(rolled.rows(~vague[codes]), len(sheet.header), data)
    everyone = np.full(len(sheet), -1)
    everyone[~vague[codes]] = who
    if (approved := sheet.find("approved")) is not None and (rejected := sheet.among(approved, ("0", "false"))).any():
        notes.append(f"Left out {counted(int(rejected.sum()), 'record')} that eBird has not approved")
        everyone[rejected] = -1
    amount = named_columns(sheet, data.columns.detected, "detected") or [_column(sheet, ("observation count", "count"))]
    counts = classify(sheet, amount, data).amounts[:, 0]
    placed = Placed(made.sites, made.log, np.nan_to_num(visit, nan=-1).astype(int), made.notes, (source,))
    return assemble(sheet, placed, everyone, species, np.where(counts == 0, 0.0, 1.0), [*notes, *species_notes])
