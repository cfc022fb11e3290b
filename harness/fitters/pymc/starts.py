"""Points to start from: one where the density is finite, whatever the data, and many spread like the prior."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.traversal import graph_inputs

from harness.fitters.pymc.fallbacks import ImpossibleData, or_else
from harness.fitters.pymc.graphs import forward_sampler, interpreted
from harness.fitters.pymc.tape.graph import Graph
from harness.fitters.pymc.tape.linked import Linked

_STEPS = np.outer(2.0 ** np.arange(20), [1, -1]).ravel()


class Starts:
    """All points here have every parameter, the discrete ones last."""

    def __init__(self, model: pm.Model, shapes: dict[Any, tuple[int, ...]], standard: Graph) -> None:
        self._model, self._shapes, self._standard = model, shapes, standard
        self._data = [v for v in graph_inputs(model.free_RVs) if isinstance(v, SharedVariable) and v in model.data_vars]
        self._key: list[bytes] | None = None
        self._points = np.empty((0, 0))
        with interpreted():
            self._initial = make_initial_point_fn(model=model, jitter_rvs=set())

    @cached_property
    def _draw(self) -> Callable[..., list[np.ndarray]]:
        model = self._model
        free = [
            model.rvs_to_transforms[v].forward(v, *v.owner.inputs) if model.rvs_to_transforms[v] else v
            for v in model.free_RVs
        ]
        return forward_sampler([], free)

    def _flat(self, values: dict[str, np.ndarray]) -> np.ndarray:
        return np.concatenate([np.ravel(values.get(value.name, 0.0)) for value in self._shapes])

    def _current(self) -> np.ndarray:
        """The initial point, then draws from the prior. Their seed is fixed, so no fit depends on an earlier one."""
        key = [variable.get_value(borrow=True).tobytes() for variable in self._data]
        if key != self._key:
            rng, names = np.random.default_rng(0), [value.name for value in self._model.value_vars]
            with np.errstate(all="ignore"):
                rows = [self._flat(self._initial(0))]
                with or_else("starts are scattered around the initial point, since the prior cannot be drawn from"):
                    for _ in range(32 if self._data else 256):
                        rows.append(self._flat(dict(zip(names, self._draw(rng), strict=True))))
            self._points, self._key = self._standard.link(list(self._shapes.values())).flat(np.array(rows)), key
        return self._points

    def initial(self) -> np.ndarray:
        return np.nan_to_num(self._current()[0], posinf=0, neginf=0)

    def scattered(self, count: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
        """Each element from its own prior, with the first `dimension` of them, which are continuous, spread out."""
        drawn, initial = self._current(), self.initial()
        rows = rng.integers(len(drawn), size=(count, len(initial)))
        points = np.take_along_axis(drawn, rows, axis=0)
        offsets = (points - initial)[:, :dimension]
        unknown = ~np.isfinite(offsets) | (rows[:, :dimension] == 0)
        offsets[unknown] = 2 * rng.standard_normal(unknown.sum())
        # Widened to reach the prior's tails; and a few narrowed, for priors so vague that most draws overflow.
        narrowed = np.where(rng.random((count, 1)) < 0.2, 0.001 ** rng.random((count, 1)), 1)
        points[:, :dimension] = initial[:dimension] + offsets * rng.uniform(0.8, 1.6, offsets.shape) * narrowed
        return points


def repaired(faults: Linked, points: np.ndarray, blocks: list[slice]) -> np.ndarray:
    """Move the best of the points, a variable or an element at a time, until no term of the density is infinite."""
    counts = faults.flat(points)[:, 0]
    point, count = points[counts.argmin()], counts.min()
    while count:
        before = count
        for block in (*blocks, *(slice(i, i + 1) for i in range(len(point)))):
            trials = np.tile(point, (len(_STEPS) + 1, 1))
            trials[:-1, block] += _STEPS[:, None]
            trials[-1, block] = 0
            counts = faults.flat(trials)[:, 0]
            if counts.min() < count:
                point, count = trials[counts.argmin()], counts.min()
            if not count:
                break
        if count == before:
            raise ImpossibleData("no values of the parameters were found under which these data are possible")
    return point
