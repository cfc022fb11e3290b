"""Records instructions for arrays whose elements are addresses in the machine's memory.

Indexing, reshaping and broadcasting only rearrange addresses, so they cost nothing when the program runs.
Elements that would repeat a computation share its address, which collapses repeated rows of the data.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from harness.fitters.pymc.tape.addresses import BLOCK_BITS, blocks_of, distinct, is_run, runs_of
from harness.fitters.pymc.tape.machine import Code

_COMMUTING = (Code.ADD, Code.MULTIPLY)


@dataclass(frozen=True, slots=True)
class Slots:
    """An array that depends on the program's inputs, as the address of each element."""

    at: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.at.shape

    @property
    def size(self) -> int:
        return self.at.size


Value = Any
"""`Slots`, or a NumPy array where the data alone settle it."""


class Step(NamedTuple):
    code: int
    length: int
    operands: tuple[int, int, int]
    singles: int
    reads: Sequence[int]
    writes: Sequence[int]


@dataclass(frozen=True)
class Call:
    """A Python function of arrays that lie in memory, each as (address, shape)."""

    function: Callable[..., Sequence[np.ndarray]]
    arguments: list[tuple[int, tuple[int, ...]]]
    results: list[tuple[int, tuple[int, ...]]]


def _flat(value: Value, shape: tuple[int, ...], axes: list[int] | None = None) -> np.ndarray:
    """Addresses, or a constant's floats. A single number stays single."""
    array = value.at if type(value) is Slots else np.asarray(value, float)
    if array.shape != shape and array.size != 1:
        array, narrow = np.empty(shape, array.dtype), array
        array[...] = narrow
    return array.transpose(axes).ravel() if axes and array.size != 1 else array.ravel()


