"""Score one fit against the truth."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

type Scores = dict[str, np.ndarray] | pd.DataFrame
"""One quantity's scores by name, each with a value per replicate."""

RANK_DRAWS = 99
"""A rank is the number of these draws below the truth, so it runs from 0 to 99."""

SCORES = (
    *("truth", "estimate", "variance", "lower_89", "upper_89", "error", "squared_error"),
    *("covered_50", "covered_89", "covered_95", "width_89", "excludes_zero", "excludes_zero_95", "wrong_sign"),
    *("z_score", "contraction", "contraction_error", "rank", "ess", "elements"),
)
LEVELS = (50, 89, 95)
_LEAST_ESS = 40  # a fit with fewer is flagged, and its ends would run past its draws
ROW = np.dtype([(name, float) for name in SCORES])
_TAILS = np.array([0.25, 0.055, 0.025, 0.75, 0.945, 0.975])


def blank(rows: int) -> np.ndarray:
    """A table with a field for each of `SCORES`, all unknown."""
    return np.full(rows * len(SCORES), np.nan).view(ROW)


def thinned(total: int, count: int) -> np.ndarray | slice:
    """The positions of at most `count` evenly spaced draws."""
    return slice(None) if total <= count else np.arange(count) * total // count


def ranks(draws: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Per row of draws, the truth's rank, with ties broken at random."""
    kept, truth = draws[:, thinned(draws.shape[1], RANK_DRAWS)], truth[:, None]
    ties = (kept == truth).sum(axis=1)
    place = (kept < truth).sum(axis=1) + rng.random(len(kept)) * (ties + 1)
    # Among fewer draws there are fewer ranks, and each is spread evenly over its share of the usual ones.
    return np.floor(place * ((RANK_DRAWS + 1) / (kept.shape[1] + 1)))


def score_summaries(mean: np.ndarray, variance: np.ndarray, ends: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """`ends` has the lower ends of the intervals at `LEVELS`, then the upper ones. An interval includes its ends."""
    table, low, high = np.full((len(SCORES), len(truth)), np.nan), ends[:3], ends[3:]
    with np.errstate(all="ignore"):
        error, excludes = mean - truth, (low > 0) | (high < 0)
        verdicts = np.where(np.isnan(low), np.nan, ((low <= truth) & (truth <= high), excludes))
        wrong_sign = np.where(truth == 0, np.nan, verdicts[1, 1] * (high[1] * truth < 0))
        z_score = np.where(variance > 0, error / np.sqrt(variance), np.nan)
        # In the order of `SCORES`, since filling fields by name would be a tenth of a quick replicate's cost.
        table[:7] = truth, mean, variance, low[1], high[1], error, error * error
        table[7:10], table[10], table[11:13] = verdicts[0], high[1] - low[1], verdicts[1, 1:]
        table[13], table[14], table[-1] = wrong_sign, z_score, 1
    return table.T.flatten().view(ROW)


def interval_ends(ordered: np.ndarray, ess: np.ndarray | float) -> np.ndarray:
    """Per row of sorted draws, the lower ends of the equal-tailed intervals at `LEVELS`, then the upper ones.

    Among n independent draws, the p quantile belongs at place p (n + 1), which makes expected coverage exact
    however few they are. Resampled or correlated draws are placed as if they were `ess` independent ones.
    """
    count = ordered.shape[1]
    shares = _TAILS + (_TAILS - 0.5) / np.minimum(np.maximum(ess, _LEAST_ESS), count).reshape(-1, 1)
    position = np.minimum(np.maximum(shares * count - 0.5, 0), count - 1 - 1e-9)
    index = position.astype(int)
    places = index + np.arange(0, ordered.size, count)[:, None]
    left = ordered.take(places)
    return (left + (position - index) * (ordered.take(places + 1) - left)).T


def score(draws: np.ndarray, truth: np.ndarray, ess: np.ndarray | float = np.inf) -> np.ndarray:
    """A row of scores for each row of draws. Contraction, rank and ESS are left unknown."""
    count = draws.shape[1]
    ordered = np.array(draws, dtype=float, order="C")
    ordered.sort(axis=1)
    with np.errstate(all="ignore"):
        ends = interval_ends(ordered, ess)
        mean = ordered.sum(axis=1) / count
        ordered -= mean[:, None]
        return score_summaries(mean, np.vecdot(ordered, ordered) / (count - 1), ends, truth)


def prior_variance(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance of each column of prior draws, and its standard error as a share of it."""
    squares = (draws - draws.mean(axis=0)) ** 2
    variance = squares.mean(axis=0)
    with np.errstate(all="ignore"):
        return variance, squares.std(axis=0) / np.sqrt(len(draws)) / variance


def pool(table: np.ndarray) -> np.ndarray:
    """One row for a vector. Its elements share a dataset, so they count as one replicate."""
    row = (table.view(float).reshape(len(table), -1).sum(axis=0) / len(table)).view(ROW)
    row["elements"] *= len(table)
    return row
