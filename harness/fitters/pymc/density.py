"""A PyMC model's log density on the sampler's scale: as graphs for the model, and as programs for one dataset.

A point is the continuous parameters, unconstrained and partly centred, then any discrete ones not summed out.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import graph_replace, rewrite_graph
from pytensor.graph.traversal import ancestors

from harness.core import clock
from harness.core.records import Arrays
from harness.fitters.pymc import hierarchies
from harness.fitters.pymc.batched import STABLE, initial_point
from harness.fitters.pymc.discrete import Sums, Table, limits, separate_terms
from harness.fitters.pymc.engine import Compiling
from harness.fitters.pymc.starts import Starts
from harness.fitters.pymc.tape.builder import Builder
from harness.fitters.pymc.tape.graph import Graph, split
from harness.fitters.pymc.tape.linked import Linked
from harness.fitters.pymc.tape.machine import Code

MAX_OVERFLOW = 1e-4
_DIFFERENCE = 1e-6


class RangeTooShort(Exception):
    """The posterior of a count reaches the end of the range that it is summed over."""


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

        self.hierarchies = [each for each in hierarchies.find_hierarchies(model) if self.sizes[each.value]]
        self._scores = {value: pt.tensor(dtype=value.dtype, shape=value.type.shape) for value in self.shapes}
        self._values = {
            value: value.type.filter_variable(score) if not hasattr(value.type, "dims") else _named(score, value)
            for value, score in self._scores.items()
        }
        self._centrings = [hierarchies.placeholders() for _ in self.hierarchies]
        self._log_jacobian, self._scales = pt.as_tensor(0.0), []
        for each, centring in zip(self.hierarchies, self._centrings, strict=True):
            self._values[each.value], log_jacobian, scales = each.in_terms_of(self._scores[each.value], centring)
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

    @cached_property
    def _log_density(self) -> Any:
        whole = (self.sums.log_density if self.sums else self.model.logp()) + self._log_jacobian + self._idle
        return rewrite_graph(self._of_scores([whole])[0], include=("lower_xtensor", *STABLE))

    @cached_property
    def value(self) -> Graph:
        return self._graph("value", [self._log_density], *self._table)

    @cached_property
    def gradient(self) -> Graph | None:
        """The log density and its gradient, if it has one."""
        try:
            slopes = pt.grad(self._log_density, self._continuous, disconnected_inputs="ignore")
        except (NotImplementedError, NullTypeGradError):
            return None
        return self._graph("gradient", [self._log_density, *slopes], *self._table)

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
    def choices(self) -> Graph:
        assert self.sums
        return self._graph("choices", [self.sums.choices, self.sums.overflow], *self._table, self.sums.uniforms)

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
        standard = {each.value: (each.value - each.location) / each.unit for each in self.hierarchies}
        outputs = [_plain(standard.get(value, value)) for value in self.shapes]
        return Starts(self.model, self.shapes, Graph(list(self.shapes), outputs, self._compiling, "standard"))

    def block(self, value: Any) -> slice:
        """Where a variable lies in a point."""
        start = sum(list(self.sizes.values())[: list(self.sizes).index(value)])
        return slice(start, start + self.sizes[value])

    def at_data(self) -> "Target":
        return Target(self, tuple(hierarchies.uncentred(self.sizes[each.value]) for each in self.hierarchies))


def _named(score: Any, value: Any) -> Any:
    from pytensor.xtensor import as_xtensor  # only models of `pymc.dims` pay for the import

    return as_xtensor(score, dims=value.type.dims)


@dataclass(frozen=True)
class Target:
    """The programs, for the data that the model holds now."""

    density: Density
    centrings: tuple[hierarchies.Centring, ...]
    table: Table | None = None

    @property
    def _constants(self) -> list[np.ndarray]:
        return [part for centring in self.centrings for part in centring]

    def link(self, graph: Graph) -> Linked:
        """A program of a point."""
        density = self.density
        unused = [np.zeros(shape, int) for shape in list(density.shapes.values())[len(density.moved) :]]
        return graph.link(density.moved, [*unused, *self._constants, *(self.table.constants if self.table else [])])

    def link_whole(self, graph: Graph) -> Linked:
        """A program of a point that has all the discrete parameters."""
        return graph.link(list(self.density.shapes.values()), self._constants)

    @cached_property
    def value(self) -> Linked:
        return self.link(self.density.value)

    @cached_property
    def gradient(self) -> Linked:
        """The log density and its gradient, by central differences if need be."""
        density = self.density
        if density.gradient:
            return self.link(density.gradient)
        builder = Builder(density.dimension)

        def shifted(offset: np.ndarray) -> Any:
            point = split(builder.apply(Code.ADD, builder.inputs, offset), density.moved)
            return density.value.record(builder, [*point, *self._constants])[0]

        rises = [builder.apply(Code.SUBTRACT, shifted(s), shifted(-s)) for s in _DIFFERENCE * np.eye(density.dimension)]
        slopes = [builder.apply(Code.DIVIDE, rise, np.array(2 * _DIFFERENCE)) for rise in rises]
        return Linked(builder, [shifted(np.zeros(density.dimension)), *slopes])

    @cached_property
    def limits(self) -> list[np.ndarray]:
        return [end[0] for end in self.link_whole(self.density.limits)(np.zeros((1, 0)))]

    def centred_at(self, point: np.ndarray, curvature: np.ndarray) -> tuple["Target", np.ndarray]:
        """The target centred to suit a peak of this uncentred one, and that peak's place in it."""
        density, moved, centrings = self.density, point.copy(), []
        whole = np.pad(point, (0, sum(density.sizes.values()) - len(point)))
        for each, scales in zip(density.hierarchies, self.link_whole(density.scales)(whole[None]), strict=True):
            block = density.block(each.value)
            own = curvature[block, block] if curvature.ndim == 2 else curvature[block]
            centrings.append(centring := hierarchies.fitted(point[block], scales[0], own))
            moved[block] -= centring.directions @ point[block] @ centring.directions
            moved[block] *= centring.shifts == 0
        return replace(self, centrings=tuple(centrings)), moved

    @cached_property
    def _choices(self) -> Linked:
        assert self.table
        density, groups = self.density, self.table.constants[-1].shape[1]
        builder = Builder(density.dimension + groups)
        *point, uniforms = split(builder.inputs, [*density.moved, (groups,)])
        unused = [np.zeros(density.shapes[value], int) for value in density.discrete]
        inputs = [*point, *unused, *self._constants, *self.table.constants, uniforms]
        return Linked(builder, density.choices.record(builder, inputs))

    def overflow(self, point: np.ndarray) -> float:
        """The chance that some count lies near the end of its range; NaN if no count in it fits the data."""
        return float(self._choices(point[None])[1][0])

    @cached_property
    def _recorded(self) -> Linked:
        return self.link_whole(self.density.recorded)

    def draws(self, points: np.ndarray, rng: np.random.Generator, checked: bool = True) -> Arrays:
        """Every free variable and Deterministic. Parameters that were summed out are drawn given each point."""
        if table := self.table:
            uniforms = 1 - rng.random((len(points), len(self._choices.inputs) - points.shape[1]))
            choices, overflow = self._choices(np.hstack([points, uniforms]))
            if checked and overflow.mean() > MAX_OVERFLOW:
                raise RangeTooShort
            rows = choices.astype(int).clip(max=len(table.values) - 1)[:, table.groups]
            points = np.hstack([points, np.take_along_axis(table.values, rows, axis=0)])
        variables = [*self.density.model.free_RVs, *self.density.model.deterministics]
        values = self._recorded(points)
        return {v.name: value.astype(v.dtype, copy=False) for v, value in zip(variables, values, strict=True)}
