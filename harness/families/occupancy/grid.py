"""Trapezoid grids over (logit detection, logit occurrence), shared by all species and by similar draws.

A draw is (mu_detection, mu_occurrence, sd_detection, sd_occurrence, rho). Nodes lie closer where a
species' likelihood can be sharp, near logit 0, and never further apart than the community's
conditional sd. `trials` holds the most Bernoulli trials behind each axis.
"""

import math

import numpy as np

from harness.toolkit.jit import inline_kernel, kernel

_SPACING = 1.3
_TABLE_COST = 20.0  # tabulating the species on a grid costs about as much as this many draws


@kernel
def regular(theta: np.ndarray) -> np.ndarray:
    """Draws moved just inside the range where a grid of bounded size resolves them."""
    draws = theta.copy()
    for draw in range(len(draws)):
        draws[draw, 2], draws[draw, 3] = max(draws[draw, 2], 1e-6), max(draws[draw, 3], 1e-6)
        draws[draw, 4] = min(max(draws[draw, 4], -0.99999), 0.99999)
    return draws


@inline_kernel
def _position(x: float, scale: float, trials: float) -> float:
    """The number of nodes between 0 and x: the integral of `_density`."""
    bends = 2 * math.sqrt(trials) * math.atan(math.tanh(x / 4)) + 11.2 * math.atan(math.tanh(x / 16))
    return (1.1 * x / scale + bends) / _SPACING


@inline_kernel
def _density(x: float, scale: float, trials: float) -> float:
    return (1.1 / scale + math.sqrt(trials) / 2 / math.cosh(x / 2) + 0.7 / math.cosh(x / 8)) / _SPACING


@kernel
def _axis(low: float, high: float, scale: float, trials: float, offset: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes that cover low to high, shifted by `offset` of a step, and the log of their widths."""
    middle = _position((low + high) / 2, scale, trials) + offset
    first = math.floor(_position(low, scale, trials) - middle)
    count = math.ceil(_position(high, scale, trials) - middle) - first + 1
    nodes, log_widths = np.empty(count), np.empty(count)
    x = low
    below = low - _SPACING * scale
    for i in range(count):
        above = x + _SPACING * scale
        for attempt in range(200):
            miss = _position(x, scale, trials) - (middle + first + i)
            if abs(miss) < 1e-8:
                break
            below, above = (below, x) if miss > 0 else (x, above)
            newton = x - miss / _density(x, scale, trials)
            x = newton if below < newton < above and attempt % 8 != 7 else (below + above) / 2
        nodes[i], log_widths[i] = x, -math.log(_density(x, scale, trials))
        below = x
    return nodes, log_widths


@kernel
def _needs(theta: np.ndarray, radius: float) -> np.ndarray:
    """Per draw and axis: -low, high and -log scale. A group needs the largest of each."""
    needs = np.empty((len(theta), 6))
    for draw in range(len(theta)):
        for axis in range(2):
            mean, sd = theta[draw, axis], theta[draw, 2 + axis]
            needs[draw, 3 * axis] = radius * sd - mean
            needs[draw, 3 * axis + 1] = radius * sd + mean
            needs[draw, 3 * axis + 2] = -math.log(sd * math.sqrt(1 - theta[draw, 4] ** 2))
    return needs


@kernel
def _cost(need: np.ndarray, members: int, trials: np.ndarray) -> float:
    cost = members + _TABLE_COST
    for axis in range(2):
        low, high, scale = -need[3 * axis], need[3 * axis + 1], math.exp(-need[3 * axis + 2])
        cost *= _position(high, scale, trials[axis]) - _position(low, scale, trials[axis]) + 2
    return cost


@kernel
def _largest(needs: np.ndarray, members: np.ndarray, feature: int, cut: float) -> tuple[np.ndarray, int]:
    """The needs of the members at or under the cut and of those over it, and how many are over."""
    sides, over = np.full((2, 6), -np.inf), 0
    for member in members:
        side = int(needs[member, feature] > cut)
        over += side
        for column in range(6):
            sides[side, column] = max(sides[side, column], needs[member, column])
    return sides, over


@kernel
def group_draws(theta: np.ndarray, radius: float, trials: np.ndarray) -> list[np.ndarray]:
    """Split the draws for as long as two grids cost less than one."""
    needs = _needs(theta, radius)
    pending, groups = [np.arange(len(theta))], []
    while pending:
        members = pending.pop()
        whole = _largest(needs, members, 0, np.inf)[0][0]
        best, best_feature, best_cut = _cost(whole, len(members), trials), -1, 0.0
        for feature in range(6 if len(members) > 1 else 0):
            mean = 0.0
            for member in members:
                mean += needs[member, feature] / len(members)
            for share in (0.0, 0.3):
                cut = mean + share * (whole[feature] - mean)
                sides, over = _largest(needs, members, feature, cut)
                if 0 < over < len(members):
                    cost = _cost(sides[0], len(members) - over, trials) + _cost(sides[1], over, trials)
                    if cost < best:
                        best, best_feature, best_cut = cost, feature, cut
        if best_feature < 0:
            groups.append(members)
        else:
            is_over = needs[members, best_feature] > best_cut
            pending.append(members[is_over])
            pending.append(members[~is_over])
    return groups


@kernel
def lay_grid(theta: np.ndarray, radius: float, trials: np.ndarray, offsets: np.ndarray) -> tuple:
    """The nodes within `radius` sds of any of the draws.

    Returns the two axes, the log of their widths, each node's index on both, and the number of
    nodes on the rim, which come first.
    """
    need = _largest(_needs(theta, radius), np.arange(len(theta)), 0, np.inf)[0][0]
    a, a_widths = _axis(-need[0], need[1], math.exp(-need[2]), trials[0], offsets[0])
    b, b_widths = _axis(-need[3], need[4], math.exp(-need[5]), trials[1], offsets[1])
    lows, highs = np.full(len(a), np.inf), np.full(len(a), -np.inf)
    for draw in range(len(theta)):
        mean_a, mean_b, sd_a, sd_b, rho = theta[draw]
        for i in range(len(a)):
            u = (a[i] - mean_a) / sd_a
            if u * u < radius * radius:
                half = math.sqrt((radius * radius - u * u) * (1 - rho * rho))
                lows[i] = min(lows[i], mean_b + sd_b * (rho * u - half))
                highs[i] = max(highs[i], mean_b + sd_b * (rho * u + half))
    starts, stops = (np.zeros(len(a) + 2, np.int64), np.zeros(len(a) + 2, np.int64))  # with an empty row each end
    for i in range(len(a)):
        if lows[i] <= highs[i]:
            starts[i + 1], stops[i + 1] = np.searchsorted(b, lows[i]), np.searchsorted(b, highs[i])
    index = np.empty((2, (stops - starts).sum()), np.int64)
    rim, inner = 0, index.shape[1]
    for i in range(1, len(a) + 1):
        first = max(starts[i - 1], starts[i] + 1, starts[i + 1])
        last = min(stops[i - 1], stops[i] - 1, stops[i + 1])
        for j in range(starts[i], stops[i]):
            if first <= j < last:
                inner -= 1
                index[0, inner], index[1, inner] = i - 1, j
            else:
                index[0, rim], index[1, rim] = i - 1, j
                rim += 1
    return a, b, a_widths, b_widths, index, rim
