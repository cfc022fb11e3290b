"""What is recorded on each visit, with the faults of observation that the models ignore."""

import numpy as np
from scipy.special import expit

from harness.families.occupancy.settings import OccupancyDesign


def observe(
    psi: np.ndarray, logit_p: np.ndarray, site: np.ndarray, design: OccupancyDesign, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """From psi by species and site, and p by species and visit: presence at the first visit, and detections."""
    present = rng.random(psi.shape) < psi
    there, luck = present[:, site], rng.random(logit_p.shape)
    if design.turnover:
        is_first = np.diff(site, prepend=-1) > 0
        is_drawn = is_first | (rng.random(there.shape) < design.turnover)
        states = np.where(is_first, there, rng.random(there.shape) < psi[:, site])
        latest = np.maximum.accumulate(is_drawn * np.arange(len(site)), axis=1)
        there = np.take_along_axis(states, latest, axis=1)
    if design.uneven_detection:
        logit_p = logit_p + rng.normal(0, design.uneven_detection, psi.shape)[:, site]
    return present, luck < np.where(there, expit(logit_p), design.false_positives or 0)


def by_site(marked: np.ndarray, site: np.ndarray, sites: int) -> np.ndarray:
    """How many of each species' visits to each site are marked."""
    rows, visits = marked.nonzero()
    return np.bincount(rows * sites + site[visits], minlength=len(marked) * sites).reshape(len(marked), sites)
