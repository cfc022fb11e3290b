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

from harness.own.load import accepted, observed_name
from harness.own.schema import OwnCell
from harness.protocols import Arrays, Family, Values
from harness.toolkit.graphs import forward_sampler, set_data

_JOINED = "<with the real data>"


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

    def _forward(self, given: Values, wanted: list[str], data: Arrays, rng: np.random.Generator) -> Values:
        """Draw the wanted variables, with some held at given values."""
        key = tuple(given), tuple(wanted)
        if key not in self._samplers:
            self._samplers[key] = forward_sampler(*([self._model[name] for name in names] for names in key))
        set_data(self._model, self.arrays(data))
        held = [np.asarray(value, dtype=self._model[name].dtype) for name, value in given.items()]
        return dict(zip(wanted, self._samplers[key](rng, *held), strict=True))

    @cached_property
    def _fixed_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(self._model[name].shape.eval(mode="FAST_COMPILE")) for name in self.cell.truth}

    def draw_prior(self, size: int, rng: np.random.Generator) -> Arrays:
        draws = [self._forward({}, self._parameters, self.real, rng) for _ in range(size)]
        return {name: np.array([draw[name] for draw in draws]) for name in self._parameters}

    def simulate(self, parameters: Values, rng: np.random.Generator) -> tuple[Arrays, Values]:
        truth = {name: parameters[name] for name in self._parameters if name in parameters}
        if not self.cell.calibrates:
            truth |= {name: np.broadcast_to(truth[name], shape) for name, shape in self._fixed_shapes.items()}
        simulator = self._functions["simulator"]
        missing = [name for name in self._parameters if name not in truth]
        wanted = missing + self._derived + ([] if simulator else self._observed)
        truth |= self._forward(truth, wanted, self.real, rng) if wanted else {}
        if simulator:
            dataset = self._as_dataset(simulator(dict(truth), rng, **accepted(simulator, self.cell.design)))
            if self._derived:  # they may depend on data that the simulator has replaced
                given = {name: truth[name] for name in self._parameters} | {n: dataset[n] for n in self._observed}
                truth |= self._forward(given, self._derived, dataset, rng)
        else:
            dataset = self._as_dataset({name: truth.pop(name) for name in self._observed})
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
        for name, value in dataset.items():
            if self.real[name].dtype.kind in "iub" and (value != value.astype(self.real[name].dtype)).any():
                raise ValueError(
                    f"the model holds {name} as {self.real[name].dtype}, which the simulated values do not fit"
                )
        return self.real | dataset | {source: dataset[name] for source, name in sources.items()}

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
        model = model if transformed else remove_value_transforms(model)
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
        statistics = (np.mean, np.std, np.min, np.max)
        return {f"{name}_{f.__name__}": float(f(dataset[name])) for name in self._observed for f in statistics}
