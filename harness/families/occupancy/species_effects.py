"""Kernels that integrate the species effects out of the likelihood, and draw them back.

A row of `statistics` describes one kind of detection history: the sites with a detection, the visits
to those sites with and without one, then the sites with none, for each distinct number of visits.
"""

import math

import numpy as np

from harness.families.occupancy.grid import group_draws, lay_grid, regular
from harness.toolkit.jit import inline_kernel, kernel, vector_exp

_RADII = (6.0, 12.0, 24.0)  # in sds; the next is tried while an outlying species has mass on the rim
_RIM_SHARE = 2e-3
_NODE_BLOCK = 256
_DRAW_BLOCK = 192


@inline_kernel
def _log_logistic(x: float) -> float:
    return min(x, 0.0) - math.log1p(math.exp(-abs(x)))


@kernel
def _trials(statistics: np.ndarray, visits: np.ndarray) -> np.ndarray:
    trials = np.ones(2)
    for row in statistics:
        trials[0] = max(trials[0], row[1] + row[2] + (row[3:] * visits).sum())
        trials[1] = max(trials[1], row[0] + row[3:].sum())
    return trials


@kernel
def _tabulate(grid: tuple, visits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per node: (a, b, log area), and the terms that `statistics` multiplies to give a log-likelihood."""
    a, b, a_widths, b_widths, index, _ = grid
    by_a, by_b = np.empty((2 + 2 * len(visits), len(a))), np.empty((3, len(b)))
    for i in range(len(a)):
        by_a[0, i], by_a[1, i] = _log_logistic(a[i]), _log_logistic(-a[i])
        for k in range(len(visits)):
            by_a[2 + 2 * k, i] = -math.expm1(visits[k] * by_a[1, i])
            by_a[3 + 2 * k, i] = math.exp(visits[k] * by_a[1, i])
    for j in range(len(b)):
        by_b[0, j] = _log_logistic(b[j])
        by_b[1, j], by_b[2, j] = math.exp(by_b[0, j]), math.exp(_log_logistic(-b[j]))
    nodes, terms = np.empty((3, index.shape[1])), np.empty((3 + len(visits), index.shape[1]))
    for node in range(index.shape[1]):
        i, j = index[0, node], index[1, node]
        nodes[0, node], nodes[1, node], nodes[2, node] = a[i], b[j], a_widths[i] + b_widths[j]
        terms[0, node], terms[1, node], terms[2, node] = by_b[0, j], by_a[0, i], by_a[1, i]
        for k in range(len(visits)):
            seen = by_b[1, j] * by_a[2 + 2 * k, i]
            if seen < 1e-5:
                terms[3 + k, node] = -seen * (1 + seen / 2)
            else:
                terms[3 + k, node] = math.log(max(by_b[2, j] + by_b[1, j] * by_a[3 + 2 * k, i], 1e-300))
    return nodes, terms


@inline_kernel
def _log_mass(statistics: np.ndarray, kind: int, nodes: np.ndarray, terms: np.ndarray, out: np.ndarray) -> float:
    """One history's log-likelihood times area at each node. Returns the largest, to within 1."""
    sites, hits, misses = statistics[kind, 0], statistics[kind, 1], statistics[kind, 2]
    for node in range(nodes.shape[1]):
        out[node] = nodes[2, node] + sites * terms[0, node] + hits * terms[1, node] + misses * terms[2, node]
    for k in range(3, statistics.shape[1]):
        empty = statistics[kind, k]
        if empty:
            for node in range(nodes.shape[1]):
                out[node] += empty * terms[k, node]
    top = np.int32(-2e9)
    for node in range(nodes.shape[1]):
        top = max(top, np.int32(max(out[node], -2e9)))  # an integer maximum vectorises
    return float(top)


@inline_kernel
def _weigh(theta: np.ndarray, draw: int, nodes: np.ndarray, out: np.ndarray, row: int) -> None:
    """One draw's normal density at each node, without its constant."""
    mean_a, mean_b, rho = theta[draw, 0], theta[draw, 1], theta[draw, 4]
    per_a, per_b, tight = 1 / theta[draw, 2], 1 / theta[draw, 3], -0.5 / (1 - rho * rho)
    for node in range(nodes.shape[1]):
        u = (nodes[0, node] - mean_a) * per_a
        residual = (nodes[1, node] - mean_b) * per_b - rho * u
        out[row, node] = vector_exp(tight * residual * residual - 0.5 * u * u)


@inline_kernel
def _weigh_scores(theta: np.ndarray, draw: int, nodes: np.ndarray, out: np.ndarray, row: int) -> None:
    """The density in out[row] times the slope of its log in each parameter, into the next five rows."""
    mean_a, mean_b, rho = theta[draw, 0], theta[draw, 1], theta[draw, 4]
    per_a, per_b, tight = 1 / theta[draw, 2], 1 / theta[draw, 3], 1 / (1 - rho * rho)
    for node in range(nodes.shape[1]):
        u, v = (nodes[0, node] - mean_a) * per_a, (nodes[1, node] - mean_b) * per_b
        pull_a, pull_b, weight = tight * (u - rho * v), tight * (v - rho * u), out[row, node]
        out[row + 1, node] = weight * pull_a * per_a
        out[row + 2, node] = weight * pull_b * per_b
        out[row + 3, node] = weight * (pull_a * u - 1) * per_a
        out[row + 4, node] = weight * (pull_b * v - 1) * per_b
        out[row + 5, node] = weight * (pull_a * pull_b + tight * rho)


@kernel
def _integrate(theta: np.ndarray, grid: tuple, data: tuple, gradient: bool) -> tuple:
    """Per draw and history, the integral (and its slopes) over the grid and over its rim, and a log scale.

    The last history is "any detection", integrated directly since its error is multiplied by M - n.
    """
    statistics, _, visits, effort = data
    all_nodes, all_terms = _tabulate(grid, visits)
    kinds, width, rim = len(statistics), 6 if gradient else 1, grid[5]
    sums = np.zeros((len(theta) * width, kinds + 1))
    on_rim = sums.copy()
    scales = np.full(kinds + 1, -np.inf)
    log_mass = np.empty(_NODE_BLOCK)
    table_space = np.empty((kinds + 1) * _NODE_BLOCK)
    weight_space = np.empty(min(len(theta), _DRAW_BLOCK) * width * _NODE_BLOCK)
    start = 0
    while start < all_nodes.shape[1]:
        stop = min(start + _NODE_BLOCK, rim if start < rim else all_nodes.shape[1])
        size = stop - start
        nodes, terms = all_nodes[:, start:stop].copy(), all_terms[:, start:stop].copy()
        table = table_space[: (kinds + 1) * size].reshape(kinds + 1, size)
        for kind in range(kinds + 1):
            if kind < kinds:
                top = _log_mass(statistics, kind, nodes, terms, log_mass)
            else:
                log_mass[:size] = nodes[2]
                top = nodes[2].max()
            if top > scales[kind]:
                # The headroom makes rescaling rare.
                shrink, scales[kind] = vector_exp(scales[kind] - top - 20), top + 20
                for row in range(len(sums)):
                    sums[row, kind] *= shrink
                    on_rim[row, kind] *= shrink
            scale = scales[kind]
            for node in range(size):
                table[kind, node] = vector_exp(log_mass[node] - scale)
        for node in range(size if effort.any() else 0):
            log_unseen = 0.0
            for k in range(len(effort)):
                log_unseen += effort[k] * terms[3 + k, node]
            table[kinds, node] *= max(-math.expm1(log_unseen), 1e-100)
        for first in range(0, len(theta), _DRAW_BLOCK):
            count = min(_DRAW_BLOCK, len(theta) - first)
            weights = weight_space[: count * width * size].reshape(count * width, size)
            for draw in range(count):
                _weigh(theta, first + draw, nodes, weights, draw * width)
                if gradient:
                    _weigh_scores(theta, first + draw, nodes, weights, draw * width)
            part = np.dot(weights, table.T)
            target = on_rim[first * width :] if start < rim else sums[first * width :]
            for row in range(len(part)):
                for kind in range(kinds + 1):
                    target[row, kind] += part[row, kind]
        start = stop
    return sums + on_rim, on_rim, scales


@kernel
def _evaluate(theta: np.ndarray, data: tuple, gradient: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`community_log_likelihood`, and the radius that each draw needed."""
    statistics, copies, visits, _ = data
    value, jacobian = np.full((len(theta), 2), -np.inf), np.zeros((len(theta), 2, 5))
    radii = np.zeros(len(theta))
    trials, kinds, width = _trials(statistics, visits), len(statistics), 6 if gradient else 1
    pending = np.nonzero(np.abs(theta).sum(axis=1) < 1e6)[0]
    for radius in _RADII:
        if len(pending) == 0:
            break
        again = np.zeros(len(theta), np.bool_)
        for members in group_draws(theta[pending], radius, trials):
            draws = pending[members]
            group = theta[draws]
            sums, on_rim, scales = _integrate(group, lay_grid(group, radius, trials, np.zeros(2)), data, gradient)
            for i, draw in enumerate(draws):
                constant = math.log(2 * math.pi * group[i, 2] * group[i, 3] * math.sqrt(1 - group[i, 4] ** 2))
                value[draw], jacobian[draw], radii[draw] = 0.0, 0.0, radius
                rim_share = 0.0
                for kind in range(kinds + 1):
                    output, times = (0, copies[kind]) if kind < kinds else (1, 1.0)
                    mass = sums[i * width, kind] + 1e-300
                    value[draw, output] += times * (math.log(mass) + scales[kind] - constant)
                    rim_share += times * (on_rim[i * width, kind] + 1e-300) / mass
                    for parameter in range(width - 1):
                        jacobian[draw, output, parameter] += times * sums[i * width + 1 + parameter, kind] / mass
                value[draw, 1] = min(value[draw, 1], -1e-15)
                again[draw] = rim_share > _RIM_SHARE
        pending = np.nonzero(again)[0]
    return value, jacobian, radii


@kernel
def community_log_likelihood(theta: np.ndarray, data: tuple, gradient: bool) -> tuple[np.ndarray, np.ndarray]:
    """Per draw: the log-likelihood of the listed species, and the log chance of detecting a species at all.

    `data` is (statistics, species per history, the distinct numbers of visits, sites with each number).
    With no sites in the last, the second output is skipped and means nothing.
    """
    value, jacobian, _ = _evaluate(regular(theta), data, gradient)
    return value, jacobian


@kernel
def _draw_on_grid(
    theta: np.ndarray,
    grid: tuple,
    statistics: np.ndarray,
    visits: np.ndarray,
    kinds: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Propose nodes under the largest of the draws' densities, and accept each by its own draw's."""
    nodes, terms = _tabulate(grid, visits)
    size = nodes.shape[1]
    weights, envelope = np.empty((len(theta), size)), np.zeros(size)
    for draw in range(len(theta)):
        _weigh(theta, draw, nodes, weights, draw)
        for node in range(size):
            envelope[node] = max(envelope[node], weights[draw, node])
    effects = np.empty((len(theta), len(kinds), 2))
    mass = np.empty(size)
    strips = np.zeros(size // 16 + 2)  # cumulative mass at every 16th node
    for kind in range(len(statistics)):
        top = _log_mass(statistics, kind, nodes, terms, mass)
        for node in range(size):
            mass[node] = vector_exp(mass[node] - top) * envelope[node]
        for strip in range(len(strips) - 1):
            total = 0.0
            for j in range(np.uint64(16 * strip), np.uint64(min(16 * strip + 16, size))):
                total += mass[j]
            strips[strip + 1] = strips[strip] + total
        for species in np.nonzero(kinds == kind)[0]:
            for draw in range(len(theta)):
                for _ in range(100):
                    left = rng.random() * strips[-1]
                    strip = min(np.searchsorted(strips, left, side="right") - 1, (size - 1) // 16)
                    chosen, left = 16 * strip, left - strips[strip]
                    while left >= mass[chosen] and chosen < size - 1:
                        left -= mass[chosen]
                        chosen += 1
                    if rng.random() * envelope[chosen] < weights[draw, chosen]:
                        break
                else:
                    own = np.cumsum(mass * weights[draw] / (envelope + 1e-300))
                    chosen = np.searchsorted(own, rng.random() * own[-1])
                effects[draw, species, 0], effects[draw, species, 1] = nodes[0, chosen], nodes[1, chosen]
    return effects


@kernel
def draw_effects(theta: np.ndarray, data: tuple, kinds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(logit detection, logit occurrence) given the data, per draw, for species of the given histories.

    The trapezoid sum does not depend on where the grid lies, so a node drawn from a randomly shifted
    grid follows the continuous posterior. With many species, up to 50 draws share one shift.
    """
    statistics, _, visits, _ = data
    theta = regular(theta)
    trials = _trials(statistics, visits)
    radius = _evaluate(theta[:: max(1, len(theta) // 16)].copy(), data, np.bool_(False))[2].max()
    effects = np.empty((len(theta), len(kinds), 2))
    for members in group_draws(theta, radius, trials):
        shifts = math.ceil(len(members) / min(max(len(kinds) // 2, 1), 50))
        for shift in range(shifts):
            draws = members[shift::shifts]
            grid = lay_grid(theta[draws], radius, trials, rng.random(2))
            drawn = _draw_on_grid(theta[draws], grid, statistics, visits, kinds, rng)
            for i, draw in enumerate(draws):
                for species in range(len(kinds)):
                    effects[draw, species, 0], effects[draw, species, 1] = (drawn[i, species, 0], drawn[i, species, 1])
    return effects
