"""PyTensor's scalar operations, in terms of the machine's instructions."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from pytensor import scalar

from harness.fitters.pymc.tape.builder import Builder, Slots, Value
from harness.fitters.pymc.tape.machine import Code

_ZERO, _ONE = np.array(0.0), np.array(1.0)
Rule = Callable[..., Value]


def spread(value: Value, *others: Value) -> Value:
    """The value, broadcast against the others."""
    shapes = {other.shape for other in others} - {value.shape, ()}
    if not shapes:
        return value
    shape = np.broadcast_shapes(value.shape, *shapes)
    return Slots(np.broadcast_to(value.at, shape).copy()) if type(value) is Slots else np.broadcast_to(value, shape)


def _single(code: Code) -> Rule:
    return lambda builder, *operands: builder.apply(code, *operands)


def _swapped(code: Code) -> Rule:
    return lambda builder, a, b: builder.apply(code, b, a)


def _chain(code: Code, combine: np.ufunc) -> Rule:
    """Constants and short arrays are combined first, which leaves the fewest long loops."""

    def rule(builder: Builder, *operands: Value) -> Value:
        parts: list[Value] = [operand for operand in operands if type(operand) is Slots]
        if constants := [np.asarray(operand, float) for operand in operands if type(operand) is not Slots]:
            constant = np.asarray(reduce(combine, constants))
            if combine.identity is None or not (constant == combine.identity).all():
                parts.append(constant)
        parts.sort(key=lambda part: part.size)
        return spread(reduce(lambda a, b: builder.apply(code, a, b), parts), *operands)

    return rule


_product = _chain(Code.MULTIPLY, np.multiply)


def _multiply(builder: Builder, *operands: Value) -> Value:
    """A zero in the data cancels even an infinite factor, such as the slope of a term that cannot occur."""
    constants = [np.asarray(operand, float) for operand in operands if type(operand) is not Slots]
    constant = np.asarray(reduce(np.multiply, constants, _ONE))
    varying = [operand for operand in operands if type(operand) is Slots]
    if constant.size == 1 and constant == -1:
        return spread(builder.apply(Code.NEGATE, _product(builder, *varying)), constant)
    if constant.all():
        return _product(builder, *operands)
    if not constant.any():
        return spread(_ZERO, *operands)
    return builder.apply(Code.SCALE, _product(builder, *varying), constant)


def _switch(builder: Builder, condition: Value, a: Value, b: Value) -> Value:
    if type(condition) is not Slots and (condition.all() or not condition.any()):
        return spread(a if condition.all() else b, condition, a, b)
    return builder.apply(Code.WHERE, condition, a, b)


def negation(builder: Builder, x: Value) -> Slots:
    return builder.apply(Code.EQUAL, x, _ZERO)


def _sign(builder: Builder, x: Value) -> Slots:
    below = builder.apply(Code.WHERE, builder.apply(Code.LESS, x, _ZERO), -_ONE, x)
    return builder.apply(Code.WHERE, builder.apply(Code.LESS, _ZERO, x), _ONE, below)


def _power(builder: Builder, base: Value, degree: Value) -> Slots:
    if type(base) is Slots:
        return builder.apply(Code.POWER, base, degree, builder.apply(Code.LOG, builder.apply(Code.ABS, base)))
    return builder.apply(Code.POWER, base, degree, np.asarray(np.log(np.abs(base, dtype=float))))


def _softplus(builder: Builder, x: Value) -> Slots:
    return builder.apply(Code.SOFTPLUS, x, builder.apply(Code.LOG1P, builder.apply(Code.DECAY, x)))


def _log1mexp(builder: Builder, x: Value) -> Slots:
    far = builder.apply(Code.LOG1P, builder.apply(Code.NEGATE, builder.apply(Code.EXP, x)))
    near = builder.apply(Code.LOG, builder.apply(Code.NEGATE, builder.apply(Code.EXPM1, x)))
    return builder.apply(Code.WHERE, builder.apply(Code.LESS, x, np.array(np.log(0.5))), far, near)


def _tanh(builder: Builder, x: Value) -> Slots:
    less_one = builder.apply(Code.EXPM1, builder.apply(Code.MULTIPLY, builder.apply(Code.ABS, x), np.array(-2.0)))
    size = builder.apply(Code.DIVIDE, less_one, builder.apply(Code.SUBTRACT, np.array(-2.0), less_one))
    return builder.apply(Code.MULTIPLY, _sign(builder, x), size)


def _clip(builder: Builder, x: Value, low: Value, high: Value) -> Slots:
    capped = builder.apply(Code.WHERE, builder.apply(Code.LESS, high, x), high, x)
    return builder.apply(Code.WHERE, builder.apply(Code.LESS, x, low), low, capped)


_RULES: dict[type, Rule] = {
    scalar.Add: _chain(Code.ADD, np.add),
    scalar.Mul: _multiply,
    scalar.Maximum: _chain(Code.MAXIMUM, np.maximum),
    scalar.Minimum: _chain(Code.MINIMUM, np.minimum),
    scalar.Sub: _single(Code.SUBTRACT),
    scalar.TrueDiv: _single(Code.DIVIDE),
    scalar.Neg: _single(Code.NEGATE),
    scalar.Abs: _single(Code.ABS),
    scalar.Sqrt: _single(Code.SQRT),
    scalar.Floor: _single(Code.FLOOR),
    scalar.RoundHalfToEven: _single(Code.ROUND),
    scalar.Exp: _single(Code.EXP),
    scalar.Expm1: _single(Code.EXPM1),
    scalar.Log: _single(Code.LOG),
    scalar.Log1p: _single(Code.LOG1P),
    scalar.GammaLn: _single(Code.GAMMALN),
    scalar.Psi: _single(Code.DIGAMMA),
    scalar.Erf: _single(Code.ERF),
    scalar.Erfc: _single(Code.ERFC),
    scalar.Erfcx: _single(Code.ERFCX),
    scalar.Sin: _single(Code.SIN),
    scalar.Cos: _single(Code.COS),
    scalar.LT: _single(Code.LESS),
    scalar.LE: _single(Code.AT_MOST),
    scalar.GT: _swapped(Code.LESS),
    scalar.GE: _swapped(Code.AT_MOST),
    scalar.EQ: _single(Code.EQUAL),
    scalar.NEQ: lambda builder, a, b: negation(builder, builder.apply(Code.EQUAL, a, b)),
    scalar.IsNan: lambda builder, x: negation(builder, builder.apply(Code.EQUAL, x, x)),
    scalar.IsInf: lambda builder, x: builder.apply(Code.EQUAL, builder.apply(Code.ABS, x), np.array(np.inf)),
    scalar.Sqr: lambda builder, x: builder.apply(Code.MULTIPLY, x, x),
    scalar.Reciprocal: lambda builder, x: builder.apply(Code.DIVIDE, _ONE, x),
    scalar.Sigmoid: lambda builder, x: builder.apply(Code.SIGMOID, x, builder.apply(Code.DECAY, x)),
    scalar.Identity: lambda builder, x: x,
    scalar.Second: lambda builder, template, x: spread(x, template),
    scalar.Switch: _switch,
    scalar.Sign: _sign,
    scalar.Pow: _power,
    scalar.Softplus: _softplus,
    scalar.Log1mexp: _log1mexp,
    scalar.Tanh: _tanh,
    scalar.Clip: _clip,
}
_OF_BOOLEANS = _RULES | {
    scalar.AND: _RULES[scalar.Mul],
    scalar.OR: _RULES[scalar.Maximum],
    scalar.Add: _RULES[scalar.Maximum],
    scalar.XOR: _RULES[scalar.NEQ],
    scalar.Invert: negation,
}


def _truncate(builder: Builder, x: Value) -> Slots:
    return builder.apply(Code.MULTIPLY, _sign(builder, x), builder.apply(Code.FLOOR, builder.apply(Code.ABS, x)))


def rule_for(op: Any, given: str, result: str) -> Rule | None:
    """How to record a scalar operation with these dtypes, if the machine can. It holds every dtype as float64."""
    is_whole = "int" in result
    if isinstance(op, scalar.Cast):
        if result == "bool":
            return lambda builder, x: negation(builder, negation(builder, x))
        return _truncate if is_whole and given.startswith("float") else _RULES[scalar.Identity]
    if isinstance(op, scalar.Pow) and is_whole:
        return lambda builder, *operands: builder.apply(Code.ROUND, _power(builder, *operands))
    return (_OF_BOOLEANS if result == "bool" else _RULES).get(type(op))
