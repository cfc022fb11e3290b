"""From ranks to a verdict in words."""

from functools import cache

import numpy as np
from scipy.special import bdtr, bdtrc, ndtr, ndtri

from harness.scoring.scores import Scores
from harness.scoring.uniformity import BINS, CUTS, band

_SCORES = ndtri((np.arange(BINS) + 0.5) / BINS)
_POWER = 0.8


def why_untestable(scores: Scores) -> str:
    """Measures over the replicates where a quantity happens to be a number would be biased, so there are none."""
    lost = int(np.isnan(scores["elements"]).sum())
    return f"not testable: it is NaN or infinite in {lost:,} of {len(scores['elements']):,} replicates" if lost else ""


def is_ranked(scores: Scores) -> bool:
    """Not so where draws and truth always agree, as on a correlation's diagonal: its ranks would be of rounding."""
    is_constant = (scores["squared_error"] + scores["variance"] <= (1e-12 * scores["truth"]) ** 2).all()
    return bool(np.isfinite(scores["rank"]).all() and not is_constant)


def holm(p_values: np.ndarray) -> np.ndarray:
    """P-values adjusted so that the chance of any false rejection is bounded, whatever their dependence."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def normal_scores(ranks: np.ndarray) -> np.ndarray:
    return _SCORES[ranks[np.isfinite(ranks)].astype(int)]


def reading(ranks: np.ndarray) -> str:
    """How a posterior whose ranks are not uniform is wrong, sized as if it were normal."""
    scores = normal_scores(ranks)
    shift, spread = -scores.mean(), max(scores.std() / _SCORES.std(), 1e-3)
    evidence = np.sqrt(len(scores)) * np.array([abs(shift), np.sqrt(2) * abs(np.log(spread))])
    if abs(shift) > 1.8:
        return f"biased {'high' if shift > 0 else 'low'} by 2 posterior sd or more"
    roughly = "about" if spread < 1.6 else "at least"  # ranks stop at their ends, so understate a gross fault
    faults = [
        f"biased {'high' if shift > 0 else 'low'} by about {abs(shift):.2f} posterior sd",
        f"too {'narrow' if spread > 1 else 'wide'} by {roughly} {abs(1 / spread - 1):.0%}",
    ]
    named = [faults[i] for i in np.argsort(-evidence) if evidence[i] > max(2.5, evidence.max() / 2)]
    return " and ".join(named) or "wrong in shape, though right in centre and width"


@cache
def detectable(total: int, level: float) -> tuple[float, float]:
    """The smallest shift, in posterior sds, and the smallest narrowing, as a share of the width, that
    the test catches at least 80% of the time. NaN where no fault would do."""
    lower, upper = (np.rint(limit * total).astype(int) for limit in band(total, level))
    # The truth is below cut k when it is below the kth draw, so average over where that draw falls.
    points = np.linspace(-6, 6, 601)
    order = np.arange(1, BINS)[:, None]
    weights = ndtr(points) ** (order - 1) * ndtr(-points) ** (BINS - 1 - order) * np.exp(-(points**2) / 2)
    weights /= weights.sum(axis=1, keepdims=True)

    def smallest(shift: float, narrowing: float) -> float:
        low, high = 0.0, 1.0
        for _ in range(14):
            size = (low + high) / 2
            shares = (weights @ ndtr(points * (1 - narrowing * size) + shift * size)).clip(0, 1)
            at_one_cut = np.where(lower > 0, bdtr(lower - 1, total, shares), 0) + bdtrc(upper, total, shares)
            low, high = (low, size) if at_one_cut.max() >= _POWER else (size, high)
        return high * (shift + narrowing) if high < 1 else np.nan

    return smallest(4.0, 0.0), smallest(0.0, 1.0)


@cache
def replicates_needed(level: float) -> int:
    """Enough to catch a gross fault: a posterior shifted by one sd, or half as wide as it should be."""
    for count in range(20, 1000, 10):
        shift, narrowing = detectable(count, level)
        if shift <= 1 and narrowing <= 0.5:
            break
    return count


def coverage_curve(ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nominal level of each central interval, and how often it held the truth."""
    outer = np.minimum(ranks, BINS - 1 - ranks).astype(int)
    held = 1 - np.bincount(outer, minlength=BINS // 2).cumsum() / len(ranks)
    return 1 - 2 * CUTS[: BINS // 2], held
