"""Synthetic syntopy data. It shares no code with the likelihood, so that a mistake cannot cancel.

A dataset has `design` (a row of predictors per pair, led by 1), `routes` (a table k, m1, m2, N per
pair), `stops` (a table per shared route) and `stop_pair` (the pair of each). Where the species are
known, it has `species` (two positions per pair) among `species_names`.
"""

import math
from collections.abc import Callable

import numpy as np

from harness.core.records import Arrays, Values
from harness.families.syntopy.schema import SyntopyCell, SyntopyDesign
from harness.toolkit.jit import kernel


@kernel
def _invert(margins: np.ndarray, log_odds: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    tables = np.empty((len(margins), 4), np.int64)
    largest = margins[:, 2].max() if len(margins) else 0
    log_factorial = np.array([math.lgamma(i + 1.0) for i in range(largest + 1)])
    mass = np.empty(largest + 1)
    for row in range(len(margins)):
        m1, m2, n = margins[row, 0], margins[row, 1], margins[row, 2]
        support = range(max(0, m1 + m2 - n), min(m1, m2) + 1)
        top, total = -np.inf, 0.0
        for k in support:
            cells = log_factorial[k] + log_factorial[m1 - k] + log_factorial[m2 - k] + log_factorial[n - m1 - m2 + k]
            mass[k] = k * log_odds[row] - cells
            top = max(top, mass[k])
        for k in support:
            total += math.exp(mass[k] - top)
            mass[k] = total
        for k in support:
            tables[row, 0] = k
            if mass[k] > uniform[row] * total:
                break
        tables[row, 1], tables[row, 2], tables[row, 3] = m1, m2, n
    return tables


def draw_tables(margins: np.ndarray, log_odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Tables (k, m1, m2, N) for rows of margins (m1, m2, N)."""
    return _invert(np.ascontiguousarray(margins), log_odds, rng.random(len(margins)))


def record(tables: np.ndarray, detection: float | None, rng: np.random.Generator) -> np.ndarray:
    """The tables as counted when each presence is recorded with probability `detection`."""
    if detection is None or detection == 1:
        return tables
    k, m1, m2, n = tables.T
    first = rng.binomial(k, detection)
    both = rng.binomial(first, detection)
    only_second = rng.binomial(m2 - first, detection)
    return np.stack([both, first + rng.binomial(m1 - k, detection), both + only_second, n], axis=1)


def draw_pairs(design: SyntopyDesign, pairs: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The design matrix and the route margins."""
    size = design.routes_size
    routes = rng.negative_binomial(size, size / (size + design.routes_mean), pairs)
    held = rng.binomial(routes[:, None], rng.beta(design.rate_alpha, design.rate_beta, (pairs, 2)))
    matrix = np.ones((pairs, 5))
    matrix[:, 1:4] = design.predictor_sd * rng.standard_normal((pairs, 3))
    # Stretching over 5-100% first would change nothing: standardising undoes any linear map.
    sympatry = rng.beta(design.sympatry_alpha, design.sympatry_beta, pairs)
    sympatry -= sympatry.mean()
    spread = math.sqrt(sympatry @ sympatry / max(pairs - 1, 1))
    matrix[:, 4] = sympatry / spread if spread else 0.0
    return matrix, np.column_stack([held, routes])


def draw_stop_margins(design: SyntopyDesign, route_margins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Margins for one shared route per row of `route_margins`."""
    share = route_margins[:, :2] / route_margins[:, 2:]
    shapes = design.local_concentration * np.stack([share, 1 - share])
    rates = np.where(share == 1, 1.0, rng.beta(*np.where(share == 1, 1.0, shapes)))
    held = rng.binomial(design.stops, rates.clip(design.local_rate_min, design.local_rate_max))
    return np.column_stack([np.maximum(held, design.min_margin), np.full(len(held), design.stops)])


def _sample_of(have: int, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """Whole copies, then a sample without replacement."""
    return np.concatenate([np.tile(np.arange(have), wanted // have), rng.permutation(have)[: wanted % have]])


def draw_species(species: int, pairs: int, rng: np.random.Generator) -> Arrays:
    """Pairs at random among the species. None comes twice until all have come once."""
    possible = np.column_stack(np.triu_indices(species, 1))
    return {"species": possible[_sample_of(len(possible), pairs, rng)], "species_names": np.arange(species).astype(str)}


def resize(pilot: Arrays, pairs: int, rng: np.random.Generator, new_species: bool = True) -> Arrays:
    """A pilot with another number of pairs. With `new_species` for each copy, they are shared no more often."""
    have, species = len(pilot["design"]), {}
    chosen = _sample_of(have, pairs, rng)
    if "species" in pilot and not new_species:
        species = {"species": pilot["species"][chosen], "species_names": pilot["species_names"]}
    elif "species" in pilot:
        copies = pilot["species"][chosen] + (np.arange(pairs) // have * len(pilot["species_names"]))[:, None]
        used, places = np.unique(copies, return_inverse=True)
        species = {"species": places.reshape(-1, 2), "species_names": used.astype(str)}
    edges = np.searchsorted(pilot["stop_pair"], np.arange(have + 1))
    lengths = np.diff(edges)[chosen]
    stop_pair = np.repeat(np.arange(pairs), lengths)
    rows = np.arange(len(stop_pair)) + (edges[chosen] - np.cumsum(lengths) + lengths)[stop_pair]
    return species | {
        "origin": chosen,
        "design": pilot["design"][chosen],
        "routes": pilot["routes"][chosen],
        "stops": pilot["stops"][rows],
        "stop_pair": stop_pair,
    }


def draw_log_odds(
    cell: SyntopyCell, design: np.ndarray, pilot: Arrays | None, parameters: Values, rng: np.random.Generator
) -> tuple[Arrays, Values]:
    """The pairs' species, if they have any, and the truth with each pair's log odds."""
    truth: Values = {"sigma_route": 0.0, "sigma_pair": 0.0, **parameters}
    log_odds = design @ [truth[name] for name in cell.betas] + truth["sigma_pair"] * rng.standard_normal(len(design))
    if not cell.knows_species:
        return {}, truth | {"log_odds": log_odds}
    source = pilot or draw_species(cell.design.num_species or 0, len(design), rng)
    species = {name: source[name] for name in ("species", "species_names")}
    effect = truth.setdefault("sigma_species", 0.0) * rng.standard_normal(len(species["species_names"]))
    if cell.mode == "posterior_sbc":  # the simulated pairs are of the real species
        effect = np.asarray(truth.get("species_effect", effect))
    return species, truth | {"species_effect": effect, "log_odds": log_odds + effect[species["species"]].sum(axis=1)}


def simulate(
    cell: SyntopyCell,
    pilot: Arrays | None,
    prior: Callable[[int, np.random.Generator], Arrays],
    parameters: Values,
    rng: np.random.Generator,
) -> tuple[Arrays, Values]:
    settings = cell.design
    if pilot is None:
        design, margins = draw_pairs(settings, settings.num_pairs or 0, rng)
    else:
        if settings.num_pairs:
            pilot = resize(pilot, settings.num_pairs, rng, new_species=cell.mode != "posterior_sbc")
        design, margins = pilot["design"], pilot["routes"][:, 1:]
    species, truth = draw_log_odds(cell, design, pilot, parameters, rng)
    route_log_odds = log_odds = np.asarray(truth["log_odds"])
    if cell.mode == "sbc" and cell.model.scale == "stop":
        # The stop model ignores that the number of shared routes tells of the betas, so it must not.
        other = prior(1, rng)
        route_log_odds = design @ [other[name][0] for name in cell.betas]
    routes = record(draw_tables(margins, route_log_odds, rng), settings.detection, rng)

    stops, stop_pair = np.empty((0, 4), np.int64), np.empty(0, np.int64)
    if cell.model.scale != "route":
        if pilot is None:
            stop_pair = np.repeat(np.arange(len(design)), routes[:, 0])
            stop_margins = draw_stop_margins(settings, margins[stop_pair], rng)
        else:
            stop_pair, stop_margins = pilot["stop_pair"], pilot["stops"][:, 1:]
        truth["route_effect"] = truth["sigma_route"] * rng.standard_normal(len(stop_pair))
        stops = draw_tables(stop_margins, log_odds[stop_pair] + truth["route_effect"], rng)
        stops = record(stops, settings.detection, rng)
    dataset = {"design": design, "routes": routes, "stops": stops, "stop_pair": stop_pair}
    return dataset | species, truth


def join(real: Arrays, simulated: Arrays) -> Arrays:
    real = real | {"stop_pair": real["stop_pair"] + len(simulated["design"])}
    rows = simulated.keys() - {"species_names"}
    return {name: np.concatenate([value, real[name]]) if name in rows else value for name, value in simulated.items()}
