"""What the PyMC fitter asks of an engine."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
import pymc as pm

from harness.core.records import Arrays, Posterior

Compiling = Callable[[str], AbstractContextManager[Any]]
"""Entered around each compilation, with a name for it; the time limit of a fit pauses meanwhile."""
Redraw = Callable[[Arrays, np.random.Generator], Arrays]
"""A model's own Markov move. From one draw of every variable, it gives new values of some that have no transform."""


class Hints(NamedTuple):
    """What a model knows that helps its Markov chains."""

    redraw: Redraw | None = None
    """NUTS takes turns with it."""
    minor: tuple[str, ...] = ()
    """The parameters that need only a quarter of the effective draws."""


NO_HINTS = Hints()


class Engine(Protocol):
    """Compiles one PyMC model once, then fits it to any values of its `pm.Data`."""

    hints: Hints
    """For the next fit, if the engine has a use for them."""

    def __init__(self, model: pm.Model, compiling: Compiling, one_mode: bool = False) -> None: ...

    def sample(self, data: Arrays, settings: Any, rng: np.random.Generator) -> Posterior: ...
