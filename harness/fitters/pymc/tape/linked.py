"""A recorded program, laid out in memory and ready to run."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from harness.fitters.pymc.tape.addresses import BLOCK_BITS
from harness.fitters.pymc.tape.builder import Builder, Call, Step, Value
from harness.fitters.pymc.tape.machine import INPUTS, Code, Program, evaluate_rows
from harness.toolkit.lanes import WIDTH, aligned_zeros

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


def needed(steps: list[Step], results: set[int]) -> list[tuple[Step, set[int]]]:
    """The steps that lead to these blocks, each with the blocks that no later step reads."""
    live, kept = set(results), []
    for step in reversed(steps):
        if not live.isdisjoint(step.writes):
            last = {*step.reads, *step.writes} - live
            live |= last
            kept.append((step, last))
    return kept[::-1]


def _lay_out(builder: Builder, steps: list[tuple[Step, set[int]]]) -> tuple[np.ndarray, int]:
    """Where each block starts, and the size of the memory. Reusing spent blocks keeps the work in the cache."""
    sizes = [(size + 2 * WIDTH - 2) // WIDTH * WIDTH for size in builder.sizes]  # the last lanes may overrun
    starts, end = [0] * len(sizes), INPUTS
    for block in (1, *builder.constants):
        starts[block], end = end, end + sizes[block]
    spent: dict[int, list[int]] = defaultdict(list)
    for step, last in steps:
        for block in step.writes:
            if spent[sizes[block]]:
                starts[block] = spent[sizes[block]].pop()
            else:
                starts[block], end = end, end + sizes[block]
        for block in last:
            if block > 1 and block not in builder.constants:
                spent[sizes[block]].append(starts[block])
    return np.array(starts), end + WIDTH


def _server(
    calls: list[tuple[Any, list[np.ndarray], list[np.ndarray]]], errors: list[BaseException]
) -> Callable[[int], int]:
    def serve(number: int) -> int:
        if errors:
            return 1
        try:
            function, arguments, places = calls[number]
            for place, result in zip(places, function(*arguments), strict=True):
                if getattr(result, "shape", ()) != place.shape:
                    raise NotImplementedError("the shape of an array in the model depends on a parameter")
                place[...] = result
        except BaseException as error:  # nothing can be raised through the machine, not even Ctrl-C
            errors.append(error)
        return len(errors)

    return serve


class Linked:
    """Kernels run `program`; whoever calls them must then call `check`."""

    def __init__(self, builder: Builder, outputs: Sequence[Value]) -> None:
        self.shapes = [output.shape for output in outputs]
        flat = np.concatenate([builder.addresses(output).ravel() for output in outputs])
        result, self._size = builder.stretch(flat), len(flat)
        steps = needed(builder.steps, {result >> BLOCK_BITS})
        starts, size = _lay_out(builder, steps)

        def placed(addresses: Any) -> Any:
            return starts[addresses >> BLOCK_BITS] + (addresses & ((1 << BLOCK_BITS) - 1))

        def views(arrays: list[tuple[int, tuple[int, ...]]]) -> list[np.ndarray]:
            return [memory[placed(address) :][: math.prod(shape)].reshape(shape) for address, shape in arrays]

        memory = aligned_zeros(size)
        for block, values in builder.constants.items():
            memory[starts[block] : starts[block] + len(values)] = values
        rows = [(s.code, s.length, s.writes[0] << BLOCK_BITS, *s.operands, s.singles) for s, _ in steps]
        code = placed(np.array(rows, np.int64).reshape(-1, 7))
        indices = placed(np.concatenate([np.zeros(0, np.int64), *builder.tables])).astype(np.uint32)
        self.calls_python = bool((code[:, 0] == Code.CALL).any())
        self.work = int(
            np.where(np.isin(code[:, 0], (Code.ROWS, Code.COLUMNS)), code[:, 1] * code[:, 5], code[:, 1]).sum()
        )
        """About how many numbers one run computes."""
        self._errors: list[BaseException] = []
        calls: list[Call] = builder.calls
        served = [(call.function, views(call.arguments), views(call.results)) for call in calls]
        self._callback = _CALLBACK(_server(served, self._errors))
        address = ctypes.c_void_p.from_buffer_copy(self._callback).value or 0
        self.program = Program(code, indices, memory, int(placed(result)), address)
        self.inputs = memory[INPUTS : INPUTS + builder.sizes[1]]

    def check(self) -> None:
        """Raise what a Python function raised while the program ran."""
        if self._errors:
            raise self._errors.pop()

    def flat(self, inputs: np.ndarray) -> np.ndarray:
        """For each row of inputs, a row of all the outputs."""
        outputs = np.empty((len(inputs), self._size))
        evaluate_rows(self.program, np.ascontiguousarray(inputs, float), outputs)
        self.check()
        return outputs

    def __call__(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Each output, with a first axis for the rows of inputs."""
        flat, parts, start = self.flat(inputs), [], 0
        for shape in self.shapes:
            parts.append(flat[:, start : start + math.prod(shape)].reshape(len(flat), *shape))
            start += math.prod(shape)
        return parts
