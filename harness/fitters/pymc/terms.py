"""The terms of a PyMC model's log density, with its checks of parameters moved to where a sampler wants them."""

from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph import FunctionGraph, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.tensor.basic import Alloc, Join, MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import All


def _conditions(condition: Any) -> list[Any]:
    """The arrays of conditions that PyMC has reduced to one."""
    op = condition.owner and condition.owner.op
    if isinstance(op, All | Join | MakeVector | ScalarFromTensor) or (isinstance(op, DimShuffle) and not op.input_ndim):
        return [part for inner in condition.owner.inputs for part in _conditions(inner)]
    return [condition]


@node_rewriter([CheckParameterValue])
def _check_each_element(graph: Any, node: Any) -> list[Any]:
    checked, *conditions = node.inputs
    for condition in (part for whole in conditions for part in _conditions(whole)):
        if condition.ndim > checked.ndim:
            condition = condition.all(axis=tuple(range(checked.ndim, condition.ndim)))
        checked = pt.switch(condition, checked, -np.inf)
    return [checked]


def _terms(model: pm.Model) -> list[Any]:
    return [pt.as_tensor(term, allow_xtensor_conversion=True) for term in model.logp(sum=False)]


def separate_terms(model: pm.Model) -> list[Any]:
    """The log density's terms, element by element. In PyMC's own, one bad parameter spoils its whole array."""
    graph = FunctionGraph(outputs=_terms(model), clone=True, copy_inputs=False)
    dfs_rewriter(_check_each_element).rewrite(graph)
    return list(graph.outputs)


def _unchecked(term: Any, conditions: list[Any]) -> Any:
    """The term without its outermost checks. One further in may guard a branch that is not taken."""
    node = term.owner
    if node and isinstance(node.op, CheckParameterValue) and node.op.can_be_replaced_by_ninf:
        conditions += [part.all() for whole in node.inputs[1:] for part in _conditions(whole)]
        return _unchecked(node.inputs[0], conditions)
    if node and isinstance(node.op, Alloc):
        return node.op(_unchecked(node.inputs[0], conditions), *node.inputs[1:])
    return term


def checked_apart(model: pm.Model) -> tuple[Any, Any]:
    """The log density as if the parameters were valid, and whether they are."""
    conditions = [pt.as_tensor(np.True_)]
    total = pt.add(*(_unchecked(term, conditions).sum() for term in _terms(model)))
    return total, reduce(pt.and_, conditions)
