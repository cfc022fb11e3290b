"""Package a user's PyMC model for workers that may not have the user's files."""

from dataclasses import replace
from typing import Any

import pymc as pm

from harness.core.records import Inputs
from harness.core.schema import Cell
from harness.errors import InputError, failure
from harness.families.own.pymc.obstacles import refuse_minibatches, why_no_study
from harness.families.own.pymc.prepare import prepare
from harness.families.own.pymc.support import check_truth, forward_parts
from harness.user_code.fingerprint import Fingerprint
from harness.user_code.packing import ship


def load_pymc(cell: Cell, model: Any, function: Any, reference: str) -> Inputs:
    """`model` is what the `function` at `reference` built."""
    shifted: dict[str, str] = {}
    if type(model).__module__.startswith("bambi."):
        from harness.families.own.pymc.from_bambi import to_pymc

        try:
            model, shifted = to_pymc(model)
        except Exception as error:
            raise failure("model.function: building the Bambi model raised", error) from error
    if not isinstance(model, pm.Model):
        raise InputError(f"model.function: should give a PyMC, Bambi or NumPyro model, not {type(model).__name__}")
    if not model.free_RVs or not (model.observed_RVs or model.potentials):
        raise InputError("model.function: the model needs a free variable, and an observed one or a Potential")
    fixed = {shifted.get(name, name): value for name, value in cell.truth.items()}
    check_truth(model, fixed)
    refuse_minibatches(model)
    prepared = replace(prepare(model), shifted=shifted)
    forward = forward_parts(
        prepared.model, {} if cell.calibrates else fixed, not cell.model.simulator, prepared.covariates
    )
    return Inputs(
        prepared.real,
        ", ".join(f"{v.name} {prepared.real[v.name].shape}" for v in model.observed_RVs) or "a Potential",
        code={"function": ship(prepared, reference, [prepared.model, function])},
        digests={"source": Fingerprint().hash(function), "forward": Fingerprint().hash(forward)},
        cannot_study=why_no_study(prepared, cell),
    )
