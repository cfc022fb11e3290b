"""The ranges that a quantity can have."""

Domain = tuple[float, float]

REAL: Domain = (float("-inf"), float("inf"))
NON_NEGATIVE: Domain = (0.0, float("inf"))
UNIT: Domain = (0.0, 1.0)
