"""Classical estimators of richness, as fitters. Each site is one sampling unit, and its visits are pooled."""

import numpy as np
from scipy.special import ndtri

from harness.core.records import Arrays
from harness.scoring.scores import LEVELS

Estimates = dict[str, dict[str, float]]


def _incidence(data: Arrays) -> tuple[np.ndarray, np.ndarray, float]:
    """Where each species was found, at how many sites, and the small-sample factor (sites - 1) / sites."""
    found = data["counts"][:, data["effort"] > 0] > 0
    return found, found.sum(axis=1), 1 - 1 / found.shape[1]


def chao2(data: Arrays, rng: np.random.Generator) -> Estimates:
    """Chao's (1987) estimator and log-normal interval; bias-corrected if no species is at just two sites."""
    _, sites, factor = _incidence(data)
    seen, once, twice = int((sites > 0).sum()), int((sites == 1).sum()), int((sites == 2).sum())
    if twice:
        ratio = once / twice
        unseen = factor * once * ratio / 2
        variance = twice * (factor * ratio**2 / 2 + factor**2 * ratio**3 + factor**2 * ratio**4 / 4)
    else:
        unseen = factor * once * (once - 1) / 2
        variance = unseen + factor**2 * (once * (2 * once - 1) ** 2 - once**4 / max(seen + unseen, 1)) / 4
    estimate = {"estimate": seen + unseen, "se": np.sqrt(variance)}
    spread = np.sqrt(np.log1p(variance / unseen**2)) if unseen else 0.0
    for level in LEVELS:
        reach = np.exp(ndtri(0.5 + level / 200) * spread)
        estimate |= {f"lower_{level}": seen + unseen / reach, f"upper_{level}": seen + unseen * reach}
    return {"richness": estimate}


def jackknife(data: Arrays, rng: np.random.Generator) -> Estimates:
    """The first-order jackknife, with the variance of Heltshe & Forrester (1983)."""
    found, sites, factor = _incidence(data)
    only_here = found[sites == 1].sum(axis=0)
    variance = factor * ((only_here - only_here.mean()) ** 2).sum()
    return {"richness": {"estimate": (sites > 0).sum() + factor * only_here.sum(), "se": np.sqrt(variance)}}
