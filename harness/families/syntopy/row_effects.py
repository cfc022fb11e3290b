"""Kernels that integrate a normal effect per table out of the likelihood, and draw it back.

Small effects take Gauss-Hermite nodes. Larger ones take a trapezoid rule on a lattice of log odds,
which all draws and all of a pair's rows share. Where either leaves mass at its outermost nodes,
as for an outlier, the row is integrated again around its own mode.
"""

import math

import numpy as np

from harness.families.syntopy.fisher import CHUNK, RELIABLE_PMF, log_pmf, pmf_at_odds, predict, set_odds, work_arrays
from harness.toolkit.jit import inline_kernel, kernel, vector_exp

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_WEIGHTS /= _WEIGHTS.sum()
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_REACH = 7.0  # half the width of the lattice's window, in sds
_LATTICE_NODES = 4096
_SHARED_ROWS = 64
_SMALLEST_SD = 1e-7  # below this, gradients would be rounding error


@inline_kernel
def _step(n: int) -> float:
    """A lattice step that resolves the likelihood of any table of n sites."""
    return min(0.4, 2.8 / math.sqrt(max(n, 1)))


@kernel
def most_probable(k: int, m1: int, m2: int, n: int, centre: float, sd: float) -> tuple[float, float, float]:
    """The most probable log odds of a row, with the log pmf and its slope there."""
    precision = 1 / (sd * sd)
    x = centre
    value, slope, variance = log_pmf(k, m1, m2, n, x)
    low, high = min(x, x + slope / precision), max(x, x + slope / precision)
    for attempt in range(200):
        pull = slope - (x - centre) * precision
        if pull * pull < 0.01 * precision:
            break
        low, high = (x, high) if pull > 0 else (low, x)
        newton = x + pull / (variance + precision)
        # Newton's steps can bounce between the two flat ends, so every fourth one bisects.
        x = newton if low <= newton <= high and attempt % 4 != 3 else (low + high) / 2
        value, slope, variance = log_pmf(k, m1, m2, n, x)
    return x, value, slope


