"""Discrete parameters, summed out of the log density and drawn back afterwards.

Elements that meet in some term of the density form a group, such as the latent states of one site. Each group is
summed over every combination of its elements' values, and all groups are summed side by side. A leaf, such as a missing
count, enters no term but its own. That sums to one, so a leaf is just drawn afterwards.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.gradient import disconnected_grad
from pytensor.graph import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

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


@dataclass(frozen=True)
class Counts:
    """What the tables of one dataset are made from."""

    variables: dict[Any, tuple[int, ...]]
    groups: np.ndarray
    """The group of each discrete element."""
    owners: list[np.ndarray]
    """The group of each element of each term."""
    low: np.ndarray
    high: np.ndarray

    @property
    def is_cut(self) -> np.ndarray:
        return np.isinf(self.high)

    @property
    def terms(self) -> int:
        return sum(map(len, self.owners))

    def table(self, ladder: np.ndarray, near: float, most: int) -> Table | None:
        """None if it would hold over `most` numbers.

        A count with no upper limit takes the values of `ladder` above its least, each standing for those up to the
        next. Those from `near` on are `far`.
        """
        groups, is_cut = self.groups, self.is_cut
        if not np.isfinite(self.low).all():
            return None
        sizes = np.where(is_cut, len(ladder), self.high - self.low + 1).astype(int)
        count = groups.max() + 2  # the last holds the terms that no discrete element enters
        if np.bincount(groups, np.log(sizes)).max() > np.log(most / self.terms):
            return None
        strides, combinations = np.empty_like(sizes), np.ones(count, int)
        for element, group in enumerate(groups):
            strides[element] = combinations[group]
            combinations[group] *= sizes[element]
        rows = np.arange(combinations.max())[:, None]
        digits = rows // strides % sizes
        rungs = np.where(is_cut, digits, 0)
        offsets = np.where(is_cut, ladder[rungs], digits)
        far, log_widths = np.zeros((count, len(rows))), np.where(rows < combinations, 0.0, -np.inf)
        np.maximum.at(far, groups, (is_cut & (offsets >= near)).T)
        np.add.at(log_widths.T, groups, np.log(np.diff(ladder, append=ladder[-1] + 1))[rungs].T)
        values, grids, start = offsets + self.low.astype(int), [], 0
        for value, shape in self.variables.items():
            size = int(np.prod(shape))
            grids.append(values[:, start : start + size].reshape(len(rows), *shape).astype(value.dtype))
            start += size
        return Table(values, groups, [*grids, *(owner % count for owner in self.owners), log_widths, far.T])


def _own_term(model: pm.Model, value: Any, terms: list[Any]) -> int | None:
    """The place of a leaf's term; None if the variable is no leaf, or is not simple to draw."""
    op, places = model.values_to_rvs[value].owner.op, [i for i, term in enumerate(terms) if value in ancestors([term])]
    is_simple = isinstance(op, RandomVariable) and isinstance(op, (pm.Bernoulli, *_COUNTS))
    return places[0] if is_simple and len(places) == 1 else None


def _check_alone(model: pm.Model, value: Any, term: Any) -> Any:
    """A leaf's term once it is summed: zero, if its parameters are valid. It keeps the leaf, for its shape."""
    usual = model.replace_rvs_by_values([support_point(model.values_to_rvs[value])])[0]
    at_usual = graph_replace(term, {value: value.type.filter_variable(usual.astype(value.dtype))})
    return pt.switch(at_usual > -np.inf, 0.0 * value, -np.inf)


class Sums:
    def __init__(self, model: pm.Model, shapes: dict[Any, tuple[int, ...]], compiling: Compiling) -> None:
        self._shapes, self._discrete = shapes, model.discrete_value_vars
        terms, self.leaves = separate_terms(model), []
        for value, place in [(value, _own_term(model, value, terms)) for value in self._discrete]:
            if place is not None:
                terms[place] = _check_alone(model, value, terms[place])
                self.leaves.append(value)
        tied = [term for term in terms if not set(self._discrete).isdisjoint(ancestors([term]))]
        self._tied = Graph(list(shapes), tied, compiling, "tied")

        grids = [pt.tensor(dtype=value.dtype, shape=(None, *value.type.shape)) for value in self._discrete]
        owners, log_widths, far = [pt.lvector() for _ in tied], pt.dmatrix(), pt.dmatrix()
        self.placeholders = [*grids, *owners, log_widths, far]
        joint = pt.zeros_like(log_widths)
        batched = vectorize_graph(tied, dict(zip(self._discrete, grids, strict=True)))
        for term, owner in zip(batched, owners, strict=True):
            joint = joint[:, owner].inc(term.reshape((term.shape[0], -1)))
        joint += log_widths
        top = disconnected_grad(joint.max(axis=0))
        weights = pt.exp(joint - top)
        totals = weights.sum(axis=0)
        self.log_density = sum(term.sum() for term in terms if term not in tied) + (top + pt.log(totals)).sum()

        self.uniforms = pt.dvector()
        self.choices = (weights.cumsum(axis=0) < self.uniforms * totals).sum(axis=0)
        """Per group, a combination drawn given the continuous parameters."""
        self.overflow = ((weights * far).sum(axis=0) / totals).max()
        """The largest chance, among the groups, that a count is far."""

    def counts(self, low: np.ndarray, high: np.ndarray) -> Counts:
        """Under the current data, which give each discrete element these limits."""
        sizes = [int(np.prod(shape)) for shape in self._shapes.values()]
        builder = Builder(sum(sizes))
        inputs = split(builder.inputs, list(self._shapes.values()))
        terms = [builder.addresses(term).ravel() for term in self._tied.record(builder, inputs)]
        chosen = np.concatenate([slots.at.ravel() for slots in inputs[-len(self._discrete) :]])
        variables = {value: self._shapes[value] for value in self._discrete}
        is_leaf = np.repeat([value in self.leaves for value in variables], sizes[-len(variables) :])
        ends = np.where(is_leaf, 0.0, low), np.where(is_leaf, 0.0, high)
        return Counts(variables, *input_groups(builder, chosen, terms), *ends)
