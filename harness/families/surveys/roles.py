"""Which columns name the species and the sites, and which of their names count."""

from collections.abc import Sequence

import numpy as np

from harness.errors import InputError
from harness.families.surveys.settings import SurveyData, listed
from harness.families.surveys.sheets import Sheet, read_beside
from harness.families.surveys.words import (
    NO_SPECIES,
    SITE_COLUMNS,
    SPECIES_COLUMNS,
    TOTALS,
    counted,
    first_few,
    name_key,
    setting,
    squeezed,
)


def named_columns(sheet: Sheet, names: str | list[str] | None, role: str) -> list[int]:
    """The columns that `data.columns.ROLE` gives. `none` says that the file has no such column."""
    return [] if names == "none" else [sheet.column(name, f"data.columns.{role}") for name in listed(names)]


def species_column(sheet: Sheet, data: SurveyData) -> int | None:
    if data.columns.species is not None:
        return next(iter(named_columns(sheet, data.columns.species, "species")), None)
    column = sheet.find(*SPECIES_COLUMNS)
    if (
        column is not None
        and sheet.find("genus") is not None
        and not sheet.distinct(column)[1].str.contains("[ _.]").any()
    ):
        # Epithets alone would merge Motacilla alba with Tyto alba.
        column = sheet.find("scientificname", "commonname")
        if column is None:
            raise InputError(
                f"{sheet.path}: genus and species are in separate columns. Join them in one or, if no two genera "
                "share a name in the species column, set data.columns.species to it"
            )
    return column


def site_candidates(sheet: Sheet) -> list[int]:
    words = set(SITE_COLUMNS)
    return [column for column, title in enumerate(sheet.header) if squeezed(title) in words]


def site_columns(sheet: Sheet, data: SurveyData) -> list[int]:
    """The columns that name a row's site, or none if the sheet has no likely one."""
    if data.columns.site is not None:
        return named_columns(sheet, data.columns.site, "site")
    if (column := sheet.find("site", "station")) is not None:
        return [column]
    columns = site_candidates(sheet)
    if len({sheet.spellings(column)[0].tobytes() for column in columns}) > 1:
        titles = [sheet.header[column] for column in columns]
        raise InputError(
            f"{sheet.path}: the columns {first_few(titles)} could each name the site; set data.columns.site to one, "
            "or to a list of those that name it together"
        )
    return columns[:1]


def need_site(sheet: Sheet, data: SurveyData) -> list[int]:
    return site_columns(sheet, data) or [sheet.column("site", "data.columns.site")]


def is_listed(names: Sequence[str], chosen: Sequence[str] | None) -> np.ndarray:
    """Which names are among those of `data.drop` or `data.keep`."""
    keys = {name_key(name) for name in chosen or ()}
    return np.array([bool(keys) and name_key(name) in keys for name in names], dtype=bool)


def refuse_totals(sheet: Sheet, data: SurveyData, names: Sequence[str]) -> None:
    for name in names:
        if squeezed(name) in TOTALS and not is_listed([name], data.keep)[0]:
            raise InputError(
                f"{sheet.path}: {name!r} is neither a species nor a site; set {setting('data.drop', [name])}"
            )


def read_species(sheet: Sheet, column: int, data: SurveyData) -> tuple[np.ndarray, list[str], list[str]]:
    """Each row's species, or -1 for a row that only shows that a visit was made; the names; and notes."""
    codes, names = sheet.spellings(column)
    notes = spelling_notes(sheet, column, codes, names)
    dropped = is_listed(names, data.drop)
    nobody = np.array([squeezed(name) in ("", *NO_SPECIES) for name in names]) & ~is_listed(names, data.keep)
    nobody &= ~np.array([name == "0" and all(other.isdigit() for other in names) for name in names])
    if (nobody := nobody & ~dropped).any():
        rows, shown = counted(int(nobody[codes].sum()), "record"), first_few(np.array(names)[nobody].tolist())
        notes.append(f"Counted {rows} with no species as effort only: {shown}")
    real = ~(nobody | dropped)
    species = [name for name, is_real in zip(names, real, strict=True) if is_real]
    refuse_totals(sheet, data, species)
    return np.where(real, np.cumsum(real) - 1, -1)[codes], species, notes


def spelling_notes(sheet: Sheet, column: int, codes: np.ndarray, names: list[str]) -> list[str]:
    spelled, texts = sheet.distinct(column)
    owner = np.zeros(len(texts), int)
    owner[spelled] = codes
    merged = [f"{text} = {names[code]}" for text, code in zip(texts, owner, strict=True) if text != names[code]]
    return [f"Merged spellings: {first_few(merged)}"] if merged else []


def match_names(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """Each name's position among those of another file, or -1."""
    found = np.full(len(names), -1)
    # R puts an X before a column name that starts with a digit, and turns punctuation into dots.
    for same in (str, name_key, lambda name: name_key(name.replace("-", " ")).removeprefix("x").lstrip("0")):
        keys = [same(name) for name in known]
        position = dict(zip(keys, range(len(keys)), strict=True))
        if len(position) == len(keys):
            for index in np.flatnonzero(found < 0).tolist():
                found[index] = position.get(same(names[index]), -1)
    return found


def _not_in(sheet: Sheet, names: Sequence[str]) -> list[str]:
    if not (names := [name for name in names if not is_listed(sheet.header, [name]).any()]):
        return []
    keys = sheet.texts.str.normalize("NFKC").str.replace(r"[\s_.]+", " ", regex=True).str.strip().str.casefold()
    return [name for name in names if not (keys == name_key(name)).any()]


def without_dropped(sheet: Sheet, data: SurveyData) -> Sheet:
    """Without the columns in `data.drop`. Each layout drops the species and the sites that it names."""
    if not data.drop:
        return sheet
    unknown = _not_in(sheet, data.drop)
    second = data.deployments or data.visits
    if unknown and isinstance(second, str) and second not in ("listed", "span"):
        unknown = _not_in(
            read_beside(sheet, second, "data.deployments" if data.deployments else "data.visits"), unknown
        )
    if unknown:
        raise InputError(f"data.drop: {sheet.path} has no row or column named {unknown[0]!r}")
    columns = np.flatnonzero(is_listed(sheet.header, data.drop)).tolist()
    if len(columns) == len(sheet.header):
        raise InputError(f"data.drop: leaves no column of {sheet.path}")
    titles = [sheet.header[column] for column in columns]
    dropped = [f"the column {name}" if is_listed([name], titles)[0] else name for name in data.drop]
    return sheet.without(columns).noting(f"Dropped as asked: {first_few(dropped, 12)}")


def without_dropped_rows(sheet: Sheet, columns: Sequence[int], data: SurveyData) -> Sheet:
    for column in columns if data.drop else ():
        codes, texts = sheet.distinct(column)
        sheet = sheet.rows(~is_listed(texts.tolist(), data.drop)[codes])
    if not len(sheet):
        raise InputError(f"data.drop: leaves no row of {sheet.path}")
    return sheet
