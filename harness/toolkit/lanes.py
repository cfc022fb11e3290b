"""A Numba type that holds eight floats, so that kernels are vectorised by construction.

Arithmetic and comparisons work lane by lane, and a plain number stands for eight copies of itself.
A comparison gives 1 or 0. The functions without a body exist only inside kernels.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from harness.toolkit.jit import kernel

WIDTH = 8
Lanes = Any
_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _floats(value: float) -> ir.Constant:
    return ir.Constant(_FLOATS, [value] * WIDTH)


def _bits(value: int) -> ir.Constant:
    return ir.Constant(_BITS, [value] * WIDTH)


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_floats(0.0), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), [0] * WIDTH))


def _define(function: Any, arity: int, generate: Callable[..., Any], result: Any = _lanes) -> Any:
    """Have kernels compile `function` as `generate(builder, *vectors)` when any argument is lanes."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return result(*map(types.unliteral, arguments)) if _lanes in arguments else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return generate(builder, *(_spread(context, builder, *pair) for pair in pairs))

    infer_global(function, types.Function(Typing))
    for kinds in itertools.product([_LanesType, types.Number], repeat=arity):
        if _LanesType in kinds:
            lower_builtin(function, *kinds)(lower)
    return function


def _primitive(name: str, arity: int, generate: Callable[..., Any], result: Any = _lanes) -> Any:
    def function(*arguments: Lanes) -> Lanes:
        raise TypeError(f"{name} exists only inside kernels")

    function.__name__ = function.__qualname__ = name
    return _define(function, arity, generate, result)


def _llvm(name: str) -> Callable[..., Any]:
    def generate(builder: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), vectors)

    return generate


def _comparison(symbol: str) -> Callable[..., Any]:
    def generate(builder: Any, a: Any, b: Any) -> Any:
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return builder.select(compare(symbol, a, b), _floats(1.0), _floats(0.0))

    return generate


def _is_set(builder: Any, condition: Any) -> Any:
    return builder.fcmp_unordered("!=", condition, _floats(0.0))


def _any_set(builder: Any, condition: Any) -> Any:
    mask = builder.bitcast(_is_set(builder, condition), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", mask, mask.type(0))


def _total(builder: Any, vector: Any) -> Any:
    parts = [builder.extract_element(vector, ir.IntType(32)(lane)) for lane in range(WIDTH)]
    while half := len(parts) // 2:
        parts = [builder.fadd(a, b) for a, b in zip(parts[:half], parts[half:], strict=True)]
    return parts[0]


def _power_of_two(builder: Any, power: Any) -> Any:
    # Adding 2**52 leaves a whole number in the lowest bits.
    biased = builder.bitcast(builder.fadd(power, _floats(2.0**52 + 1023)), _BITS)
    return builder.bitcast(builder.shl(biased, _bits(52)), _FLOATS)


def _exponent(builder: Any, x: Any) -> Any:
    biased = builder.or_(builder.lshr(builder.bitcast(x, _BITS), _bits(52)), _bits((1023 + 52) << 52))
    return builder.fsub(builder.bitcast(biased, _FLOATS), _floats(2.0**52 + 1023))


def _mantissa(builder: Any, x: Any) -> Any:
    fraction = builder.and_(builder.bitcast(x, _BITS), _bits((1 << 52) - 1))
    return builder.bitcast(builder.or_(fraction, _bits(1023 << 52)), _FLOATS)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), 2, getattr(ir.IRBuilder, _instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), 2, _comparison(_symbol))
_define(operator.neg, 1, ir.IRBuilder.fneg)
_define(abs, 1, _llvm("fabs"))

sqrt, floor, rint, sin, cos = (_primitive(name, 1, _llvm(name)) for name in ("sqrt", "floor", "rint", "sin", "cos"))
multiply_add = _primitive("multiply_add", 3, _llvm("fmuladd"))
where = _primitive("where", 3, lambda builder, condition, a, b: builder.select(_is_set(builder, condition), a, b))
any_lane = _primitive("any_lane", 1, _any_set, types.boolean)
total = _primitive("total", 1, _total, types.float64)
power_of_two = _primitive("power_of_two", 1, _power_of_two)
exponent = _primitive("exponent", 1, _exponent)
mantissa = _primitive("mantissa", 1, _mantissa)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    element = context.get_value_type(signature.args[0].dtype)
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), ir.VectorType(element, WIDTH).as_pointer())


@intrinsic
def splat(typing_context: Any, number: Any) -> tuple[Any, Any]:
    return _lanes(number), lambda context, builder, signature, values: _spread(context, builder, values[0], number)


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> tuple[Any, Any]:
    """Eight elements of a contiguous array, with no check of its bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.load(_pointer(context, builder, signature, arguments), align=4)
        return builder.fpext(vector, _FLOATS) if array.dtype == types.float32 else vector

    return _lanes(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, start: Any, value: Any) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=8)

    return types.none(array, types.int64, _lanes), generate


@kernel
def dot(a: np.ndarray, a_start: int, b: np.ndarray, b_start: int, length: int) -> float:
    """Summed in a fixed order, so that the result is the same on every run."""
    even = odd = splat(0.0)
    whole = length - length % (2 * WIDTH)
    for i in range(0, whole, 2 * WIDTH):
        even = multiply_add(load(a, a_start + i), load(b, b_start + i), even)
        odd = multiply_add(load(a, a_start + i + WIDTH), load(b, b_start + i + WIDTH), odd)
    if length - whole >= WIDTH:
        even = multiply_add(load(a, a_start + whole), load(b, b_start + whole), even)
        whole += WIDTH
    result = total(even + odd)
    for i in range(whole, length):
        result += a[np.uint64(a_start + i)] * b[np.uint64(b_start + i)]
    return result


@kernel
def polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """Of an even number of coefficients, from the highest power down. Odd and even powers go side by side."""
    odd, even, square = splat(coefficients[0]), splat(coefficients[1]), x * x
    for index in range(2, len(coefficients), 2):
        odd, even = multiply_add(odd, square, coefficients[index]), multiply_add(even, square, coefficients[index + 1])
    return multiply_add(odd, x, even)


def aligned_zeros(size: int) -> np.ndarray:
    """An array that starts on a cache line, where loading lanes is fastest."""
    spare = np.zeros(size + WIDTH)
    skip = -(spare.ctypes.data // 8) % WIDTH
    return spare[skip : skip + size]
