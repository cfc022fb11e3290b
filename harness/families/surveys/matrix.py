"""A matrix of species and sites, either way round."""

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.families.surveys.effort import visits_per_site
from harness.families.surveys.intruders import suspects
from harness.families.surveys.marks import classify, read_amounts
from harness.families.surveys.orientation import orient
from harness.families.surveys.roles import (
    is_listed,
    named_columns,
    site_candidates,
    species_column,
    without_dropped_rows,
)
from harness.families.surveys.settings import SurveyData, listed
from harness.families.surveys.sheets import Sheet, is_value
from harness.families.surveys.survey import Source, Survey
from harness.families.surveys.words import REMARKS, first_few, name_key, setting, squeezed


def _holds_numbers(sheet: Sheet, column: int, data: SurveyData) -> bool:
    return not classify(sheet, [column], data).unreadable.any()


def _is_unique(sheet: Sheet, column: int) -> bool:
    return len(sheet.distinct(column)[1]) == len(sheet)


def _labels(sheet: Sheet, data: SurveyData) -> tuple[list[int], str | None]:
    """The columns that name the rows, and what the rows are if a key says so."""
    if data.columns.species is not None and data.rows != "sites":
        return named_columns(sheet, data.columns.species, "species"), "species"
    # `data.columns.site` may be there only for the file of visits.
    site = listed(data.columns.site)
    if site and data.rows != "species" and (data.rows or site == ["none"] or sheet.find(site[0]) is not None):
        return named_columns(sheet, data.columns.site, "site"), "sites"
    species = None if data.rows == "sites" else species_column(sheet, data)
    if species is not None and (species == 0 or not _holds_numbers(sheet, species, data)):
        return [species], data.rows
    if data.rows != "species" and (sites := [c for c in site_candidates(sheet) if c < 4 and _is_unique(sheet, c)]):
        return sites[:1], data.rows
    if not sheet.header[0] and len(sheet.header) > 1 and _holds_numbers(sheet, 0, data):
        if data.rows != "sites" and _is_unique(sheet, 1) and classify(sheet, [1], data).unreadable.all():
            return [1], data.rows  # R's row numbers come first
        return [0], data.rows
    if not sheet.header[0] or not _holds_numbers(sheet, 0, data) or 0 in (species, *site_candidates(sheet)):
        return [0], data.rows
    if data.rows == "sites" and not _is_unique(sheet, 0):
        return [], data.rows
    raise InputError(
        f"{sheet.path}: the first column, {sheet.header[0]!r}, holds numbers. If they name the rows, set "
        "data.columns.species or data.columns.site to that column. If they are data, and each column is a species, "
        "set data.rows=sites data.columns.site=none. If each column is a visit to the sites of one species, "
        "set data.visit_columns and leave out data.visits"
    )


def _refuse_bad_header(sheet: Sheet, columns: list[int], data: SurveyData) -> None:
    titles = [name_key(sheet.header[column]) for column in columns]
    repeated = pd.Index(titles).duplicated() | np.array([not title for title in titles])
    marks = classify(sheet, columns, data)
    second = len(sheet) > 1 and marks.unreadable[0].mean() > 0.5 and marks.unreadable[1:].mean() < 0.5
    if second or (repeated.any() and sheet.titles):
        lines = (sheet.header_line, sheet.lines[0]) if second else (sheet.titles[-1], sheet.header_line)
        label = sheet.text(0, 0) if second and not repeated.any() else ""
        raise InputError(
            f"{sheet.path}: there are two header rows, on lines {lines[0]} and {lines[1]}. Keep one, which gives each "
            f"column a name of its own{f', or set {setting("data.drop", [label])}' if label else ''}"
        )
    if repeated.any():
        column = columns[int(repeated.argmax())]
        problem = f"repeats the name {sheet.header[column]!r}" if sheet.header[column] else "has no name"
        raise InputError(
            f"{sheet.path}: column {column + 1} {problem}; the first row must name the sites or the species. "
            "For one species' visits with no header, set data.header=false 'data.visit_columns=*'"
        )


def value_columns(sheet: Sheet, labels: list[int], data: SurveyData) -> tuple[list[int], list[str]]:
    """The columns of the matrix proper, and a note of those that hold words."""
    others = [column for column in range(len(sheet.header)) if column not in labels]
    marks = classify(sheet, others, data)
    has_number = (~np.isnan(marks.amounts) & ~marks.worded).any(axis=0)
    is_text = (marks.unreadable.sum(axis=0) > marks.worded.sum(axis=0)) & ~has_number
    columns, words = [], []
    for column, text in zip(others, is_text, strict=True):
        title = sheet.header[column]
        if (text and sheet.distinct(column)[1].str.len().max() > 2) or squeezed(title) in REMARKS:
            words.append(title or f"column {column + 1}")
        elif title or column:  # R's row numbers have no title
            columns.append(column)
    if not columns:
        raise InputError(f"{sheet.path}: found no columns of numbers; its columns are {first_few(sheet.header, 12)}")
    return columns, [f"Left out the columns of words: {first_few(words, 8)}"] if words else []


