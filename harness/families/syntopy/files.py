"""Pair tables, and surveys that become a table for every pair of species."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harness.core.records import Inputs
from harness.errors import InputError
from harness.families.surveys.layouts import read_survey
from harness.families.surveys.roles import match_names, named_columns
from harness.families.surveys.sheets import Sheet, read_beside, read_sheet
from harness.families.surveys.survey import sentences
from harness.families.surveys.words import counted, first_few
from harness.families.syntopy.settings import MAX_SITES, SyntopyData

MAX_SPECIES = 450  # about 100,000 pairs
_ROUTE_COLUMNS = ("k", "m1", "m2", "N")
_STOP_COLUMNS = ("k_stops", "m1_stops", "m2_stops", "S_total")
_NAME_THE_PAIR = "name the column that tells pairs apart in data.columns.pair"


@dataclass(frozen=True)
class _Tables:
    sheet: Sheet
    counts: np.ndarray
    """Rows of (k, m1, m2, N)."""
    design: np.ndarray
    predictors: list[int]
    pair: list[int]
    """The columns that name the pair, if any do."""

    def keys(self) -> list[bytes]:
        """Equal for rows with equal predictors."""
        return [row.tobytes() for row in self.design.round(6) + 0.0]

    def refuse_other_predictors(self, expected: np.ndarray, whose: str) -> None:
        differs = ~np.isclose(self.design, expected, rtol=1e-6, atol=1e-6)[:, 1:]
        self.sheet.refuse(
            differs, self.predictors, f"{{}} differs from {whose}; a pair has one value of each predictor"
        )


def read_design(sheet: Sheet, data: SyntopyData) -> tuple[np.ndarray, list[int]]:
    """A row of predictors per pair, led by 1, and the columns that they came from."""
    predictors = [sheet.column(name, "data.predictors") for name in data.predictor_names]
    design = np.ones((len(sheet), 1 + len(predictors)))
    for position, column in enumerate(predictors, start=1):
        design[:, position] = sheet.numbers([column])[:, 0]
    return design, predictors


def _tables(sheet: Sheet, data: SyntopyData, roles: tuple[str, ...]) -> _Tables:
    columns = [sheet.column(getattr(data.columns, role), f"data.columns.{role}") for role in roles]
    everywhere = range(len(sheet.header))
    sheet.refuse(
        sheet.among(everywhere, ("total", "totals", "sum", "grand total")),
        everywhere,
        "{} is not a pair; remove the row",
    )
    counts = sheet.counts(columns)
    sheet.refuse(counts > MAX_SITES, columns, f"{{}} is over the limit of {MAX_SITES:,} sites")
    k, m1, m2, n = counts.T
    for wrong, column, problem in (
        (m1 > n, 1, f"exceeds {roles[3]}"),
        (m2 > n, 2, f"exceeds {roles[3]}"),
        (k > m1, 0, f"exceeds {roles[1]}"),
        (k > m2, 0, f"exceeds {roles[2]}"),
        (k < m1 + m2 - n, 0, f"is below {roles[1]} + {roles[2]} - {roles[3]}"),
    ):
        sheet.refuse(wrong, [columns[column]], f"{{}} {problem}, so the table is impossible")
    design, predictors = read_design(sheet, data)
    usual = "pair_id" if sheet.find("pair_id") is not None else None
    pair = named_columns(sheet, data.columns.pair or usual, "pair")
    return _Tables(sheet, counts.astype(np.int64), design, predictors, pair)


def _group(stops: _Tables, data: SyntopyData, has_routes: bool) -> tuple[np.ndarray, np.ndarray, str]:
    """Each stop table's pair, the first row of each pair, and a note of how they were grouped."""
    if stops.pair:
        group = stops.sheet.names(stops.pair, "pair")[0]
        first = np.unique(group, return_index=True)[1]
        stops.refuse_other_predictors(stops.design[first][group], "an earlier row of the same pair")
        return group, first, f"Grouped the stop tables by {', '.join(stops.sheet.header[c] for c in stops.pair)}"
    group = pd.factorize(np.array(stops.keys(), dtype=object))[0]
    first = np.unique(group, return_index=True)[1]
    # Measured predictors tell pairs apart; none, or only categories, do not.
    if not has_routes and data.columns.pair is None and len(first) < len(group) and not (stops.design % 1).any():
        raise InputError(
            f"{stops.sheet.path}: different pairs could have the same predictors; {_NAME_THE_PAIR}, "
            "or set that to none to take stop tables with equal predictors as one pair's"
        )
    return group, first, "Took stop tables with equal predictors as one pair's (data.columns.pair)"


def _join(routes: _Tables, stops: _Tables, group: np.ndarray, first: np.ndarray) -> np.ndarray:
    """The route table of each group of stop tables, or -1."""
    if routes.pair and stops.pair:
        row = match_names(stops.sheet.names(stops.pair, "pair")[1], routes.sheet.unique_names(routes.pair, "pair"))
        expected = np.where(row[group, None] >= 0, routes.design[row[group]], stops.design)
        stops.refuse_other_predictors(expected, f"the pair's row in {routes.sheet.path}")
        return row
    known, wanted = routes.keys(), np.array(stops.keys(), dtype=object)[first].tolist()
    for tables, keys, others, rows in ((routes, known, wanted, np.arange(len(known))), (stops, wanted, known, first)):
        index = pd.Index(keys, dtype=object)
        if (twice := index.duplicated() & index.isin(others)).any():
            raise InputError(
                f"{tables.sheet.path}: the pair on line {tables.sheet.lines[rows[twice.argmax()]]} has the predictors "
                f"of an earlier pair, so they cannot join the two files; {_NAME_THE_PAIR}, which both files need"
            )
    position = {key: row for row, key in enumerate(known)}
    return np.array([position.get(key, -1) for key in wanted])


