"""The chains of one fit. They warm up together, sharing a metric and a step size, and can be continued."""

import math

import numpy as np

from harness.fitters.chains import Chains, Run
from harness.fitters.pymc.centring import centred, normal_given_scales
from harness.fitters.pymc.climb import MAX_DENSE, Peak
from harness.fitters.pymc.engine import Redraw
from harness.fitters.pymc.hamiltonian import MAX_DEPTH
from harness.fitters.pymc.metric import refined
from harness.fitters.pymc.modes import Survey
from harness.fitters.pymc.moves import DIVERGED, GRADIENTS, Counts, Jumps, iterate, nearest

_WORK_BETWEEN_PAUSES = 200  # iterations, so that Ctrl-C is heard
_WORK_BETWEEN_REDRAWS = 1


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
    def __init__(self, survey: Survey, chains: int, rng: np.random.Generator, redraw: Redraw | None = None) -> None:
        self._redraw = redraw
        self._target, self._rng, self._size = survey.target, rng, survey.target.density.dimension
        self._jumps = _jumps(survey)
        self._has_settled = bool(survey.peaks) and survey.peaks[0].is_near_normal
        peaks = [peak for peak, weight in zip(survey.peaks, survey.weights, strict=True) if weight > 0.02]
        peaks = peaks or survey.peaks or [normal_given_scales(survey.target, survey.start)]
        self._points = np.array([self._around(peaks[chain % len(peaks)], survey.start) for chain in range(chains)])
        self._metric, self._target_accept = peaks[0].metric, 0.85
        self._log_step, self.gradients = self._usual_log_step, 0

    def _counts(self) -> Counts:
        if self._points.shape[1] == self._size:
            return Counts(self._target.gradient.program, np.zeros((0, 4)))
        density = self._target.density
        sizes = np.array([density.sizes[value] for value in density.discrete])
        ends = [np.repeat(end, sizes) for end in (sizes.cumsum() - sizes, sizes.cumsum() - 1)]
        return Counts(self._target.value.program, np.column_stack([*self._target.limits, *ends]))

    def _around(self, peak: Peak, point: np.ndarray) -> np.ndarray:
        """The point, with its continuous part drawn from around the peak, or nearer if such draws fall too low."""
        noise = self._rng.standard_normal((6, self._size)) * np.array([1, 1, 0.5, 0.1, 0.01, 0])[:, None]
        points = np.tile(point, (6, 1))
        points[:, : self._size] = peak.centre + peak.spread(noise)
        results = self._target.gradient.flat(points)
        usable = np.isfinite(results).all(axis=1) & (results[:, 0] > peak.height - 2 * self._size - 10)
        if not usable.any():
            raise ValueError("the gradient of the log density is not finite at the starting point")
        return points[usable.argmax()]

    def _advance(self, length: int, gain: float = 0.0, depth_limit: int = MAX_DEPTH) -> np.ndarray:
        """Records shaped (chain, iteration, ...). With a gain the chains take turns, since they share a step size."""
        chains, width = self._points.shape
        records = np.empty((chains, length, width + self._size + 3))
        target, counts = self._target, self._counts()
        programs = [target.gradient, target.value] if width > self._size else [target.gradient]
        stint, done = (max(length // 4, 5) if gain else _WORK_BETWEEN_PAUSES), 0
        stint = _WORK_BETWEEN_REDRAWS if self._redraw else stint
        for first in range(0, length, stint):
            for point, own in zip(self._points, records[:, first : first + stint], strict=True):
                gains = gain * 0.15 / (1 - self._target_accept) * (1 + (done + np.arange(len(own))) / 4) ** -0.6
                kernels = target.gradient.program, self._metric, self._jumps, counts
                tuning = self._log_step, gains, self._target_accept, depth_limit
                self._log_step, done = iterate(*kernels, point, *tuning, self._rng, own), done + len(own)
                for program in programs:
                    program.check()
                if self._redraw:
                    self._apply(self._redraw, point)
        self.gradients += int(records[..., GRADIENTS].sum())
        return records

    def _apply(self, redraw: Redraw, point: np.ndarray) -> None:
        density = self._target.density
        for name, value in redraw(self._target.draws(point[None], self._rng), self._rng).items():
            point[density.block(density.model.rvs_to_values[density.model[name]])] = value

    def _learn(self, records: np.ndarray) -> None:
        """Refit the metric to the spread within each mode."""
        rows, width = records.reshape(-1, records.shape[-1]), self._points.shape[1]
        rows = rows[:: len(rows) // 500 + 1]
        offsets = rows[:, : self._size].copy()
        modes = np.array([nearest(self._jumps, row)[0] if len(self._jumps.centres) else 0 for row in offsets])
        for mode in np.unique(modes):
            offsets[modes == mode] -= offsets[modes == mode].mean(axis=0)
        self._metric = refined(self._metric, offsets, rows[:, width : width + self._size])

    def _recentre(self, records: np.ndarray) -> None:
        """Choose the centring and the metric afresh, from the curvature at the mean of these draws."""
        rows, centre = records[..., : self._size].reshape(-1, self._size), self._points[0].copy()
        centre[: self._size] = rows.mean(axis=0)
        if len(self._jumps.centres) > 1 or not np.isfinite(self._target.gradient.flat(centre[None])).all():
            return
        self._target, centre, _ = centred(*self._target.uncentred(centre))
        peak = normal_given_scales(self._target, centre, rows.std(axis=0))
        self._points = np.array([self._around(peak, centre) for _ in self._points])
        self._metric, self._log_step = peak.metric, max(self._log_step, self._usual_log_step - 0.7)

    @property
    def _usual_log_step(self) -> float:
        return float(np.log(self._size**-0.25 * ((1 - self._target_accept) / 0.15) ** 0.5))

    def _warm_up(self, run: Run) -> None:
        self._log_step += np.log((1 - run.target_accept) / (1 - self._target_accept)) / 2
        self._target_accept = run.target_accept
        left = run.tune

        def window(share: float, depth_limit: int = MAX_DEPTH, gain: float = 1.5) -> np.ndarray:
            nonlocal left
            length = min(math.ceil(share * run.tune), left)
            left -= length
            return self._advance(length, gain, depth_limit)

        def is_quick(records: np.ndarray) -> bool:
            return run.may_shorten and records[..., GRADIENTS].mean() < 12 / np.exp(self._usual_log_step)

        if run.tune < 100:  # too few to learn a metric from
            window(1.0)
            return
        if not self._has_settled:
            for share in (0.02, 0.04):
                self._learn(window(share, 5, 2.0))
                self._log_step = max(self._log_step, self._usual_log_step - 1.5)
            if self._target.centrings:
                self._recentre(window(0.05, 6))
        window(0.025, 6)
        for share in (0.1, 0.2, 0.3):
            self._learn(window(share, 7 if share == 0.1 else MAX_DEPTH))
            if is_quick(window(0.05, gain=1.0)):
                break
        else:
            window(1.0, gain=0.5)
        self._has_settled = True

    def run(self, run: Run) -> Chains:
        if not run.continues:
            self._warm_up(run)
        records, (chains, width) = self._advance(run.draws), self._points.shape
        draws = self._target.draws(records[..., :width].reshape(-1, width), self._rng)
        shaped = {name: value.reshape(chains, run.draws, *value.shape[1:]) for name, value in draws.items()}
        return Chains(shaped, int(records[..., DIVERGED].sum()))
