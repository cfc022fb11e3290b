"""ArviZ's bulk ESS, tail ESS and rank R-hat (Vehtari et al. 2021), for hundreds of parameters in milliseconds."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from harness.toolkit.jit import kernel
from harness.toolkit.lanes import dot

TAILS = (0.11, 0.89)  # the quantiles that `arviz.ess(method="tail")` takes by default
_NUMBERS_AT_ONCE = 1 << 18


class Convergence(NamedTuple):
    """One value per element. R-hat is NaN for an element that never moved."""

    bulk_ess: np.ndarray
    tail_ess: np.ndarray
    r_hat: np.ndarray


@kernel
def _centre(series: np.ndarray, halves: int) -> tuple[float, float]:
    """Take each half chain's mean from it. Gives the variance within them, and that of their means."""
    length, means = len(series) // halves, np.empty(halves)
    for half in range(halves):
        part = series[half * length : (half + 1) * length]
        means[half] = mean = part.mean()
        for i in range(length):
            part[i] -= mean
    return dot(series, 0, series, 0, len(series)) / (halves * (length - 1)), means.var() * halves / (halves - 1)


@kernel
def _correlation(series: np.ndarray, halves: int, lag: int, within: float, pooled: float) -> float:
    length, product = len(series) // halves, 0.0
    for half in range(halves):
        product += dot(series, half * length, series, half * length + lag, length - lag)
    return 1 - (within - product / len(series)) / pooled


@kernel
def _ess(series: np.ndarray, halves: int, within: float, between: float) -> float:
    """Geyer's initial monotone sequence, which needs only the first few lags of a centred series."""
    length = len(series) // halves
    pooled = within * (length - 1) / length + between
    if pooled == 0:
        return len(series)
    even, odd = 1.0, _correlation(series, halves, 1, within, pooled)
    lag, time, least = 1, -1.0, np.inf
    while lag < length - 3 and even + odd > 0:
        least = min(least, even + odd)
        time += 2 * least
        even = _correlation(series, halves, lag + 1, within, pooled)
        odd = _correlation(series, halves, lag + 2, within, pooled)
        lag += 2
    if even > 0 or even + odd >= 0:
        time += even
    return len(series) / max(time, 1 / np.log10(len(series)))


@kernel
def _score(ordered: np.ndarray, order: np.ndarray, scores: np.ndarray, series: np.ndarray) -> None:
    """Give each draw the normal score of its rank. Ties share their mean rank."""
    first = 0
    while first < len(order):
        last = first
        while last + 1 < len(order) and ordered[last + 1] == ordered[first]:
            last += 1
        for place in range(first, last + 1):
            series[np.uint64(order[place])] = scores[first + last]
        first = last + 1


@kernel
def _diagnose(draws: np.ndarray, orders: np.ndarray, halves: int, scores: np.ndarray) -> np.ndarray:
    count = draws.shape[1]
    length, found = count // halves, np.empty((3, len(draws)))
    series, ordered, distances, by_distance = np.empty(count), np.empty(count), np.empty(count), orders[0].copy()
    for element in range(len(draws)):
        values, order = draws[element], orders[element]
        for place in range(count):
            ordered[place] = values[np.uint64(order[place])]
        _score(ordered, order, scores, series)
        within, between = _centre(series, halves)
        found[0, element], ratio = _ess(series, halves, within, between), between / within

        found[1, element] = np.inf
        for tail in TAILS:
            edge = ordered[int(tail * (count - 1))]
            for place in range(count):
                series[place] = values[place] <= edge
            within, between = _centre(series, halves)
            found[1, element] = min(found[1, element], _ess(series, halves, within, between))

        # Walking out from the median sorts the draws by their distance from it.
        below, above = count // 2 - 1, count // 2
        median = (ordered[below] + ordered[above]) / 2
        for place in range(count):
            down = above == count or (below >= 0 and median - ordered[below] <= ordered[above] - median)
            nearest = below if down else above
            distances[place], by_distance[place] = abs(ordered[nearest] - median), order[nearest]
            below, above = below - down, above + (not down)
        _score(distances, by_distance, scores, series)
        within, between = _centre(series, halves)
        if distances[0] != distances[-1]:
            ratio = max(ratio, between / within)
        found[2, element] = np.sqrt(ratio + (length - 1) / length) if ordered[0] != ordered[-1] else np.nan
    return found


@lru_cache(maxsize=8)
def _scores(count: int) -> np.ndarray:
    """The normal score of each whole and half rank."""
    return ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def convergence(draws: np.ndarray) -> Convergence:
    """Of draws shaped (chain, draw, element)."""
    chains, length, elements = draws.shape
    if length % 2:
        draws = np.delete(draws, length // 2, axis=1)
    pooled, found = draws.reshape(-1, elements), []
    step = max(_NUMBERS_AT_ONCE // len(pooled), 1)
    for first in range(0, elements, step):
        rows = np.array(pooled[:, first : first + step].T, float, order="C")
        found.append(_diagnose(rows, rows.argsort(axis=1), 2 * chains, _scores(len(pooled))))
    return Convergence(*np.concatenate(found, axis=1))
