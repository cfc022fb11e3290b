"""The classical rival of the syntopy models, as a fitter."""

import numpy as np

from harness.core.records import Arrays
from harness.families.syntopy.schema import SyntopyCell


def least_squares(data: Arrays, rng: np.random.Generator, cell: SyntopyCell) -> dict[str, dict[str, float]]:
    """Regress each pair's log odds ratio, with a half added to every count, on its predictors.

    A pair whose margins allow only one table has no odds ratio, and is left out.
    """
    k, m1, m2, n = data["routes"].T
    informative = np.maximum(0, m1 + m2 - n) < np.minimum(m1, m2)
    log_odds = np.log((k + 0.5) * (n - m1 - m2 + k + 0.5) / ((m1 - k + 0.5) * (m2 - k + 0.5)))[informative]
    design = data["design"][informative]
    degrees = len(design) - design.shape[1]
    if degrees < 1:
        raise ValueError("least squares needs more informative pairs than there are betas")
    inverse = np.linalg.inv(design.T @ design)
    betas = inverse @ design.T @ log_odds
    errors = np.sqrt(inverse.diagonal() * ((log_odds - design @ betas) ** 2).sum() / degrees)
    return {
        name: {"estimate": beta, "se": se, "df": degrees}
        for name, beta, se in zip(cell.betas, betas, errors, strict=True)
    }
