"""The interpreter: each instruction is one loop over a stretch of a flat array of floats."""

from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from harness.fitters.pymc.tape.functions import digamma, erf, erfc, erfcx, exp, expm1, gammaln, log, log1p, power
from harness.toolkit.jit import inline_kernel, kernel
from harness.toolkit.lanes import (
    WIDTH,
    Lanes,
    cos,
    dot,
    floor,
    load,
    multiply_add,
    rint,
    sin,
    splat,
    sqrt,
    store,
    where,
)

INPUTS = 3 * WIDTH
"""Where the inputs lie in memory. Before them is room to spread three numbers over lanes."""


class Code(IntEnum):
    """An instruction is the row (code, length, out, a, b, c, which of a, b and c are single numbers)."""

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    SCALE = auto()  # a * b, but 0 wherever b is
    NEGATE = auto()
    WHERE = auto()
    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    DIVIDE = auto()
    ABS = auto()
    SQRT = auto()
    FLOOR = auto()
    ROUND = auto()
    SIGMOID = auto()  # of a, given b = exp(-|a|)
    SOFTPLUS = auto()  # of a, given b = log1p(exp(-|a|))
    EXP = auto()
    DECAY = auto()  # exp(-|a|)
    LOG = auto()
    LOG1P = auto()
    EXPM1 = auto()
    POWER = auto()  # a ** b, given c = log |a|
    GAMMALN = auto()
    DIGAMMA = auto()
    ERF = auto()
    ERFC = auto()
    ERFCX = auto()
    SIN = auto()
    COS = auto()
    # The rest are not elementwise.
    GATHER = auto()  # from the addresses at indices[a:]
    RUNS = auto()  # the same for b runs, each given at indices[a:] as its first address, length and stride
    SEGMENTS = auto()  # sums that end at indices[a:], of the addresses at indices[b:], with the weights at c
    ROWS = auto()  # the matrix at a, row after row, times the c numbers at b
    COLUMNS = auto()  # the same, for a matrix stored column after column
    CUMULATE = auto()
    TAKE = auto()  # from the c numbers at a, by the positions at b
    CALL = auto()  # the Python function numbered a


class Program(NamedTuple):
    code: np.ndarray
    indices: np.ndarray
    memory: np.ndarray
    outputs: int
    """Where the results lie in memory."""
    callback: int
    """The address of a C function that serves `Code.CALL`."""


@intrinsic
def _call(typing_context: Any, address: Any, number: Any) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [ir.IntType(64)])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])

    return types.int64(types.int64, types.int64), generate


@inline_kernel
def _simple(code: int, a: Lanes, b: Lanes) -> Lanes:
    if code == Code.SCALE:
        return where(b, a * b, 0.0)
    if code == Code.LESS:
        return a < b
    if code == Code.AT_MOST:
        return a <= b
    if code == Code.EQUAL:
        return a == b
    if code == Code.MAXIMUM:
        return where(a != a, a, where(a > b, a, b))
    if code == Code.MINIMUM:
        return where(a != a, a, where(a < b, a, b))
    if code == Code.DIVIDE:
        return a / b
    if code == Code.ABS:
        return abs(a)
    if code == Code.SQRT:
        return sqrt(a)
    if code == Code.FLOOR:
        return floor(a)
    if code == Code.ROUND:
        return rint(a)
    if code == Code.SIGMOID:
        return where(a > 0.0, 1.0, b) / (1.0 + b)
    return where(a > 0.0, a + b, b)


