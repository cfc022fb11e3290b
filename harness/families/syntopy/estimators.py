"""The classical rival of the syntopy models, as a fitter."""

import numpy as np

from harness.core.records import Arrays
from harness.families.syntopy.schema import SyntopyCell


def empirical_log_odds(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With a half added to every count; and their precision, which is 0 where the margins allow only one table."""
    k, m1, m2, n = tables.T
    cells = np.array([k, n - m1 - m2 + k, m1 - k, m2 - k]) + 0.5
    informative = np.maximum(0, m1 + m2 - n) < np.minimum(m1, m2)
    return np.log(cells[0] * cells[1] / (cells[2] * cells[3])), informative / (1 / cells).sum(axis=0)


def least_squares(data: Arrays, rng: np.random.Generator, cell: SyntopyCell) -> dict[str, dict[str, float]]:
    """Regress each pair's log odds ratio, with a half added to every count, on its predictors.

    A pair whose margins allow only one table has no odds ratio, and is left out.
    """
    log_odds, weight = empirical_log_odds(data["routes"])
    log_odds, design = log_odds[weight > 0], data["design"][weight > 0]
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
