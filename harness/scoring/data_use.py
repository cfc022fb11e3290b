"""Whether a fitter uses all of its data, where there is no log-likelihood to rank.

A fitter that returns the prior has uniform ranks. But a right posterior's ranks are uniform in every kind of
dataset, so they cannot go with any summary of the data, and its ranks do.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from harness.scoring.calibration import normal_scores
from harness.scoring.uniformity import BINS

NAME = "use of the data"
_STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {"the mean of ": np.mean, "the sd of ": np.std}
_MOST_ARRAYS = 8


class DataUse(NamedTuple):
    p_value: float
    kindest_p: float
    """What that would be if the failed fits had had the ranks that suit independence best."""
    reading: str


def _is_array(value: Any) -> bool:
    """A list of lists may be ragged, so it is left out."""
    return hasattr(value, "dtype") or np.isscalar(value) or (isinstance(value, list) and all(map(np.isscalar, value)))


def summaries(dataset: Mapping[str, Any]) -> dict[str, float]:
    """Facts for `data_use`, about the arrays of numbers in a dataset."""
    arrays = {name: np.asarray(value) for name, value in dataset.items() if _is_array(value)}
    numeric = [name for name, array in arrays.items() if array.dtype.kind in "biuf"][:_MOST_ARRAYS]
    finite = {name: arrays[name][np.isfinite(arrays[name])] for name in numeric}
    return {
        f"{prefix}{name}": float(statistic(values))
        for name, values in finite.items()
        for prefix, statistic in _STATISTICS.items()
        if values.size > (statistic is np.std)
    }


def _sides(values: np.ndarray) -> np.ndarray:
    """From -1 for the least value to 1 for the greatest, and 0 for a missing one."""
    ordered = np.sort(values[np.isfinite(values)])
    places = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.where(np.isfinite(values), places / max(len(ordered), 1) - 1, 0)


def data_use(ranks: Mapping[str, np.ndarray], columns: Mapping[str, Any], failed: int) -> DataUse | None:
    """One test of all pairs of a quantity and a summary. `columns` are the stored ones, with a row per finished fit."""
    named = [name for name in columns if name.startswith(tuple(f"data_{prefix}" for prefix in _STATISTICS))]
    sides = {name.removeprefix("data_"): _sides(np.asarray(columns[name], float)) for name in named}
    sides = {name: side for name, side in sides.items() if side.any()}
    scores = {name: normal_scores(own) for name, own in ranks.items() if sides and len(own) == len(columns[named[0]])}
    if not scores:
        return None
    weights, every = np.array(list(sides.values())), normal_scores(np.arange(BINS))
    sums = np.abs(np.array(list(scores.values())) @ weights.T)
    sds = every.std() * np.linalg.norm(weights, axis=1)
    quantity, summary = np.unravel_index((sums / sds).argmax(), sums.shape)
    # The scores are bounded, so the tails of their sum are lighter than a normal's.
    p_value, kindest = (
        min(2 * sums.size * float(ndtr((slack - sums) / sds).min()), 1.0) for slack in (0, failed * every.max())
    )
    reading = f"the ranks of {list(scores)[quantity]} go with {list(sides)[summary]}"
    return DataUse(p_value, kindest, f"{reading}, so the fit ignores or misreads some of the data")
