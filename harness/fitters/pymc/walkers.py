"""The chains of one fit. They warm up together, sharing a metric and a step size, and can be continued."""

import numpy as np

from harness.fitters.chains import Chains, Run
from harness.fitters.pymc.climb import MAX_DENSE
from harness.fitters.pymc.hamiltonian import MAX_DEPTH
from harness.fitters.pymc.metric import diagonal, refined
from harness.fitters.pymc.modes import Survey
from harness.fitters.pymc.moves import DIVERGED, GRADIENTS, Counts, Jumps, iterate, nearest

_FROM_A_PEAK = (10, 40)  # iterations per chain in each window, of which the first only leaves the start behind
_SHARES = np.array([2, 3, 5, 10, 20, 45]) / 100  # of a full warm-up; the rest settles the step size
_WORK_BETWEEN_PAUSES = 200  # iterations, so that Ctrl-C is heard


def _jumps(survey: Survey) -> Jumps:
    size = survey.target.density.dimension
    peaks = survey.peaks if len(survey.peaks) > 1 and size <= MAX_DENSE else []
    roots = np.array([peak.spread(np.eye(size)).T for peak in peaks]).reshape(-1, size, size)
    return Jumps(
        np.array([peak.centre for peak in peaks]).reshape(-1, size),
        np.ascontiguousarray(roots),
        np.ascontiguousarray(np.linalg.inv(roots)),
        np.array([peak.log_volume for peak in peaks], float),
        np.array([peak.height for peak in peaks], float),
    )


class Walkers:
    def __init__(self, survey: Survey, chains: int, rng: np.random.Generator) -> None:
        self._target, self._rng, self._size = survey.target, rng, survey.target.density.dimension
        self._programs = [survey.target.gradient]
        self._jumps, self._counts = _jumps(survey), self._discrete(len(survey.start) - self._size)
        self._has_a_peak = bool(survey.peaks) and survey.peaks[0].is_near_normal
        self._points = np.array([self._start(survey, chain) for chain in range(chains)])
        if self._has_a_peak:
            self._metric = survey.peaks[0].metric
        else:
            slopes = np.abs(self._target.gradient.flat(self._points)[:, 1:]).mean(axis=0)
            self._metric = diagonal(np.maximum(slopes, 1) ** -0.5)
        self._log_step, self._target_accept = np.log(self._size**-0.25), 0.85
        self.gradients = 0

    def _discrete(self, count: int) -> Counts:
        if not count:
            return Counts(self._target.gradient.program, np.zeros((0, 4)))
        density = self._target.density
        sizes = np.array([density.sizes[value] for value in density.discrete])
        ends = [np.repeat(end, sizes) for end in (sizes.cumsum() - sizes, sizes.cumsum() - 1)]
        self._programs.append(self._target.value)
        return Counts(self._target.value.program, np.column_stack([*self._target.limits, *ends]))

    def _start(self, survey: Survey, chain: int) -> np.ndarray:
        """A draw from around a mode, a different mode for each chain if there are several."""
        noise, points = self._rng.standard_normal((6, self._size)), np.tile(survey.start, (6, 1))
        noise *= np.array([1, 1, 0.5, 0.1, 0.01, 0])[:, None]
        lowest = -np.inf
        if survey.peaks:
            peak = survey.peaks[chain % (survey.weights > 0.02).sum()]
            points, lowest = peak.centre + peak.spread(noise), peak.height - 2 * self._size - 10
        else:
            points[:, : self._size] += noise
        results = self._target.gradient.flat(points)
        if not (usable := np.isfinite(results).all(axis=1) & (results[:, 0] > lowest)).any():
            raise ValueError("the gradient of the log density is not finite at any starting point")
        return points[usable.argmax()]

    def _advance(self, length: int, gain: float = 0.0, depth_limit: int = MAX_DEPTH) -> np.ndarray:
        """Records shaped (chain, iteration, ...). With a gain the chains take turns, since they share a step size."""
        chains, width = self._points.shape
        records = np.empty((chains, length, width + self._size + 3))
        stint, done = (max(length // 4, 5) if gain else _WORK_BETWEEN_PAUSES), 0
        for first in range(0, length, stint):
            for point, own in zip(self._points, records[:, first : first + stint], strict=True):
                gains = gain * 0.15 / (1 - self._target_accept) * (1 + (done + np.arange(len(own))) / 4) ** -0.6
                kernels = self._programs[0].program, self._metric, self._jumps, self._counts
                tuning = self._log_step, gains, self._target_accept, depth_limit
                self._log_step, done = iterate(*kernels, point, *tuning, self._rng, own), done + len(own)
                for program in self._programs:
                    program.check()
        self.gradients += int(records[..., GRADIENTS].sum())
        return records

    def _learn(self, records: np.ndarray) -> None:
        """Refit the metric to the spread within each mode."""
        rows, width = records.reshape(-1, records.shape[-1]), self._points.shape[1]
        rows = rows[:: len(rows) // 500 + 1]
        offsets = rows[:, : self._size].copy()
        modes = np.array([nearest(self._jumps, row)[0] if len(self._jumps.centres) else 0 for row in offsets])
        for mode in np.unique(modes):
            offsets[modes == mode] -= offsets[modes == mode].mean(axis=0)
        self._metric = refined(self._metric, offsets, rows[:, width : width + self._size])

    def _warm_up(self, run: Run) -> None:
        self._log_step += np.log((1 - run.target_accept) / (1 - self._target_accept)) / 2
        self._target_accept = run.target_accept
        if run.may_shorten and self._has_a_peak:
            self._advance(_FROM_A_PEAK[0], 1.5, 6)
            self._learn(self._advance(_FROM_A_PEAK[1], 1.0, 7))
            if self._advance(25, 1.0)[..., GRADIENTS].mean() < 12 * self._size**0.25:
                return
        lengths = (run.tune * _SHARES).astype(int)
        for window, length in enumerate(lengths[lengths >= 4]):
            self._learn(self._advance(length, 2.0, min(6 + window, MAX_DEPTH)))
            if window < 3:  # a step that shrank under a poor metric would grow back slowly
                self._log_step = max(self._log_step, np.log(0.5 * self._size**-0.25 * (1 - run.target_accept) ** 0.5))
        self._advance(run.tune - lengths[lengths >= 4].sum(), 1.0)

    def run(self, run: Run) -> Chains:
        if not run.continues:
            self._warm_up(run)
        records, (chains, width) = self._advance(run.draws), self._points.shape
        draws = self._target.draws(records[..., :width].reshape(-1, width), self._rng)
        shaped = {name: value.reshape(chains, run.draws, *value.shape[1:]) for name, value in draws.items()}
        return Chains(shaped, int(records[..., DIVERGED].sum()))
