"""Performance measures with their Monte Carlo standard errors (Morris, White & Crowther 2019)."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np

from harness.core.schema import Measure
from harness.scoring.scores import Scores

MEANS = {
    "bias": "error",
    "coverage_50": "covered_50",
    "coverage_89": "covered_89",
    "coverage_95": "covered_95",
    "width_89": "width_89",
    "upper_89": "upper_89",
    "power": "excludes_zero",
    "power_95": "excludes_zero_95",
    "contraction": "contraction",
    "z_score": "z_score",
}
"""Measures that are the mean of a score."""
ROOT_MEANS = {"rmse": "squared_error", "model_se": "variance"}
SCORE_OF = MEANS | ROOT_MEANS
MEASURES: tuple[str, ...] = get_args(Measure)
PAIRED = ("bias", "rmse", "coverage_89", "width_89", "power")
Estimate = tuple[float, float]
_NONE: Estimate = (np.nan, np.nan)


def is_share(measure: str) -> bool:
    return measure.startswith(("coverage", "power", "sign_error"))


def _stacked(names: Sequence[str], scores: Scores) -> np.ndarray:
    return np.array([scores[SCORE_OF[name]] for name in names], dtype=float)


def _linearised(names: Sequence[str], values: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's measure, and each replicate's deviation on that measure's scale (the delta method)."""
    means = values.sum(axis=1, where=known) / known.sum(axis=1)
    is_root = np.array([name in ROOT_MEANS for name in names])
    estimates = np.where(is_root, np.sqrt(means), means)
    scales = np.where(is_root & (means > 0), 2 * estimates, 1.0)
    return estimates, np.where(known, (values - means[:, None]) / scales[:, None], 0.0)


def _errors(deviations: np.ndarray, counts: np.ndarray, ddof: np.ndarray | int = 1) -> np.ndarray:
    return np.where(counts > 1, np.sqrt(np.vecdot(deviations, deviations) / (counts - ddof) / counts), np.nan)


def _empirical_se(scores: Scores) -> Estimate:
    """The sd of the errors, so that it also serves a truth that varies."""
    known = np.isfinite(scores["squared_error"])
    error, squared, count = np.asarray(scores["error"])[known], np.asarray(scores["squared_error"])[known], known.sum()
    if count < 2:
        return _NONE
    # From the errors' own fourth moment: a formula for normal errors is far too small for skewed or heavy-tailed ones.
    bias = error.sum() / count
    if (scores["elements"] == 1).all():
        squares = (error - bias) ** 2
        variance = squares.sum() / (count - 1)
        noise = np.sqrt(max(squares @ squares / count - variance**2 * (count - 3) / (count - 1), 0) / count)
    else:
        squares = squared - 2 * bias * error + bias**2
        variance, noise = max(squares.mean(), 0), squares.std(ddof=1) / np.sqrt(count)
    return np.sqrt(variance), noise / (2 * np.sqrt(variance)) if variance else 0.0


def _ratio(part: np.ndarray, whole: np.ndarray) -> Estimate:
    known = np.isfinite(part)
    part, whole = part[known], whole[known]
    if not (total := whole.sum()):
        return _NONE
    ratio = part.sum() / total
    return ratio, np.sqrt(((part - ratio * whole) ** 2).sum()) / total


def all_measures(scores: Scores) -> dict[str, Estimate]:
    """Each measure of one quantity, with its error, from its scores in each replicate."""
    names, values = list(SCORE_OF), _stacked(list(SCORE_OF), scores)
    known = np.isfinite(values)
    with np.errstate(all="ignore"):
        estimates, deviations = _linearised(names, values, known)
        errors = _errors(deviations, known.sum(axis=1), np.array([not is_share(name) for name in names]))
    found = dict(zip(names, zip(estimates.tolist(), errors.tolist(), strict=True), strict=True))
    if "contraction_error" in scores and np.isfinite(shared := np.asarray(scores["contraction_error"])).any():
        # All replicates share one estimate of the prior's variance, so its error does not average out.
        contraction, error = found["contraction"]
        found["contraction"] = contraction, float(np.hypot(error, shared[np.isfinite(shared)].mean()))
    sign_error = _ratio(np.asarray(scores["wrong_sign"]), np.asarray(scores["excludes_zero"]))
    return found | {"empirical_se": _empirical_se(scores), "sign_error": sign_error}


def paired_differences(scores: Scores, reference: Scores) -> Iterator[tuple[str, float, float, int]]:
    """Each measure, less the reference's on the replicates that both finished, with its error and their number."""
    _, ours, theirs = np.intersect1d(scores["replicate"], reference["replicate"], True, return_indices=True)
    both = _stacked(PAIRED, scores)[:, ours], _stacked(PAIRED, reference)[:, theirs]
    known = np.isfinite(both[0]) & np.isfinite(both[1])
    with np.errstate(all="ignore"):
        (first, first_deviations), (second, second_deviations) = (_linearised(PAIRED, side, known) for side in both)
        errors = _errors(first_deviations - second_deviations, known.sum(axis=1))
    return (row for row in zip(PAIRED, first - second, errors, known.sum(axis=1), strict=True) if row[3])
