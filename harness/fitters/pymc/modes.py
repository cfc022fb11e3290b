"""A survey of the posterior before it is sampled: a start, a centring, and the modes that hold its mass."""

import math
from dataclasses import dataclass, replace

import numpy as np

from harness.core.records import Arrays
from harness.fitters.pymc.centring import centred, summit_given_scales
from harness.fitters.pymc.climb import Peak, Summit, climb, peak_at
from harness.fitters.pymc.metric import diagonal
from harness.fitters.pymc.starts import repaired
from harness.fitters.pymc.target import Target

MAX_MODES = 24
_NEGLIGIBLE = 1e-4  # of the mass, by the normal approximation, which can be off severalfold
_WEIGHTY = 0.02
_CLIMBS = 24
_MAX_ROUNDS = 40
_VISITS = 6
_MAX_DRIFT = 5.0
_SMALL = 16  # parameters
_BETWEEN = np.linspace(0, 1, 11)[1:-1, None]


@dataclass(frozen=True)
class Survey:
    target: Target
    start: np.ndarray
    peaks: list[Peak]
    """The heaviest first. There are none if the density has no summit near its mass."""
    is_complete: bool = True
    """False if there may be modes that matter besides these."""

    @property
    def weights(self) -> np.ndarray:
        return _weights(self.peaks)

    def misses_a_mode(self, draws: Arrays, rng: np.random.Generator) -> bool:
        """Whether the search was cut short, or a mode has far too few of the draws."""
        if len(self.peaks) < 2 or not self.is_complete:
            return not self.is_complete
        model = self.target.density.model
        names = [v.name for v in model.free_RVs if v.dtype.startswith("float")]

        def flat(values: Arrays) -> np.ndarray:
            return np.hstack([values[name].reshape(len(values[name]), -1) for name in names])

        found, misfits = flat(draws), []
        for peak in self.peaks:
            nearby = peak.centre + peak.spread(rng.standard_normal((100, len(peak.centre))))
            low, middle, high = np.quantile(flat(self.target.draws(nearby, rng, False)), [0.16, 0.5, 0.84], axis=0)
            sd = np.maximum((high - low) / 2, 1e-100)
            misfits.append((((found - middle) / sd) ** 2 / 2 + np.log(sd)).sum(axis=1))
        shares = np.bincount(np.argmin(misfits, axis=0), minlength=len(self.peaks)) / len(found)
        return bool(((self.weights > _WEIGHTY) & (shares < self.weights / 10)).any())


def _weights(peaks: list[Peak]) -> np.ndarray:
    masses = np.array([peak.log_mass for peak in peaks])
    return np.exp(masses - np.logaddexp.reduce(masses))


def valid_start(target: Target, rng: np.random.Generator) -> np.ndarray:
    """The model's initial point if it suits these data, or else another."""
    density = target.density
    program = target.gradient if density.gradient else target.value
    size, initial = len(program.inputs), density.starts.initial()
    if np.isfinite(program.flat(initial[None, :size])).all():
        return initial[:size]
    points = np.vstack([initial, density.starts.scattered(200, density.dimension, rng)])
    results = program.flat(points[:, :size])
    if (usable := np.isfinite(results).all(axis=1)).any():
        return points[np.where(usable, results[:, 0], -np.inf).argmax(), :size]
    blocks = [density.block(value) for value in density.shapes]
    return repaired(target.link_whole(density.faults), points, blocks)[:size]


