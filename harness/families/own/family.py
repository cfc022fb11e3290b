"""A user's own model, put together for one cell."""

from numpy.random import Generator

from harness.core.protocols import Fitter, Model, Simulator
from harness.core.records import Arrays, Inputs, Posterior, Values
from harness.core.schema import Cell
from harness.loading import locate
from harness.scoring.data_use import summaries


def _no_data(parameters: Values, rng: Generator) -> tuple[Arrays, Values]:
    raise NotImplementedError("plain functions have no built-in simulator")


def _no_fit(dataset: Arrays, rng: Generator) -> Posterior:
    raise NotImplementedError("plain functions have no built-in fitter")


def assemble(cell: Cell, inputs: Inputs) -> Model:
    if "function" not in inputs.code:  # the user's functions take the place of every part
        simulator = Simulator(lambda count, rng: {}, _no_data, facts=lambda dataset, truth: summaries(dataset))
        return Model(simulator, Fitter(_no_fit))
    # Only the library that the model is written in gets imported.
    library = type(inputs.code["function"].open()).__module__.rpartition(".")[0]
    return locate(f"{library}.family:assemble", "model")(cell, inputs)
