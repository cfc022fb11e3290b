"""Simulation-based calibration and recovery studies for PyMC models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness.errors import InputError, RunError

if TYPE_CHECKING:
    from harness.api import estimate, fit, plan, replay, run, run_gate, sbc, summarise

__all__ = ["InputError", "RunError", "estimate", "fit", "plan", "replay", "run", "run_gate", "sbc", "summarise"]


def __getattr__(name: str) -> Any:
    # On demand, so that a worker or `--help` does not import Hydra.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module("harness.api"), name)
