"""Kernels for Fisher's noncentral hypergeometric distribution.

P(k) is one over the sum of P(j) / P(k), and neighbouring terms differ by the odds times a ratio of
small integers, so no factorial is needed. The terms below k are those above it in the table with
its columns swapped.
"""

import math

import numpy as np

from harness.toolkit.jit import inline_kernel, kernel, multiply_add, vector_exp

LOG_ODDS_LIMIT = 200.0
"""Beyond this all mass is on one end of the support, and the log pmf is linear in the log odds."""

RELIABLE_PMF = 1e-60
"""`pmf_at_odds` is exact above this."""

CHUNK = 128
"""Draws handled together, few enough for their work arrays to stay in the processor's first cache."""


@inline_kernel
def _ratio(j: int, m1: int, m2: int, n: int) -> float:
    return (m1 - j) * (m2 - j) / ((j + 1) * (n - m1 - m2 + j + 1))


@kernel
def _moments_above(k: int, m1: int, m2: int, n: int, odds: float) -> tuple[float, float, float, float]:
    """Sums of (j - k)^0, ^1 and ^2 times P(j) / P(k) over j > k, and the log of their scale."""
    term, mass, first, second, log_scale = 1.0, 0.0, 0.0, 0.0, 0.0
    for j in range(k, min(m1, m2)):
        term *= odds * _ratio(j, m1, m2, n)
        distance = j + 1.0 - k
        mass += term
        first += distance * term
        second += distance * distance * term
        if term > 1e100:
            log_scale += math.log(term)
            mass, first, second, term = mass / term, first / term, second / term, 1.0
        elif term < 1e-17 * mass:
            break
    return mass, first, second, log_scale


@kernel
def log_pmf(k: int, m1: int, m2: int, n: int, log_odds: float) -> tuple[float, float, float]:
    """The log pmf, its slope in the log odds, and the variance of k (minus its curvature)."""
    clipped = min(max(log_odds, -LOG_ODDS_LIMIT), LOG_ODDS_LIMIT)
    odds = math.exp(clipped)
    above, above_1, above_2, above_scale = _moments_above(k, m1, m2, n, odds)
    below, below_1, below_2, below_scale = _moments_above(m1 - k, m1, n - m2, n, 1 / odds)
    # Only the side that holds the mode can have been rescaled, and then it dwarfs the rest.
    if above_scale > 0:
        mass, first, second = above, above_1, above_2
    elif below_scale > 0:
        mass, first, second = below, -below_1, below_2
    else:
        mass, first, second = 1 + above + below, above_1 - below_1, above_2 + below_2
    slope = -first / mass
    value = -math.log(mass) - above_scale - below_scale
    if log_odds != clipped and abs(slope) > 0.5:
        value += slope * (log_odds - clipped)
    return value, slope, max(second / mass - slope * slope, 0.0)


@inline_kernel
def _add_mass_above(
    k: int, m1: int, m2: int, n: int, work: np.ndarray, side: int, size: int, largest: float, ratios: np.ndarray
) -> None:
    """Horner's rule for the sum of P(j) / P(k) over j > k, at the odds work[side], into work[2 + side]."""
    terms, share = 0, 1.0
    while k + terms < min(m1, m2) and share > 1e-14:
        ratios[terms] = _ratio(k + terms, m1, m2, n)
        share = min(share * largest * ratios[terms], 1.0)
        terms += 1
    while terms % 4:
        ratios[terms] = 0.0
        terms += 1
    for i in range(size):
        work[2 + side, i] = 0.0
    for j in range(terms - 4, -1, -4):
        r0, r1, r2, r3 = ratios[j], ratios[j + 1], ratios[j + 2], ratios[j + 3]
        for i in range(size):
            odds = work[side, i]
            step = odds * r3
            mass = multiply_add(step, work[2 + side, i], step)
            step = odds * r2
            mass = multiply_add(step, mass, step)
            step = odds * r1
            mass = multiply_add(step, mass, step)
            step = odds * r0
            work[2 + side, i] = multiply_add(step, mass, step)


