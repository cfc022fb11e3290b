"""Score one fit against the truth."""

import numpy as np

RANK_DRAWS = 99
"""A rank is the number of these draws below the truth, so it runs from 0 to 99."""

SCORES = (
    *("truth", "estimate", "variance", "lower_89", "upper_89", "error", "squared_error"),
    *("covered_50", "covered_89", "covered_95", "width_89", "excludes_zero", "excludes_zero_95", "wrong_sign"),
    *("z_score", "contraction", "contraction_error", "rank", "ess", "elements"),
)
COLUMN = {name: index for index, name in enumerate(SCORES)}
COVERAGE = slice(COLUMN["covered_50"], COLUMN["covered_95"] + 1)
SIGNED = slice(COLUMN["excludes_zero"], COLUMN["wrong_sign"] + 1)
_TAILS = np.array([0.25, 0.055, 0.025, 0.75, 0.945, 0.975])


def thinned(total: int, count: int) -> np.ndarray | slice:
    """The positions of at most `count` evenly spaced draws."""
    return slice(None) if total <= count else np.arange(count) * total // count


def ranks(draws: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Per row of draws, the truth's rank, with ties broken at random."""
    kept, truth = draws[:, thinned(draws.shape[1], RANK_DRAWS)], truth[:, None]
    ties = (kept == truth).sum(axis=1)
    return (kept < truth).sum(axis=1) + np.floor(rng.random(len(kept)) * (ties + 1))


def score(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """A row of `SCORES` for each row of draws. Contraction, rank and ESS are left as NaN.

    Intervals are equal-tailed and include their ends. Their quantiles sit at p (n + 1) in the
    sorted draws, which makes expected coverage exact for independent draws, however few.
    """
    count = draws.shape[1]
    ordered = np.array(draws, dtype=float, order="C")
    ordered.sort(axis=1)
    position = np.clip(_TAILS * (count + 1) - 1, 0, count - 1 - 1e-9)
    index = position.astype(int)
    with np.errstate(all="ignore"):
        left = ordered[:, index]
        ends = (left + (position - index) * (ordered[:, index + 1] - left)).T
        low, high = ends[:3], ends[3:]
        mean = ordered.sum(axis=1) / count
        ordered -= mean[:, None]
        variance = np.vecdot(ordered, ordered) / (count - 1)
        error = mean - truth
        excludes = (low > 0) | (high < 0)
        wrong = np.where(truth == 0, np.nan, excludes[1] & (high[1] * truth < 0))
        unknown = np.full(len(truth), np.nan)
        z_score = np.where(variance > 0, error / np.sqrt(variance), np.nan)
        covered = (low <= truth) & (truth <= high)
        columns = [truth, mean, variance, low[1], high[1], error, error * error, *covered, high[1] - low[1]]
        columns += [excludes[1], excludes[2], wrong, z_score, *[unknown] * 4, np.ones(len(truth))]
    return np.array(columns).T


def prior_variance(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance of each column of prior draws, and its standard error."""
    squares = (draws - draws.mean(axis=0)) ** 2
    return squares.mean(axis=0), squares.std(axis=0) / np.sqrt(len(draws))


def pool(scores: np.ndarray) -> np.ndarray:
    """One row for a vector. Its elements share a dataset, so they count as one replicate."""
    row = scores.sum(axis=0) / len(scores)
    row[COLUMN["elements"]] = len(scores)
    return row
