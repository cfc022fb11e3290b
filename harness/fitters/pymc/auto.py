"""Importance sampling where it passes its checks, and NUTS elsewhere."""

import contextlib
from functools import cached_property

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from harness.core.records import Arrays, Posterior
from harness.fitters.pymc.batched import BatchedModel, initial_point
from harness.fitters.pymc.engine import Compiling
from harness.fitters.pymc.graphs import set_data
from harness.fitters.pymc.importance import ImportanceSampler
from harness.fitters.pymc.nuts import Nuts
from harness.fitters.settings import ChainSettings

MAX_DIMENSION = 16


def _has_independent_priors(model: pm.Model) -> bool:
    """Where one parameter scales another there is a funnel, whose neck importance sampling can miss unawares."""
    free = set(model.free_RVs)
    return not any(free.intersection(ancestors(variable.owner.inputs)) for variable in free)


class Auto:
    def __init__(self, model: pm.Model, compiling: Compiling, one_mode: bool = False) -> None:
        self._model, self._compiling = model, compiling
        self._importance = None
        start = initial_point(model)
        is_small = sum(value.size for value in start.values()) <= MAX_DIMENSION
        if is_small and not model.discrete_value_vars and _has_independent_priors(model):
            # Not every PyTensor Op can be batched.
            with compiling("importance"), contextlib.suppress(NotImplementedError):
                self._importance = ImportanceSampler(BatchedModel(model, start))

    @cached_property
    def _nuts(self) -> Nuts:
        return Nuts(self._model, self._compiling)

    def sample(self, data: Arrays, settings: ChainSettings, rng: np.random.Generator) -> Posterior:
        set_data(self._model, data)
        posterior = self._importance and self._importance.sample(settings.target_ess, rng)
        return posterior or self._nuts.sample(data, settings, rng)
