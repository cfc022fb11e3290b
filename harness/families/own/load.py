"""Find out what kind of model a user has written, and check the keys that it takes."""

import sys
from typing import Any

import numpy as np

from harness.core.records import Inputs
from harness.core.schema import Cell
from harness.errors import InputError, failure
from harness.families.own.settings import OwnModel
from harness.loading import locate, names_stan
from harness.user_code.arguments import accepted, with_arguments


def _check_arguments(design: dict[str, Any], settings: OwnModel) -> None:
    references = settings.references()

    def takes(role: str, given: dict[str, Any]) -> set[str]:
        if role not in references:
            return set()
        if not names_stan(references[role]):
            return set(accepted(locate(references[role], f"model.{role}"), given))
        from harness.fitters.stan import read_program

        return set(read_program(references[role], f"model.{role}").inputs)

    for section, given, roles in (
        ("design", design, ("function", "prior", "simulator", "fitter")),
        ("model.args", settings.args, ("function", "fitter")),
    ):
        for name in sorted(set(given).difference(*(takes(role, given) for role in roles))) if given else ():
            raise InputError(f"{section}.{name}: unknown key; your function has no such argument")


def _check_truth(cell: Cell, prior: str) -> None:
    try:
        drawn = dict(with_arguments(locate(prior, "model.prior"), cell.design)(np.random.default_rng(0)))
    except (Exception, SystemExit) as error:
        raise InputError(f"model.prior: should be f(rng) -> dict, but {type(error).__name__}: {error}") from error
    for name, value in cell.truth.items():
        if name not in drawn:
            raise InputError(f"truth.{name}: unknown key; choose from {', '.join(drawn)}")
        if np.asarray(value).dtype.kind not in "iuf" or np.shape(value) not in ((), np.shape(drawn[name])):
            raise InputError(f"truth.{name}: expected a number, or numbers in the shape {np.shape(drawn[name])}")


def _build(function: Any, arguments: dict[str, Any]) -> Any:
    """What the function returns or, if it is itself a NumPyro model, a record of that."""
    if not callable(function):
        return function
    was_imported = "numpyro" in sys.modules
    try:
        if not was_imported:
            built = function(**arguments)
            if not (callable(built) and "numpyro" in sys.modules):
                return built
    except Exception:
        if "numpyro" not in sys.modules:  # the function may have imported it just now, and failed for want of a seed
            raise
    from harness.families.own.numpyro.program import build

    return build(function, arguments)


def load_model(cell: Cell, settings: OwnModel) -> Inputs:
    _check_arguments(cell.design, settings)
    if settings.function is None:
        if settings.prior:
            _check_truth(cell, settings.prior)
        return Inputs(libraries=("numpy",))
    function = locate(settings.function, "model.function")
    try:
        built = _build(function, accepted(function, cell.design | settings.args))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise failure(f"model.function: {settings.function} raised", error) from error
    if type(built).__module__.startswith("harness.families.own.numpyro"):
        from harness.families.own.numpyro.program import load_program

        return load_program(cell, built, settings.function)
    from harness.families.own.pymc.load import load_pymc

    return load_pymc(cell, built, function, settings.function)
