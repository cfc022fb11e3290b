"""Priors from the config, as PyMC variables whose parameters are `pm.Data`."""

import inspect
import itertools
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from harness.core.domains import Domain
from harness.core.records import Arrays
from harness.core.schema import Prior
from harness.errors import InputError
from harness.fitters.pymc.graphs import forward_sampler

_LKJ = "LKJCorr"
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def _variable(dist: str, parameters: dict[str, Any], name: str | None = None, size: Any = None) -> Any:
    """The prior as a variable of the current model, or, without a name, as a bare distribution."""
    if dist == _LKJ:
        # The one correlation of a 2 × 2 LKJ matrix is a beta variable stretched over (-1, 1).
        (eta,) = parameters.values()
        if name is None:
            return 2 * pm.Beta.dist(eta, eta, size=size) - 1
        return pm.Deterministic(name, 2 * pm.Beta(f"{name}_unit", eta, eta) - 1)
    distribution = getattr(pm, dist)
    return distribution.dist(**parameters, size=size) if name is None else distribution(name, **parameters)


def check_prior(key: str, prior: Prior, domain: Domain) -> None:
    """Refuse a prior that PyMC cannot draw from, or that reaches outside its parameter's range."""
    where = f"priors.{key}"
    distribution: Any = getattr(pm.distributions, prior.dist, None)
    if prior.dist == _LKJ:
        if list(prior.parameters) != ["eta"]:
            raise InputError(f"{where}: {_LKJ} takes one parameter, eta")
    elif not (isinstance(distribution, type) and issubclass(distribution, pm.distributions.Continuous)):
        raise InputError(f"{where}.dist: {prior.dist!r} is not a continuous PyMC distribution")
    else:
        # PyMC accepts a misspelt parameter, and ignores it.
        signature = inspect.signature(getattr(pm, prior.dist).dist).parameters
        known = [name for name, about in signature.items() if about.kind in _NAMED]
        for name in prior.parameters.keys() - known:
            raise InputError(f"{where}.{name}: unknown key; {prior.dist} takes {', '.join(known)}")
    given = ", ".join(f"{where}.{name}={value:g}" for name, value in prior.parameters.items()) or where
    low, high = domain
    outside = [edge + step for edge, step in ((low, -1e-9), (high, 1e-9)) if np.isfinite(edge)]
    try:
        with warnings.catch_warnings(action="ignore"):
            variable = _variable(prior.dist, prior.parameters, size=100)
            draws = pm.draw(variable, random_seed=0, mode="FAST_COMPILE")
            points = np.array([np.mean(draws), *outside])
            density = pm.logp(_variable(prior.dist, prior.parameters), points).eval(mode="FAST_COMPILE")
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{given}: impossible for {prior.dist} ({reason})") from error
    if draws.ndim != 1 or not np.isfinite(draws).all() or not np.isfinite(density[0]):
        raise InputError(f"{given}: impossible for {prior.dist}")
    if draws.min() < low or draws.max() > high or np.isfinite(density[1:]).any():
        raise InputError(f"{given}: {prior.dist} reaches outside the parameter's range, {low:g} to {high:g}")


@cache
def _sampler(structure: tuple[tuple[str, ...], ...]) -> Callable[..., list[np.ndarray]]:
    """It takes the priors' parameters, so that every cell of a sweep can share it."""
    size, inputs, variables = pt.lscalar("size"), list[Any](), []
    for _, dist, *keys in structure:
        parameters = {key: pt.dscalar(key) for key in keys}
        inputs += parameters.values()
        variables.append(_variable(dist, parameters, size=size))
    return forward_sampler([size, *inputs], variables)


class Priors:
    """Independent priors of scalars, by name."""

    def __init__(self, priors: dict[str, Prior]) -> None:
        self.priors = priors
        values = [value for prior in priors.values() for value in prior.parameters.values()]
        # One vector, since each further `pm.Data` adds half a second to the start of NUTS in every worker.
        self.arrays: Arrays = {"prior_parameters": np.array(values, dtype=float)}
        self.structure = tuple((name, prior.dist, *prior.parameters) for name, prior in priors.items())

    def declare(self, data: dict[str, Any]) -> dict[str, Any]:
        """Add the parameters to the current model; `data` holds `arrays` as `pm.Data`."""
        places = itertools.count()
        return {
            name: _variable(prior.dist, {key: data["prior_parameters"][next(places)] for key in prior.parameters}, name)
            for name, prior in self.priors.items()
        }

    def draw(self, size: int, rng: np.random.Generator) -> Arrays:
        draws = _sampler(self.structure)(rng, size, *self.arrays["prior_parameters"])
        return dict(zip(self.priors, draws, strict=True))
