"""A graph of a model's parameters, evaluated at each of many draws."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from harness.core.records import Arrays
from harness.fitters.pymc.fallbacks import or_else
from harness.fitters.pymc.tape.graph import Graph


class EachDraw:
    """Draws are looked up by the names of the inputs. The graph reads the data that its model holds at the time."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self._inputs, self._outputs = inputs, [pt.as_tensor(each, allow_xtensor_conversion=True) for each in outputs]
        self._graph = None
        with or_else("a graph that cannot be recorded is compiled"):
            self._graph = Graph(inputs, self._outputs)

    @cached_property
    def _compiled(self) -> Any:
        return pm.compile(self._inputs, self._outputs, on_unused_input="ignore", trust_input=True)

    def __call__(self, draws: Arrays) -> list[np.ndarray]:
        columns = [np.array(draws[value.name], value.dtype, order="C") for value in self._inputs]
        with or_else("a graph that cannot be recorded is compiled"):
            if self._graph:
                program = self._graph.link([column.shape[1:] for column in columns])
                results = program(np.hstack([column.reshape(len(column), -1) for column in columns]))
                return [result.astype(each.dtype) for result, each in zip(results, self._outputs, strict=True)]
        rows = [
            [*map(np.copy, self._compiled(*(column[i, ...] for column in columns)))] for i in range(len(columns[0]))
        ]
        return [np.array(output) for output in zip(*rows, strict=True)]
