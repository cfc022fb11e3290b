"""Tables with a column per visit, or with a row per visit and a column per species."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.families.surveys.marks import classify, read_amounts
from harness.families.surveys.matrix import refuse_intruders, value_columns
from harness.families.surveys.records import place_by_visit
from harness.families.surveys.roles import (
    named_columns,
    need_site,
    read_species,
    refuse_totals,
    site_columns,
    species_column,
    without_dropped_rows,
)
from harness.families.surveys.settings import MAX_VISITS, SurveyData, listed
from harness.families.surveys.sheets import Sheet, is_value
from harness.families.surveys.survey import Source, Survey, VisitLog
from harness.families.surveys.words import first_few, setting, squeezed


def _names_rows(sheet: Sheet, data: SurveyData) -> bool:
    """Whether the first column holds a different name, or a rising number, on each row."""
    title = sheet.header[0].lower()
    if any(pattern != "*" and fnmatchcase(title, pattern.lower()) for pattern in listed(data.visit_columns)):
        return False
    marks = classify(sheet, [0], data)
    rising = len(sheet) > 2 and (np.diff(marks.amounts[:, 0], prepend=0) > 0).all()
    return len(sheet.distinct(0)[1]) == len(sheet) and bool(marks.unreadable.mean() > 0.5 or rising or not title)


def _refuse_strays(sheet: Sheet, pattern: str, columns: list[int], data: SurveyData) -> None:
    """Beside a numbered series, a column without a number, or on another scale, is probably no visit."""
    titles, amounts = [sheet.header[column] for column in columns], classify(sheet, columns, data).amounts
    stems = [re.sub(r"\d+", "", title).casefold() for title in titles]
    stray = np.array([not re.search(r"\d", title) for title in titles])
    stray &= (~stray).sum() > 1
    top = np.nan_to_num(amounts).max(axis=0)
    measured = ((amounts % 1 > 0) | (amounts < 0)).any(axis=0) | (~(amounts == 0).any(axis=0) & (top > 1))
    if len(set(stems)) > 1:
        series = pd.DataFrame({"measured": measured, "top": top}).groupby(stems)
        counts_only = series["top"].transform("max").to_numpy() > 1
        stray |= series["measured"].transform("all").to_numpy() & ~measured.all()
        stray |= counts_only & ~counts_only.all() & (series["top"].transform("size").to_numpy() > 1) & (top > 5)
        if re.fullmatch(r"[^*?[]*\*", pattern):  # as y1, y2, rain1, rain2: two series, numbered alike
            stray |= pd.Index([re.sub(r"\D+", " ", title).strip() or title for title in titles]).duplicated()
    elif data.header is False and not measured.all():
        stray |= measured
    if stray.any():
        raise InputError(
            f"data.visit_columns: {pattern!r} also matches the column {titles[stray.argmax()]!r} of {sheet.path}, "
            "which does not look like a visit; list the visits"
        )


def _visit_columns(sheet: Sheet, data: SurveyData, labels: set[int]) -> list[int]:
    columns: list[int] = []
    for pattern in listed(data.visit_columns):
        matches = [
            column
            for column, title in enumerate(sheet.header)
            if column not in labels and fnmatchcase(title.lower(), pattern.lower())
        ]
        if matches and pattern not in sheet.header and set(pattern) & set("*?["):
            _refuse_strays(sheet, pattern, matches, data)
            columns += matches
        elif data.header is None and sheet.find(pattern) is None and is_value(sheet.header[-1]):
            raise InputError(f"{sheet.path}: no column {pattern!r}. If the file has no header, set data.header=false")
        else:
            columns.append(sheet.column(pattern, "data.visit_columns"))
    return sorted(set(columns))


def _refuse_data_as_header(sheet: Sheet, data: SurveyData) -> None:
    """Visits may be headed 1, 2, 3, but not 0, 1, 0."""
    values = [title for title in sheet.header[1:] if title and is_value(title)]
    numbers = [float(title) if title.isdecimal() else 0 for title in values]
    is_series = all(number > 0 for number in numbers) and (np.diff(numbers) > 0).all() and numbers != [1]
    if data.header is None and len(values) >= sum(map(bool, sheet.header[1:])) / 2 and not is_series:
        raise InputError(
            f"{sheet.path}: line {sheet.header_line} ({first_few(sheet.header, 6)}) looks like a site's visits. Set "
            "data.header=false, which names the columns 1, 2, 3 and so on; or data.header=true if it is the header"
        )


def _refuse_stacked_rows(sheet: Sheet, visits: list[int], places: list[int]) -> None:
    """Each row is about to be a site, known only by its number, so no name may repeat down an early column."""
    if places and not all(map(is_value, sheet.distinct(places[0])[1])):
        return
    for column in [column for column in range(len(sheet.header)) if column not in (*visits, *places)][:2]:
        texts = sheet.distinct(column)[1]
        is_name = squeezed(sheet.header[column]) == "id" or not any(map(is_value, texts))
        if is_name and 1 < len(texts) < len(sheet):
            raise InputError(
                f"{sheet.path}: names repeat in the column {sheet.header[column]!r}, so the rows may not be different "
                "sites. Set data.columns.site, and data.columns.species if there are several; or, if each row is "
                "another site of one species, data.columns.site=none"
            )


def _split_histories(sheet: Sheet, column: int) -> tuple[Sheet, list[int]]:
    """The columns of the visits. A column of histories, such as 01.1, adds one for each character."""
    codes, texts = sheet.distinct(column)
    lengths = texts.str.len().to_numpy()
    is_history = texts.str.fullmatch(r"[01.-]{2,}") & ~texts.str.fullmatch(r"[01]\.0")
    is_no_count = is_history & (texts.str.startswith("0") | (lengths > 2))
    if not (is_no_count.any() and (is_history.mean() > 0.5 or texts.str.fullmatch(r"[01.-]*").all())):
        return sheet, [column]
    longest, title, first = lengths.max(), sheet.header[column], len(sheet.header)
    problem = f"{{}} is not a history of {longest} visits. Spreadsheets drop leading zeros, unless a column is text"
    sheet.refuse(~(texts.str.fullmatch(r"[01.-]+").to_numpy() & (lengths == longest))[codes], [column], problem)
    if longest > MAX_VISITS:
        raise InputError(f"{sheet.path}: the histories in {title!r} are over the limit of {MAX_VISITS:,} visits")
    for visit in range(longest):
        sheet = sheet.with_column(f"{title}{visit + 1}", codes, texts.str[visit].tolist())
    return sheet.noting(f"Read each character of {title} as a visit"), list(range(first, first + longest))


def read_visit_columns(sheet: Sheet, data: SurveyData) -> Survey:
    _refuse_data_as_header(sheet, data)
    named = species_column(sheet, data)
    several = named is not None and len(sheet.distinct(named)[1]) > 1
    places = need_site(sheet, data) if several else site_columns(sheet, data)
    is_unnamed = not places
    if is_unnamed and data.columns.site is None:
        places = [0] if _names_rows(sheet, data) else []
    sheet = without_dropped_rows(sheet, places, data)
    columns = _visit_columns(sheet, data, {*places, *listed(named)})
    if len(columns) == 1:
        sheet, columns = _split_histories(sheet, columns[0])
    site, sites = sheet.names(places, "site") if places else (np.arange(len(sheet)), [])
    sites = sites or [str(row + 1) for row in range(len(sheet))]
    refuse_totals(sheet, data, sites)
    amounts, gap_notes = read_amounts(sheet, columns, data, zeros_settle=True)
    if named is None:
        if is_unnamed and data.columns.site is None:
            _refuse_stacked_rows(sheet, columns, places)
        who, species, notes = np.zeros(len(sheet), int), [Path(sheet.path).stem], ["Read the file as of one species"]
        problem = "the site {} is listed twice. If a column names the species, set data.columns.species"
    else:
        who, species, notes = read_species(sheet, named, data)
        unnamed = (sheet.codes[:, named] == 0) & (amounts > 0).any(axis=1)
        sheet.refuse(unnamed, [named], "expected a species, found {}; repeat the name on every row")
        problem = "a species is listed twice for the site {}"
    problem += f". Several columns can name a site together, as in {setting('data.columns.site', ['site', 'year'])}"
    sheet.refuse(pd.Index(who * len(sites) + site).duplicated() & (who >= 0), places[:1], problem)

    made = np.zeros((len(sites), len(columns)), bool)
    np.logical_or.at(made, site, ~np.isnan(amounts))
    owner, label = made.nonzero()
    log = VisitLog(owner, label, tuple(sheet.header[column] for column in columns), np.ones(len(owner)))
    row, column = np.nonzero((amounts != 0) & made[site] & (who >= 0)[:, None])
    entry = (np.cumsum(made) - 1).reshape(made.shape)[site[row], column]
    notes = [*sheet.notes, f"The visits are the columns {first_few(log.labels, 30)}", *notes, *gap_notes]
    return Survey.of_visits(species, sites, log, (who[row], entry, amounts[row, column]), notes, [Source(sheet, site)])


def read_visit_rows(sheet: Sheet, data: SurveyData) -> Survey:
    if data.columns.visit is None:
        raise InputError("data.columns.visit: data.rows=visits needs the column that names the visit")
    sheet, placed, notes = place_by_visit(sheet, data)
    labels = [*need_site(sheet, data), *named_columns(sheet, data.columns.visit, "visit")]
    columns, words = value_columns(sheet, labels, data)
    refuse_intruders(sheet, [], columns, data, by_values=True)
    amounts, gap_notes = read_amounts(sheet, columns, data, zeros_settle=False)
    row, who = (index.ravel() for index in np.indices(amounts.shape))
    source = Source(sheet, placed.log.site[placed.visit], placed.visit)
    return Survey.of_visits(
        [sheet.header[column] for column in columns],
        placed.sites,
        placed.log,
        (who, placed.visit[row], amounts.ravel()),
        [*sheet.notes, *placed.notes, *notes, *words, *gap_notes],
        (source, *placed.sources),
    )
