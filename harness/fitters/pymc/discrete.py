"""Discrete parameters, summed out of the log density and drawn back afterwards.

Elements that meet in some term of the density form a group, such as the latent states of one site. Each group is
summed over every combination of its elements' values, and all groups are summed side by side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import vectorize_graph
from pytensor.graph.traversal import ancestors

from harness.fitters.pymc.engine import Compiling
from harness.fitters.pymc.tape.builder import Builder
from harness.fitters.pymc.tape.graph import Graph, split
from harness.fitters.pymc.tape.groups import input_groups
from harness.fitters.pymc.terms import separate_terms

MAX_NUMBERS = 2_000_000
"""The most combinations times terms that are summed. Beyond it, the chain samples the discrete parameters."""

_COUNTS = (pm.Poisson, pm.NegativeBinomial, pm.Geometric, pm.HyperGeometric, pm.Binomial, pm.BetaBinomial)


def limits(model: pm.Model, value: Any) -> tuple[Any, Any]:
    """Graphs of the least and greatest values of a discrete variable, as far as the data settle them."""
    variable = model.values_to_rvs[value]
    op, low, high = variable.owner.op, -np.inf, np.inf
    if isinstance(op, pm.Bernoulli):
        low, high = 0, 1
    elif isinstance(op, pm.Categorical):
        return pt.as_tensor(0.0), model.replace_rvs_by_values([op.dist_params(variable.owner)[0]])[0].shape[-1] - 1.0
    elif isinstance(op, pm.DiscreteUniform):
        low, high = op.dist_params(variable.owner)
    elif isinstance(op, _COUNTS):
        low, high = 0, op.dist_params(variable.owner)[0] if isinstance(op, pm.Binomial | pm.BetaBinomial) else np.inf
    ends = model.replace_rvs_by_values([pt.as_tensor(low), pt.as_tensor(high)])
    low, high = (
        end if set(model.value_vars).isdisjoint(ancestors([end])) else pt.as_tensor(far)
        for end, far in zip(ends, (-np.inf, np.inf), strict=True)
    )
    return low.astype(float), high.astype(float)


@dataclass(frozen=True)
class Table:
    """The combinations that are summed for one dataset."""

    values: np.ndarray
    """Per combination and element."""
    groups: np.ndarray
    """The group of each element."""
    constants: list[np.ndarray]
    """The values of `Sums.placeholders`."""


class Sums:
    def __init__(self, model: pm.Model, shapes: dict[Any, tuple[int, ...]], compiling: Compiling) -> None:
        self._shapes, self._discrete = shapes, model.discrete_value_vars
        terms = separate_terms(model)
        tied = [term for term in terms if not set(self._discrete).isdisjoint(ancestors([term]))]
        self._tied = Graph(list(shapes), tied, compiling, "tied")

        grids = [pt.tensor(dtype=value.dtype, shape=(None, *value.type.shape)) for value in self._discrete]
        owners, unused, far = [pt.lvector() for _ in tied], pt.dmatrix(), pt.dmatrix()
        self.placeholders = [*grids, *owners, unused, far]
        joint = pt.zeros_like(unused)
        batched = vectorize_graph(tied, dict(zip(self._discrete, grids, strict=True)))
        for term, owner in zip(batched, owners, strict=True):
            joint = joint[:, owner].inc(term.reshape((term.shape[0], -1)))
        joint += unused
        top = disconnected_grad(joint.max(axis=0))
        weights = pt.exp(joint - top)
        totals = weights.sum(axis=0)
        self.log_density = sum(term.sum() for term in terms if term not in tied) + (top + pt.log(totals)).sum()

        self.uniforms = pt.dvector()
        self.choices = (weights.cumsum(axis=0) < self.uniforms * totals).sum(axis=0)
        """Per group, a combination drawn given the continuous parameters."""
        self.overflow = ((weights * far).sum(axis=0) / totals).max()
        """The largest chance, among the groups, that a count lies in the last quarter of its range."""

    def groups(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The group of each discrete element, and of each element of each term, under the current data."""
        sizes = [int(np.prod(shape)) for shape in self._shapes.values()]
        builder = Builder(sum(sizes))
        inputs = split(builder.inputs, list(self._shapes.values()))
        terms = [builder.addresses(term).ravel() for term in self._tied.record(builder, inputs)]
        chosen = np.concatenate([slots.at.ravel() for slots in inputs[-len(self._discrete) :]])
        return input_groups(builder, chosen, terms)

    def table(
        self, groups: np.ndarray, owners: Sequence[np.ndarray], low: np.ndarray, high: np.ndarray, reach: int
    ) -> Table | None:
        """With at most `reach` values for any count that has a wide range; None if there are too many combinations."""
        if not np.isfinite(low).all():
            return None
        is_cut = np.isinf(high)
        sizes = np.where(is_cut, reach, high - low + 1).astype(int)
        count = groups.max() + 2  # the last holds the terms that no discrete element enters
        if np.bincount(groups, np.log(sizes)).max() > np.log(MAX_NUMBERS / sum(map(len, owners))):
            return None
        strides, combinations = np.empty_like(sizes), np.ones(count, int)
        for element, group in enumerate(groups):
            strides[element] = combinations[group]
            combinations[group] *= sizes[element]
        rows = np.arange(combinations.max())[:, None]
        digits = rows // strides % sizes
        far = np.zeros((count, len(rows)))
        np.maximum.at(far, groups, (is_cut & (digits >= 0.75 * reach)).T)
        values, grids, start = digits + low.astype(int), [], 0
        for value in self._discrete:
            size = int(np.prod(self._shapes[value]))
            grids.append(values[:, start : start + size].reshape(len(rows), *self._shapes[value]).astype(value.dtype))
            start += size
        unused = np.where(rows < combinations, 0.0, -np.inf)
        return Table(values, groups, [*grids, *(owner % count for owner in owners), unused, far.T])
