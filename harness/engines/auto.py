"""Importance sampling where it passes its checks, and NUTS elsewhere."""

from functools import cached_property

import numpy as np
import pymc as pm

from harness.engines.batched import BatchedModel, initial_point
from harness.engines.importance import ImportanceSampler
from harness.engines.nuts import Nuts
from harness.protocols import Arrays, Compiling, Posterior
from harness.schema import EngineSettings
from harness.toolkit.graphs import set_data

MAX_DIMENSION = 16


class Auto:
    def __init__(self, model: pm.Model, compiling: Compiling) -> None:
        self._model, self._compiling = model, compiling
        self._importance = None
        start = initial_point(model)
        if not model.discrete_value_vars and sum(value.size for value in start.values()) <= MAX_DIMENSION:
            with compiling("importance"):
                self._importance = ImportanceSampler(BatchedModel(model, start))

    @cached_property
    def _nuts(self) -> Nuts:
        return Nuts(self._model, self._compiling)

    def sample(self, data: Arrays, settings: EngineSettings, rng: np.random.Generator) -> Posterior:
        set_data(self._model, data)
        posterior = self._importance and self._importance.sample(settings.target_ess, rng)
        return posterior or self._nuts.sample(data, settings, rng)