def describe_tables(tables: np.ndarray, what: str) -> str:
    _, m1, m2, n = tables.T
    fixed = int((np.maximum(0, m1 + m2 - n) == np.minimum(m1, m2)).sum())
    return f"{counted(len(tables), what)} of up to {n.max()} sites, {fixed} uninformative (only one k possible)"


def species_of_pairs(sheet: Sheet, columns: list[int]) -> tuple[np.ndarray, list[str]]:
    """Each row's two species, as positions among the names that the two columns hold between them."""
    for column in columns:
        sheet.names(column, "species")
    stacked = replace(sheet, codes=sheet.codes[:, columns].reshape(-1, 1))
    codes, names = stacked.spellings(0)
    pairs = codes.reshape(-1, 2).astype(np.int64)
    sheet.refuse(pairs[:, 0] == pairs[:, 1], columns[1:], "{} is paired with itself")
    return pairs, names


def named_pairs(pairs: np.ndarray, species: Sequence[str]) -> dict[str, np.ndarray]:
    names = pd.Series([f"{species[first]} & {species[second]}" for first, second in pairs.tolist()])
    turn = names.groupby(names).cumcount() + 1  # a pair may have a table for each of several regions
    names = names.where(turn == 1, names + " (" + turn.astype(str) + ")")
    return {"names": names.to_numpy(dtype=str), "species": pairs, "species_names": np.array(species)}


def _pairs_of_species(data: SyntopyData) -> tuple[dict[str, np.ndarray], list[str]]:
    survey = read_survey(data, needs_visits=False)
    species = survey.species
    if not 2 <= len(species) <= MAX_SPECIES:
        raise InputError(
            f"{data.path}: needs from 2 to {MAX_SPECIES} species, found {len(species)}: {first_few(species)}"
        )
    present, surveyed = (survey.counts > 0).astype(float), (survey.visits > 0).astype(float)
    first, second = np.triu_indices(len(species), 1)
    products = (present @ present.T, present @ surveyed.T, surveyed @ present.T, surveyed @ surveyed.T)
    tables = np.stack([product[first, second] for product in products], axis=1).astype(np.int64)
    dataset: dict[str, np.ndarray] = named_pairs(np.column_stack([first, second]), species) | {
        "design": np.ones((len(tables), 1)),
        "routes": tables,
        "presence": np.where(surveyed, present, -1).astype(np.int8),
    }
    return dataset, [survey.describe(with_visits=survey.visits.max() > 1), describe_tables(tables, "pair table")]


def _pairs_of_tables(data: SyntopyData, scale: str) -> tuple[dict[str, np.ndarray], list[str]]:
    sheet = read_sheet(data.path or "", "data.path", data.sheet)
    routes = None if scale == "stop" else _tables(sheet, data, _ROUTE_COLUMNS)
    read = [describe_tables(routes.counts, "pair table")] if routes else []
    notes = [f"Predictors: {', '.join(data.predictor_names) or 'none'}", *sheet.notes]
    if routes and scale == "route":
        dataset = {"design": routes.design, "routes": routes.counts}
        if columns := named_columns(sheet, data.columns.species, "species"):
            dataset |= named_pairs(*species_of_pairs(sheet, columns))
            read.append(f"The pairs are made of {counted(len(dataset['species_names']), 'species')}")
        return dataset, read + notes
    stops = _tables(
        read_beside(sheet, data.stops_path, "data.stops_path") if data.stops_path else sheet, data, _STOP_COLUMNS
    )
    group, first, grouped = _group(stops, data, routes is not None)
    row = _join(routes, stops, group, first) if routes else np.full(len(first), -1)
    design, counts = (routes.design, routes.counts) if routes else (stops.design[:0], stops.counts[:0])
    alone = np.flatnonzero(row < 0)
    row[alone] = len(design) + np.arange(len(alone))
    read += [f"{describe_tables(stops.counts, 'stop table')}, from {counted(len(first), 'pair')}", grouped]
    if routes and len(alone):
        read.append(f"There is no route table for {counted(len(alone), 'pair')} with stop tables")
    order = np.argsort(row[group], kind="stable")
    dataset = {
        "design": np.vstack([design, stops.design[first[alone]]]),
        "routes": np.vstack([counts, np.zeros((len(alone), 4), np.int64)]),
        "stops": stops.counts[order],
        "stop_pair": row[group][order],
    }
    return dataset, read + notes


def read_pairs(data: SyntopyData, scale: str) -> Inputs:
    """`scale` is the model's: route, stop or joint."""
    dataset, read = _pairs_of_species(data) if data.layout == "presence" else _pairs_of_tables(data, scale)
    dataset.setdefault("stops", np.empty((0, 4), np.int64))
    dataset.setdefault("stop_pair", np.empty(0, np.int64))
    return Inputs(dataset, sentences(read))