@inline_kernel
def _special(code: int, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    if code == Code.EXPM1:
        return expm1(a)
    if code == Code.POWER:
        return power(a, b, c)
    if code == Code.GAMMALN:
        return gammaln(a)
    if code == Code.DIGAMMA:
        return digamma(a)
    if code == Code.ERF:
        return erf(a)
    if code == Code.ERFC:
        return erfc(a)
    if code == Code.ERFCX:
        return erfcx(a)
    return sin(a) if code == Code.SIN else cos(a)


@inline_kernel
def _operand(memory: np.ndarray, address: int, single: int, spare: int) -> tuple[int, int]:
    """Where an operand starts, and a mask for its offset: a single number is spread over lanes and never left."""
    if single:
        store(memory, spare, splat(memory[np.uint64(address)]))
        return spare, 0
    return address, -1


@kernel
def run(program: Program) -> bool:
    """Carry out the instructions on the inputs in memory. False if a Python function raised."""
    rows, indices, memory = program.code, program.indices, program.memory
    for row in range(len(rows)):
        code, length, out = rows[row, 0], rows[row, 1], rows[row, 2]
        a, b, c, singles = rows[row, 3], rows[row, 4], rows[row, 5], rows[row, 6]
        if code < Code.GATHER:
            a, a_mask = _operand(memory, a, singles & 1, 0)
            b, b_mask = _operand(memory, b, singles & 2, WIDTH)
            c, c_mask = _operand(memory, c, singles & 4, 2 * WIDTH)
            # The commonest have loops of their own, with no choice to make inside.
            if code == Code.ADD:
                for i in range(0, length, WIDTH):
                    store(memory, out + i, load(memory, a + (i & a_mask)) + load(memory, b + (i & b_mask)))
            elif code == Code.SUBTRACT:
                for i in range(0, length, WIDTH):
                    store(memory, out + i, load(memory, a + (i & a_mask)) - load(memory, b + (i & b_mask)))
            elif code == Code.MULTIPLY:
                for i in range(0, length, WIDTH):
                    store(memory, out + i, load(memory, a + (i & a_mask)) * load(memory, b + (i & b_mask)))
            elif code == Code.NEGATE:
                for i in range(0, length, WIDTH):
                    store(memory, out + i, -load(memory, a + (i & a_mask)))
            elif code == Code.WHERE:
                for i in range(0, length, WIDTH):
                    y, z = load(memory, b + (i & b_mask)), load(memory, c + (i & c_mask))
                    store(memory, out + i, where(load(memory, a + (i & a_mask)), y, z))
            elif Code.EXP <= code <= Code.DECAY:
                for i in range(0, length, WIDTH):
                    x = load(memory, a + (i & a_mask))
                    store(memory, out + i, exp(x if code == Code.EXP else -abs(x)))
            elif code == Code.LOG:
                for i in range(0, length, WIDTH):
                    store(memory, out + i, log(load(memory, a + (i & a_mask))))
            elif code == Code.LOG1P:
                for i in range(0, length, WIDTH):
                    store(memory, out + i, log1p(load(memory, a + (i & a_mask))))
            elif code < Code.EXP:
                for i in range(0, length, WIDTH):
                    x, y = load(memory, a + (i & a_mask)), load(memory, b + (i & b_mask))
                    store(memory, out + i, _simple(code, x, y))
            else:
                for i in range(0, length, WIDTH):
                    x, y = load(memory, a + (i & a_mask)), load(memory, b + (i & b_mask))
                    store(memory, out + i, _special(code, x, y, load(memory, c + (i & c_mask))))
        elif code == Code.GATHER:
            for i in range(length):
                memory[np.uint64(out + i)] = memory[indices[np.uint64(a + i)]]
        elif code == Code.RUNS:
            for j in range(a, a + 3 * b, 3):
                source, count, stride = indices[np.uint64(j)], indices[np.uint64(j + 1)], indices[np.uint64(j + 2)]
                x = splat(memory[source])
                for i in range(0, count, WIDTH):
                    store(memory, out + i, load(memory, source + i) if stride else x)
                out += count
        elif code == Code.SEGMENTS:
            start = np.int64(0)
            for i in range(length):
                end, even, odd = np.int64(indices[np.uint64(a + i)]), 0.0, 0.0
                for j in range(start, end - 1, 2):
                    even += memory[indices[np.uint64(b + j)]] * memory[np.uint64(c + j)]
                    odd += memory[indices[np.uint64(b + j + 1)]] * memory[np.uint64(c + j + 1)]
                if (end - start) & 1:
                    even += memory[indices[np.uint64(b + end - 1)]] * memory[np.uint64(c + end - 1)]
                memory[np.uint64(out + i)], start = even + odd, end
        elif code == Code.ROWS:
            for i in range(length):
                memory[np.uint64(out + i)] = dot(memory, a + i * c, memory, b, c)
        elif code == Code.COLUMNS:
            for i in range(0, length, WIDTH):
                x = splat(0.0)
                for j in range(c):
                    x = multiply_add(load(memory, a + j * length + i), memory[np.uint64(b + j)], x)
                store(memory, out + i, x)
        elif code == Code.CUMULATE:
            running = 0.0
            for i in range(length):
                running += memory[np.uint64(a + i)]
                memory[np.uint64(out + i)] = running
        elif code == Code.TAKE:
            for i in range(length):
                position = memory[b + i]
                memory[out + i] = memory[a + int(position)] if 0 <= position < c else np.nan
        elif _call(program.callback, a):
            return False
    return True


@kernel
def evaluate(program: Program, inputs: np.ndarray, outputs: np.ndarray) -> None:
    """Inputs beyond those given keep their last values."""
    memory = program.memory
    for i in range(len(inputs)):
        memory[INPUTS + i] = inputs[i]
    finished = run(program)
    for i in range(len(outputs)):
        outputs[i] = memory[np.uint64(program.outputs + i)] if finished else np.nan


@kernel
def evaluate_rows(program: Program, inputs: np.ndarray, outputs: np.ndarray) -> None:
    for row in range(len(inputs)):
        evaluate(program, inputs[row], outputs[row])
