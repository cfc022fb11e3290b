"""PyTensor's operations on whole arrays, in terms of addresses and the machine's instructions.

A rule takes the builder, the node and the values of its inputs. It returns the values of its outputs,
or None to leave this node to PyTensor.
"""

import math
from functools import singledispatch
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp, ViewOp
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.math import Dot
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from harness.fitters.pymc.tape.builder import Builder, Slots, Value
from harness.fitters.pymc.tape.elementwise import negation, rule_for
from harness.fitters.pymc.tape.machine import Code

Values = list[Value] | None
_FEW_COLUMNS = 12
_SMALL_PRODUCT = 20_000  # multiplications, above which BLAS repays a call to Python


def perform(node: Any, inputs: list[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]


def _varies(values: Any) -> bool:
    return any(type(value) is Slots for value in values)


def _moved(value: Value, move: Any) -> Value:
    return Slots(np.asarray(move(value.at))) if type(value) is Slots else np.asarray(move(value))


@singledispatch
def record(op: Any, builder: Builder, node: Any, *inputs: Value) -> Values:
    return None


@record.register(ViewOp | DeepCopyOp | TypeCastingOp | basic.ScalarFromTensor | basic.TensorFromScalar)
@record.register(SpecifyShape)
def _same(op: Any, builder: Builder, node: Any, x: Value, *_: Value) -> Values:
    return [x]


@record.register(Shape | Shape_i)
def _shape(op: Any, builder: Builder, node: Any, x: Slots) -> Values:
    return perform(node, [x.at])


@record.register(DimShuffle | Reshape | JoinDims | SplitDims | basic.Split | basic.ExtractDiag | Repeat)
def _rearrange(op: Any, builder: Builder, node: Any, x: Value, *settings: Value) -> Values:
    return None if _varies(settings) else [Slots(np.asarray(at)) for at in perform(node, [x.at, *settings])]


@record.register(basic.Alloc)
def _fill(op: Any, builder: Builder, node: Any, x: Value, *lengths: Value) -> Values:
    return None if _varies(lengths) else [Slots(np.full(tuple(map(int, lengths)), x.at))]


@record.register(basic.MakeVector)
def _stack(op: Any, builder: Builder, node: Any, *parts: Value) -> Values:
    return [Slots(np.array([builder.addresses(part) for part in parts]))]


@record.register(basic.Join)
def _join(op: Any, builder: Builder, node: Any, *parts: Value) -> Values:
    return [Slots(np.concatenate([builder.addresses(part) for part in parts], axis=op.axis))]


def _index(op: Any, entries: Any) -> tuple[Any, ...]:
    return subtensor.unflatten_index_variables(entries, op.idx_list)


@record.register(subtensor.Subtensor | subtensor.AdvancedSubtensor)
def _pick(op: Any, builder: Builder, node: Any, x: Value, *entries: Value) -> Values:
    if not _varies(entries):
        return [Slots(np.asarray(x.at[_index(op, entries)]))]
    index = _index(op, entries)
    varying = [axis for axis, entry in enumerate(index) if type(entry) is Slots]
    if len(varying) != sum(type(entry) is Slots for entry in entries) or any(
        v.dtype == "bool" for v in node.inputs[1:]
    ):
        return None
    # The position in x is where the varying indices are 0, plus a stride for each of them.
    zeroed = [np.zeros(entry.shape, int) if type(entry) is Slots else entry for entry in index]
    position: Value = np.asarray(np.arange(x.size, dtype=float).reshape(x.shape)[tuple(zeroed)])
    for axis in varying:
        entry, length = index[axis], np.array(float(x.shape[axis]))
        wrapped = builder.apply(Code.ADD, entry, length)
        entry = builder.apply(Code.WHERE, builder.apply(Code.LESS, entry, np.array(0.0)), wrapped, entry)
        offsets = builder.apply(Code.MULTIPLY, entry, np.array(float(math.prod(x.shape[axis + 1 :])))).at
        along = offsets.reshape(-1, *[1] * (len(x.shape) - axis - 1))
        table = np.broadcast_to(along, (*x.shape[:axis], offsets.size, *x.shape[axis + 1 :]))
        own = (*zeroed[:axis], np.arange(offsets.size).reshape(offsets.shape), *zeroed[axis + 1 :])
        position = builder.apply(Code.ADD, position, Slots(np.array(table[own])))
    return [builder.take(x, position)]


@record.register(subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
def _update(op: Any, builder: Builder, node: Any, x: Value, y: Value, *entries: Value) -> Values:
    if _varies(entries):
        return None
    index, result = _index(op, entries), builder.addresses(x).copy()
    if op.set_instead_of_inc:
        result[index] = builder.addresses(y)
        return [Slots(result)]
    targets = np.asarray(np.arange(x.size).reshape(x.shape)[index])
    terms = np.broadcast_to(builder.addresses(y), targets.shape).flatten()
    is_zero = type(x) is not Slots and not x.any()
    if getattr(op, "ignore_duplicates", True) or np.bincount(targets.ravel()).max(initial=0) <= 1:
        old = Slots(np.asarray(result[index]).ravel())
        result[index] = (terms if is_zero else builder.apply(Code.ADD, old, Slots(terms)).at).reshape(targets.shape)
        return [Slots(result)]
    sums = Slots(builder.sums(terms, targets.ravel(), x.size).at.reshape(x.shape))
    return [sums if is_zero else builder.apply(Code.ADD, x, sums)]


def _fold(builder: Builder, combine: Any, rows: np.ndarray) -> np.ndarray:
    """Combine the rows, half of them with the other half at a time."""
    spare = []
    while half := len(rows) // 2:
        spare += list(rows[2 * half :])
        rows = combine(builder, Slots(rows[:half]), Slots(rows[half : 2 * half])).at
    result = rows[0]
    for row in spare:
        result = combine(builder, Slots(result), Slots(row)).at
    return result


def _sum(builder: Builder, rows: np.ndarray) -> np.ndarray:
    length, count = rows.shape
    if length == 1:
        return rows[0]
    if count == 1:
        return builder.total(rows.ravel()).at
    if count >= 16 and (length <= 4 or rows[0, 1] == rows[0, 0] + 1):
        return _fold(builder, rule_for(scalar.add, "float64", "float64"), rows)
    return builder.sums(rows.ravel(), np.tile(np.arange(count), length), count).at


@record.register(CAReduce)
def _reduce(op: Any, builder: Builder, node: Any, x: Slots) -> Values:
    axes = list(range(x.at.ndim)) if op.axis is None else list(op.axis)
    kept = [axis for axis in range(x.at.ndim) if axis not in axes]
    left = tuple(x.shape[axis] for axis in kept)
    if x.size == 0:
        return perform(node, [np.zeros(x.shape, node.inputs[0].dtype)])
    axes.sort(key=lambda axis: -x.at.strides[axis])  # any order will do, and that of memory is quickest
    rows = x.at.transpose(axes + kept).reshape(-1, math.prod(left))
    kind, is_boolean = type(op.scalar_op), node.inputs[0].dtype == "bool"
    if len(rows) == 1 and (is_boolean or kind not in (scalar.AND, scalar.OR)):
        result = rows[0]
    elif kind is scalar.Add:
        result = _sum(builder, rows)
    elif kind is scalar.AND and is_boolean:
        result = builder.apply(Code.EQUAL, Slots(_sum(builder, rows)), np.array(float(len(rows)))).at
    elif kind is scalar.OR and is_boolean:
        result = negation(builder, negation(builder, Slots(_sum(builder, rows)))).at
    elif kind in (scalar.Mul, scalar.Maximum, scalar.Minimum):
        result = _fold(builder, rule_for(op.scalar_op, "float64", "float64"), rows)
    else:
        return None
    return [Slots(result.reshape(left))]


@record.register(CumOp)
def _accumulate(op: Any, builder: Builder, node: Any, x: Slots) -> Values:
    along = np.moveaxis(x.at, op.axis, -1)
    if x.size == 0:
        return [x]
    rows = along.reshape(-1, along.shape[-1]).copy()
    if op.mode == "add" and len(rows) <= rows.shape[1]:
        rows = np.array([builder.cumulate(row) for row in rows])
    else:
        code = Code.ADD if op.mode == "add" else Code.MULTIPLY
        for column in range(1, rows.shape[1]):
            rows[:, column] = builder.apply(code, Slots(rows[:, column - 1]), Slots(rows[:, column])).at
    return [Slots(np.moveaxis(rows.reshape(along.shape), -1, op.axis))]


def _by_columns(builder: Builder, a: Value, b: Value) -> np.ndarray:
    columns = map(Slots, b.at.T) if type(b) is Slots else b.T
    return np.array([builder.times(a, column).at for column in columns])


@record.register(Dot)
def _product(op: Any, builder: Builder, node: Any, a: Value, b: Value) -> Values:
    if a.size == 0 or b.size == 0:
        return [np.zeros(a.shape) @ np.zeros(b.shape)]
    if len(a.shape) == 2 and a.shape[1] > 1 and min(a.shape[0], b.shape[1]) <= _FEW_COLUMNS:
        if a.shape[0] >= b.shape[1]:
            return [Slots(_by_columns(builder, a, b).T)]
        return [Slots(_by_columns(builder, _moved(b, np.transpose), _moved(a, np.transpose)))]
    if a.shape[-1] > 1 and max(a.size * b.shape[-1], b.size * a.shape[-2]) > _SMALL_PRODUCT:
        return None
    left = _moved(a, lambda array: np.moveaxis(array, -1, 0)[..., None])
    terms = builder.apply(Code.MULTIPLY, left, _moved(b, lambda array: np.moveaxis(array, -2, 0)[..., None, :])).at
    return [Slots(_sum(builder, terms.reshape(len(terms), -1)).reshape(terms.shape[1:]))]


@record.register(Blockwise)
def _batch(op: Any, builder: Builder, node: Any, *inputs: Value) -> Values:
    core, depth = op.core_op, op.batch_ndim(node)
    if isinstance(core, Dot):
        return _product(core, builder, node, *inputs)
    batch = np.broadcast_shapes(*(value.shape[:depth] for value in inputs))
    if record.dispatch(type(core)) is record.dispatch(object) or not 0 < math.prod(batch) <= 512:
        return None
    core_node, found = op._create_dummy_core_node(node.inputs), []
    whole = [
        _moved(value, lambda array: np.broadcast_to(array, batch + array.shape[depth:]).copy()) for value in inputs
    ]
    for place in np.ndindex(batch):
        parts = record(core, builder, core_node, *(_moved(value, lambda array, at=place: array[at]) for value in whole))
        if parts is None:
            return None
        found.append([builder.addresses(part) for part in parts])
    return [Slots(np.array(parts).reshape(batch + parts[0].shape)) for parts in zip(*found, strict=True)]
