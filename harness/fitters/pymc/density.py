"""A PyMC model's log density on the sampler's scale, and the other graphs that a sampler needs.

A point is the continuous parameters, unconstrained and partly centred, then any discrete ones not summed out.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import CircularTransform
from pytensor.gradient import NullTypeGradError
from pytensor.graph import graph_replace, rewrite_graph
from pytensor.graph.traversal import ancestors

from harness.core import clock
from harness.fitters.pymc.batched import STABLE, initial_point
from harness.fitters.pymc.discrete import Sums, limits
from harness.fitters.pymc.engine import Compiling
from harness.fitters.pymc.hierarchy_forms import find_hierarchies
from harness.fitters.pymc.starts import Starts
from harness.fitters.pymc.tape.graph import Graph
from harness.fitters.pymc.terms import checked_apart, separate_terms


def _plain(graph: Any) -> Any:
    return pt.as_tensor(graph, allow_xtensor_conversion=True)


class Density:
    """The graphs. Each takes the parameters, then the centrings, then the table of any sums."""

    def __init__(self, model: pm.Model, compiling: Compiling, summed: bool = False) -> None:
        self.model, self._compiling = model, compiling
        start, self.discrete = initial_point(model), model.discrete_value_vars
        continuous = [value for value in model.value_vars if value not in self.discrete]
        if not continuous:  # the chains need something to move
            continuous = [pt.dscalar("<idle>")]
        self.shapes = {value: np.shape(start.get(value.name, 0)) for value in (*continuous, *self.discrete)}
        self.sizes = {value: math.prod(shape) for value, shape in self.shapes.items()}
        self.dimension = sum(self.sizes[value] for value in continuous)
        self.sums = Sums(model, self.shapes, compiling) if summed else None
        self.moved = [self.shapes[value] for value in (continuous if summed else self.shapes)]
        """The shapes of a point's parts."""

        self.hierarchies = [each for each in find_hierarchies(model, self.shapes) if self.sizes[each.value]]
        self._scores = {value: pt.tensor(dtype=value.dtype, shape=value.type.shape) for value in self.shapes}
        self._values = {
            value: value.type.filter_variable(score) if not hasattr(value.type, "dims") else _named(score, value)
            for value, score in self._scores.items()
        }
        self._centrings: list[Any] = [each.placeholders() for each in self.hierarchies]
        self._log_jacobian, self._standard, self._scales = pt.as_tensor(0.0), dict(self._scores), []
        for each, centring in zip(self.hierarchies, self._centrings, strict=True):
            value, log_jacobian, standard, scales = each.in_terms_of(self._scores[each.value], centring)
            self._values[each.value], self._standard[each.value] = value, standard
            self._log_jacobian += log_jacobian
            self._scales.append(scales)
        self._continuous = [self._scores[value] for value in continuous]
        self._idle = 0.0 if model.continuous_value_vars else -(continuous[0] ** 2) / 2

    def _of_scores(self, outputs: Sequence[Any]) -> list[Any]:
        graphs = [_plain(output) for output in outputs]
        while not self._values.keys().isdisjoint(ancestors(graphs)):  # one hierarchy may rest on another
            graphs = graph_replace(graphs, self._values, strict=False)
        return graphs

    def _graph(self, name: str, outputs: Sequence[Any], *more: Any) -> Graph:
        constants = [*(part for centring in self._centrings for part in centring), *more]
        with clock.paused():
            return Graph([*self._scores.values(), *constants], self._of_scores(outputs), self._compiling, name)

    @property
    def _table(self) -> list[Any]:
        return self.sums.placeholders if self.sums else []

    def _stable(self, graph: Any) -> Any:
        return rewrite_graph(self._of_scores([graph])[0], include=("lower_xtensor", *STABLE))

    @cached_property
    def _unchecked(self) -> tuple[Any, Any]:
        """The log density where the parameters are valid, and whether they are. The checks then cost no gradient."""
        total, is_valid = (self.sums.log_density, pt.as_tensor(np.True_)) if self.sums else checked_apart(self.model)
        return self._stable(total + self._log_jacobian + self._idle), self._stable(is_valid)

    @property
    def _log_density(self) -> Any:
        total, is_valid = self._unchecked
        return pt.switch(is_valid, total, -np.inf)

    def _slopes(self, graph: Any) -> list[Any]:
        return pt.grad(graph, self._continuous, disconnected_inputs="ignore")

    @cached_property
    def value(self) -> Graph:
        return self._graph("value", [self._log_density], *self._table)

    @cached_property
    def gradient(self) -> Graph | None:
        """The log density and its gradient, if it has one."""
        try:
            slopes = self._slopes(self._unchecked[0])
        except NotImplementedError, NullTypeGradError:
            return None
        return self._graph("gradient", [self._log_density, *slopes], *self._table)

    @cached_property
    def correlated_priors(self) -> Graph:
        """The same, for the priors of the hierarchies whose effects are correlated."""
        variables = [self.model.values_to_rvs[each.value] for each in self.hierarchies if each.is_correlated]
        log_prior = self._stable(self.model.logp(vars=variables))
        return self._graph("correlated", [log_prior, *self._slopes(log_prior)])

    @cached_property
    def recorded(self) -> Graph:
        """The free variables and Deterministics."""
        variables = [*self.model.free_RVs, *self.model.deterministics]
        return self._graph("recorded", self.model.replace_rvs_by_values(variables))

    @cached_property
    def constrained(self) -> Graph:
        """The log density, then each continuous free variable."""
        variables = [v for v in self.model.free_RVs if self.model.rvs_to_values[v] not in self.discrete]
        return self._graph("weighed", [self._log_density, *self.model.replace_rvs_by_values(variables)], *self._table)

    @cached_property
    def log_priors(self) -> Graph:
        """For each continuous parameter, the log prior of its whole variable."""
        values = [value for value in self.shapes if value not in self.discrete]
        terms = self.model.logp(vars=[self.model.values_to_rvs[value] for value in values], sum=False)
        own = [pt.full((self.sizes[value],), _plain(term).sum()) for value, term in zip(values, terms, strict=True)]
        return self._graph("priors", [pt.concatenate(own)])

    @cached_property
    def scales(self) -> Graph:
        return self._graph("scales", self._scales)

    @cached_property
    def uncentred(self) -> Graph:
        """The same point, as it would be with no centring."""
        return self._graph("uncentred", list(self._standard.values()))

    @cached_property
    def choices(self) -> Graph:
        assert self.sums
        return self._graph("choices", [self.sums.choices, self.sums.overflow], *self._table, self.sums.uniforms)

    @cached_property
    def leaf_parameters(self) -> Graph:
        """Those of each leaf's distribution in turn, in the leaf's shape."""
        assert self.sums
        nodes = {value: self.model.values_to_rvs[value].owner for value in self.sums.leaves}
        parts = [pt.full(self.shapes[v], each) for v, node in nodes.items() for each in node.op.dist_params(node)]
        return self._graph("leaves", self.model.replace_rvs_by_values(parts))

    @cached_property
    def faults(self) -> Graph:
        """How many terms of the log density are not finite."""
        counts = [(pt.isnan(term) | pt.isinf(term)).sum() for term in separate_terms(self.model)]
        return self._graph("faults", [pt.add(*counts)])

    @cached_property
    def limits(self) -> Graph:
        """The least, then the greatest, value of each discrete element."""
        ends = [
            [pt.full(self.shapes[value], end).ravel() for end in limits(self.model, value)] for value in self.discrete
        ]
        return self._graph("limits", [pt.concatenate(parts) for parts in zip(*ends, strict=True)])

    @cached_property
    def starts(self) -> Starts:
        standard = {each.value: each.standardised() for each in self.hierarchies}
        outputs = [_plain(standard.get(value, value)) for value in self.shapes]
        return Starts(self.model, self.shapes, Graph(list(self.shapes), outputs, self._compiling, "standard"))

    @cached_property
    def is_angle(self) -> np.ndarray:
        """For each continuous element, whether the density repeats with every turn of it."""
        transforms = {self.model.rvs_to_values[v]: own for v, own in self.model.rvs_to_transforms.items()}
        found = [isinstance(transforms.get(value), CircularTransform) for value in self.shapes]
        return np.repeat(found, list(self.sizes.values()))[: self.dimension]

    def block(self, value: Any) -> slice:
        """Where a variable lies in a point."""
        start = sum(list(self.sizes.values())[: list(self.sizes).index(value)])
        return slice(start, start + self.sizes[value])


def _named(score: Any, value: Any) -> Any:
    from pytensor.xtensor import as_xtensor  # only models of `pymc.dims` pay for the import

    return as_xtensor(score, dims=value.type.dims)
