"""A PyTensor Op around a Numba kernel that takes a whole batch of parameter vectors."""

import zlib
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.replace import _vectorize_node
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.rewriting.basic import register_specialize


class KernelOp(Op):
    """Wraps `kernel(theta[B, P], data, gradient) -> (value[B, K], jacobian[B, K, P])`.

    `data` is a tuple of arrays that the whole batch shares.
    """

    __props__ = ("kernel_name", "outputs", "gradient")

    def __init__(self, kernel: Any, outputs: int = 1, gradient: bool = True) -> None:
        self.kernel = kernel
        # The name holds a digest of the source, so an edit also changes PyTensor's cache key.
        self.kernel_name = kernel.py_func.__qualname__
        self.outputs = outputs
        self.gradient = gradient

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.kernel.__module__, self.kernel.__name__, self.outputs, self.gradient)

    def apply(self, theta: Any, *data: Any) -> Any:
        """value[..., K] of theta[..., P]."""
        theta = pt.as_tensor(theta).astype("float64")
        value = self(theta.reshape((-1, theta.shape[-1])), *data)[0]
        return value.reshape((*tuple(theta.shape)[:-1], self.outputs))

    def make_node(self, theta: Any, *data: Any) -> Apply:
        value = pt.tensor(dtype="float64", shape=(None, self.outputs))
        jacobian = pt.tensor(dtype="float64", shape=(None, self.outputs, None))
        return Apply(self, [pt.as_tensor(array) for array in (theta, *data)], [value, jacobian])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], storage: list[list[Any]]) -> None:
        theta, *data = (np.array(array, order="C") for array in inputs)
        storage[0][0], storage[1][0] = self.kernel(theta, tuple(data), self.gradient)

    def bound(self, data: Sequence[np.ndarray]) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """As a function of a contiguous theta. Looking up the arguments' types each time would outlast a small fit."""
        arguments = tuple(np.array(array, order="C") for array in data), self.gradient
        compiled = self.kernel.compile(tuple(map(numba.typeof, (np.empty((2, 2)), *arguments))))
        return lambda theta: compiled(theta, *arguments)

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[tuple[Any, ...]]:
        batch, parameters = shapes[0]
        return [(batch, self.outputs), (batch, self.outputs, parameters)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True]] + [[False, False]] * (len(node.inputs) - 1)

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("kernels have no second derivatives")
        slope = (cotangents[0][:, :, None] * outputs[1]).sum(axis=1)
        return [slope, *(DisconnectedType()() for _ in inputs[1:])]


def _restore(module: str, name: str, outputs: int, gradient: bool) -> KernelOp:
    return KernelOp(getattr(import_module(module), name), outputs, gradient)


@_vectorize_node.register(KernelOp)
def _fold_into_batch(op: KernelOp, node: Apply, theta: Any, *data: Any) -> list[Any]:
    if any(new.ndim != old.ndim for new, old in zip(data, node.inputs[1:], strict=True)):
        raise NotImplementedError("a kernel's data cannot be batched")
    *batch, parameters = tuple(theta.shape)
    value, jacobian = op(theta.reshape((-1, parameters)), *data)
    return [value.reshape((*batch, op.outputs)), jacobian.reshape((*batch, op.outputs, parameters))]


@register_specialize
@node_rewriter([KernelOp])
def _skip_unused_gradient(fgraph: Any, node: Apply) -> list[Any] | None:
    if not node.op.gradient or fgraph.clients[node.outputs[1]]:
        return None
    return KernelOp(node.op.kernel, node.op.outputs, gradient=False)(*node.inputs)


@register_funcify_default_op_cache_key(KernelOp)
def _call_kernel(op: KernelOp, node: Apply, **_: Any) -> tuple[Any, int]:
    kernel, gradient = op.kernel, op.gradient

    @numba_njit
    def call(theta: np.ndarray, *data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return kernel(theta.copy(), data, np.bool_(gradient))

    return call, zlib.crc32(Path(__file__).read_bytes())
