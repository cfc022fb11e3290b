"""A model's log density, and what else a sampler needs, as programs for one dataset."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from harness.core.records import Arrays
from harness.fitters.pymc.climb import curvature
from harness.fitters.pymc.density import Density
from harness.fitters.pymc.discrete import Table
from harness.fitters.pymc.fallbacks import RangeTooShort
from harness.fitters.pymc.tape.builder import Builder
from harness.fitters.pymc.tape.graph import Graph, split
from harness.fitters.pymc.tape.linked import Linked
from harness.fitters.pymc.tape.machine import Code

MAX_OVERFLOW = 1e-4
_DIFFERENCE = 1e-6


@dataclass(frozen=True)
class Target:
    """The programs, for the data that the model holds now."""

    density: Density
    centrings: tuple[tuple[np.ndarray, ...], ...]
    table: Table | None = None

    @classmethod
    def of(cls, density: Density) -> Target:
        return cls(density, tuple(each.uncentred(density.sizes[each.value]) for each in density.hierarchies))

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

    def uncentred(self, point: np.ndarray) -> tuple[Target, np.ndarray]:
        """The target with no centring, and the point's place in it."""
        moved = self.link_whole(self.density.uncentred).flat(point[None])[0, : len(point)]
        return replace(Target.of(self.density), table=self.table), moved

    def centred_at(self, point: np.ndarray, bends: np.ndarray) -> tuple[Target, np.ndarray]:
        """The target centred to suit a peak of this uncentred one and its curvature; and that peak's place in it."""
        density, moved, centrings = self.density, point.copy(), []
        prior = None
        if any(each.is_correlated for each in density.hierarchies):
            prior = curvature(self.link_whole(density.correlated_priors), point[: density.dimension])
        for each, scales in zip(density.hierarchies, self.link_whole(density.scales)(point[None]), strict=True):
            block = density.block(each.value)
            square = (block,) * bends.ndim
            own_prior = prior[square] if prior is not None and each.is_correlated else None
            centring, moved[block] = each.fitted(point[block], scales[0], bends[square], own_prior)
            centrings.append(centring)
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

    def overflow(self, points: np.ndarray) -> np.ndarray:
        """The chance that some count lies near the end of its range; NaN if no count in it fits the data."""
        return self._choices(points)[1]

    def summed_values(self, points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The discrete elements, drawn given each point, with zeros for the leaves; and each point's `overflow`."""
        assert self.table
        uniforms = 1 - rng.random((len(points), len(self._choices.inputs) - points.shape[1]))
        choices, overflow = self._choices(np.hstack([points, uniforms]))
        rows = choices.astype(int).clip(max=len(self.table.values) - 1)[:, self.table.groups]
        return np.take_along_axis(self.table.values, rows, axis=0), overflow

    def _draw_leaves(self, points: np.ndarray, rng: np.random.Generator) -> None:
        density = self.density
        assert density.sums
        found = iter(self.link_whole(density.leaf_parameters)(points))
        for value in density.sums.leaves:
            node = density.model.values_to_rvs[value].owner
            parameters = [next(found).astype(each.dtype) for each in node.op.dist_params(node)]
            points[:, density.block(value)] = node.op.rng_fn(rng, *parameters, None).reshape(len(points), -1)

    @cached_property
    def _recorded(self) -> Linked:
        return self.link_whole(self.density.recorded)

    def draws(self, points: np.ndarray, rng: np.random.Generator, checked: bool = True) -> Arrays:
        """Every free variable and Deterministic. Parameters that were summed out are drawn given each point."""
        if self.table and self.density.sums:
            chosen, overflow = self.summed_values(points, rng)
            if checked and overflow.mean() > MAX_OVERFLOW:
                raise RangeTooShort
            points = np.hstack([points, chosen])
            if checked and self.density.sums.leaves:
                self._draw_leaves(points, rng)
        variables = [*self.density.model.free_RVs, *self.density.model.deterministics]
        values = self._recorded(points)
        return {v.name: value.astype(v.dtype, copy=False) for v, value in zip(variables, values, strict=True)}
