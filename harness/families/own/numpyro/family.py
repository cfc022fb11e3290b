"""A user's NumPyro model, put together for one cell. A dataset holds its observed sites and any of its arguments."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from numpy.random import Generator
from numpyro import handlers

from harness.core.domains import REAL, UNIT, Domain
from harness.core.protocols import Fitter, Model, Simulate, Simulator
from harness.core.records import Arrays, Inputs, Posterior, Quantity, Values
from harness.core.schema import Cell
from harness.errors import InputError
from harness.families.own.numpyro.program import Program
from harness.fitters.numpyro import Sampler
from harness.user_code import Shipment

Sizes = tuple[tuple[str, int], ...]
"""Whole-number arguments, which may set shapes and so are compiled in."""


def _range_of(support: Any) -> Domain:
    base = getattr(support, "base_constraint", support)
    if "simplex" in type(base).__name__.lower():
        return UNIT
    return float(np.min(getattr(base, "lower_bound", REAL[0]))), float(np.max(getattr(base, "upper_bound", REAL[1])))


class _Compiled:
    """A model's forward draw, likelihood and sampler."""

    def __init__(self, program: Program, passes_data: bool, sizes: Sizes) -> None:
        sites, self.observed, self._program = program.sites(), program.observed(), program
        self.free = [name for name, site in sites.items() if site["type"] == "sample" and name not in self.observed]
        self.derived = [name for name, site in sites.items() if site["type"] == "deterministic"]
        self.quantities = {name: Quantity(_range_of(sites[name]["fn"].support)) for name in self.free}
        self.shapes = {name: np.shape(sites[name]["value"]) for name in self.free}
        # Without a simulator the arguments stay as they were for the forward draw, so that the fit agrees with it.
        self._passed, self._sizes = set(program.takes) if passes_data else set(), dict(sizes)
        self.sampler = Sampler(self._given, self.free)
        self.draw, self.draw_many = jax.jit(self._draw), jax.jit(jax.vmap(lambda key: self._draw(key, {}, {})))
        self.log_likelihood = jax.jit(jax.vmap(self._log_likelihood, (0, None)))

    def _given(self, data: Arrays) -> None:
        arguments = {name: value for name, value in data.items() if name in self._passed} | self._sizes
        handlers.condition(self._program, {name: data[name] for name in self.observed if name in data})(arguments)

    def _draw(self, key: Any, values: Values, data: Arrays) -> Arrays:
        """Every site in one joint draw, but for those that `values` or `data` hold."""
        model = self._given if data else handlers.uncondition(self._given)
        sites = handlers.trace(handlers.substitute(handlers.seed(model, key), values)).get_trace(data)
        return {name: sites[name]["value"] for name in (*self.free, *self.derived, *self.observed)}

    def _log_likelihood(self, values: Values, data: Arrays) -> Any:
        sites = handlers.trace(handlers.substitute(self._given, values)).get_trace(data)
        return sum(sites[name]["fn"].log_prob(sites[name]["value"]).sum() for name in self.observed)


@lru_cache(32)
def _compile(shipment: Shipment, passes_data: bool, sizes: Sizes) -> _Compiled:
    return _Compiled(shipment.open(), passes_data, sizes)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    with jax.enable_x64(True):
        return jax.tree.map(np.array, function(*arguments))


def _key(rng: Generator, *count: int) -> np.ndarray:
    return rng.integers(2**32, size=(*count, 2), dtype=np.uint32)


def assemble(cell: Cell, inputs: Inputs) -> Model:
    program: Program = inputs.code["function"].open()
    compiled_for = partial(_compile, inputs.code["function"], bool(cell.model.simulator))
    usual = compiled_for(())
    recorded, known = (*usual.free, *usual.derived), {*usual.observed, *program.takes}

    def split(dataset: Arrays) -> tuple[_Compiled, Arrays]:
        sizes = {
            name: int(v)
            for name, v in dataset.items()
            if not v.ndim and v.dtype.kind in "iu" and name not in usual.observed
        }
        return compiled_for(tuple(sorted(sizes.items()))), {name: v for name, v in dataset.items() if name not in sizes}

    def prior(count: int, rng: Generator) -> Arrays:
        drawn = _call(usual.draw_many, _key(rng, count))
        return {name: drawn[name] for name in usual.free}

    def simulate(parameters: Values, rng: Generator, users: Simulate | None = None) -> tuple[Arrays, Values]:
        # A site may lie below an observed one, so the prior's draws are made again, together with the data.
        given = parameters if cell.model.prior or not cell.calibrates else {}
        given = {
            name: np.broadcast_to(given[name], shape).astype(float)
            for name, shape in usual.shapes.items()
            if name in given
        }
        drawn = _call(usual.draw, _key(rng), given, {})
        dataset, truth = {name: drawn[name] for name in usual.observed}, {name: drawn[name] for name in recorded}
        if users:
            simulated, truth = users(truth, rng)
            dataset = takes(simulated)
            if unknown := simulated.keys() - known:
                raise InputError(f"model.simulator: returned {min(unknown)}, which is no observed site or argument")
            compiled, data = split(dataset)
            drawn = _call(compiled.draw, _key(rng), {name: truth[name] for name in usual.free}, data)
        if not all(np.isfinite(value).all() for value in dataset.values()):
            raise ValueError("the simulated data hold NaN or infinity; the prior's draws may overflow")
        return dataset, truth | {name: drawn[name] for name in usual.derived}

    def takes(simulated: Arrays) -> Arrays:
        if missing := (usual.observed if inputs.dataset is None else inputs.dataset) - simulated.keys():
            raise InputError(f"model.simulator: returned nothing for the observed site {min(missing)}")
        return {name: np.asarray(value) for name, value in simulated.items() if name in known}

    def fit(dataset: Arrays, rng: Generator) -> Posterior:
        compiled, data = split(dataset)
        return compiled.sampler.fit(cell.engine, data, rng)  # type: ignore[arg-type]

    def log_likelihood(draws: Arrays, dataset: Arrays) -> np.ndarray:
        compiled, data = split(dataset)
        return _call(compiled.log_likelihood, {name: draws[name] for name in usual.free}, data)

    fitter = Fitter(fit, log_likelihood=log_likelihood, needs=frozenset(usual.free), takes=takes)
    return Model(
        Simulator(prior, simulate),
        fitter,
        usual.quantities,
        inputs.dataset,
        lambda users: partial(simulate, users=users),
    )
