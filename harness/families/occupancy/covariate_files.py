"""A survey and its covariates, as the dataset that `regression` describes."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harness.core.records import Arrays, Inputs
from harness.errors import InputError
from harness.families.occupancy.files import check_community
from harness.families.occupancy.formulas import declared_factors, variables
from harness.families.occupancy.regression import Regression, levels_of
from harness.families.occupancy.settings import OccupancyData, OccupancyModel
from harness.families.surveys.layouts import read_survey
from harness.families.surveys.roles import is_listed, site_columns, without_dropped_rows
from harness.families.surveys.settings import MAX_CELLS, SurveyColumns, listed
from harness.families.surveys.sheets import read_beside, read_sheet
from harness.families.surveys.survey import Source, Survey, sentences
from harness.families.surveys.words import first_few, name_key

_COLLINEAR = 1e-3  # the share of a term's length that the terms before it must leave unexplained


@dataclass(frozen=True)
class _Column:
    path: str
    per: str
    values: np.ndarray
    """For each site, or for each visit that was made."""
    sample: np.ndarray
    """All that the file gives, which set the mean and sd."""


def _is_gap(values: np.ndarray) -> np.ndarray:
    return pd.isna(values) | (values == "") if values.dtype == object else np.isnan(values)


def _hint(name: str, known: Sequence[str], what: str) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"did you mean {close[0]}?" if close else f"the {what} are {first_few(known, 30)}"


def _sites_table(survey: Survey, data: OccupancyData) -> Source:
    main = survey.sources[0].sheet if survey.sources else read_sheet(data.path or "", "data.path", data.sheet)
    sheet = read_beside(main, data.sites_path or "", "data.sites_path")
    if any(sheet.find(name) is None for name in listed(data.columns.site)):
        data = data.model_copy(update={"columns": SurveyColumns()})
    columns = site_columns(sheet, data) or ([] if sheet.header[0] else [0])
    if not columns:
        raise InputError(f"{sheet.path}: no column names the site; head one of {first_few(sheet.header, 12)} `site`")
    sheet = without_dropped_rows(sheet, columns, data)
    places = {name_key(name): place for place, name in enumerate(survey.sites)}
    site = np.array([places.get(name_key(name), -1) for name in sheet.unique_names(columns, "site")])
    if missing := [survey.sites[place] for place in np.setdiff1d(np.flatnonzero(survey.visits.any(axis=0)), site)]:
        raise InputError(f"{sheet.path}: no row for the site {missing[0]!r} of {data.path} ({len(missing)} lack one)")
    problem = f"the site {{}} is not in {data.path}. If it was surveyed, list its visits there; if not, delete this row"
    sheet.refuse(site < 0, columns[:1], problem)
    return Source(sheet, site)


def _column_in(survey: Survey, name: str, must_be_per_site: bool) -> _Column | None:
    """From a survey with one source."""
    path, log = survey.sources[0].sheet.path, survey.log
    if must_be_per_site and (values := survey.site_values(name)) is not None:
        return _Column(path, "site", values, values)
    if log is not None and (table := survey.visit_series(name)) is not None:
        return _Column(path, "visit", table[log.site, log.label], table.ravel())
    if log is not None and (values := survey.visit_values(name)) is not None:
        known = ~_is_gap(values)
        if (pd.Series(values[known]).groupby(log.site[known]).nunique() > 1).any() or not known.all():
            return _Column(path, "visit", values, values)
    return None if (values := survey.site_values(name)) is None else _Column(path, "site", values, values)


def _column(survey: Survey, name: str, side: str) -> _Column:
    if is_listed(survey.species, [name]).any():
        raise InputError(f"model.{side}: {name} was read as a species; move covariates to the file data.sites_path")
    alone = [replace(survey, sources=(source,)) for source in survey.sources]
    found = [column for one in alone if (column := _column_in(one, name, side == "occurrence"))]
    if not found:
        titles = [title for source in survey.sources for title in source.sheet.header if title]
        files = " or ".join(dict.fromkeys(source.sheet.path for source in survey.sources)) or "the survey"
        hint = _hint(name, titles, "columns") if titles else "give the covariates in data.sites_path"
        raise InputError(f"model.{side}: no column {name!r} in {files}; {hint}")
    first = found[0]
    for other in found[1:]:
        if other.per != first.per or not pd.Series(other.values).equals(pd.Series(first.values)):
            raise InputError(f"model.{side}: {first.path} and {other.path} give different values of {name}")
    if side == "occurrence" and first.per == "visit":
        raise InputError(f"model.occurrence: {name} is given for each visit, but occurrence needs a value per site")
    return first


def _as_factor(name: str, values: np.ndarray) -> tuple[Arrays, str]:
    if values.dtype == object:
        codes, _ = pd.factorize(np.array([name_key(str(value)) for value in values]), sort=True)
        levels = [str(value) for value in values[np.unique(codes, return_index=True)[1]]]
    else:
        numbers, codes = np.unique(values, return_inverse=True)
        levels = [f"{number:.12g}" for number in numbers]
    note = f"{name} is a factor, whose reference level is {first_few(levels[:1])}"
    return {"": np.array(levels)[codes], f"levels.{name}": np.array(levels)}, note


def _prepared(
    name: str, column: _Column, used: np.ndarray, is_factor: bool, place: Callable[[int], str]
) -> tuple[Arrays, str]:
    """A covariate's entries in the dataset, with its values under the empty key, and a note on it."""
    values = column.values[used]
    if (gaps := np.flatnonzero(_is_gap(values))).size:
        raise InputError(f"{column.path}: no value of {name} for {place(gaps[0])} ({len(gaps)} missing in all)")
    if values.dtype == object and not is_factor:
        is_word = pd.isna(pd.to_numeric(pd.Series(values).astype(str).str.replace(",", "."), errors="coerce"))
        if is_word.mean() <= 0.5:
            at = int(is_word.argmax())
            raise InputError(
                f"{column.path}: {name} mixes numbers with words, such as {values[at]!r} for {place(at)}. "
                f"Correct it or, if it is a factor, write C({name})"
            )
    if len(set(values)) < 2:
        raise InputError(f"{column.path}: {name} is {values[0]} at every {column.per}, so it can explain nothing")
    if is_factor or values.dtype == object:
        return _as_factor(name, values)
    if np.isin(values, (0, 1)).all():
        return {"": values}, f"{name} is 0 or 1, and is left so"
    mean, sd = np.nanmean(column.sample), np.nanstd(column.sample, ddof=1)
    note = f"Standardised {name} over {column.per}s, with mean {mean:.6g} and sd {sd:.4g}"
    return {"": (values - mean) / sd, f"scale.{name}": np.array([mean, sd])}, note


