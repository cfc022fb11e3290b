"""A cell's model: that of its family, with any parts that the user's code replaces."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from harness.core.protocols import Fitter, Model, Simulator
from harness.core.records import Arrays, Inputs, Posterior, Values, size_of, take
from harness.core.schema import Cell
from harness.fitters import stan
from harness.fitters.function import as_posterior
from harness.loading import locate
from harness.user_code.arguments import simulating, with_arguments

Function = Callable[..., Any]


def _stacked(rows: list[Values]) -> Arrays:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _with_prior(simulator: Simulator, prior: Function) -> Simulator:
    def draw(count: int, rng: Generator) -> Arrays:
        return _stacked([prior(rng) for _ in range(count)])

    def simulate(fixed: Values, rng: Generator) -> tuple[Arrays, Values]:
        drawn = prior(rng)
        shaped = {
            name: np.broadcast_to(fixed[name], np.shape(drawn[name])) for name in fixed if np.ndim(drawn.get(name))
        }
        return simulator.simulate(drawn | fixed | shaped, rng)

    return replace(simulator, prior=draw, simulate=simulate)


def _with_fitter(fitter: Fitter, function: Function) -> Fitter:
    def fit(dataset: Arrays, rng: Generator) -> Posterior:
        return as_posterior(function(deepcopy(dataset), rng))

    def where_served(part: Function, otherwise: Any) -> Function:
        return lambda draws, *rest: part(draws, *rest) if draws and fitter.needs <= draws.keys() else otherwise

    derive, effects = where_served(fitter.derive, {}), where_served(fitter.effects, {})
    return Fitter(
        fit,
        lambda draws, *rest: derive(draws, *rest) | draws,
        lambda draws, *rest: {name: value for name, value in effects(draws, *rest).items() if name not in draws},
        where_served(fitter.log_likelihood, None),
        takes=fitter.takes,
    )


def _with_quantities(model: Model, quantities: Function) -> Model:
    def simulate(parameters: Values, rng: Generator) -> tuple[Arrays, Values]:
        dataset, truth = model.simulator.simulate(parameters, rng)
        return dataset, truth | quantities(dict(truth), dataset)

    def effects(draws: Arrays, dataset: Arrays, rng: Generator, limit: int | None) -> Arrays:
        found = model.fitter.effects(draws, dataset, rng, None)
        rows = [quantities(take(draws | found, index), dataset) for index in range(size_of(draws))]
        return found | (_stacked(rows) if rows else {})

    simulator, fitter = replace(model.simulator, simulate=simulate), replace(model.fitter, effects=effects)
    return replace(model, simulator=simulator, fitter=fitter)


def assemble(cell: Cell, inputs: Inputs) -> Model:
    references = {role: reference for role, reference in cell.model.references().items() if role != "function"}
    code = {
        role: inputs.code[role].open() if role in inputs.code else locate(name, role)
        for role, name in references.items()
    }
    model: Model = code["family"](cell, inputs)
    simulator, fitter, design = model.simulator, model.fitter, dict(cell.design)
    if function := code.get("simulator"):
        if isinstance(function, stan.Program):
            observed = cell.model.observed or getattr(code.get("fitter"), "inputs", None) or model.real or ()
            function = partial(stan.simulate, function, observed, design)
        else:
            function = with_arguments(function, design, built_in=simulator.simulate)
        simulator = replace(simulator, simulate=model.adopt(simulating(function)))
    if function := code.get("prior"):
        simulator = _with_prior(simulator, with_arguments(function, design))
    if keep := code.get("keep"):
        keeps = simulator.keeps
        simulator = replace(simulator, keeps=lambda dataset: keeps(dataset) and bool(keep(dataset)))
    if function := code.get("fitter"):
        arguments = design | cell.model.arguments()
        if isinstance(function, stan.Program):
            function = partial(stan.fit, function, cell.engine, arguments)  # type: ignore[arg-type]
        else:
            # The fitter's copy of the config has no truth in it.
            function = with_arguments(
                function, arguments, built_in=fitter.fit, cell=cell.model_copy(update={"truth": {}})
            )
        fitter = _with_fitter(fitter, function)
    model = replace(model, simulator=simulator, fitter=fitter)
    return _with_quantities(model, code["quantities"]) if "quantities" in code else model
