"""What the layers hand each other."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from harness.core.domains import REAL, Domain
from harness.user_code import Shipment

Arrays = dict[str, np.ndarray]
"""A dataset, or draws with the draw on the first axis."""

Values = dict[str, np.ndarray | float]
"""One value per quantity."""


def take(draws: Arrays, index: Any) -> Arrays:
    return {name: value[index] for name, value in draws.items()}


def size_of(draws: Arrays) -> int:
    return len(next(iter(draws.values()), ()))


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Quantity:
    support: Domain = REAL
    """One that cannot be negative has no power, and a continuous one has no coverage at either end."""
    dims: tuple[str, ...] = ()
    discrete: bool = False


class Estimate(NamedTuple):
    """A classical estimate. What the method does not give is NaN."""

    value: np.ndarray
    se: np.ndarray
    ends: np.ndarray
    """The lower ends of the 50%, 89% and 95% intervals, then the upper ones."""


@dataclass(frozen=True)
class Posterior:
    """Equally weighted draws, chain after chain, so ordered that evenly spaced ones are independent."""

    draws: Arrays
    engine: str = "function"
    ess: dict[str, float] = field(default_factory=dict)
    chains: int = 1
    attempts: int = 1
    flags: tuple[str, ...] = ()
    diagnostics: dict[str, float] = field(default_factory=dict)
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """Of quantities that have no draws."""


class Advice(NamedTuple):
    """A warning about what the data can tell. Unlike a flag, it says nothing against the computation."""

    label: str
    explanation: str

    def __str__(self) -> str:
        return f"{self.label}: {self.explanation}"


@dataclass(frozen=True)
class Misfit:
    """A statistic of the real data that the model does not reproduce."""

    statistic: str
    observed: float
    expected: float
    remedy: str


@dataclass(frozen=True)
class Inputs:
    """What a cell needs besides its config."""

    dataset: Arrays | None = None
    """The real data."""
    description: str = ""
    code: Mapping[str, Shipment] = field(default_factory=dict)
    """The user's code, by its key under `model`."""
    digests: Mapping[str, str] = field(default_factory=dict)
    """Of a user's model: the `source` that builds it, and the `forward` part that makes the datasets."""
    cannot_study: str = ""
    """Why the model can be fitted but not studied."""
    pilot: Arrays | None = None
    """Posterior draws given the real data, for truths."""
    misfits: tuple[Misfit, ...] = ()
    libraries: tuple[str, ...] = ("pymc", "pytensor", "nutpie", "numba", "numpy")
    """Those whose upgrade can change a replicate."""

    @property
    def summary(self) -> str:
        return f"Read {self.description.removesuffix('.')}." if self.description else ""


@dataclass(frozen=True)
class Reading:
    """What `fit` would be given. It prints as the text that the report would open with."""

    text: str
    dataset: Arrays = field(repr=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Identity:
    """Everything that determines a cell's replicates, as flat keys. Cells with equal `datasets` are paired."""

    datasets: Mapping[str, object]
    fitter: Mapping[str, object]

    @cached_property
    def whole(self) -> dict[str, Any]:
        return {**self.datasets, **self.fitter}
