"""Build a user's model once, and package it for workers that may not have the user's files."""

from typing import Any

import pymc as pm

from harness.core.records import Inputs
from harness.core.schema import Cell
from harness.errors import InputError
from harness.families.own.obstacles import refuse_minibatches, why_no_study
from harness.families.own.prepare import prepare
from harness.families.own.settings import OwnModel
from harness.families.own.support import check_truth, forward_parts
from harness.loading import locate
from harness.user_code.arguments import accepted
from harness.user_code.fingerprint import Fingerprint
from harness.user_code.packing import ship


def _build(function: Any, settings: OwnModel, design: dict[str, Any]) -> pm.Model:
    simulator = settings.simulator and locate(settings.simulator, "model.simulator")
    for section, given, takers in (
        ("design", design, (function, simulator)),
        ("model.args", settings.args, (function,)),
    ):
        for name in given:
            if not any(name in accepted(taker, given) for taker in takers):
                raise InputError(f"{section}.{name}: unknown key; your function has no such argument")
    if isinstance(function, pm.Model):
        return function
    try:
        model = function(**accepted(function, design), **settings.args)
    except (Exception, SystemExit) as error:
        raise InputError(f"model.function: {settings.function} raised {type(error).__name__}: {error}") from error
    if not isinstance(model, pm.Model):
        raise InputError(f"model.function: should return a pm.Model, but returned {type(model).__name__}")
    return model


def load_model(cell: Cell, settings: OwnModel) -> Inputs:
    function = locate(settings.function, "model.function")
    model = _build(function, settings, cell.design)
    if not model.free_RVs or not (model.observed_RVs or model.potentials):
        raise InputError("model.function: the model needs a free variable, and an observed one or a Potential")
    check_truth(model, cell.truth)
    refuse_minibatches(model)
    prepared = prepare(model)
    forward = forward_parts(
        prepared.model, {} if cell.calibrates else cell.truth, not settings.simulator, prepared.covariates
    )
    return Inputs(
        prepared.real,
        ", ".join(f"{v.name} {prepared.real[v.name].shape}" for v in model.observed_RVs) or "a Potential",
        {"function": ship(prepared, settings.function, [prepared.model, function])},
        {"source": Fingerprint().hash(function), "forward": Fingerprint().hash(forward)},
        why_no_study(prepared, cell),
    )
