"""Looks beyond the range that a count is summed over, where a valley can hide a tail or a second mode."""

from dataclasses import replace

import numpy as np

from harness.fitters.pymc.climb import climb
from harness.fitters.pymc.discrete import Counts
from harness.fitters.pymc.metric import diagonal
from harness.fitters.pymc.modes import Survey
from harness.fitters.pymc.target import MAX_OVERFLOW, Target

_LEAST_NUMBERS, _COST = 30_000, 4
"""The look may sum this many numbers, or this many times as many as the fit."""
_STARTS, _CLIMBS = 40, 3
_NEGLIGIBLE = np.log(MAX_OVERFLOW) - 2  # of a height, since the breadths of two modes can differ severalfold


def _stretched(found: Survey, counts: Counts, reach: int) -> Target | None:
    """The target with the range carried on in widening steps, as fine as can be afforded and as far as it is finite."""
    assert found.target.table
    most = max(_LEAST_NUMBERS, _COST * len(found.target.table.values) * counts.terms)
    for rungs in (8192 >> halvings for halvings in range(11)):
        for factor in (max(rungs, 200), 20, 4):
            ladder = np.r_[np.arange(reach), np.unique(np.geomspace(reach, factor * reach, rungs).round().astype(int))]
            if not (table := counts.table(ladder, reach, most)):
                break
            target = replace(found.target, table=table)
            if np.isfinite(target.gradient.flat(found.start[None])).all():
                return target
    return None


def reach_needed(found: Survey, counts: Counts, reach: int, rng: np.random.Generator) -> int:
    """The length of range that holds all the mass that could be found: `reach`, if that already does."""
    if not (target := _stretched(found, counts, reach)):
        return reach

    def far_heights(points: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.fmax(target.gradient.flat(points)[:, 0] + np.log(target.overflow(points)), -np.inf)

    size, peaks = len(found.start), found.peaks
    starts = target.density.starts.scattered(_STARTS, size, rng)[:, :size]
    starts = starts[target.overflow(starts) > 0.5]
    metric, home = (peaks[0].metric, peaks[0].centre) if peaks else (diagonal(np.ones(size)), None)
    highest = starts[np.argsort(-far_heights(starts))[:_CLIMBS]] if len(starts) else starts
    summits = [climb(target.gradient, start, metric, home).point for start in highest]
    points = np.array([found.start, *(peak.centre for peak in peaks[1:]), *summits])
    weighty = points[far_heights(points) > found.target.gradient.flat(found.start[None])[0, 0] + _NEGLIGIBLE]
    if not len(weighty):
        return reach
    offsets = target.summed_values(weighty.repeat(20, axis=0), rng)[0] - counts.low
    return int(1.5 * max(offsets[:, counts.is_cut].max(), reach))
