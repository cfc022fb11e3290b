"""Simulation-based calibration and recovery studies for Bayesian models and estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness.errors import InputError, RunError

if TYPE_CHECKING:
    from harness.api import estimate, fit, plan, replay, run, run_gate, sbc, summarise
    from harness.core.records import Posterior

__all__ = [
    "InputError",
    "Posterior",
    "RunError",
    "estimate",
    "fit",
    "plan",
    "replay",
    "run",
    "run_gate",
    "sbc",
    "summarise",
]


def __getattr__(name: str) -> Any:
    # On demand, so that a worker or `--help` does not import Hydra.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module("harness.core.records" if name == "Posterior" else "harness.api"), name)
