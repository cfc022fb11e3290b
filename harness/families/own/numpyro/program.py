"""Read a NumPyro model's sites, and check that a study can be made of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpyro import handlers

from harness.core.records import Arrays, Inputs
from harness.core.schema import Cell
from harness.errors import InputError
from harness.user_code.arguments import defaults_of
from harness.user_code.fingerprint import Fingerprint
from harness.user_code.packing import ship


@dataclass(frozen=True)
class Program:
    function: Callable[..., Any]
    arguments: dict[str, Any]

    def __call__(self, given: Arrays) -> None:
        """Run the model with these arguments of its function."""
        self.function(**self.arguments | given)

    @property
    def takes(self) -> dict[str, Any]:
        return defaults_of(self.function) | self.arguments

    def sites(self) -> dict[str, dict[str, Any]]:
        with jax.enable_x64(True):
            return handlers.trace(handlers.seed(self, 0)).get_trace({})

    def observed(self) -> list[str]:
        """Sites with `obs`, and those named for an argument that is None, as `y` is in `obs=y`."""
        samples = {name: site for name, site in self.sites().items() if site["type"] == "sample"}
        return [name for name, site in samples.items() if site["is_observed"] or self.takes.get(name, 0) is None]


def build(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """A Program if the function samples with NumPyro or returns one that does; or else whatever it returns."""
    arrays = {name: np.array(value) if isinstance(value, list) else value for name, value in arguments.items()}
    with jax.enable_x64(True), handlers.trace() as sites, handlers.seed(rng_seed=0):
        try:
            built = function(**arguments)
        except Exception:  # a config holds an array as a list; any other error comes again
            sites.clear()
            built = function(**arrays)
    if sites:
        return Program(function, arrays)
    return Program(built, {}) if callable(built) else built


def load_program(cell: Cell, program: Program, reference: str) -> Inputs:
    sites, observed = program.sites(), program.observed()
    free = {name: site for name, site in sites.items() if site["type"] == "sample" and name not in observed}
    if not free or not observed:
        raise InputError("model.function: the model needs a free site, and one with obs= or named for an argument")
    if cell.uses_pilot or cell.engine.name not in ("auto", "nuts"):
        raise InputError("model.function: a NumPyro model takes engine=nuts, without posterior_sbc or model.pilot")
    for name, site in sites.items():
        if site["type"] == "sample" and site["scale"] is not None:
            raise InputError(f"model.function: {name} is subsampled or scaled; observe the whole array instead")
        if name in free and site["fn"].support.is_discrete:
            raise InputError(f"model.function: {name} is discrete, which NumPyro's NUTS cannot sample; sum it out")
    for name, value in cell.truth.items():
        if name not in free:
            raise InputError(f"truth.{name}: unknown key; choose from {', '.join(free)}")
        shape = np.shape(free[name]["value"])
        if np.asarray(value).dtype.kind not in "iuf" or np.shape(value) not in ((), shape):
            raise InputError(f"truth.{name}: expected a number, or numbers in the shape {shape}")
        if not any(np.all(free[name]["fn"].support(np.broadcast_to(value, shape) + e)) for e in (0, 1e-6, -1e-6)):
            raise InputError(f"truth.{name}: {value} is outside the values that the site can take")
    factors = [name for name in observed if type(sites[name]["fn"]).__name__ == "Unit"]
    has_data = all(sites[name]["is_observed"] for name in observed)
    real = {name: np.asarray(sites[name]["value"]) for name in observed if name not in factors} if has_data else None
    needs_simulator = factors and not cell.model.simulator
    shipment = ship(program, reference)
    return Inputs(
        real,
        ", ".join(f"{name} {value.shape}" for name, value in (real or {}).items()),
        code={"function": shipment},
        digests={"source": Fingerprint().hash(program.function), "forward": shipment.digest},
        cannot_study=f"model.simulator: required, since the factor {factors[0]!r} is no part of the forward draw"
        if needs_simulator
        else "",
        libraries=("numpy", "numpyro", "jax"),
    )
