"""Synthetic repeat visits, site by site. It shares no code with the likelihood, so that a mistake cannot cancel."""

import math

import numpy as np

from harness.core.records import Arrays, Values
from harness.families.syntopy.datasets import visit_dataset
from harness.families.syntopy.occupancy.schema import VisitsCell
from harness.families.syntopy.simulate import draw_log_odds, draw_pairs, resize
from harness.toolkit.jit import kernel

PER_PAIR = ("psi_1", "psi_2", "p_1", "p_2")


@kernel
def _shared_rate(first: float, second: float, log_odds: float) -> float:
    """The share of sites with both species that gives these log odds, by bisection."""
    low, high, odds = max(0.0, first + second - 1), min(first, second), math.exp(min(log_odds, 700.0))
    for _ in range(55):
        both = (low + high) / 2
        if both * (1 - first - second + both) < odds * (first - both) * (second - both):
            low = both
        else:
            high = both
    return low


@kernel
def _visit(
    sites: np.ndarray, visits: np.ndarray, chances: np.ndarray, log_odds: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    cells, detections = np.zeros((len(sites), sites.shape[1], 4), np.int64), np.zeros((len(sites), 2), np.int64)
    for pair in range(len(sites)):
        first, second = chances[0, pair], chances[1, pair]
        only_first = first - _shared_rate(first, second, log_odds[pair])
        for group in range(sites.shape[1]):
            for _ in range(sites[pair, group]):
                place, cell = rng.random(), 0
                for species, is_present in enumerate((place < first, only_first <= place < only_first + second)):
                    found = 0
                    for _ in range(visits[pair, group, species] * is_present):
                        found += rng.random() < chances[2 + species, pair]
                    detections[pair, species] += found
                    cell = 2 * cell + (found == 0)
                cells[pair, group, cell] += 1
    return cells, detections


def _effort(cell: VisitsCell, pilot: Arrays, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The sites and the visits of each group, which are the pilot's unless the design sets them."""
    sites, visits = pilot["sites"], pilot["visits"]
    if cell.design.sites is not None:
        sites = rng.multinomial(cell.design.sites, (sites + 1e-12) / (sites + 1e-12).sum(axis=1, keepdims=True))
    if cell.design.visits is not None:
        visits = np.full(visits.shape, cell.design.visits)
    return np.ascontiguousarray(sites), np.ascontiguousarray(visits)


def _chances(cell: VisitsCell, parameters: Values, origin: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows as in `PER_PAIR`. `origin` is the pilot's pair that each pair copies."""
    design = cell.design
    if cell.calibrates:
        chances = np.vstack([rng.beta(*cell.shapes(key), (2, len(origin))) for key in ("rate", "detection")])
    elif cell.uses_pilot:
        chances = np.array([parameters[name] for name in PER_PAIR])[:, origin]
    else:
        shapes = (design.rate_alpha, design.rate_beta), (design.detection_alpha or 0, design.detection_beta or 0)
        chances = np.vstack([rng.beta(*own, (2, len(origin))) for own in shapes])
    if design.detection is not None:
        chances[2:] = design.detection
    return np.ascontiguousarray(chances)


def simulate(
    cell: VisitsCell, pilot: Arrays | None, parameters: Values, rng: np.random.Generator
) -> tuple[Arrays, Values]:
    pairs = cell.design.num_pairs
    if pilot is None:
        design, margins = draw_pairs(cell.design, pairs or 0, rng)
        origin, effort = np.arange(len(design)), {"sites": margins[:, 2:], "visits": np.ones((len(design), 1, 2), int)}
    else:
        effort = {"sites": pilot["cells"].sum(axis=2), "visits": pilot["visits"]}
        pilot = resize(pilot, pairs, rng, new_species=cell.mode != "posterior_sbc") if pairs else pilot
        design, origin = pilot["design"], pilot.get("origin", np.arange(len(pilot["design"])))
    sites, visits = _effort(cell, {name: value[origin] for name, value in effort.items()}, rng)
    species, truth = draw_log_odds(cell, design, pilot, parameters, rng)
    chances = _chances(cell, parameters, origin, rng)
    cells, detections = _visit(sites, visits, chances, np.asarray(truth["log_odds"]), rng)
    for name, value in zip(PER_PAIR, chances, strict=True):
        # The real pairs will follow the simulated ones, and the joint log-likelihood needs their truths too.
        truth[name] = np.concatenate([value, parameters[name]]) if cell.mode == "posterior_sbc" else value
    return visit_dataset(visits, cells, detections) | species | {"design": design}, truth
