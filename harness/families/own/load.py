"""Build a user's model once, and package it for workers that may not have the user's files."""

import contextlib
import inspect
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.traversal import ancestors

from harness.errors import InputError
from harness.families.own.schema import OwnCell
from harness.families.own.support import like, place
from harness.loading import folder_named, locate, passing_imports
from harness.user_code import ship
from harness.user_code.graphs import graph_code, model_digest


def observed_name(variable: str) -> str:
    """The `pm.Data` that holds an observed variable's values."""
    return f"{variable}_observed_values"


def accepted(function: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of the keyword arguments that the function takes."""
    parameters = inspect.signature(function).parameters if inspect.isroutine(function) else {}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name: value for name, value in arguments.items() if takes_any or name in parameters}


def _build(cell: OwnCell, function: Any, simulator: Any) -> pm.Model:
    for section, given, takers in (
        ("design", cell.design, (function, simulator)),
        ("model.args", cell.model.args, (function,)),
    ):
        for name in given:
            if not any(name in accepted(taker, given) for taker in takers):
                raise InputError(f"{section}.{name}: unknown key; your function has no such argument")
    if isinstance(function, pm.Model):
        return function
    try:
        model = function(**accepted(function, cell.design), **cell.model.args)
    except Exception as error:
        raise InputError(f"model.function: {cell.model.function} raised {type(error).__name__}: {error}") from error
    if not isinstance(model, pm.Model):
        raise InputError(f"model.function: should return a pm.Model, but returned {type(model).__name__}")
    return model


def _check_truth(cell: OwnCell, model: pm.Model) -> None:
    free = [variable.name for variable in model.free_RVs]
    for name, value in cell.truth.items():
        if name not in free:
            raise InputError(f"truth.{name}: unknown key; choose from {', '.join(free)}")
        try:
            where = place(model, model[name], value)
        except (TypeError, ValueError) as error:
            raise InputError(f"truth.{name}: expected a number, or numbers in the variable's shape") from error
        if where == "outside":
            raise InputError(f"truth.{name}: {value} is outside the values that the variable can take")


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


def _swappable(model: pm.Model) -> tuple[pm.Model, dict[str, np.ndarray], dict[str, str]]:
    """A copy with its observations in `pm.Data`, the real dataset, and each user's `pm.Data` that was observed."""
    model = _copy(model)
    dataset = {data.name: data.get_value() for data in model.data_vars}
    sources = {}
    for variable in model.observed_RVs:
        value = model.rvs_to_values[variable]
        dataset[variable.name] = np.asarray(value.eval(mode="FAST_COMPILE"), dtype=variable.dtype)
        for data in set(model.data_vars).intersection(ancestors([value])):
            if np.array_equal(data.get_value(), dataset[variable.name]):
                sources[data.name] = variable.name
        holder = pytensor.shared(dataset[variable.name], observed_name(variable.name))
        model.register_data_var(holder)  # pm.Data would narrow integers to 32 bits
        del model.values_to_rvs[value]
        held = like(variable, holder)
        model.rvs_to_values[variable], model.values_to_rvs[held] = held, variable
    return model, dataset, sources


def load_model(cell: OwnCell) -> dict[str, Any]:
    references = cell.model.model_dump(include={"function", "simulator", "quantities", "keep"})
    found = {role: name and locate(name, f"model.{role}") for role, name in references.items()}
    function = found.pop("function")
    folder = folder_named(cell.model.function)
    with passing_imports(folder) if folder else contextlib.nullcontext():
        model = _build(cell, function, found["simulator"])
    if not model.free_RVs or not (model.observed_RVs or model.potentials):
        raise InputError("model.function: the model needs a free variable, and an observed one or a Potential")
    _check_truth(cell, model)
    model, dataset, sources = _swappable(model)
    code = [function, *found.values(), *graph_code(model)]
    shipment = ship((model, found), list(filter(None, references.values())), code, whole=True)
    inputs = {
        "dataset": dataset,
        "description": ", ".join(f"{v.name} {dataset[v.name].shape}" for v in model.observed_RVs) or "a Potential",
        "code": shipment.code,
        "digest": model_digest(model),
        "sources": sources,
        "package": shipment.package,
        "imports": shipment.imports,
    }
    if model.potentials and not found["simulator"]:
        inputs["cannot_simulate"] = (
            f"model.simulator: required, since the Potential {model.potentials[0].name!r} is no part of "
            "the model's forward draw; give a function (parameters, rng) -> {name: data}. "
            "A Potential counts as likelihood: truths are drawn without it, so it cannot be part of the prior"
        )
    return inputs
