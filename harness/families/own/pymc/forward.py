"""Draw truths and datasets from a user's PyMC model. A dataset holds its observed variables and `pm.Data`, by name."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.random import Generator

from harness.core.protocols import Simulate
from harness.core.records import Arrays, Values
from harness.families.own.pymc import support
from harness.families.own.pymc.prepare import Prepared
from harness.fitters.pymc.graphs import forward_sampler, set_data

_MOST_TRIES = 20_000
_LARGEST = 1e150  # the square of more is infinite


class Forward:
    def __init__(self, prepared: Prepared, fixed: dict[str, Any]) -> None:
        self._prepared, self._model, model = prepared, prepared.model, prepared.model
        self._tied = support.tied_to_data(model)
        self._parameters = [variable.name for variable in model.free_RVs if variable.name not in self._tied]
        self._derived = [variable.name for variable in model.deterministics]
        self._observed = [variable.name for variable in model.observed_RVs]
        self._samplers: dict[tuple[Any, ...], Callable[..., list[np.ndarray]]] = {}
        self._shifts = {name: free for name, free in prepared.shifted.items() if name in fixed}
        fixed = {self._shifts.get(name, name): value for name, value in fixed.items()}
        self._fixed = {name: np.broadcast_to(value, support.shape_of(model[name])) for name, value in fixed.items()}
        # A pilot's draws of these would stop a fixed truth above them from reaching the data.
        self._moved = support.descendants(model, fixed)
        restricted = [model[name] for name in self._parameters if support.is_restricted(model, model[name])]
        self._sorted = [variable.name for variable in restricted if support.can_sort(model, variable)]
        self._checked = [variable.name for variable in restricted if variable.name not in self._sorted]

    def _typed(self, values: Values) -> list[np.ndarray]:
        return [np.asarray(value, dtype=self._model[name].dtype) for name, value in values.items()]

    def _draw(self, given: Values, wanted: list[str], data: Arrays, rng: Generator) -> Values:
        """Draw the wanted variables, with some held at given values."""
        if not wanted:
            return {}
        key = tuple(given), tuple(wanted)
        if key not in self._samplers:
            self._samplers[key] = forward_sampler(*([self._model[name] for name in names] for names in key))
        set_data(self._model, self._prepared.arrays(data))
        return dict(zip(wanted, self._samplers[key](rng, *self._typed(given)), strict=True))

    @cached_property
    def _obeyed(self) -> Callable[..., list[np.ndarray]]:
        checks = [support.obeys(self._model, self._model[name]) for name in self._checked]
        return forward_sampler([self._model[name] for name in self._parameters], checks)

    def _complete(self, given: Values, rng: Generator) -> Values:
        """Draw the parameters not given from the prior that is fitted, which a transform such as `ordered` narrows."""
        missing = [name for name in self._parameters if name not in given]
        for _ in range(_MOST_TRIES):
            drawn = given | self._draw(given, missing, self._prepared.real, rng)
            drawn |= {name: np.sort(drawn[name]) for name in self._sorted if name in missing}
            if not set(self._checked).intersection(missing):
                return drawn
            with np.errstate(all="ignore"):
                obeyed = self._obeyed(rng, *self._typed({name: drawn[name] for name in self._parameters}))
            if all(fine or name in given for name, fine in zip(self._checked, obeyed, strict=True)):
                return drawn
        raise ValueError(f"none of {_MOST_TRIES:,} prior draws obeyed the transform of {' and '.join(self._checked)}")

    def prior(self, size: int, rng: Generator) -> Arrays:
        draws = [self._complete({}, rng) for _ in range(size)]
        return {name: np.array([draw[name] for draw in draws]) for name in self._parameters}

    def _overflow(self, truth: Values) -> OverflowError:
        """Blames the parameter whose value is furthest from 1."""

        def extremes(name: str) -> tuple[float, float]:
            values = np.ravel(truth[name]).astype(float)
            orders = np.nan_to_num(np.log(np.abs(values)), nan=np.inf)
            is_scale = support.range_of(self._model, self._model[name])[0] == 0
            orders = np.abs(orders) if is_scale else orders
            return orders.max(initial=-np.inf), values[orders.argmax()] if values.size else 0.0

        with np.errstate(all="ignore"):
            name = max(self._parameters, key=extremes)
            return OverflowError(
                f"the prior's draws overflow: {name} = {extremes(name)[1]:.3g} gives data too large to compute with"
            )

    def _draw_data(self, truth: Values, rng: Generator) -> tuple[Values, Values]:
        """The observed variables, and in the same draw the latent ones that are tied to them."""
        wanted = [*self._observed, *(name for name in self._tied if name not in truth)]
        try:
            with np.errstate(all="ignore"):
                drawn = self._draw(truth, wanted, self._prepared.real, rng)
        except ValueError as error:
            if "too large" not in str(error):  # as NumPy says of a Poisson rate
                raise
            raise self._overflow(truth) from error
        if not all((np.abs(drawn[name]) < _LARGEST).all() for name in wanted):
            raise self._overflow(truth)
        return {name: drawn.pop(name) for name in self._observed}, drawn

    def simulate(self, parameters: Values, rng: Generator, users: Simulate | None = None) -> tuple[Arrays, Values]:
        given = {name: parameters[name] for name in self._parameters if name in parameters and name not in self._moved}
        truth = self._complete(given | self._fixed, rng)
        for name, value in self._draw(truth, list(self._shifts), self._prepared.real, rng).items():
            truth[self._shifts[name]] = 2 * self._fixed[self._shifts[name]] - value
        simulated: Values | Arrays
        if users:
            simulated, further = users(truth | self._draw(truth, self._derived, self._prepared.real, rng), rng)
        else:
            simulated, further = self._draw_data(truth, rng)
        dataset = self._prepared.as_dataset(simulated)
        further = {name: value for name, value in further.items() if name not in self._derived}
        self._prepared.check_truths(truth | further, dataset)
        truth |= {name: further.pop(name) for name in [*self._parameters, *self._tied] if name in further}
        # They may read the data, so it must be the simulated data.
        truth |= self._draw(truth | {name: dataset[name] for name in self._observed}, self._derived, dataset, rng)
        return dataset, truth | further

    def adopt(self, users: Simulate) -> Simulate:
        return partial(self.simulate, users=users)
