"""Models whose simulated data would not be their own data. A study of one would fail a correct model."""

import contextlib
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors, walk

from harness.core.schema import Cell
from harness.errors import InputError
from harness.families.own.pymc import support
from harness.families.own.pymc.forward import Forward
from harness.families.own.pymc.prepare import Prepared
from harness.loading import locate, names_stan
from harness.user_code.arguments import simulating, with_arguments

_TRIAL_DRAWS = 100
_MOST_OVERFLOWING = 0.05


def _values_read(graph: Any) -> set[Any]:
    """The ancestors whose values matter, and not just their shapes."""
    return set(walk([graph], lambda v: v.owner.inputs if v.owner and not str(v.owner.op).startswith("Shape") else ()))


def refuse_minibatches(model: pm.Model) -> None:
    for variable in model.basic_RVs:
        above = ancestors([variable, model.rvs_to_values[variable]])
        if any("Minibatch" in type(each.owner.op).__name__ for each in above if each.owner):
            raise InputError(
                f"model.function: {variable.name} uses pm.Minibatch or total_size, so its likelihood is not that of "
                "any one dataset; observe the whole array instead, and leave out total_size"
            )


def no_forward_draw(prepared: Prepared) -> str:
    """Why the model's own forward draw cannot be its data, if it cannot."""
    model = prepared.model
    remedy = "model.simulator: required, since {}; give a function (parameters, rng) -> {{name: data}}".format
    if model.potentials:
        return remedy(f"the Potential {model.potentials[0].name!r} is no part of the model's forward draw") + (
            ". A Potential counts as likelihood: truths are drawn without it, so it cannot be part of the prior"
        )
    for variable in model.basic_RVs:
        read = _values_read(variable)
        for data, observer in prepared.observed_through.items():
            if model[data] in read:
                return remedy(f"{observer} observes the data {data!r}, which is also a predictor of {variable.name}")
    for name in support.tied_to_data(model):
        if support.is_restricted(model, model[name]):
            return remedy(f"{name} depends on observed data and has a transform that narrows its prior")
    return ""


def _unreachable_potential(prepared: Prepared, cell: Cell) -> str:
    model = prepared.model
    for potential in model.potentials:
        read = _values_read(potential)
        has_array = any(isinstance(each, Constant) and np.size(each.data) > 1 for each in read)
        if read.isdisjoint([*model.data_vars, *model.observed_RVs]) and (
            has_array or cell.calibrates or not prepared.real
        ):
            return (
                f"model.function: simulated data cannot reach the Potential {potential.name!r}; its data must be in "
                "pm.Data. If it is part of the prior, write that as a distribution, since truths are drawn without it"
            )
    return ""


def _failed_trial(prepared: Prepared, cell: Cell) -> str:
    """Simulates a few datasets. Any error but those looked for is left for its replicate to report."""
    forward = Forward(prepared, {} if cell.calibrates else cell.truth)
    simulate, trials = forward.simulate, _TRIAL_DRAWS
    if names_stan(cell.model.simulator):
        return ""
    if cell.model.simulator:
        function = with_arguments(locate(cell.model.simulator, "model.simulator"), cell.design, built_in=simulate)
        simulate, trials = forward.adopt(simulating(function)), 3  # type: ignore[assignment]
    errors: list[Exception] = []
    for trial in range(trials):
        with contextlib.suppress(Exception, SystemExit):
            try:
                simulate({}, np.random.default_rng(trial))
            except (OverflowError, NotImplementedError, InputError) as error:
                errors.append(error)
    overflows = [error for error in errors if isinstance(error, OverflowError)]
    draws_its_prior = not cell.uses_pilot and not cell.model.prior
    if len(overflows) > _MOST_OVERFLOWING * _TRIAL_DRAWS and draws_its_prior:
        return (
            f"model.function: {overflows[0]}, as in {len(overflows)} of {trials} trials. Narrow that prior, "
            "fix its truth in mode=recovery, or test the model where your data live with mode=posterior_sbc"
        )
    if all(isinstance(error, NotImplementedError) for error in errors) and len(errors) == trials and draws_its_prior:
        reason = str(errors[0]).partition("\n")[0]
        return (
            f"model.function: the model cannot be drawn from ({reason}). For a prior, give "
            "model.prior, fix its truth in mode=recovery, or use mode=posterior_sbc. For data, give model.simulator"
        )
    return str(errors[0]) if sum(isinstance(error, InputError) for error in errors) == trials else ""


def why_no_study(prepared: Prepared, cell: Cell) -> str:
    if not cell.model.simulator and (reason := no_forward_draw(prepared)):
        return reason
    if cell.mode == "posterior_sbc" and (tied := support.tied_to_data(prepared.model)):
        return f"mode: posterior_sbc shares {tied[0]} between two datasets, but it depends on the data; use mode=sbc"
    return _unreachable_potential(prepared, cell) or _failed_trial(prepared, cell)
