"""What the PyMC fitter asks of an engine."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
import pymc as pm

from harness.core.records import Arrays, Posterior

Compiling = Callable[[str], AbstractContextManager[Any]]
"""Entered around each compilation, with a name for it; the time limit of a fit pauses meanwhile."""


class Engine(Protocol):
    """Compiles one PyMC model once, then fits it to any values of its `pm.Data`."""

    def __init__(self, model: pm.Model, compiling: Compiling, one_mode: bool = False) -> None: ...

    def sample(self, data: Arrays, settings: Any, rng: np.random.Generator) -> Posterior: ...
