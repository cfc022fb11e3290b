"""Numbers as people read them."""

import math
from typing import Any

from scipy.special import ndtri


def number(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if math.isnan(value) else f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def with_error(value: float, error: float) -> str:
    """Both to the first digit of the error, or the second if that is a 1."""
    if math.isnan(value):
        return "n/a"
    if not 0 < error < math.inf:
        return number(value)
    digits = min(max(0, -math.floor(math.log10(error / 2))), 8)
    return f"{value:z.{digits}f} ± {error:.{digits}f}"


def clear_at(comparisons: int, level: float) -> float:
    """The standard errors that one of many differences must exceed, for chance to be an unlikely cause."""
    return float(-ndtri(level / (2 * max(comparisons, 1))))
