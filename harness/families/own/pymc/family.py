"""A user's PyMC model, put together for one cell."""

from functools import partial

import numpy as np

from harness.core.protocols import Fitter, Model, PredictiveCheck, Simulator
from harness.core.records import Arrays, Inputs, Quantity, Values
from harness.core.schema import Cell
from harness.families.own.pymc import support
from harness.families.own.pymc.forward import Forward
from harness.families.own.pymc.obstacles import no_forward_draw
from harness.families.own.pymc.prepare import Prepared
from harness.families.own.pymc.template import JOINED, Template
from harness.fitters.pymc.fitter import fit


def _statistics(real: Arrays, observed: list[str], dataset: Arrays, parameters: Values) -> dict[str, float]:
    if any(dataset[name].shape != real[name].shape for name in observed):
        raise NotImplementedError("the simulator's datasets are not of the real one's size")
    return {
        f"{name}_{f.__name__}": float(f(dataset[name])) for name in observed for f in (np.mean, np.std, np.min, np.max)
    }


def assemble(cell: Cell, inputs: Inputs) -> Model:
    prepared: Prepared = inputs.code["function"].open()
    model, template = prepared.model, Template(inputs.code["function"])
    forward = Forward(prepared, {} if cell.calibrates else cell.truth)
    dims = {name: tuple(names) for name, names in model.named_vars_to_dims.items() if all(names)}
    quantities = {name: Quantity(dims=names) for name, names in dims.items()}
    for variable in model.free_RVs:
        discrete = variable.dtype.startswith(("int", "uint", "bool"))
        quantities[variable.name] = Quantity(support.range_of(model, variable), dims.get(variable.name, ()), discrete)
    needs = frozenset(variable.name for variable in model.free_RVs)
    check = PredictiveCheck(partial(_statistics, prepared.real, [variable.name for variable in model.observed_RVs]))
    return Model(
        Simulator(forward.prior, forward.simulate, join=lambda dataset: dataset | {JOINED: np.array(True)}),
        Fitter(
            partial(fit, template, cell.engine),
            effects=template.effects,
            log_likelihood=template.log_likelihood,
            needs=needs,
            takes=prepared.takes,
        ),
        quantities,
        prepared.real,
        forward.adopt,
        check=check if cell.model.simulator or not no_forward_draw(prepared) else None,
        coords=lambda _: {
            dim: list(names) for dim, names in model.coords.items() if names and isinstance(names[0], str)
        },
    )
