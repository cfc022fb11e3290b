"""Kernels for the likelihood of a pair's detections, over the four states that a site can be in.

Every array has the pairs on its last axis, and the loops over them have no calls or branches, so they vectorise.
"""

import math

import numpy as np
from scipy.special import xlog1py, xlogy

from harness.core.records import Arrays
from harness.families.syntopy.fisher import LOG_ODDS_LIMIT
from harness.toolkit.jit import inline_kernel, kernel, multiply_add, vector_exp

_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inline_kernel
def vector_log(x: float) -> float:
    """log(x) to 1e-15, in a form that vectorises. At 0 it is -709, so a count of 0 cancels it."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (power << 52)).view(np.float64)
    ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
    for coefficient in _ATANH_SERIES:
        series = multiply_add(series, ratio * ratio, coefficient)
    return series * ratio + np.int32(power) * 0.6931471805599453


@inline_kernel
def four_states(a: float, not_a: float, b: float, not_b: float, log_odds: float) -> tuple[float, float, float, float]:
    """The chances of both species, only the first, only the second and neither, by Plackett's formula.

    The quadratic is solved for the smallest of them, in a form with no difference of near equals at any log odds.
    """
    swap = log_odds > 0
    b, not_b = (not_b if swap else b), (b if swap else not_b)
    odds, gap = vector_exp(-min(abs(log_odds), LOG_ODDS_LIMIT)), not_a - b
    root = math.sqrt(gap * gap + odds * (2 * (a * not_a + b * not_b) + odds * (a - b) * (a - b)))
    u, v = (a if gap > 0 else not_b), (b if gap > 0 else not_a)
    least = 2 * odds * u * v / (abs(gap) + odds * (u + v) + root)
    both, first, second, neither = least + max(-gap, 0.0), u - least, v - least, least + max(gap, 0.0)
    return (
        (first if swap else both),
        (both if swap else first),
        (neither if swap else second),
        (second if swap else neither),
    )


@kernel
def add_sites(groups: np.ndarray, chances: np.ndarray, log_odds: np.ndarray, total: np.ndarray) -> None:
    """Add each pair's log-likelihood, but for the visits to sites where the species was detected.

    `chances` holds, for each species, psi, 1 - psi and log(1 - p).
    """
    for group in range(len(groups)):
        for i in range(len(total)):
            both, first, second, neither = four_states(
                chances[0, 0, i], chances[0, 1, i], chances[1, 0, i], chances[1, 1, i], log_odds[i]
            )
            miss_first = vector_exp(groups[group, 0, i] * chances[0, 2, i])
            miss_second = vector_exp(groups[group, 1, i] * chances[1, 2, i])
            first += both * miss_second
            neither += first * miss_first + second * miss_second
            second += both * miss_first
            total[i] += (
                groups[group, 2, i] * vector_log(both)
                + groups[group, 3, i] * vector_log(first)
                + groups[group, 4, i] * vector_log(second)
                + groups[group, 5, i] * vector_log(neither)
            )


@kernel
def detected_log_odds(chances: np.ndarray, visits: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """The log odds of each pair's table of what is detected. `chances` has the rows psi_1, psi_2, p_1 and p_2."""
    seen = np.empty(len(log_odds))
    for i in range(len(seen)):
        a, b = chances[0, i], chances[1, i]
        found_a, found_b = 1 - (1 - chances[2, i]) ** visits[i, 0], 1 - (1 - chances[3, i]) ** visits[i, 1]
        both = four_states(a, 1 - a, b, 1 - b, log_odds[i])[0] * found_a * found_b
        first, second = a * found_a - both, b * found_b - both
        seen[i] = math.log(max(both * (1 - both - first - second), 1e-99) / max(first * second, 1e-99))
    return seen


def site_groups(dataset: Arrays) -> np.ndarray:
    """(group, column, pair), whose columns are the two species' visits and the four cells."""
    return np.array(np.concatenate([dataset["visits"], dataset["cells"]], axis=2).transpose(1, 2, 0), float, order="C")


def hits_and_misses(dataset: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """(species, pair): the visits with and without a detection, at the sites where the species was detected."""
    cells, hits = dataset["cells"], dataset["detections"].T
    return hits, ((cells[..., :1] + cells[..., 1:3]) * dataset["visits"]).sum(axis=1).T - hits


def log_likelihood(dataset: Arrays, psi: np.ndarray, p: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """The log chance of each pair's detection histories, by (draw, pair). psi and p are (draw, species, pair)."""
    groups, (hits, misses) = site_groups(dataset), hits_and_misses(dataset)
    total = np.ascontiguousarray((xlogy(hits, p) + xlog1py(misses, -p)).sum(axis=1))
    chances = np.stack([psi, 1 - psi, np.log(np.maximum(1 - p, 1e-300))], axis=2)
    for draw, own in enumerate(np.ascontiguousarray(log_odds)):
        add_sites(groups, np.ascontiguousarray(chances[draw]), own, total[draw])
    return total