def _refuse_collinear(regression: Regression, dataset: Arrays) -> None:
    for (side, terms), matrix in zip(regression.sides.items(), regression.matrices(dataset), strict=True):
        left = np.zeros(len(matrix))
        left[: matrix.shape[1]] = np.abs(np.linalg.qr(matrix.T, mode="r").diagonal())
        for place, (name, row) in enumerate(zip(terms, matrix[1:], strict=True), 1):
            if np.ptp(row) == 0:
                raise InputError(f"model.{side}: the term {name} is constant in these data, so it has no slope")
            if left[place] < _COLLINEAR * np.linalg.norm(row):
                weights = np.linalg.lstsq(matrix[:place].T, row)[0]
                others = np.array(["the intercept", *terms])[:place][abs(weights) > 0.01].tolist()
                raise InputError(f"model.{side}: the term {name} is collinear with {first_few(others)}; drop one")


def _chosen_species(survey: Survey, data: OccupancyData, is_single: bool) -> np.ndarray:
    if data.species is None:
        if is_single and len(survey.species) > 1:
            raise InputError(f"data.species: {data.path} has several, so choose one of {first_few(survey.species, 12)}")
        return np.arange(len(survey.species))
    if not (chosen := np.flatnonzero(is_listed(survey.species, [data.species]))).size:
        hint = _hint(data.species, survey.species, "species")
        raise InputError(f"data.species: no {data.species!r} in {data.path}; {hint}")
    return chosen[:1]


def _histories(survey: Survey, species: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The site of each visit, and the history. A matrix's visits are all alike, so its detections come first."""
    effort = survey.visits[species].max(axis=0)
    site = np.repeat(np.arange(len(effort)), effort) if survey.log is None else survey.log.site
    if len(species) * len(site) > MAX_CELLS:
        raise InputError(f"data.path: species × visits is over the limit of {MAX_CELLS:,} for covariates")
    if survey.log is not None:
        return site, np.array([np.nan_to_num(survey.history(i), nan=-1).astype(np.int8) for i in species])
    order = np.arange(len(site)) - np.searchsorted(site, site)
    return site, (order < survey.counts[species][:, site]).astype(np.int8) - (order >= survey.visits[species][:, site])


def read_covariates(data: OccupancyData, model: OccupancyModel) -> Inputs:
    survey = read_survey(data)
    if data.sites_path:
        survey = replace(survey, sources=(*survey.sources, _sites_table(survey, data)))
    species = _chosen_species(survey, data, model.is_single)
    counts, visits = survey.counts[species].astype(np.int64), survey.visits[species].astype(np.int64)
    check_community(counts, visits, model.M, data)
    site, history = _histories(survey, species)
    used = {"site": visits.any(axis=0), "visit": (history >= 0).any(axis=0)}
    sites, site = np.array(survey.sites)[used["site"]], (np.cumsum(used["site"]) - 1)[site[used["visit"]]]
    dataset = {"counts": counts[:, used["site"]], "visits": visits[:, used["site"]], "effort": np.bincount(site)}
    dataset |= {"names": np.array(survey.species)[species], "sites": sites}
    dataset |= {"site": site, "history": history[:, used["visit"]]}

    def site_named(index: int) -> str:
        return f"the site {str(sites[index])!r}"

    def visit_named(index: int) -> str:
        label = survey.log.labels[survey.log.label[used["visit"]][index]] if survey.log else ""
        return f"{f'the visit {label!r}' if label else 'a visit with no record'} to {site_named(site[index])}"

    notes = [f"Fitted {dataset['names'][0]} alone, with {counts.sum():,} detections"] if data.species else []
    for name in variables(*model.formulas):
        column = _column(survey, name, "occurrence" if name in variables(model.occurrence) else "detection")
        place = site_named if column.per == "site" else visit_named
        entries, note = _prepared(name, column, used[column.per], name in declared_factors(*model.formulas), place)
        dataset |= {key or f"{column.per}.{name}": value for key, value in entries.items()}
        notes.append(note)
    _refuse_collinear(Regression.of(*model.formulas, levels_of(dataset)), dataset)
    return Inputs(dataset, sentences([survey.describe(), *notes]))
