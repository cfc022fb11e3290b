"""The gamma test of rank uniformity (Säilynoja, Bürkner & Vehtari 2022), with its exact null distribution.

Under uniformity the number of ranks below each cut is binomial. Gamma is the smallest two-sided
binomial tail over all cuts.
"""

from functools import cache

import numpy as np
from scipy.special import bdtr, bdtrc, gammaln, xlogy

from harness.scoring.scores import RANK_DRAWS

BINS = RANK_DRAWS + 1
CUTS = np.arange(1, BINS) / BINS


def counts_below(ranks: np.ndarray) -> np.ndarray:
    return np.bincount(ranks.astype(int), minlength=BINS).cumsum()[:-1]


def _lower_tail(counts: np.ndarray, total: int) -> np.ndarray:
    return bdtr(counts, total, CUTS)


def _upper_tail(counts: np.ndarray, total: int) -> np.ndarray:
    return bdtrc(counts - 1, total, CUTS)


def gamma(ranks: np.ndarray, missing: int = 0) -> float:
    """At each cut, any `missing` ranks are put on whichever side is kinder to uniformity."""
    counts, total = counts_below(ranks), len(ranks) + missing
    return 2 * float(np.minimum(_lower_tail(counts + missing, total), _upper_tail(counts, total)).min())


def _limits(total: int, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """At each cut, the least and the greatest count whose tails are above the threshold."""
    low, high = np.full(len(CUTS), -1), np.full(len(CUTS), total)
    while (high - low > 1).any():
        middle = np.maximum((low + high) // 2, 0)
        inside = 2 * _lower_tail(middle, total) > threshold * (1 + 1e-9)
        low, high = np.where(inside, low, middle), np.where(inside, middle, high)
    return high, total - high[::-1]


def _poisson(counts: np.ndarray | int, mean: float) -> np.ndarray:
    return np.exp(xlogy(counts, mean) - mean - gammaln(counts + 1))


def _chance_outside(total: int, lower: np.ndarray, upper: np.ndarray) -> float:
    """The chance that uniform ranks leave the limits.

    Bin counts are independent Poisson given their total, so the paths still inside advance by one
    convolution per cut. Summing those that leave, not those that stay, keeps the far tail accurate.
    """
    mean = total / BINS
    reach = 38 * np.sqrt(mean) + 150
    jumps = np.arange(max(0, int(mean - reach)), min(total, int(mean + reach)) + 1)
    step = _poisson(jumps, mean)
    paths, first, outside = np.ones(1), 0, 0.0
    for cut in range(len(CUTS)):
        first += jumps[0]
        paths = np.convolve(paths, step)[: total - first + 1]
        counts = first + np.arange(len(paths))
        leaving = (counts < lower[cut]) | (counts > upper[cut])
        outside += paths[leaving] @ _poisson(total - counts[leaving], mean * (BINS - 1 - cut))
        if leaving.all():
            break
        paths, first = paths[~leaving], counts[~leaving][0]
    return min(float(outside / _poisson(total, total)), 1.0)


@cache
def gamma_p_value(total: int, observed: float) -> float:
    if observed >= 1:
        return 1.0
    if observed < 1e-200:
        return observed * len(CUTS)  # the union bound, where the recursion would underflow
    return _chance_outside(total, *_limits(total, observed))


def rank_p_value(ranks: np.ndarray, missing: int = 0) -> float:
    ranks = ranks[np.isfinite(ranks)]
    return gamma_p_value(len(ranks) + missing, gamma(ranks, missing)) if len(ranks) else np.nan


@cache
def band(total: int, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Limits of the ranks' ECDF at `CUTS` that it leaves exactly when the p-value is at most `level`."""
    low, high = level / len(CUTS), min(2 * level, 1.0)
    for _ in range(14):
        middle = np.sqrt(low * high)
        low, high = (middle, high) if gamma_p_value(total, middle) <= level else (low, middle)
    lower, upper = _limits(total, low)
    return lower / total, upper / total
