"""What families and engines promise each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from harness.core.schema import Cell, EngineSettings

if TYPE_CHECKING:
    import pymc as pm

Arrays = dict[str, np.ndarray]
"""A dataset, a model's `pm.Data` values, or draws with the draw on the first axis."""

Values = dict[str, Any]
"""One value per quantity."""

Compiling = Callable[[str], AbstractContextManager[Any]]
"""Entered around each compilation, with a name for it; the time limit of a fit pauses meanwhile."""


@dataclass(frozen=True)
class Posterior:
    """Equally weighted draws, chain after chain, so ordered that evenly spaced ones are independent."""

    draws: Arrays
    engine: str
    ess: dict[str, float]
    chains: int = 1
    attempts: int = 1
    flags: tuple[str, ...] = ()
    diagnostics: dict[str, float] = field(default_factory=dict)


class Engine(Protocol):
    """Compiles one PyMC model once, then fits it to any values of its `pm.Data`."""

    def __init__(self, model: "pm.Model", compiling: Compiling, one_mode: bool = False) -> None: ...

    def sample(self, data: Arrays, settings: EngineSettings, rng: np.random.Generator) -> Posterior: ...


class Family[C: Cell](ABC):
    """A simulator and a PyMC model, set up for one cell."""

    one_mode = False
    """Whether the posterior is known to have one mode, so that an engine need not search for others."""

    ranked_elements = 3
    """How many elements of each vector quantity a calibration study ranks."""

    unsigned: frozenset[str] = frozenset()
    """Quantities that cannot be negative, so have no power or sign errors."""

    itemised: frozenset[str] = frozenset()
    """Vectors whose first `ranked_elements` get rows of their own in recovery too, since opposite errors cancel."""

    def __init__(self, cell: C, inputs: dict[str, Any]) -> None:
        self.cell = cell
        self.real: Arrays | None = inputs.get("dataset")

    @abstractmethod
    def draw_prior(self, size: int, rng: np.random.Generator) -> Arrays:
        """Draws of the parameters from the fitted model's prior."""

    @abstractmethod
    def simulate(self, parameters: Values, rng: np.random.Generator) -> tuple[Arrays, Values]:
        """A dataset and the true value of every quantity. With real data, it copies that design."""

    @abstractmethod
    def build(self, dataset: Arrays) -> "pm.Model":
        """The model, with everything that `arrays` returns held in `pm.Data`."""

    @abstractmethod
    def structure(self, dataset: Arrays) -> Hashable:
        """Equal for any two cells and datasets that one compiled model can serve."""

    @abstractmethod
    def log_likelihood(self, draws: Arrays, dataset: Arrays) -> np.ndarray:
        """The joint log-likelihood of each draw, up to a constant."""

    @abstractmethod
    def join(self, simulated: Arrays, real: Arrays) -> Arrays:
        """One dataset holding both, for `posterior_sbc`."""

    def arrays(self, dataset: Arrays) -> Arrays:
        """The values of the model's `pm.Data`."""
        return dataset

    def quantities(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator) -> Arrays:
        """Draws of the parameters and of what is derived from them at little cost."""
        return draws

    def effects(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator, limit: int | None) -> Arrays:
        """Draws of quantities with a value per row of the data, for the first `limit` rows."""
        return {}

    def keeps(self, dataset: Arrays) -> bool:
        """Whether a simulated dataset is used. If not, it is drawn again, truth and all."""
        return True

    def on_boundary(self, truth: Values) -> set[str]:
        """Quantities whose truth no interval can cover."""
        return set()

    def advice(self, quantities: Arrays, dataset: Arrays) -> list[str]:
        """Advisory flags, each as `label: explanation`."""
        return []

    def facts(self, dataset: Arrays, truth: Values) -> dict[str, float]:
        """Numbers that describe a simulated dataset."""
        return {}

    def discrepancies(self, dataset: Arrays, parameters: Values) -> dict[str, float]:
        """Statistics for the posterior predictive check."""
        return {}

    def remedy(self, discrepancy: str, too_large: bool) -> str:
        """What to try when the real data's statistic is out of line."""
        return ""

    def labels(self, dataset: Arrays) -> dict[str, list[str]]:
        """Names for the elements of vector quantities."""
        return {}

    def figures(self, dataset: Arrays, draws: Arrays, truth: Values) -> dict[str, tuple[str, Any]]:
        """Matplotlib figures of one fit, by file name, each as (caption, figure)."""
        return {}