def refuse_intruders(sheet: Sheet, rows: list[str], columns: list[int], data: SurveyData, by_values: bool) -> None:
    marks, titles = classify(sheet, columns, data), [sheet.header[column] for column in columns]
    worded = marks.unreadable.mean(axis=0) > 0.5, marks.unreadable.mean(axis=1) > 0.5
    odd = [
        labels[index]
        for axis, labels in ((1, titles), (0, rows))
        if labels
        for index in np.flatnonzero(
            (suspects(labels, marks, axis, by_values) | (worded[1 - axis] & (worded[1 - axis].mean() < 0.5)))
            & ~is_listed(labels, data.keep)
        )
    ]
    if odd:
        drop = setting("data.drop", [*(data.drop or ()), *odd])
        raise InputError(
            f"{sheet.path}: {first_few(odd, 12)} may be a trait, a covariate, a total or a heading, which is not a "
            f"site or a species. Leave such rows and columns out with {drop}; "
            "list any real species or site in data.keep instead"
        )


def read_matrix(sheet: Sheet, data: SurveyData, needs_visits: bool) -> Survey:
    """With `needs_visits` a cell counts the visits with a detection; otherwise any amount is a presence."""
    labels, rows_are = _labels(sheet, data)
    sheet = without_dropped_rows(sheet, labels, data)
    columns, words = value_columns(sheet, labels, data)
    _refuse_bad_header(sheet, columns, data)
    titles = [sheet.header[column] for column in columns]
    remedy = "; a matrix has one row for each. If the rows are records or visits, set data.columns.visit or data.window"
    rows = sheet.unique_names(labels, "name", remedy) if labels else [str(row + 1) for row in range(len(sheet))]
    if rows_are is None:
        marks = classify(sheet, columns, data)
        only_ones = data.visits != 1 and not (marks.amounts > 1).any()
        may_be_history = needs_visits and (only_ones or data.visits == len(columns))
        rows_are = orient(sheet, sheet.header[labels[0]], rows, titles, may_be_history)
    if data.header is None and rows_are == "species" and not is_value(sheet.header[0]) and "0" in titles[1:]:
        raise InputError(f"{sheet.path}: the first row must name the sites; if it does, set data.header=true")
    refuse_intruders(sheet, rows, columns, data, by_values=not needs_visits)
    amounts, gap_notes = read_amounts(sheet, columns, data, zeros_settle=False)

    by_species = rows_are == "species"
    species, sites = (rows, titles) if by_species else (titles, rows)
    notes = [*sheet.notes, f"Read each row as a {'species' if by_species else 'site'} (data.rows)", *gap_notes, *words]
    sources = [] if by_species else [Source(sheet, np.arange(len(sheet)))]
    effort = np.ones(len(sites), int)
    if needs_visits:
        effort, others, source = visits_per_site(sheet, data, sites)
        if others := [site for site in others if not is_listed([site], data.drop)[0]]:
            raise InputError(f"data.visits: lists the site {others[0]!r}, which {sheet.path} does not have")
        effort = effort[: len(sites)]
        if source:
            sources.append(Source(source.sheet, np.where(source.site < len(sites), source.site, -1)))
        what = "A cell must count the visits with a detection; data.drop leaves out a trait or a covariate"
        sheet.refuse(amounts % 1 > 0, columns, f"expected a whole number from 0, found {{}}. {what}")
        ticked = classify(sheet, columns, data).worded & (amounts > 0) & (effort.max() > 1)
        sheet.refuse(ticked, columns, f"{{}} does not say on how many visits. {what}")
        over = amounts > (effort if by_species else effort[:, None])
        sheet.refuse(over, columns, f"the count {{}} exceeds the visits to that site (data.visits). {what}")
    amounts = np.ascontiguousarray(amounts if by_species else amounts.T)
    counts = (np.nan_to_num(amounts) if needs_visits else amounts > 0).astype(np.int64)
    visits = np.where(np.isnan(amounts), 0, effort).astype(np.int64)
    return Survey(tuple(species), tuple(sites), counts, visits, tuple(notes), tuple(sources))
