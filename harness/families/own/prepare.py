"""A user's PyMC model, changed so that any dataset can take the place of its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.traversal import ancestors

from harness.core.records import Arrays
from harness.families.own.support import like


def _holder_name(variable: str) -> str:
    return f"{variable}_observed_values"


@dataclass(frozen=True)
class Prepared:
    model: pm.Model
    """Its observations are in `pm.Data`."""
    real: Arrays
    sources: dict[str, str]
    """Each `pm.Data` of the user's that was observed, with the variable that observes it."""

    @property
    def covariates(self) -> list[str]:
        """The names of the data that no variable observes."""
        return [data.name for data in self.model.data_vars if data.name in self.real and data.name not in self.sources]

    def arrays(self, dataset: Arrays) -> Arrays:
        observed = {variable.name for variable in self.model.observed_RVs}
        return {_holder_name(name) if name in observed else name: dataset[name] for name in self.real}

    def as_dataset(self, simulated: Any) -> Arrays:
        if not isinstance(simulated, dict) or not simulated or not simulated.keys() <= self.real.keys():
            raise ValueError(f"model.simulator should return a dict with keys among {', '.join(self.real)}")
        dataset: Arrays = {
            self.sources.get(str(name), str(name)): np.asarray(value) for name, value in simulated.items()
        }
        for variable in self.model.observed_RVs:
            if variable.name not in dataset:
                raise ValueError(f"model.simulator returned nothing for the observed variable {variable.name}")
            if np.isnan(dataset[variable.name]).any():
                raise ValueError(f"the simulated {variable.name} holds NaN")
        for name, value in dataset.items():
            real, lengths = self.real[name], self.model[name].type.shape
            if value.ndim != real.ndim or any(n not in (None, m) for n, m in zip(lengths, value.shape, strict=True)):
                raise ValueError(f"the simulated {name} has shape {value.shape}, but the model's has {real.shape}")
            if real.dtype.kind in "iub" and (value != value.astype(real.dtype)).any():
                raise ValueError(f"the model holds {name} as {real.dtype}, which the simulated values do not fit")
        return self.real | dataset | {source: dataset[name] for source, name in self.sources.items()}


def _copy(model: pm.Model) -> pm.Model:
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


def prepare(model: pm.Model) -> Prepared:
    model = _copy(model)
    dataset = {data.name: data.get_value() for data in model.data_vars}
    sources = {}
    for variable in model.observed_RVs:
        value = model.rvs_to_values[variable]
        dataset[variable.name] = np.asarray(value.eval(mode="FAST_COMPILE"), dtype=variable.dtype)
        for data in set(model.data_vars).intersection(ancestors([value])):
            if np.array_equal(data.get_value(), dataset[variable.name]):
                sources[data.name] = variable.name
        holder = pytensor.shared(dataset[variable.name], _holder_name(variable.name))
        model.register_data_var(holder)  # pm.Data would narrow integers to 32 bits
        del model.values_to_rvs[value]
        held = like(variable, holder)
        model.rvs_to_values[variable], model.values_to_rvs[held] = held, variable
    return Prepared(model, dataset, sources)
