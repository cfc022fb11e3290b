"""A cell's model: that of its family, with any parts that the user's functions replace."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from harness.core.protocols import Fitter, Model, Simulator
from harness.core.records import Arrays, Inputs, Posterior, Values, size_of, take
from harness.core.schema import Cell
from harness.loading import locate
from harness.user_code.arguments import simulating, with_arguments

Function = Callable[..., Any]


def _stacked(rows: list[Values]) -> Arrays:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _with_prior(simulator: Simulator, prior: Function, calibrates: bool) -> Simulator:
    def simulate(parameters: Values, rng: Generator) -> tuple[Arrays, Values]:
        return simulator.simulate(parameters if calibrates else prior(rng) | parameters, rng)

    return replace(simulator, prior=lambda count, rng: _stacked([prior(rng) for _ in range(count)]), simulate=simulate)


def _with_fitter(fitter: Fitter, function: Function) -> Fitter:
    def fit(dataset: Arrays, rng: Generator) -> Posterior:
        fitted = function(deepcopy(dataset), rng)
        return fitted if isinstance(fitted, Posterior) else Posterior({k: np.asarray(v) for k, v in fitted.items()})

    def where_served(part: Function, otherwise: Any) -> Function:
        return lambda draws, *rest: part(draws, *rest) if fitter.needs <= draws.keys() else otherwise

    derive, effects = where_served(fitter.derive, {}), where_served(fitter.effects, {})
    return Fitter(
        fit,
        lambda draws, *rest: derive(draws, *rest) | draws,
        lambda draws, *rest: {name: value for name, value in effects(draws, *rest).items() if name not in draws},
        where_served(fitter.log_likelihood, None),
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
    def find(role: str) -> Any:
        return inputs.code[role].open() if role in inputs.code else locate(getattr(cell.model, role), f"model.{role}")

    model: Model = find("family")(cell, inputs)
    simulator, fitter, design = model.simulator, model.fitter, dict(cell.design)
    if cell.model.simulator:
        function = with_arguments(find("simulator"), design, built_in=simulator.simulate)
        simulator = replace(simulator, simulate=model.adopt(simulating(function)))
    if cell.model.prior:
        simulator = _with_prior(simulator, with_arguments(find("prior"), design), cell.calibrates)
    if cell.model.keep:
        keep = find("keep")
        keeps = simulator.keeps
        simulator = replace(simulator, keeps=lambda dataset: keeps(dataset) and bool(keep(dataset)))
    if cell.model.fitter:
        fitter = _with_fitter(fitter, with_arguments(find("fitter"), design, built_in=fitter.fit))
    model = replace(model, simulator=simulator, fitter=fitter)
    return _with_quantities(model, find("quantities")) if cell.model.quantities else model
