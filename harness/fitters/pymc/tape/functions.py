"""Special functions of lanes, good to about 1e-14, and right at infinities, NaN and the far tails."""

import math

import numpy as np
from scipy import special

from harness.toolkit.jit import kernel
from harness.toolkit.lanes import (
    Lanes,
    any_lane,
    cos,
    exponent,
    floor,
    mantissa,
    multiply_add,
    polynomial,
    power_of_two,
    rint,
    sin,
    where,
)

_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXPM1_SERIES = tuple(1 / math.factorial(power) for power in range(12, 0, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
_ERF_SERIES = tuple(2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(11, -1, -1))
_BERNOULLI = {16: -3617 / 510, 14: 7 / 6, 12: -691 / 2730, 10: 5 / 66, 8: -1 / 30, 6: 1 / 42, 4: -1 / 30, 2: 1 / 6}
_GAMMALN_SERIES = tuple(number / (order * (order - 1)) for order, number in _BERNOULLI.items())
_DIGAMMA_SERIES = tuple(number / order for order, number in _BERNOULLI.items())


def _erfcx_series() -> tuple[float, ...]:
    """(x + 4) erfcx(x) as a polynomial in t = (x - 4) / (x + 4)."""
    series = np.polynomial.chebyshev.chebinterpolate(lambda t: 8 / (1 - t) * special.erfcx(4 * (1 + t) / (1 - t)), 21)
    return tuple(np.polynomial.chebyshev.cheb2poly(series)[::-1].tolist())


_ERFCX_SERIES = _erfcx_series()


@kernel
def exp(x: Lanes) -> Lanes:
    x = where(x < -746.0, -746.0, where(x > 710.0, 710.0, x))
    power = rint(x * 1.4426950408889634)
    rest = multiply_add(power, -_LOG_2_LOW, multiply_add(power, -_LOG_2_HIGH, x))
    half = floor(power * 0.5)  # two factors reach the subnormal numbers and infinity
    return multiply_add(polynomial(_EXPM1_SERIES, rest), rest, 1.0) * power_of_two(half) * power_of_two(power - half)


@kernel
def expm1(x: Lanes) -> Lanes:
    return where(abs(x) < 0.34, polynomial(_EXPM1_SERIES, x) * x, exp(x) - 1.0)


@kernel
def log(x: Lanes) -> Lanes:
    tiny = x < 1e-300
    scaled = where(tiny, x * 2.0**54, x)
    fraction = mantissa(scaled)
    high = fraction > 1.4142135623730951
    fraction = where(high, fraction * 0.5, fraction)
    power = exponent(scaled) + high - where(tiny, 54.0, 0.0)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    result = multiply_add(power, 0.6931471805599453, ratio * polynomial(_ATANH_SERIES, ratio * ratio))
    return where(x > 0.0, where(x == np.inf, x, result), where(x == 0.0, -np.inf, np.nan))


@kernel
def log1p(x: Lanes) -> Lanes:
    rounded = 1.0 + x
    # What rounding lost is so small that 1 - x will do for the slope of the log.
    return log(rounded) + where(abs(x) < 1.0, (x - (rounded - 1.0)) * (1.0 - x), 0.0)


@kernel
def power(base: Lanes, degree: Lanes, log_size: Lanes) -> Lanes:
    """`log_size` is log |base|, which is often known from the data alone."""
    size = where(degree == 0.0, 1.0, where(log_size == 0.0, 1.0, exp(degree * log_size)))
    if not any_lane(base < 0.0):
        return size
    signed = where(floor(degree * 0.5) * 2.0 == degree, size, -size)
    return where(base < 0.0, where(floor(degree) == degree, signed, where(base == -np.inf, size, np.nan)), size)


@kernel
def _for_stirling(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """x reflected if it is negative, whether that is small, and then eight steps higher if it is."""
    positive = where(x < 0.0, 1.0 - x, x)
    return positive, positive < 8.0, where(positive < 8.0, positive + 8.0, positive)


@kernel
def gammaln(x: Lanes) -> Lanes:
    positive, small, y = _for_stirling(x)
    inverse = 1.0 / y
    result = (y - 0.5) * (log(y) - 1.0) + 0.4189385332046727 + inverse * polynomial(_GAMMALN_SERIES, inverse * inverse)
    if any_lane(small):
        ends = positive * (positive + 7.0)
        result = where(small, result - log(ends * (ends + 6.0) * (ends + 10.0) * (ends + 12.0)), result)
    if any_lane(x < 0.0):
        reflected = 1.1447298858494002 - log(abs(sin(np.pi * (x - rint(x))))) - result
        result = where(x < 0.0, where(x == floor(x), np.inf, reflected), result)
    return result


@kernel
def digamma(x: Lanes) -> Lanes:
    positive, small, y = _for_stirling(x)
    inverse = 1.0 / y
    square = inverse * inverse
    # The eight steps' reciprocals, paired from both ends over common denominators.
    ends = positive * (positive + 7.0)
    outer, inner = ends * (ends + 12.0), (ends + 6.0) * (ends + 10.0)
    steps = (2.0 * positive + 7.0) * ((2.0 * ends + 12.0) * inner + (2.0 * ends + 16.0) * outer) / (outer * inner)
    result = log(y) - 0.5 * inverse - square * polynomial(_DIGAMMA_SERIES, square) - where(small, steps, 0.0)
    if any_lane(x < 0.0):
        angle = np.pi * (x - rint(x))
        result = where(x < 0.0, where(x == floor(x), np.nan, result - np.pi * cos(angle) / sin(angle)), result)
    return result


@kernel
def _erfcx_of_size(x: Lanes) -> Lanes:
    inverse = 1.0 / (abs(x) + 4.0)
    return polynomial(_ERFCX_SERIES, 1.0 - 8.0 * inverse) * inverse


@kernel
def erfcx(x: Lanes) -> Lanes:
    scaled = _erfcx_of_size(x)
    return where(x < 0.0, 2.0 * exp(x * x) - scaled, scaled)


@kernel
def erfc(x: Lanes) -> Lanes:
    tail = exp(-x * x) * _erfcx_of_size(x)
    return where(x < 0.0, 2.0 - tail, tail)


@kernel
def erf(x: Lanes) -> Lanes:
    return where(abs(x) < 0.5, x * polynomial(_ERF_SERIES, x * x), 1.0 - erfc(x))
