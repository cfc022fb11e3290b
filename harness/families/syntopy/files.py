"""Pair tables and presence matrices."""

import numpy as np

from harness.core.records import Inputs
from harness.errors import InputError
from harness.families.surveys.sheets import MISSING, Sheet, read_matrix, read_sheet
from harness.families.syntopy.schema import MAX_SITES, SyntopyCell

MAX_SPECIES = 450  # about 100,000 pairs
_ROUTE_COLUMNS = ("k", "m1", "m2", "N")
_STOP_COLUMNS = ("k_stops", "m1_stops", "m2_stops", "S_total")


def _tables(sheet: Sheet, cell: SyntopyCell, roles: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (k, m1, m2, N), and their design matrix."""
    columns = [sheet.column(getattr(cell.data.columns, role), f"data.columns.{role}") for role in roles]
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
    predictors = [sheet.column(name, "data.predictors") for name in cell.predictors]
    design = np.ones((len(counts), 1 + len(predictors)))
    for position, column in enumerate(predictors, start=1):
        design[:, position] = sheet.numbers([column])[:, 0]
    return counts.astype(np.int64), design


def _pairs_of_species(sheet: Sheet, cell: SyntopyCell) -> tuple[np.ndarray, list[str], str]:
    species, sites = read_matrix(sheet, cell.data.columns.species, "data.columns.species")
    if not 2 <= len(species) <= MAX_SPECIES:
        raise InputError(f"{sheet.path}: needs from 2 to {MAX_SPECIES} species, found {len(species)}")
    counts = sheet.counts(sites, gaps=MISSING)
    present, surveyed = (counts > 0).astype(float), np.isfinite(counts).astype(float)
    first, second = np.triu_indices(len(species), 1)
    products = (present @ present.T, present @ surveyed.T, surveyed @ present.T, surveyed @ surveyed.T)
    tables = np.stack([product[first, second] for product in products], axis=1).astype(np.int64)
    names = [f"{species[i]} & {species[j]}" for i, j in zip(first, second, strict=True)]
    return tables, names, f"{len(species)} species at {len(sites)} sites"


def _describe(tables: np.ndarray, what: str) -> str:
    _, m1, m2, n = tables.T
    fixed = int((np.maximum(0, m1 + m2 - n) == np.minimum(m1, m2)).sum())
    return f"{len(tables)} {what} of up to {n.max()} sites, {fixed} uninformative (only one k possible)"


def read_pairs(cell: SyntopyCell, path: str) -> Inputs:
    sheet = read_sheet(path, "data.path")
    scale, width = cell.model.scale, len(cell.betas)
    routes = stops = np.empty((0, 4), np.int64)
    design = stop_design = np.empty((0, width))
    dataset, read = {}, []
    if cell.data.layout == "presence":
        routes, names, size = _pairs_of_species(sheet, cell)
        design, dataset["names"] = np.ones((len(routes), 1)), np.array(names)
        read.append(size)
    elif scale != "stop":
        routes, design = _tables(sheet, cell, _ROUTE_COLUMNS)
    if scale != "route":
        stop_sheet = read_sheet(cell.data.stops_path, "data.stops_path") if cell.data.stops_path else sheet
        stops, stop_design = _tables(stop_sheet, cell, _STOP_COLUMNS)

    # A stop table belongs to the pair that has its predictors.
    pair_of = {tuple(row): index for index, row in enumerate(design.round(6))}
    unmatched: list[np.ndarray] = []
    stop_pair = np.empty(len(stops), np.int64)
    for index, row in enumerate(stop_design):
        key = tuple(row.round(6))
        if key not in pair_of:
            pair_of[key] = len(design) + len(unmatched)
            unmatched.append(row)
        stop_pair[index] = pair_of[key]
    if unmatched and scale == "joint":
        read.append(f"{len(unmatched)} sets of stop predictors that no route table has")
    design = np.vstack([design, *unmatched])
    read += [_describe(t, what) for t, what in ((routes, "pair tables"), (stops, "stop tables")) if len(t)]
    read.append(f"predictors: {', '.join(cell.predictors) or 'none'}")
    if scale != "stop":
        routes = np.vstack([routes, np.zeros((len(unmatched), 4), np.int64)])
    else:
        routes = np.zeros((len(design), 4), np.int64)
    order = np.argsort(stop_pair, kind="stable")
    dataset |= {"design": design, "routes": routes, "stops": stops[order], "stop_pair": stop_pair[order]}
    return Inputs(dataset, "; ".join(read))