class _Search:
    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self._target, self._rng = target, rng
        self._size = target.density.dimension
        self._seen: list[Summit] = []
        self._ends: list[np.ndarray] = []
        self.peaks: list[Peak] = []

    def least_visits(self) -> int:
        """The fewest climbs that have ended at a mode that matters. One as hard to find may remain unfound."""
        peaks = [peak for peak, weight in zip(self.peaks, _weights(self.peaks), strict=True) if weight > _WEIGHTY]
        distances = [np.linalg.norm(peak.metric.whiten(np.array(self._ends) - peak.centre), axis=1) for peak in peaks]
        return min((int((each < 2.5).sum()) for each in distances), default=0)

    def _is_known(self, summit: Summit) -> bool:
        """Whether no valley parts the summit from one seen before that is as high."""
        higher = [seen.point for seen in self._seen if seen.height > summit.height - 0.5]
        if not higher:
            return False
        scale = self.peaks[0].scale if self.peaks else 1.0
        closest = min(higher, key=lambda point: np.abs((point - summit.point) / scale).sum())
        path = self._target.gradient.flat(summit.point + _BETWEEN * (closest - summit.point))[:, 0]
        return bool(path.min() > summit.height - 0.5)

    def add(self, summit: Summit) -> bool:
        """Note a summit, and say whether it is a new one."""
        if self._ends:
            turns = np.round((summit.point - self._ends[0]) / math.tau)
            summit = replace(summit, point=summit.point - np.where(self._target.density.is_angle, math.tau * turns, 0))
        self._ends.append(summit.point)
        if not summit.arrived:
            return False
        if self.peaks and summit.height < self.peaks[0].height - 20 - 2 * self._size:
            return True  # no breadth could make up for that
        if self._is_known(summit):
            return False
        peak = peak_at(self._target.gradient, summit, self._rng)
        if peak and peak.height > summit.height and self._is_known(summit := Summit(peak.centre, peak.height, True)):
            return False
        self._seen.append(summit)
        if peak:
            peaks = sorted([*self.peaks, peak], key=lambda each: -each.log_mass)
            self.peaks = [each for each, weight in zip(peaks, _weights(peaks), strict=True) if weight > _NEGLIGIBLE]
        return bool(peak)

    def explore(self, climbs: int) -> bool:
        """Climb from the best and from random draws of the prior, and say whether any other summit showed."""
        gradient, size = self._target.gradient, self._size
        count = int(np.clip(3e6 // (gradient.work + 100 * size), 4 * climbs, (40 if size <= _SMALL else 8) * climbs))
        points = self._target.density.starts.scattered(count, size, self._rng)[:, :size]
        heights = np.nan_to_num(gradient.flat(points)[:, 0], nan=-np.inf, neginf=-np.inf)
        chosen = [*np.argsort(-heights)[: climbs // 2], *np.flatnonzero(heights > -np.inf)[: climbs // 2]]
        is_rugged = False
        for point in points[chosen]:
            if self.peaks:
                is_rugged |= self.add(climb(gradient, point, self.peaks[0].metric, self.peaks[0].centre))
            else:
                is_rugged |= self.add(climb(gradient, point, diagonal(np.ones(self._size))))
        return is_rugged


def _modes(target: Target, summit: Summit, rng: np.random.Generator, one_mode: bool) -> tuple[list[Peak], bool]:
    """The peaks, and whether they seem to be all that matter."""
    search = _Search(target, rng)
    search.add(replace(summit, arrived=bool(np.isfinite(summit.height))))  # its curvature may lead it further
    if one_mode or not search.explore(_CLIMBS if target.density.dimension <= _SMALL else 10):
        return search.peaks, True
    # The surface is rugged, so go on until two rounds add no mode that matters, and each has been found often.
    quiet = 0
    for _ in range(_MAX_ROUNDS):
        known = search.peaks
        search.explore(_CLIMBS)
        weights = _weights(search.peaks)
        is_new = np.array([all(peak is not old for old in known) for peak in search.peaks], bool)
        quiet = 0 if weights[is_new].sum() > 0.002 else quiet + 1
        if quiet >= 2 and search.least_visits() >= _VISITS:
            return search.peaks[:MAX_MODES], weights[MAX_MODES:].sum() < 0.005
        if weights[2 * MAX_MODES :].sum() > 0.1:
            break
    return search.peaks[:MAX_MODES], False


def survey(plain: Target, rng: np.random.Generator, one_mode: bool) -> Survey:
    size, start = plain.density.dimension, valid_start(plain, rng)
    if len(start) == size:
        target, summit = plain, climb(plain.gradient, start, diagonal(np.ones(size)))
        if plain.density.hierarchies and np.isfinite(summit.height):
            target, point, sds = centred(plain, summit.point)
            summit = climb(target.gradient, point, diagonal(sds))
            # The first summit overstates the scales, and so the number of directions that are worth centring.
            if summit.arrived and sum(part.size for centring in target.centrings for part in centring) > 10_000:
                target, point, sds = centred(*target.uncentred(summit.point))
                summit = climb(target.gradient, point, diagonal(sds))
        peaks, is_complete = _modes(target, summit, rng, one_mode)
        if len(peaks) > 1 or (peaks and (peaks[0].drift < _MAX_DRIFT or size <= _SMALL)):
            return Survey(target, peaks[0].centre, peaks, is_complete)
    # Where effects can fit the data exactly, the summit has a scale near zero, and is far from the mass.
    target, point, _ = centred(plain, summit_given_scales(plain, start))
    return Survey(target, point, [])
