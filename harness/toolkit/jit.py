"""Numba kernels whose disk cache follows their source."""

import hashlib
import inspect
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


def kernel(function: Callable[..., Any], *, inline: str = "never") -> Any:
    """Compile with a cache keyed on this file and on every kernel that it imports.

    Numba alone checks only the file's timestamp, so it misses an edit to an imported kernel.
    There is no fast-math: under it, freshly compiled and cached code round differently.
    """
    digest = hashlib.sha256(Path(inspect.getfile(function)).read_bytes() + Path(__file__).read_bytes())
    for other in function.__globals__.values():
        if isinstance(other, numba.core.dispatcher.Dispatcher) and other.__module__ != function.__module__:
            digest.update(other.py_func.__qualname__.encode())
    function.__qualname__ += f"_{digest.hexdigest()[:12]}"
    options = {"fastmath": False, "error_model": "numpy", "nogil": True, "inline": inline}
    return numba.njit(cache=True, **options)(function)


def inline_kernel(function: Callable[..., Any]) -> Any:
    """A kernel for inner loops, where a call's reference counting would cost more than its work."""
    return kernel(function, inline="always")


@intrinsic
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """a * b + c in a kernel, as one instruction where the processor has it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = arguments[0].type
        function = builder.module.declare_intrinsic("llvm.fmuladd", [double], ir.FunctionType(double, [double] * 3))
        return builder.call(function, arguments)

    return numba.float64(numba.float64, numba.float64, numba.float64), generate


@inline_kernel
def vector_exp(x: float) -> float:
    """exp(x) to 1e-13 for x up to 700, and 0 below -300.

    Numba's own exp is a call that stops a loop from vectorising. The cut at -300 keeps products
    of two results clear of subnormal numbers, which are slow.
    """
    clipped = max(x, -300.0)
    power = np.floor(clipped * 1.4426950408889634 + 0.5)
    r = clipped - power * 0.6931471805599453
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = multiply_add(series, r, coefficient)
    scale = np.int64((np.int64(np.int32(power)) + 1023) << 52).view(np.float64)
    return series * scale if x > -300.0 else 0.0
