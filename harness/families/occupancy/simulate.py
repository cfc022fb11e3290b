"""Synthetic communities and surveys. They share no code with the likelihood.

A dataset has `counts` and `visits` (species × sites) and `effort` (the visits to each site).
"""

import numpy as np
from scipy.special import expit

from harness.core.protocols import Arrays, Values
from harness.families.occupancy.schema import OccupancyDesign


def draw_community(
    truth: Values, richness: int, design: OccupancyDesign, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each species' p and psi. Every shape of community has the same means, sds and correlation."""
    scores = rng.standard_normal((2, richness))
    if design.community == "heavy_tailed":
        scores *= np.sqrt((design.tail_degrees - 2) / rng.chisquare(design.tail_degrees, richness))
    elif design.community == "skewed" and design.skewness:
        shape = 4 / design.skewness**2
        scores[0] = np.sign(design.skewness) * (rng.gamma(shape, size=richness) - shape) / np.sqrt(shape)
    occurrence = scores[0]
    detection = truth["rho"] * occurrence + np.sqrt(1 - truth["rho"] ** 2) * scores[1]
    return (
        expit(truth["mu_detection"] + truth["sd_detection"] * detection),
        expit(truth["mu_occurrence"] + truth["sd_occurrence"] * occurrence),
    )


def plan_visits(
    design: OccupancyDesign, pilot: Arrays | None, richness: int, per_species: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The visits to each site, and to each species and site. A list of visits repeats over the sites."""
    sites = design.sites or (len(pilot["effort"]) if pilot else 0)
    if pilot is None or design.visits is not None:
        effort = np.resize(np.array(design.visits), sites)
    else:
        have = len(pilot["effort"])
        chosen = np.concatenate([np.tile(np.arange(have), sites // have), rng.permutation(have)[: sites % have]])
        effort = pilot["effort"][chosen]
        if per_species:
            return effort, pilot["visits"][np.arange(richness) % len(pilot["visits"])][:, chosen]
    return effort, np.tile(effort, (richness, 1))


def survey(p: np.ndarray, psi: np.ndarray, visits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    present = rng.random(visits.shape) < psi[:, None]
    return rng.binomial(visits * present, p[:, None])
