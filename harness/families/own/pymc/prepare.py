"""A user's PyMC model, changed so that any dataset can take the place of its own."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.util import treelist
from pytensor.compile import SharedVariable
from pytensor.graph import rewrite_graph
from pytensor.graph.traversal import ancestors

from harness.core.records import Arrays, Values
from harness.errors import InputError
from harness.families.own.pymc.support import like, shape_graph
from harness.fitters.pymc.graphs import set_data


def _holder_name(variable: str) -> str:
    return f"{variable}_observed_values"


def _length_name(dim: str) -> str:
    return f"{dim}_dim_length"


@dataclass(frozen=True)
class Prepared:
    model: pm.Model
    """Its observations are in `pm.Data`."""
    real: Arrays
    sources: dict[str, str]
    """Each `pm.Data` of the user's that was observed, with the variable that observes it."""
    observed_through: dict[str, str] = field(default_factory=dict)
    """Likewise for each that was observed in part, or through a function of it alone."""
    lengths: dict[str, int] = field(default_factory=dict)
    """The real length of each dim of the data, by the name of the `pm.Data` that holds it."""
    shifted: dict[str, str] = field(default_factory=dict)
    """Deterministics whose truth can be fixed, each with the free variable that it is a shift of."""

    @property
    def covariates(self) -> list[str]:
        """The names of the data that no variable observes."""
        return [data.name for data in self.model.data_vars if data.name in self.real and data.name not in self.sources]

    def arrays(self, dataset: Arrays) -> Arrays:
        observed = {variable.name for variable in self.model.observed_RVs}
        arrays = {_holder_name(name) if name in observed else name: dataset[name] for name in self.real}
        for name in self.real:
            for dim, length in zip(self.model.named_vars_to_dims.get(name, ()), dataset[name].shape, strict=False):
                if _length_name(dim) in self.lengths and length != self.lengths[_length_name(dim)]:
                    arrays[_length_name(dim)] = np.array(length)
        return {name: np.array(length) for name, length in self.lengths.items()} | arrays

    @cached_property
    def _shapes(self) -> tuple[Any, dict[object, dict[str, tuple[int, ...]]]]:
        variables = [*self.model.free_RVs, *self.model.deterministics]
        shapes = rewrite_graph(list(map(shape_graph, variables)), include=("ShapeOpt", "canonicalize"))
        return pm.compile([], shapes, mode="FAST_COMPILE"), {}

    def shapes(self, dataset: Arrays) -> dict[str, tuple[int, ...]]:
        """Of the free variables and the Deterministics, which may follow the number of rows."""
        function, known = self._shapes
        key = tuple(
            int(v) if v.ndim == 0 and v.dtype.kind == "i" else v.shape for v in map(dataset.__getitem__, self.real)
        )
        if key not in known:
            set_data(self.model, self.arrays(dataset))
            names = [variable.name for variable in (*self.model.free_RVs, *self.model.deterministics)]
            known[key] = {name: tuple(shape.tolist()) for name, shape in zip(names, function(), strict=True)}
        return known[key]

    def check_truths(self, truth: Values, dataset: Arrays) -> None:
        shapes = self.shapes(dataset)
        for name in (variable.name for variable in self.model.free_RVs):
            if name not in truth or np.shape(truth[name]) != shapes[name]:
                raise InputError(
                    f"model.simulator: {name} depends on the simulated data, so draw it there too, in the shape "
                    f"{shapes[name]}, and return (data, {{{name!r}: its true value}})"
                )

    def takes(self, dataset: Arrays) -> Arrays:
        return self.as_dataset({name: value for name, value in dataset.items() if name in self.real})

    def as_dataset(self, simulated: Any) -> Arrays:
        if not isinstance(simulated, dict) or not simulated or not simulated.keys() <= self.real.keys():
            raise InputError(
                f"model.simulator should return a dict with keys among {', '.join(self.real)}; "
                "any other data must first be put in pm.Data"
            )
        dataset: Arrays = {
            self.sources.get(str(name), str(name)): np.asarray(value) for name, value in simulated.items()
        }
        for variable in self.model.observed_RVs:
            if variable.name not in dataset:
                raise InputError(f"model.simulator returned nothing for the observed variable {variable.name}")
            if np.isnan(dataset[variable.name]).any():
                raise InputError(f"the simulated {variable.name} holds NaN")
        for name, value in dataset.items():
            real, lengths = self.real[name], self.model[name].type.shape
            if value.ndim != real.ndim or any(n not in (None, m) for n, m in zip(lengths, value.shape, strict=True)):
                raise InputError(f"the simulated {name} has shape {value.shape}, but the model's has {real.shape}")
            if real.dtype.kind in "iub" and (value != value.astype(real.dtype)).any():
                raise InputError(f"the model holds {name} as {real.dtype}, which the simulated values do not fit")
        return self.real | dataset | {source: dataset[name] for source, name in self.sources.items()}


def copy_of(model: pm.Model) -> pm.Model:
    """PyMC refuses to copy a model that has initial values, and reorders the variables of one that has none."""
    given = model.rvs_to_initial_values.copy()
    try:
        model.rvs_to_initial_values.update(dict.fromkeys(given))
        copy = model.copy()
    finally:
        model.rvs_to_initial_values.update(given)
    for variable, value in given.items():
        copy.set_initval(copy[variable.name], value.eval(mode="FAST_COMPILE") if hasattr(value, "eval") else value)
    order = list(model.named_vars)
    for variables in (copy.free_RVs, copy.deterministics, copy.observed_RVs):
        variables.sort(key=lambda variable: order.index(variable.name))
    return copy


def leave_out(model: pm.Model, deterministics: Collection[str]) -> None:
    """They stay in the graph, but are no longer recorded."""
    model.deterministics = treelist([v for v in model.deterministics if v.name not in deterministics])


def prepare(model: pm.Model) -> Prepared:
    model = copy_of(model)
    dataset = {data.name: data.get_value() for data in model.data_vars}
    sources, through = {}, {}
    for variable in model.observed_RVs:
        value = model.rvs_to_values[variable]
        dataset[variable.name] = np.asarray(value.eval(mode="FAST_COMPILE"), dtype=variable.dtype)
        behind = set(model.data_vars).intersection(ancestors([value]))
        for data in behind:
            if len(behind) == 1:
                through[data.name] = variable.name
            if np.array_equal(data.get_value(), dataset[variable.name]):
                sources[data.name] = variable.name
        holder = pytensor.shared(dataset[variable.name], _holder_name(variable.name))
        model.register_data_var(holder)  # pm.Data would narrow integers to 32 bits
        del model.values_to_rvs[value]
        held = like(variable, holder)
        model.rvs_to_values[variable], model.values_to_rvs[held] = held, variable
    lengths = {}
    for dim in dict.fromkeys(dim for data in dataset for dim in model.named_vars_to_dims.get(data, ())):
        if isinstance(length := model.dim_lengths.get(dim), SharedVariable):
            length.name = _length_name(dim)
            model.register_data_var(length)
            lengths[length.name] = int(length.get_value())
    return Prepared(model, dataset, sources, through | sources, lengths)
