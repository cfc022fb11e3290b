"""A PyTensor graph, simplified once and then recorded for each dataset."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
from pytensor.compile import optdb
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, FunctionGraph
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Composite, ScalarOp
from pytensor.tensor.elemwise import Elemwise

from harness.fitters.pymc.engine import Compiling
from harness.fitters.pymc.graphs import interpreted
from harness.fitters.pymc.kernel_op import KernelOp
from harness.fitters.pymc.tape import arrays
from harness.fitters.pymc.tape.builder import Builder, Slots, Value
from harness.fitters.pymc.tape.elementwise import rule_for
from harness.fitters.pymc.tape.linked import Linked
from harness.fitters.pymc.tape.machine import Code

_REWRITES = RewriteDatabaseQuery(
    include=["fast_run", "local_check_parameter_to_ninf_switch"],
    exclude=["fusion", "inplace", "BlasOpt", "cxx_only", "local_careduce_fusion", "scan_reduce_trace_prealloc"],
)


def _unguarded(step: str) -> Any:
    return contextlib.nullcontext()


class _Node:
    """One operation. What the machine cannot do is compiled by PyTensor, and called from the program."""

    def __init__(self, node: Any, compiling: Compiling, name: str) -> None:
        self.node, self._compiling, self._name = node, compiling, name
        op = node.op.scalar_op if isinstance(node.op, Elemwise) else node.op
        self._rule = rule_for(op, node.inputs[0].dtype, node.outputs[0].dtype) if isinstance(op, ScalarOp) else None
        self._record = arrays.record.dispatch(type(op))
        is_plain = isinstance(op, OpFromGraph) and not any(isinstance(v, SharedVariable) for v in op.inner_inputs)
        self._inner = _Steps(op.inner_inputs, op.inner_outputs, compiling, name) if is_plain else None
        if isinstance(op, Composite) and len(node.inputs) == 1:  # how PyTensor writes a whole power
            steps = _Steps(op.fgraph.inputs, op.fgraph.outputs, compiling, name)
            self._rule = lambda builder, x: steps(builder, [x])[0]
        self._is_compiled = False

    def __call__(self, builder: Builder, inputs: list[Value]) -> list[Value]:
        node = self.node
        if self._inner:
            return self._inner(builder, inputs)
        if Slots not in map(type, inputs):
            typed = [self._typed(variable, value) for variable, value in zip(node.inputs, inputs, strict=True)]
            return [np.asarray(v) if np.isscalar(v) else v for v in self._on_data(typed)]
        if self._rule:
            return [self._rule(builder, *inputs)]
        if isinstance(node.op, CheckAndRaise):
            return [self._checked(builder, *inputs)]
        return self._record(node.op, builder, node, *inputs) or self._call(builder, inputs)

    @staticmethod
    def _typed(variable: Any, value: Any) -> Any:
        if type(value) is not np.ndarray:
            return value
        return value.astype(variable.dtype, copy=False) if hasattr(variable.type, "shape") else value[()]

    def _on_data(self, inputs: list[Any]) -> list[Any]:
        if hasattr(self.node.op, "fgraph"):  # a loop, which has no quick `perform`
            return self._compiled([np.array(value) for value in inputs])
        return arrays.perform(self.node, inputs)

    def _checked(self, builder: Builder, x: Value, *conditions: Value) -> Value:
        """A failed assertion about the parameters gives NaN, which a sampler rejects."""
        for condition in conditions:
            if type(condition) is Slots:
                x = builder.apply(Code.WHERE, condition, x, np.array(np.nan))
            elif not condition.all():
                raise self.node.op.exc_type(self.node.op.msg)
        return x

    @cached_property
    def _function(self) -> Callable[..., Any]:
        node = self.node
        if isinstance(node.op, KernelOp):
            return lambda *inputs: arrays.perform(node, list(inputs))
        inputs = [variable.type() for variable in node.inputs]
        used = [old if isinstance(old, Constant) else new for old, new in zip(node.inputs, inputs, strict=True)]
        outputs = node.clone_with_new_inputs(used).outputs
        with pytensor.config.change_flags(mode="NUMBA", numba__fastmath=False):  # the same bits, cached or not
            function = pytensor.function(inputs, outputs, mode="NUMBA", on_unused_input="ignore", trust_input=True)
        return function.vm.jit_fn

    def _compiled(self, inputs: list[Any]) -> Any:
        if self._is_compiled:
            return self._function(*inputs)
        with self._compiling(self._name), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Numba will use object mode")
            outputs = self._function(*inputs)
        self._is_compiled = True
        return outputs

    def _call(self, builder: Builder, inputs: list[Value]) -> list[Value]:
        places = [place for place, value in enumerate(inputs) if type(value) is Slots]
        filled = [np.ones(value.shape) if type(value) is Slots else value for value in inputs]
        filled = [self._typed(variable, value) for variable, value in zip(self.node.inputs, filled, strict=True)]
        filled = [value.copy() if type(value) is np.ndarray else value for value in filled]
        others = [(place, self.node.inputs[place]) for place in places if self.node.inputs[place].dtype != "float64"]
        for place, _ in others:
            filled[place][...] = 0  # a safe index
        shapes = [np.shape(output) for output in self._compiled(filled)]
        if isinstance(self.node.op, KernelOp) and places == [0]:
            return builder.call(self.node.op.bound(filled[1:]), inputs[:1], shapes)
        compiled = self._function

        def function(*arguments: np.ndarray) -> Any:
            for place, argument in zip(places, arguments, strict=True):
                filled[place] = argument
            for place, variable in others:
                filled[place] = self._typed(variable, filled[place])
            try:
                return compiled(*filled)
            except np.linalg.LinAlgError:
                return [np.full(shape, np.nan) for shape in shapes]

        return builder.call(function, [inputs[place] for place in places], shapes)


class _Steps:
    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], compiling: Compiling, name: str) -> None:
        self._inputs, self._outputs = list(inputs), list(outputs)
        self._nodes = [_Node(node, compiling, f"{name} {i}") for i, node in enumerate(toposort(outputs, inputs))]
        constants = [variable for variable in graph_inputs(outputs, inputs) if isinstance(variable, Constant)]
        self._constants = {c: np.asarray(c.data) if np.isscalar(c.data) else c.data for c in constants}

    def __call__(self, builder: Builder, inputs: Sequence[Value]) -> list[Value]:
        values = self._constants | dict(zip(self._inputs, inputs, strict=True))
        for step in self._nodes:
            results = step(builder, [values[variable] for variable in step.node.inputs])
            values.update(zip(step.node.outputs, results, strict=True))
        return [values[output] for output in self._outputs]


class Graph:
    """`outputs` as a function of `inputs`, and of the current values of any `pm.Data`."""

    def __init__(
        self, inputs: Sequence[Any], outputs: Sequence[Any], compiling: Compiling = _unguarded, name: str = "graph"
    ) -> None:
        self._shared = [variable for variable in graph_inputs(outputs, inputs) if isinstance(variable, SharedVariable)]
        if not all(hasattr(variable.type, "dtype") for variable in self._shared):
            raise NotImplementedError("the graph draws random numbers")
        graph = FunctionGraph([*inputs, *self._shared], list(outputs), clone=True)
        with interpreted():
            optdb.query(_REWRITES).rewrite(graph)
        self._steps = _Steps(graph.inputs, graph.outputs, compiling, name)

    def data_key(self) -> tuple[Any, ...]:
        """Equal whenever the data that the graph reads are."""
        values = [variable.get_value(borrow=True) for variable in self._shared]
        return tuple((value.shape, value.tobytes()) for value in values)

    def record(self, builder: Builder, inputs: Sequence[Value]) -> list[Value]:
        with np.errstate(all="ignore"), interpreted():
            return self._steps(builder, [*inputs, *(variable.get_value(borrow=True) for variable in self._shared)])

    def link(self, shapes: Sequence[tuple[int, ...]], constants: Sequence[np.ndarray] = ()) -> Linked:
        """A program of the first inputs, which have these shapes and lie end to end. The others are `constants`."""
        builder = Builder(sum(int(np.prod(shape)) for shape in shapes))
        return Linked(builder, self.record(builder, [*split(builder.inputs, shapes), *constants]))


def split(flat: Slots, shapes: Sequence[tuple[int, ...]]) -> list[Slots]:
    ends = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes)])
    return [Slots(flat.at[start:end].reshape(shape)) for start, end, shape in zip(ends, ends[1:], shapes, strict=False)]
