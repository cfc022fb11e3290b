"""Importance sampling where it passes its checks, and NUTS elsewhere."""

from dataclasses import replace

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from harness.core.records import Arrays, Posterior
from harness.fitters.pymc.batched import BatchedModel, initial_point
from harness.fitters.pymc.engine import Compiling
from harness.fitters.pymc.fallbacks import or_else
from harness.fitters.pymc.graphs import set_data
from harness.fitters.pymc.importance import ImportanceSampler
from harness.fitters.pymc.kernel_op import KernelOp
from harness.fitters.pymc.modes import Survey
from harness.fitters.pymc.nuts import Nuts
from harness.fitters.pymc.target import Target
from harness.fitters.settings import ChainSettings

MAX_DIMENSION = 16
_HANDOVER = "NUTS takes over from importance sampling"


def _suits_importance(model: pm.Model) -> bool:
    """Where one parameter scales another there is a funnel, whose neck importance sampling can miss unawares."""
    continuous = [model.values_to_rvs[value] for value in model.continuous_value_vars]
    if any(set(model.free_RVs).intersection(ancestors(variable.owner.inputs)) for variable in continuous):
        return False
    start = initial_point(model)
    return 0 < sum(start[value.name].size for value in model.continuous_value_vars) <= MAX_DIMENSION


def _has_kernels(model: pm.Model) -> bool:
    graphs = ancestors([model.logp()])
    return any(graph.owner and isinstance(graph.owner.op, KernelOp) for graph in graphs)


class _Recorded:
    """A target, as the importance sampler takes it."""

    def __init__(self, target: Target) -> None:
        density, model = target.density, target.density.model
        self._density, self.evaluate = density, target.link(density.constrained)
        self.start = density.starts.initial()[: density.dimension]
        self.names = [v.name for v in model.free_RVs if model.rvs_to_values[v] not in density.discrete]
        self.parameters = self.names

    def prior_key(self) -> tuple[object, ...]:
        return self._density.log_priors.data_key()

    def log_priors(self, points: np.ndarray) -> list[np.ndarray]:
        return Target.of(self._density).link_whole(self._density.log_priors)(points)


class Auto(Nuts):
    def __init__(self, model: pm.Model, compiling: Compiling, one_mode: bool = False) -> None:
        super().__init__(model, compiling, one_mode)
        self._importance = ImportanceSampler() if _suits_importance(model) else None
        self._batched = None
        # Kernels share work across a batch of points, which a recorded program would give them one by one.
        if self._importance and one_mode and not model.discrete_value_vars and _has_kernels(model):
            with compiling("importance"), or_else(_HANDOVER):
                self._batched = BatchedModel(model, initial_point(model))

    def _weighed(self, found: Survey, target_ess: int, rng: np.random.Generator) -> Posterior | None:
        target, centres = found.target, [peak.centre for peak in found.peaks]
        if not (self._importance and centres and found.is_complete and len(found.start) == target.density.dimension):
            return None
        if not (weighed := self._importance.sample(_Recorded(target), target_ess, rng, centres)):
            return None
        posterior, points = weighed
        ess = dict.fromkeys(self.parameters, min(posterior.ess.values())) | posterior.ess
        return replace(posterior, draws=target.draws(points, rng), ess=ess)

    def _fit(self, found: Survey, settings: ChainSettings, rng: np.random.Generator) -> Posterior:
        with or_else(_HANDOVER):
            if not self._batched and (posterior := self._weighed(found, settings.target_ess, rng)):
                return posterior
        return super()._fit(found, settings, rng)

    def sample(self, data: Arrays, settings: ChainSettings, rng: np.random.Generator) -> Posterior:
        if self._importance and self._batched:
            set_data(self.model, data)
            with or_else(_HANDOVER):
                if weighed := self._importance.sample(self._batched, settings.target_ess, rng):
                    return weighed[0]
        return super().sample(data, settings, rng)
