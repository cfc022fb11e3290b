"""Performance measures with their Monte Carlo standard errors (Morris, White & Crowther 2019)."""

import numpy as np
import pandas as pd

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
MEASURES = (
    *("bias", "rmse", "empirical_se", "model_se", "coverage_50", "coverage_89", "coverage_95", "width_89"),
    *("upper_89", "power", "power_95", "sign_error", "contraction", "z_score"),
)
PAIRED = ("bias", "rmse", "coverage_89", "width_89", "power")
Estimate = tuple[float, float]
_NONE: Estimate = (np.nan, np.nan)


def mean_of(values: np.ndarray, is_share: bool = False) -> Estimate:
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return (values[0], np.nan) if len(values) else _NONE
    return values.mean(), values.std(ddof=0 if is_share else 1) / np.sqrt(len(values))


def _linearised(name: str, values: np.ndarray) -> tuple[float, np.ndarray]:
    """A measure, and per-replicate values whose mean has the same error (the delta method)."""
    mean = values.mean()
    if name not in ROOT_MEANS:
        return mean, values
    return np.sqrt(mean), values / (2 * np.sqrt(mean)) if mean else values


def measure(name: str, scores: pd.DataFrame) -> Estimate:
    """One measure of one quantity, from a row of scores per replicate."""
    if name == "empirical_se":
        return _empirical_se(scores)
    if name == "sign_error":
        return _ratio(scores["wrong_sign"].to_numpy(), scores["excludes_zero"].to_numpy())
    values = scores[SCORE_OF[name]].to_numpy()
    values = values[np.isfinite(values)]
    if len(values) == 0:
        return _NONE
    estimate, linear = _linearised(name, values)
    error = mean_of(linear, is_share=name.startswith(("coverage", "power")))[1]
    if name == "contraction" and "contraction_error" in scores:
        # All replicates share one estimate of the prior's variance, so its error does not average out.
        error = np.hypot(error, scores["contraction_error"].mean())
    return estimate, error


def _empirical_se(scores: pd.DataFrame) -> Estimate:
    """The sd of the errors, so that it also serves a truth that varies."""
    error, squared = scores["error"].to_numpy(), scores["squared_error"].to_numpy()
    known = np.isfinite(squared)
    error, squared, count = error[known], squared[known], known.sum()
    if count < 2:
        return _NONE
    # From the errors' own fourth moment: a formula for normal errors is far too small for skewed or heavy-tailed ones.
    deviations = squared - 2 * error.mean() * error + error.mean() ** 2
    if (scores["elements"] == 1).all():
        variance = error.var(ddof=1)
        noise = np.sqrt(max(np.mean((error - error.mean()) ** 4) - variance**2 * (count - 3) / (count - 1), 0) / count)
    else:
        variance, noise = max(deviations.mean(), 0), mean_of(deviations)[1]
    return np.sqrt(variance), noise / (2 * np.sqrt(variance)) if variance else 0.0


def _ratio(part: np.ndarray, whole: np.ndarray) -> Estimate:
    known = np.isfinite(part)
    part, whole = part[known], whole[known]
    if not whole.sum():
        return _NONE
    ratio = part.sum() / whole.sum()
    return ratio, np.sqrt(((part - ratio * whole) ** 2).sum()) / whole.sum()


def all_measures(scores: pd.DataFrame) -> dict[str, float]:
    row = {}
    for name in MEASURES:
        row[name], row[f"{name}_mcse"] = measure(name, scores)
    return row


def paired_difference(name: str, scores: pd.DataFrame, reference: pd.DataFrame) -> tuple[float, float, int]:
    """A measure minus the reference's on the replicates that both finished, its error, and their number."""
    _, ours, theirs = np.intersect1d(scores["replicate"], reference["replicate"], True, return_indices=True)
    values = np.stack([scores[SCORE_OF[name]].to_numpy()[ours], reference[SCORE_OF[name]].to_numpy()[theirs]])
    values = values[:, np.isfinite(values).all(axis=0)]
    if values.shape[1] == 0:
        return *_NONE, 0
    (first, first_linear), (second, second_linear) = (_linearised(name, row) for row in values)
    return first - second, mean_of(first_linear - second_linear)[1], values.shape[1]
