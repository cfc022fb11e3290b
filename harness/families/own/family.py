"""A user's PyMC model as a family. A dataset holds its observed variables and `pm.Data`, by name."""

import pickle
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph import graph_replace

from harness.core.protocols import Arrays, Family, Values
from harness.families.own import support
from harness.families.own.load import accepted, observed_name
from harness.families.own.schema import OwnCell
from harness.fitters.pymc.graphs import forward_sampler, set_data

_JOINED = "<with the real data>"
_MOST_TRIES = 20_000


class Own(Family[OwnCell]):
    real: Arrays

    def __init__(self, cell: OwnCell, inputs: dict[str, Any]) -> None:
        super().__init__(cell, inputs)
        self.ranked_elements = cell.model.ranked_elements
        self._inputs = inputs
        self._model, self._functions = pickle.loads(inputs["package"])
        self._parameters = [variable.name for variable in self._model.free_RVs]
        self._derived = [variable.name for variable in self._model.deterministics]
        self._observed = [variable.name for variable in self._model.observed_RVs]
        self._samplers: dict[tuple[Any, ...], Callable[..., list[np.ndarray]]] = {}

        model, fixed = self._model, self._fixed
        self.unsigned = frozenset(v.name for v in model.free_RVs if support.is_unsigned(model, v))
        self.itemised = frozenset(fixed)
        self._on_boundary = {name for name in fixed if support.place(model, model[name], fixed[name]) == "boundary"}
        # A pilot's draws of these would stop a fixed truth above them from reaching the data.
        self._moved = support.descendants(model, fixed)
        restricted = [variable for variable in model.free_RVs if support.is_restricted(model, variable)]
        self._sorted = [variable.name for variable in restricted if support.can_sort(model, variable)]
        self._checked = [variable.name for variable in restricted if variable.name not in self._sorted]

    def _typed(self, values: Values) -> list[np.ndarray]:
        return [np.asarray(value, dtype=self._model[name].dtype) for name, value in values.items()]

    def _forward(self, given: Values, wanted: list[str], data: Arrays, rng: np.random.Generator) -> Values:
        """Draw the wanted variables, with some held at given values."""
        if not wanted:
            return {}
        key = tuple(given), tuple(wanted)
        if key not in self._samplers:
            self._samplers[key] = forward_sampler(*([self._model[name] for name in names] for names in key))
        set_data(self._model, self.arrays(data))
        return dict(zip(wanted, self._samplers[key](rng, *self._typed(given)), strict=True))

    @cached_property
    def _fixed(self) -> Values:
        """The truths that the config sets, each in its variable's shape."""
        truths = {} if self.cell.calibrates else self.cell.truth
        return {name: np.broadcast_to(value, support.shape_of(self._model[name])) for name, value in truths.items()}

    @cached_property
    def _obeyed(self) -> Callable[..., list[np.ndarray]]:
        checks = [support.obeys(self._model, self._model[name]) for name in self._checked]
        return forward_sampler(self._model.free_RVs, checks)

    def _complete(self, given: Values, rng: np.random.Generator) -> Values:
        """Draw the parameters not given from the prior that is fitted, which a transform such as `ordered` narrows."""
        missing = [name for name in self._parameters if name not in given]
        if not missing:
            return given
        for _ in range(_MOST_TRIES):
            drawn = given | self._forward(given, missing, self.real, rng)
            drawn |= {name: np.sort(drawn[name]) for name in self._sorted if name in missing}
            if not set(self._checked).intersection(missing):
                return drawn
            with np.errstate(all="ignore"):
                obeyed = self._obeyed(rng, *self._typed({name: drawn[name] for name in self._parameters}))
            if all(fine or name in given for name, fine in zip(self._checked, obeyed, strict=True)):
                return drawn
        raise ValueError(f"none of {_MOST_TRIES:,} prior draws obeyed the transform of {' and '.join(self._checked)}")

    def draw_prior(self, size: int, rng: np.random.Generator) -> Arrays:
        draws = [self._complete({}, rng) for _ in range(size)]
        return {name: np.array([draw[name] for draw in draws]) for name in self._parameters}

    def simulate(self, parameters: Values, rng: np.random.Generator) -> tuple[Arrays, Values]:
        given = {name: parameters[name] for name in self._parameters if name in parameters and name not in self._moved}
        truth = self._complete(given | self._fixed, rng)
        if simulator := self._functions["simulator"]:
            known = truth | self._forward(truth, self._derived, self.real, rng)
            dataset = self._as_dataset(simulator(known, rng, **accepted(simulator, self.cell.design)))
        else:
            dataset = self._as_dataset(self._forward(truth, self._observed, self.real, rng))
        # They may read the data, so it must be the simulated data.
        truth |= self._forward(truth | {name: dataset[name] for name in self._observed}, self._derived, dataset, rng)
        if quantities := self._functions["quantities"]:
            truth |= quantities(dict(truth), dataset)
        return dataset, truth

    def _as_dataset(self, simulated: Any) -> Arrays:
        sources = self._inputs["sources"]
        if not isinstance(simulated, dict) or not simulated or not simulated.keys() <= self.real.keys():
            raise ValueError(f"model.simulator should return a dict with keys among {', '.join(self.real)}")
        dataset = {sources.get(name, name): np.asarray(value) for name, value in simulated.items()}
        for name in self._observed:
            if name not in dataset:
                raise ValueError(f"model.simulator returned nothing for the observed variable {name}")
            if np.isnan(dataset[name]).any():
                raise ValueError(f"the simulated {name} holds NaN")
        for name, value in dataset.items():
            real, lengths = self.real[name], self._model[name].type.shape
            if value.ndim != real.ndim or any(n not in (None, m) for n, m in zip(lengths, value.shape, strict=True)):
                raise ValueError(f"the simulated {name} has shape {value.shape}, but the model's has {real.shape}")
            if real.dtype.kind in "iub" and (value != value.astype(real.dtype)).any():
                raise ValueError(f"the model holds {name} as {real.dtype}, which the simulated values do not fit")
        return self.real | dataset | {source: dataset[name] for source, name in sources.items()}

    def on_boundary(self, truth: Values) -> set[str]:
        return self._on_boundary

    def labels(self, dataset: Arrays) -> dict[str, list[str]]:
        model, labels = self._model, {}
        set_data(model, self.arrays(dataset))
        for name in (*self._parameters, *self._derived):
            dims = model.named_vars_to_dims.get(name, ())
            names = list(model.coords.get(dims[0]) or ()) if len(dims) == 1 else []
            if names and isinstance(names[0], str) and support.shape_of(model[name]) == (len(names),):
                labels[name] = names
        return labels

    def keeps(self, dataset: Arrays) -> bool:
        return not self._functions["keep"] or bool(self._functions["keep"](dataset))

    def join(self, simulated: Arrays, real: Arrays) -> Arrays:
        return simulated | {_JOINED: np.array(True)}

    def arrays(self, dataset: Arrays) -> Arrays:
        return {observed_name(name) if name in self._observed else name: dataset[name] for name in self.real}

    def structure(self, dataset: Arrays) -> Hashable:
        return self._inputs["digest"], self._inputs["code"], _JOINED in dataset

    def _copy(self, joined: bool, transformed: bool) -> pm.Model:
        model = pickle.loads(self._inputs["package"])[0]
        if not transformed:
            model.rvs_to_initial_values.update(dict.fromkeys(model.free_RVs))  # PyMC cannot copy a model with any
            model = remove_value_transforms(model)
        if joined:
            frozen = {data: data.type.filter_variable(pt.constant(data.get_value())) for data in model.data_vars}
            pm.Potential("real_data", graph_replace(model.datalogp, frozen, strict=False), model=model)
        return model

    def build(self, dataset: Arrays) -> pm.Model:
        return self._copy(_JOINED in dataset, transformed=True)

    def log_likelihood(self, draws: Arrays, dataset: Arrays) -> np.ndarray:
        key = "log_likelihood", _JOINED in dataset
        if key not in self._samplers:
            model = self._copy(_JOINED in dataset, transformed=False)
            values = [model.rvs_to_values[model[name]] for name in self._parameters]
            function = pm.compile(values, model.datalogp, on_unused_input="ignore", trust_input=True)

            def evaluate(draws: Arrays, data: Arrays) -> list[np.ndarray]:
                set_data(model, data)
                columns = [np.array(draws[value.name], value.dtype, order="C") for value in values]
                return [function(*(column[i, ...] for column in columns)).copy() for i in range(len(columns[0]))]

            self._samplers[key] = evaluate
        return np.array(self._samplers[key](draws, self.arrays(dataset)))

    def effects(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator, limit: int | None) -> Arrays:
        quantities = self._functions["quantities"]
        if not quantities:
            return {}
        rows = [quantities(dict(zip(draws, row, strict=True)), dataset) for row in zip(*draws.values(), strict=True)]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    def discrepancies(self, dataset: Arrays, parameters: Values) -> dict[str, float]:
        if any(dataset[name].shape != self.real[name].shape for name in self._observed):
            raise NotImplementedError("the simulator's datasets are not of the real one's size")
        statistics = (np.mean, np.std, np.min, np.max)
        return {f"{name}_{f.__name__}": float(f(dataset[name])) for name in self._observed for f in statistics}