class Builder:
    def __init__(self, inputs: int) -> None:
        self.sizes = [0, inputs]
        self.constants: dict[int, np.ndarray] = {}
        self.steps: list[Step] = []
        self.tables: list[np.ndarray] = []
        self.calls: list[Call] = []
        self.inputs = Slots(np.arange(inputs) + (1 << BLOCK_BITS))
        self._table_size = 0
        self._known: dict[Hashable, int] = {}
        self._negations: dict[int, int] = {}
        self._zero = self.stretch(np.zeros(1))

    def _block(self, size: int) -> int:
        self.sizes.append(size)
        return (len(self.sizes) - 1) << BLOCK_BITS

    def _table(self, entries: np.ndarray) -> int:
        self.tables.append(entries)
        self._table_size += len(entries)
        return self._table_size - len(entries)

    def _emit(self, code: Code, length: int, operands: tuple[int, ...], singles: int = 0, reads: Any = ()) -> int:
        key = code, length, operands, singles
        if key not in self._known:
            out = self._known[key] = self._block(length)
            a, b, c = (*operands, 0, 0)[:3]
            blocks = [a >> BLOCK_BITS, b >> BLOCK_BITS, c >> BLOCK_BITS, *reads]
            self.steps.append(Step(code, length, (a, b, c), singles, blocks, [out >> BLOCK_BITS]))
        return self._known[key]

    def stretch(self, flat: np.ndarray) -> int:
        """Where these addresses' values, or these floats, lie side by side."""
        is_constant = flat.dtype.kind == "f"
        if not is_constant and (len(flat) == 1 or (len(flat) and is_run(flat))):
            return int(flat[0])
        key = is_constant, flat.tobytes()
        if key not in self._known:
            if is_constant:
                self._known[key] = self._block(len(flat))
                self.constants[len(self.sizes) - 1] = flat
            else:
                reads = blocks_of(flat, len(self.sizes)).tolist()
                if len(runs := runs_of(flat, len(flat) // 6)):
                    self._known[key] = self._emit(Code.RUNS, len(flat), (self._table(runs), len(runs) // 3), 0, reads)
                else:
                    self._known[key] = self._emit(Code.GATHER, len(flat), (self._table(flat),), 0, reads)
        return self._known[key]

    def addresses(self, value: Value) -> np.ndarray:
        """Of any value: a constant is put into memory, with equal numbers in one place."""
        if type(value) is Slots:
            return value.at
        flat = np.array(value, float).ravel()
        firsts, kinds = distinct(flat.view(np.int64)[None], len(flat))
        return np.where(flat == 0, self._zero, self.stretch(flat[firsts]) + kinds).reshape(np.shape(value))

    def apply(self, code: Code, *operands: Value) -> Slots:
        """An elementwise instruction, carried out once for each distinct set of operands if that saves much."""
        shape = operands[0].shape
        if any(operand.shape != shape for operand in operands):
            shape = np.broadcast(*(operand.at if type(operand) is Slots else operand for operand in operands)).shape
        # With the longest axis innermost, slices and broadcasts along the others are long runs.
        axes = sorted(range(len(shape)), key=shape.__getitem__) if len(shape) > 1 else None
        flats = [_flat(operand, shape, axes) for operand in operands]
        long = [flat for flat in flats if len(flat) != 1]
        length, kinds = len(long[0]) if long else 1, None
        if length == 0:
            return Slots(np.zeros(shape, np.int64))
        if length >= 16 and not any(flat.dtype.kind == "i" and is_run(flat) for flat in long):
            firsts, found = distinct(np.array([flat.view(np.int64) for flat in long]), length // 2)
            if len(firsts):
                flats, length, kinds = [flat if len(flat) == 1 else flat[firsts] for flat in flats], len(firsts), found
        singles = 0
        for index, flat in enumerate(flats):
            if len(flat) > 1 and flat[0] == flat[-1] and (flat == flat[0]).all():
                flat = flats[index] = flat[:1]
            singles |= (len(flat) == 1) << index
        starts = tuple(map(self.stretch, flats))
        if code in _COMMUTING and starts[0] > starts[1]:
            starts, singles = starts[::-1], singles >> 1 | (singles & 1) << 1
        if code == Code.DECAY and (source := self._negations.get(starts[0] >> BLOCK_BITS)):
            # So that sigmoid(x), softplus(x) and softplus(-x) share one exp.
            starts = (source + starts[0] % (1 << BLOCK_BITS),)
        out = self._emit(code, length, starts, singles)
        if code == Code.NEGATE and (length == 1 or not singles):
            self._negations[out >> BLOCK_BITS] = starts[0]
        addresses = np.arange(out, out + length) if kinds is None else kinds + out
        if not axes:
            return Slots(addresses.reshape(shape))
        laid_out = addresses.reshape([shape[axis] for axis in axes])
        return Slots(laid_out.transpose([axes.index(axis) for axis in range(len(axes))]))

    def total(self, terms: np.ndarray) -> Slots:
        """The sum of these addresses' values."""
        if len(terms) >= 8 and is_run(terms):
            operands = int(terms[0]), self.stretch(np.ones(len(terms))), len(terms)
            return Slots(np.array([self._emit(Code.ROWS, 1, operands)]))
        return self.sums(terms, np.zeros(len(terms), np.int64), 1)

    def sums(self, terms: np.ndarray, groups: np.ndarray, count: int, weights: np.ndarray | None = None) -> Slots:
        """For each of `count` groups, the weighted sum of its terms."""
        firsts, kinds = distinct(np.array([terms, groups]), len(terms))
        terms, groups, weights = terms[firsts], groups[firsts], np.bincount(kinds, weights).astype(float)
        if count == 1 and len(terms) >= 8 and is_run(terms):
            return Slots(np.array([self._emit(Code.ROWS, 1, (int(terms[0]), self.stretch(weights), len(terms)))]))
        order = np.flatnonzero(terms != self._zero)
        order = order[np.argsort(groups[order].astype(np.min_scalar_type(count)), kind="stable")]
        ends = np.bincount(groups[order], minlength=count).cumsum()
        operands = self._table(ends), self._table(terms[order]), self.stretch(weights[order])
        out = self._emit(Code.SEGMENTS, count, operands, reads=blocks_of(terms, len(self.sizes)).tolist())
        return Slots(np.arange(out, out + count))

    def times(self, matrix: Value, vector: Value) -> Slots:
        """A matrix times a vector."""
        (length, width), numbers = matrix.shape, _flat(vector, vector.shape)
        table, kinds = _flat(matrix, matrix.shape).reshape(length, width), np.arange(length)
        if type(matrix) is not Slots:
            if np.count_nonzero(table) < table.size / 8:
                rows, columns = np.nonzero(table)
                return self.sums(numbers[columns], rows, length, table[rows, columns])
            firsts, found = distinct(np.ascontiguousarray(table.T).view(np.int64), length // 2)
            if len(firsts):
                table, kinds, length = table[firsts], found, len(firsts)
            firsts, found = distinct(numbers[None], width // 2)
            if len(firsts):
                table = np.array([np.bincount(found, row) for row in table])
                numbers, width = numbers[firsts], len(firsts)
        by_rows = width >= length
        if type(matrix) is Slots and min(length, width) >= 8:
            by_rows = is_run(table.ravel())
        operands = self.stretch((table if by_rows else table.T).ravel()), self.stretch(numbers), width
        return Slots(self._emit(Code.ROWS if by_rows else Code.COLUMNS, length, operands) + kinds)

    def cumulate(self, terms: np.ndarray) -> np.ndarray:
        return self._emit(Code.CUMULATE, len(terms), (self.stretch(terms.ravel()),)) + np.arange(len(terms))

    def take(self, table: Value, positions: Slots) -> Slots:
        """Elements of a flattened table, at positions that depend on the inputs."""
        operands = self.stretch(_flat(table, table.shape)), self.stretch(positions.at.ravel()), table.size
        out = self._emit(Code.TAKE, positions.size, operands)
        return Slots(np.arange(out, out + positions.size).reshape(positions.shape))

    def call(self, function: Any, arguments: Sequence[Slots], shapes: Sequence[tuple[int, ...]]) -> list[Slots]:
        """The results of a Python function, which have these shapes."""
        given = [(self.stretch(argument.at.ravel()), argument.shape) for argument in arguments]
        results = [(self._block(int(np.prod(shape))), shape) for shape in shapes]
        reads, writes = ([address >> BLOCK_BITS for address, _ in part] for part in (given, results))
        self.steps.append(Step(Code.CALL, 0, (len(self.calls), 0, 0), 0, reads, writes))
        self.calls.append(Call(function, given, results))
        return [Slots(out + np.arange(int(np.prod(shape))).reshape(shape)) for out, shape in results]
