"""Synthetic communities and surveys. They share no code with the likelihood.

A dataset has `counts` and `visits` (species × sites) and `effort` (the visits to each site).
In `posterior_sbc` it holds two communities, and `real_species` counts the last rows, the real one's.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from harness.core.domains import NON_NEGATIVE, UNIT
from harness.core.records import Arrays, Quantity, Values
from harness.families.occupancy.covariate_design import choose_sites
from harness.families.occupancy.observe import by_site, observe
from harness.families.occupancy.schema import OccupancyCell
from harness.families.occupancy.settings import OccupancyDesign

DERIVED = {
    **dict.fromkeys(("var_detection", "var_occurrence"), Quantity(NON_NEGATIVE)),
    **dict.fromkeys(("richness", "undetected_share"), Quantity(NON_NEGATIVE, discrete=True)),
    **dict.fromkeys(("psi", "p"), Quantity(UNIT, ("species",))),
}
_BY_SPECIES = ("counts", "visits", "history", "names")


def draw_logits(
    truth: Values, richness: int, design: OccupancyDesign, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each species' logit p and logit psi. Every shape of community has the same means, sds and correlation."""
    scores = rng.standard_normal((2, richness))
    if design.community == "heavy_tailed":
        scores *= np.sqrt((design.tail_degrees - 2) / rng.chisquare(design.tail_degrees, richness))
    elif design.community == "skewed" and design.skewness:
        shape = 4 / design.skewness**2
        scores[0] = np.sign(design.skewness) * (rng.gamma(shape, size=richness) - shape) / np.sqrt(shape)
    occurrence = scores[0]
    detection = truth["rho"] * occurrence + np.sqrt(1 - truth["rho"] ** 2) * scores[1]
    return (
        truth["mu_detection"] + truth["sd_detection"] * detection,
        truth["mu_occurrence"] + truth["sd_occurrence"] * occurrence,
    )


def plan_visits(
    design: OccupancyDesign, pilot: Arrays | None, richness: int, per_species: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The visits to each site, and to each species and site. A list of visits repeats over the sites."""
    sites = design.sites or (len(pilot["effort"]) if pilot else 0)
    if pilot is None or design.visits is not None:
        effort = np.resize(np.array(design.visits), sites)
    else:
        chosen = choose_sites(len(pilot["effort"]), sites, rng)
        effort = pilot["effort"][chosen]
        if per_species:
            return effort, pilot["visits"][np.arange(richness) % len(pilot["visits"])][:, chosen]
    return effort, np.tile(effort, (richness, 1))


def survey(p: np.ndarray, psi: np.ndarray, visits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    present = rng.random(visits.shape) < psi[:, None]
    return rng.binomial(visits * present, p[:, None])


def _faulty_survey(
    logit_p: np.ndarray, psi: np.ndarray, visits: np.ndarray, design: OccupancyDesign, rng: np.random.Generator
) -> np.ndarray:
    sites = visits.shape[1]
    site = np.repeat(np.arange(sites), visits.max(axis=0, initial=0))
    looked = np.arange(len(site)) - np.searchsorted(site, site) < visits[:, site]
    psi, logit_p = np.broadcast_to(psi[:, None], visits.shape), np.broadcast_to(logit_p[:, None], looked.shape)
    return by_site(observe(psi, logit_p, site, design, rng)[1] & looked, site, sites)


def derived(values: dict[str, Any], detected: int, richness: Any) -> dict[str, Any]:
    """What follows by definition from the parameters and, if it is given, the richness."""
    sd_a, sd_b = values["sd_detection"], values["sd_occurrence"]
    covariances = {"var_detection": sd_a**2, "covariance": values["rho"] * sd_a * sd_b, "var_occurrence": sd_b**2}
    if richness is None:
        return covariances
    return covariances | {"richness": richness, "undetected_share": (richness - detected) / np.maximum(richness, 1)}


def as_seen(cell: OccupancyCell, dataset: Arrays) -> tuple[Arrays, np.ndarray]:
    """The dataset with only the species that the model is shown, and which those are."""
    shown = dataset["counts"].any(axis=1) | cell.lists_undetected
    return {name: value[shown] if name in _BY_SPECIES else value for name, value in dataset.items()}, shown


def draw_richness(cell: OccupancyCell, pilot: Arrays | None, parameters: Values, rng: np.random.Generator) -> int:
    fixed = cell.truth if cell.mode == "recovery" else {}
    if "omega" in parameters and ("omega" in fixed or "richness" not in fixed):
        return int(rng.binomial(cell.model.M or 0, parameters["omega"]))
    if "richness" in cell.truth and cell.mode != "posterior_sbc":
        return int(cell.truth["richness"])
    return len(pilot["counts"]) if pilot else 0


def community_truth(cell: OccupancyCell, parameters: Values, counts: np.ndarray) -> Values:
    """`counts` has a row for every species, seen or not."""
    truth = parameters | derived(parameters, int(counts.any(axis=1).sum()), len(counts))
    if cell.mode == "recovery" and "richness" in cell.truth and "omega" not in cell.truth:
        truth.pop("omega", None)
    return truth


def simulate(
    cell: OccupancyCell, pilot: Arrays | None, parameters: Values, rng: np.random.Generator
) -> tuple[Arrays, Values]:
    design, richness = cell.design, draw_richness(cell, pilot, parameters, rng)
    logit_p, logit_psi = draw_logits(parameters, richness, design, rng)
    p, psi = expit(logit_p), expit(logit_psi)
    effort, visits = plan_visits(design, pilot, richness, not cell.model.M, rng)
    counts = _faulty_survey(logit_p, psi, visits, design, rng) if design.has_faults else survey(p, psi, visits, rng)
    dataset, shown = as_seen(cell, {"counts": counts, "visits": visits, "effort": effort})
    return dataset, community_truth(cell, parameters, counts) | {"p": p[shown], "psi": psi[shown]}


def facts(dataset: Arrays, truth: Values) -> dict[str, float]:
    share = {"undetected_share": float(truth["undetected_share"])} if "undetected_share" in truth else {}
    return {"species_detected": float(dataset["counts"].any(axis=1).sum()), **share}


def keeps(cell: OccupancyCell, dataset: Arrays) -> bool:
    least = cell.design.min_detected
    if least is None:
        # Under the default prior, 99.4% of communities are empty and would test nothing.
        least = int(cell.mode == "sbc" and cell.model.M is not None)
    return bool(dataset["counts"].any(axis=1).sum() >= least)


def join(real: Arrays, simulated: Arrays) -> Arrays:
    joined = {name: np.concatenate([simulated[name], real[name]]) for name in _BY_SPECIES if name in simulated}
    return simulated | joined | {"real_species": np.array(len(real["counts"]))}
