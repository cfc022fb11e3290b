"""A PyMC model's log density, compiled for a batch of points on the unconstrained scale."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace, rewrite_graph, vectorize_graph

from harness.core.records import Arrays
from harness.fitters.pymc.graphs import interpreted

STABLE = ("canonicalize", "stabilize", "local_check_parameter_to_ninf_switch")


def initial_point(model: pm.Model) -> Arrays:
    with interpreted():
        return model.initial_point(random_seed=0)


class BatchedModel:
    def __init__(self, model: pm.Model, start: Arrays) -> None:
        self.start = np.concatenate([start[value.name].ravel() for value in model.value_vars])
        self.dimension = len(self.start)
        self._point = pt.vector("point", shape=(self.dimension,))
        self._slices = {}
        offset = 0
        for value in model.value_vars:
            size = start[value.name].size
            piece = self._point[offset : offset + size].reshape(start[value.name].shape)
            self._slices[value] = pt.specify_shape(piece if value.ndim else self._point[offset], value.type.shape)
            offset += size

        recorded = [*model.free_RVs, *model.deterministics]
        self.names = [variable.name for variable in recorded]
        self.parameters = self.names[: len(model.free_RVs)]
        self.evaluate = self._compile([model.logp(), *model.replace_rvs_by_values(recorded)])
        """points -> [log density, then the value of each of `names`]"""

        terms = model.logp(vars=model.free_RVs, sum=False)
        sizes = [start[value.name].size for value in model.value_vars]
        own_terms = [pt.full((size,), term.sum()) for size, term in zip(sizes, terms, strict=True)]
        self.log_priors = self._compile([pt.concatenate(own_terms)])
        """points -> [per coordinate, the log prior of the variable that it belongs to]"""

        self.log_priors(self.start[None, :])
        self.evaluate(self.start[None, :])

    def prior_key(self) -> tuple[object, ...]:
        return tuple(array.get_value(borrow=True).tobytes() for array in self.log_priors.get_shared())

    def _compile(self, outputs: list[Any]) -> Any:
        points = pt.matrix("points", shape=(None, self.dimension))
        outputs = graph_replace(rewrite_graph(outputs, include=STABLE), self._slices, strict=False)
        batched = [
            new if new.ndim > old.ndim else pt.broadcast_to(new, (points.shape[0], *tuple(new.shape)))
            for old, new in zip(outputs, vectorize_graph(outputs, {self._point: points}), strict=True)
        ]
        with pytensor.config.change_flags(numba__fastmath=False):  # the same bits, cached or not
            return pm.compile([points], batched, mode="NUMBA", trust_input=True, on_unused_input="ignore")