@kernel
def work_arrays(tables: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Scratch space for `set_odds` and `pmf_at_odds` on up to `size` log odds."""
    longest = 0
    for row in range(len(tables)):
        longest = max(longest, min(tables[row, 1], tables[row, 2]))
    return np.empty((4, size)), np.empty(longest + 4)


@kernel
def set_odds(work: np.ndarray, size: int) -> tuple[float, float]:
    """Turn the log odds in work[2] into odds and inverse odds; return the largest of each."""
    for i in range(size):
        odds = vector_exp(min(max(work[2, i], -LOG_ODDS_LIMIT), LOG_ODDS_LIMIT))
        work[0, i], work[1, i] = odds, 1 / odds
    # Positive floats sort as their bit patterns do, and an integer maximum vectorises.
    bits = work.view(np.int64)
    largest = largest_inverse = 0
    for i in range(size):
        largest, largest_inverse = max(largest, bits[0, i]), max(largest_inverse, bits[1, i])
    return np.int64(largest).view(np.float64), np.int64(largest_inverse).view(np.float64)


@kernel
def pmf_at_odds(
    tables: np.ndarray, row: int, work: np.ndarray, size: int, largest: tuple[float, float], ratios: np.ndarray
) -> None:
    """One table's pmf at each of the odds from `set_odds`, into work[2]."""
    k, m1, m2, n = tables[row, 0], tables[row, 1], tables[row, 2], tables[row, 3]
    _add_mass_above(k, m1, m2, n, work, 0, size, largest[0], ratios)
    _add_mass_above(m1 - k, m1, n - m2, n, work, 1, size, largest[1], ratios)
    for i in range(size):
        work[2, i] = 1 / (1 + work[2, i] + work[3, i])


@inline_kernel
def predict(columns: np.ndarray, design: np.ndarray, row: int, out: np.ndarray) -> None:
    """One row's log odds under each draw; `columns` holds the draws as columns."""
    for draw in range(columns.shape[1]):
        out[draw] = 0.0
    for predictor in range(design.shape[1]):
        x = design[row, predictor]
        for draw in range(columns.shape[1]):
            out[draw] += x * columns[predictor, draw]


@kernel
def tables_log_likelihood(betas: np.ndarray, data: tuple, gradient: bool) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood of tables (k, m1, m2, N) with log odds `design @ beta`, for each beta."""
    tables, design = data
    value = np.zeros((len(betas), 1))
    jacobian = np.zeros((len(betas), 1, betas.shape[1]))
    work, ratios = work_arrays(tables, CHUNK)
    log_odds, product, pmf = np.empty(CHUNK), np.empty(CHUNK), work[2]
    for start in range(0, len(betas), CHUNK):
        columns = betas[start : start + CHUNK].T.copy()
        size = columns.shape[1]
        product[:] = 1.0
        for row in range(len(tables)):
            k, m1, m2, n = tables[row, 0], tables[row, 1], tables[row, 2], tables[row, 3]
            predict(columns, design, row, log_odds)
            if not gradient:
                for i in range(size):
                    pmf[i] = log_odds[i]
                pmf_at_odds(tables, row, work, size, set_odds(work, size), ratios)
                if multiply_if_safe(product, pmf, size):
                    continue
            for i in range(size):
                if not gradient and pmf[i] > RELIABLE_PMF:
                    value[start + i, 0] += math.log(pmf[i] * product[i])
                    product[i] = 1.0
                else:
                    exact, slope, _ = log_pmf(k, m1, m2, n, log_odds[i])
                    value[start + i, 0] += exact
                    for predictor in range(design.shape[1]):
                        jacobian[start + i, 0, predictor] += slope * design[row, predictor]
        for i in range(size):
            value[start + i, 0] += math.log(product[i])
    return value, jacobian


@inline_kernel
def multiply_if_safe(product: np.ndarray, pmf: np.ndarray, size: int) -> bool:
    """Multiply likelihoods together, which saves a log each, unless one is unreliable or may underflow."""
    unsafe = 0
    for i in range(size):
        unsafe += (pmf[i] <= RELIABLE_PMF) | (product[i] * pmf[i] < 1e-240)
    if unsafe == 0:
        for i in range(size):
            product[i] *= pmf[i]
    return unsafe == 0


@kernel
def elementwise_log_pmf(rows: np.ndarray, data: tuple, gradient: bool) -> tuple[np.ndarray, np.ndarray]:
    """The log pmf of each row (log odds, k, m1, m2, N); -inf for an impossible table."""
    value = np.full((len(rows), 1), -np.inf)
    jacobian = np.zeros((len(rows), 1, 5))
    for i in range(len(rows)):
        k, m1, m2, n = int(rows[i, 1]), int(rows[i, 2]), int(rows[i, 3]), int(rows[i, 4])
        if k == rows[i, 1] and max(0, m1 + m2 - n) <= k <= min(m1, m2):
            value[i, 0], jacobian[i, 0, 0], _ = log_pmf(k, m1, m2, n, rows[i, 0])
    return value, jacobian


@kernel
def elementwise_quantile(rows: np.ndarray, data: tuple, gradient: bool) -> tuple[np.ndarray, np.ndarray]:
    """The quantile for each row (log odds, probability, m1, m2, N)."""
    value = np.empty((len(rows), 1))
    for i in range(len(rows)):
        m1, m2, n = int(rows[i, 2]), int(rows[i, 3]), int(rows[i, 4])
        if not (0 <= m1 <= n and 0 <= m2 <= n):
            raise ValueError("m1 and m2 must lie between 0 and N")
        k = max(0, m1 + m2 - n)
        log_odds = min(max(rows[i, 0], -LOG_ODDS_LIMIT), LOG_ODDS_LIMIT)
        log_mass = log_pmf(k, m1, m2, n, log_odds)[0]
        remaining = rows[i, 1] - math.exp(log_mass)
        while remaining > 0 and k < min(m1, m2):
            log_mass += log_odds + math.log(_ratio(k, m1, m2, n))
            remaining -= math.exp(log_mass)
            k += 1
        value[i, 0] = k
    return value, np.zeros((len(rows), 1, 5))


@kernel
def pearson_statistic(tables: np.ndarray, log_odds: np.ndarray) -> float:
    """The mean squared standardised residual of k: near 1 unless the tables are overdispersed."""
    total, informative = 0.0, 0
    for row in range(len(tables)):
        _, residual, variance = log_pmf(tables[row, 0], tables[row, 1], tables[row, 2], tables[row, 3], log_odds[row])
        # A table with next to no variance would let one unlikely k swamp the rest.
        if variance > 0.05:
            total, informative = total + residual * residual / variance, informative + 1
    return total / max(informative, 1)
