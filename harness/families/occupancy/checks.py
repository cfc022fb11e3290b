"""What a survey cannot tell, and where the model fails to reproduce it."""

import math

import numpy as np

from harness.core.protocols import PredictiveCheck
from harness.core.records import Advice, Arrays, Values

_CROWDED = 0.01  # the posterior share of richness in the top 2% of slots that raises the flag


def advise(slots: int | None, draws: Arrays, dataset: Arrays, is_community: bool = True) -> list[Advice]:
    advice = []
    if not (dataset["counts"] > 1).any():
        cause = "no site had a second visit" if dataset["effort"].max() < 2 else "no species was found twice at a site"
        advice.append(Advice("weakly identified", f"{cause}, so the priors alone tell detection from occurrence"))
    elif is_community and dataset["counts"].any(axis=1).sum() < 3:
        advice.append(
            Advice("weakly identified", "fewer than three species were detected, so the priors set the community")
        )
    if slots and "richness" in draws and (share := np.mean(draws["richness"] >= 0.98 * slots)) > _CROWDED:
        explanation = (
            f"{np.mean(draws['richness'] == slots):.0%} of the posterior is on richness = {slots} and {share:.0%} "
            f"within 2% of it, so richness is cut off; try model.M={50 * math.ceil(2.2 * slots / 50)}"
        )
        advice.append(Advice("presses against M", explanation))
    return advice


def _detection_dispersion(counts: np.ndarray, visits: np.ndarray) -> float:
    """How much the counts vary where a species was found, against what one p per species allows: near 1 if it fits.

    Like MacKenzie & Bailey's (2004) statistic, it compares detection histories with those expected, here in sum.
    """
    species, sites = np.nonzero((counts > 0) & (visits > 1))
    found, tried = counts[species, sites], visits[species, sites]
    places, hits = np.bincount(species), np.bincount(species, found)
    p = hits / np.bincount(species, tried).clip(min=1)
    for _ in range(30):  # EM for the p of a binomial whose zeros go unseen
        chance = 1 - (1 - p[species]) ** tried
        p = hits / np.bincount(species, tried / chance).clip(min=1)
    p = p[species]
    mean = tried * p / (1 - (1 - p) ** tried)
    variance = mean * (1 - p + tried * p - mean) * (1 - 1 / places[species])
    squares = ((found - mean) ** 2)[places[species] > 1]
    return float(squares.sum() / variance.sum()) if variance.sum() > 1e-9 else 1.0


def _statistics(dataset: Arrays, parameters: Values) -> dict[str, float]:
    counts, visits = dataset["counts"], dataset["visits"]
    found = counts > 0
    per_site = found.sum(axis=0)
    return {
        "species_detected": found.any(axis=1).sum(),
        "species_at_one_site": (found.sum(axis=1) == 1).sum(),
        "detections_per_visit_where_found": counts.sum() / max(visits[found].sum(), 1),
        "detection_dispersion": _detection_dispersion(counts, visits),
        "site_richness_dispersion": per_site.var() / max(per_site.mean(), 1e-9),
    }


def _single_statistics(dataset: Arrays, parameters: Values) -> dict[str, float]:
    shared = _statistics(dataset, parameters)
    kept = {name: shared[name] for name in ("detections_per_visit_where_found", "detection_dispersion")}
    return {"sites_with_a_detection": float((dataset["counts"] > 0).sum()), **kept}


_REMEDIES = {
    "site_richness_dispersion": "Sites differ more than the model allows; add site covariates to model.occurrence.",
    "detection_dispersion": "Detection varies between sites, which the model ignores, so it puts occurrence too low.",
}
CHECK = PredictiveCheck(_statistics, _REMEDIES)
SINGLE_CHECK = PredictiveCheck(_single_statistics, _REMEDIES)