@kernel
def _around_mode(tables: np.ndarray, row: int, centre: float, sd: float) -> tuple[float, float, float]:
    """A row's log-likelihood, with the first two moments of its standardised effect."""
    k, m1, m2, n = tables[row, 0], tables[row, 1], tables[row, 2], tables[row, 3]
    mode, top, _ = most_probable(k, m1, m2, n, centre, sd)
    top -= 0.5 * ((mode - centre) / sd) ** 2
    step = 1 / math.sqrt(1 / _step(n) ** 2 + 1 / sd**2)
    if k == min(m1, m2) or k == max(0, m1 + m2 - n):
        step = max(step, sd / 100)  # the likelihood has a plateau, which an absurd sd would walk for ever
    mass = first = second = 0.0
    for direction in (1, -1):
        for node in range((1 - direction) // 2, _LATTICE_NODES):
            x = mode + direction * node * step
            effect = (x - centre) / sd
            term = math.exp(log_pmf(k, m1, m2, n, x)[0] - 0.5 * effect * effect - top)
            mass, first, second = mass + term, first + term * effect, second + term * effect * effect
            if not term > 1e-7 * mass:
                break
    return top + math.log(mass * step / (sd * _ROOT_TWO_PI)), first / mass, second / mass


@inline_kernel
def _record(totals: np.ndarray, draw: int, mass: float) -> None:
    """Multiply a draw's likelihood by `mass`; a log is taken only when underflow nears."""
    totals[1, draw] *= mass
    if totals[1, draw] < 1e-200:
        totals[0, draw] += math.log(totals[1, draw])
        totals[1, draw] = 1.0


@inline_kernel
def _record_exactly(totals: np.ndarray, draw: int, tables: np.ndarray, row: int, centre: float, sd: float) -> None:
    value, first, second = _around_mode(tables, row, centre, sd)
    totals[0, draw] += value
    totals[2, draw] += first
    totals[3, draw] += second


@kernel
def _by_hermite(
    tables: np.ndarray,
    draws: np.ndarray,
    centres: np.ndarray,
    sds: np.ndarray,
    gradient: bool,
    totals: np.ndarray,
    work: np.ndarray,
    ratios: np.ndarray,
) -> None:
    size, count = len(draws), len(_NODES)
    flat = work[2]
    pmf = flat[: count * size].reshape(count, size)
    mass = work[3]
    for i in range(size):
        centre, sd = centres[draws[i]], sds[draws[i]]
        for node in range(count):
            pmf[node, i] = centre + sd * _NODES[node]
    largest = set_odds(work, count * size)
    for row in range(len(tables)):
        pmf_at_odds(tables, row, work, count * size, largest, ratios)
        for i in range(size):
            total = 0.0
            for node in range(count):
                total += _WEIGHTS[node] * pmf[node, i]
            edge = _WEIGHTS[0] * (pmf[0, i] + pmf[count - 1, i])
            mass[i] = total if edge < 0.01 * total else 0.0
        for i in range(size):
            draw = draws[i]
            if mass[i] <= RELIABLE_PMF:
                _record_exactly(totals, draw, tables, row, centres[draw], sds[draw])
                continue
            _record(totals, draw, mass[i])
            if gradient:
                for node in range(count):
                    moment = _WEIGHTS[node] * pmf[node, i] * _NODES[node] / mass[i]
                    totals[2, draw] += moment
                    totals[3, draw] += moment * _NODES[node]


@inline_kernel
def _dot(weights: np.ndarray, pmf: np.ndarray, row: int, begin: np.uint64, width: np.uint64) -> float:
    """In four running sums, so that no addition waits for the one before."""
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    a = b = c = d = 0.0
    for j in range(np.uint64(0), width - width % four, four):
        a += weights[j] * pmf[row, begin + j]
        b += weights[j + one] * pmf[row, begin + j + one]
        c += weights[j + two] * pmf[row, begin + j + two]
        d += weights[j + three] * pmf[row, begin + j + three]
    for j in range(width - width % four, width):
        a += weights[j] * pmf[row, begin + j]
    return (a + b) + (c + d)


@kernel
def _by_lattice(
    tables: np.ndarray,
    draws: np.ndarray,
    centres: np.ndarray,
    sds: np.ndarray,
    gradient: bool,
    totals: np.ndarray,
    work: np.ndarray,
    ratios: np.ndarray,
    step: float,
) -> None:
    low, high = np.inf, -np.inf
    for draw in draws:
        low, high = (min(low, centres[draw] - _REACH * sds[draw]), max(high, centres[draw] + _REACH * sds[draw]))
    middle = centres[draws[0]]
    low, high = max(low, middle - _LATTICE_NODES * step / 2), min(high, middle + _LATTICE_NODES * step / 2)
    nodes = int((high - low) / step) + 2
    pmf = np.empty((len(tables), nodes))
    for start in range(0, nodes, CHUNK):
        size = min(CHUNK, nodes - start)
        for i in range(size):
            work[2, i] = low + (start + i) * step
        largest = set_odds(work, size)
        for row in range(len(tables)):
            pmf_at_odds(tables, row, work, size, largest, ratios)
            for i in range(size):
                pmf[row, start + i] = work[2, i]
    weights = np.empty(nodes)
    for draw in draws:
        centre, sd = centres[draw], sds[draw]
        inside = low <= centre - 0.999 * _REACH * sd and centre + 0.999 * _REACH * sd <= high
        # Unsigned indices spare Numba the check for negative ones, which would stop vectorising.
        begin = np.uint64(max(centre - _REACH * sd - low, 0.0) / step if inside else 0.0)
        width = min(np.uint64(2 * _REACH * sd / step + 2), np.uint64(nodes) - begin) if inside else np.uint64(1)
        origin, stride = (low + begin * step - centre) / sd, step / sd
        for j in range(width):
            weights[j] = vector_exp(-0.5 * (origin + j * stride) ** 2)
        last = width - np.uint64(1)
        for row in range(len(tables)):
            mass = _dot(weights, pmf, row, begin, width)
            edge = weights[0] * pmf[row, begin] + weights[last] * pmf[row, begin + last]
            if not (edge < 1e-5 * mass and mass > RELIABLE_PMF):
                _record_exactly(totals, draw, tables, row, centre, sd)
                continue
            _record(totals, draw, mass * stride / _ROOT_TWO_PI)
            if gradient:
                first = second = 0.0
                for j in range(width):
                    effect = origin + j * stride
                    moment = weights[j] * pmf[row, begin + j] * effect
                    first, second = first + moment, second + moment * effect
                totals[2, draw] += first / mass
                totals[3, draw] += second / mass


@inline_kernel
def _end_of_run(design: np.ndarray, start: int) -> int:
    """The end of the run of rows that share the predictors of row `start`."""
    stop, same = start + 1, True
    while same and stop < min(len(design), start + _SHARED_ROWS):
        for predictor in range(design.shape[1]):
            same &= design[stop, predictor] == design[start, predictor]
        stop += same
    return stop


@kernel
def marginal_log_likelihood(theta: np.ndarray, data: tuple, gradient: bool) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood of tables with a normal effect each, for each (betas..., effect sd)."""
    tables, design = data
    batch, predictors = len(theta), design.shape[1]
    valid = np.ones(batch, np.bool_)
    columns, sds = np.zeros((predictors, batch)), np.ones(batch)
    for draw in range(batch):
        for parameter in range(predictors + 1):
            valid[draw] &= abs(theta[draw, parameter]) < 1e12
        if valid[draw]:
            sds[draw] = max(theta[draw, predictors], _SMALLEST_SD)
            for predictor in range(predictors):
                columns[predictor, draw] = theta[draw, predictor]
    order = np.argsort(sds)
    sorted_sds = sds[order]
    totals = np.zeros((4, batch))  # log-likelihood, a factor not yet logged, two moments of the effects
    totals[1] = 1.0
    jacobian = np.zeros((batch, 1, predictors + 1))
    work, ratios = work_arrays(tables, CHUNK * len(_NODES))
    centres = np.empty(batch)
    start = 0
    while start < len(tables):
        stop = _end_of_run(design, start)
        run = tables[start:stop]
        predict(columns, design, start, centres)
        step = _step(run[:, 3].max())
        small = np.searchsorted(sorted_sds, step)
        for first in range(0, small, CHUNK):
            _by_hermite(run, order[first : min(first + CHUNK, small)], centres, sds, gradient, totals, work, ratios)
        if small < batch:
            _by_lattice(run, order[small:], centres, sds, gradient, totals, work, ratios, step)
        if gradient:
            for draw in range(batch):
                for predictor in range(predictors):
                    jacobian[draw, 0, predictor] += totals[2, draw] / sds[draw] * design[start, predictor]
                jacobian[draw, 0, predictors] += (totals[3, draw] - len(run)) / sds[draw]
                totals[2, draw] = totals[3, draw] = 0.0
        start = stop
    value = np.empty((batch, 1))
    for draw in range(batch):
        value[draw, 0] = totals[0, draw] + math.log(totals[1, draw]) if valid[draw] else -np.inf
    return value, jacobian


@kernel
def draw_effects(tables: np.ndarray, centres: np.ndarray, sds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's effect given its table, for each draw of its log odds `centres[draw, row]`.

    The log pmf is concave, so its tangent at the mode bounds it, and rejection sampling is exact.
    """
    effects = np.empty(centres.shape)
    for row in range(len(tables)):
        k, m1, m2, n = tables[row, 0], tables[row, 1], tables[row, 2], tables[row, 3]
        for draw in range(len(sds)):
            centre, sd = centres[draw, row], max(sds[draw], _SMALLEST_SD)
            mode, top, slope = most_probable(k, m1, m2, n, centre, sd)
            while True:
                x = centre + sd * (sd * slope + rng.standard_normal())
                gap = top + slope * (x - mode) - log_pmf(k, m1, m2, n, x)[0]
                if not rng.standard_exponential() < gap:
                    break
            effects[draw, row] = x - centre
    return effects
