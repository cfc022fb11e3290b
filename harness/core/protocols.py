"""A study crosses a simulator with a fitter. Each is a few functions, most of them optional."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from harness.core.records import Advice, Arrays, Posterior, Quantity, Values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Simulate = Callable[[Values, Generator], tuple[Arrays, Values]]
"""(parameters, rng) -> a dataset, and the true value of every quantity"""
Figures = dict[str, tuple[str, "Figure"]]
"""Each figure with its caption, by file name."""


@dataclass(frozen=True)
class Simulator:
    prior: Callable[[int, Generator], Arrays]
    """(count, rng) -> draws of the parameters"""
    simulate: Simulate
    keeps: Callable[[Arrays], bool] = lambda dataset: True
    """Whether a dataset is used. If not, it is drawn again, truth and all."""
    join: Callable[[Arrays], Arrays] | None = None
    """Adds the real data to a dataset, for `posterior_sbc`."""
    facts: Callable[[Arrays, Values], dict[str, float]] = lambda dataset, truth: {}
    """Numbers that describe a dataset."""


@dataclass(frozen=True)
class Fitter:
    fit: Callable[[Arrays, Generator], Posterior]
    derive: Callable[[Arrays, Arrays, Generator], Arrays] = lambda draws, dataset, rng: draws
    """The parameters to report, with what follows from them at little cost."""
    effects: Callable[[Arrays, Arrays, Generator, int | None], Arrays] = lambda draws, dataset, rng, limit: {}
    """Costly quantities, which get few draws; of those with a value per row of the data, the first `limit` rows."""
    log_likelihood: Callable[[Arrays, Arrays], np.ndarray | None] = lambda draws, dataset: None
    """The joint log-likelihood of each draw, up to a constant."""
    needs: frozenset[str] = frozenset()
    """The draws that the last three read. They serve any other fitter that gives these."""
    takes: Callable[[Arrays], Arrays] = lambda dataset: dataset
    """Another model's dataset, as this one's."""
    pointwise: Callable[[Arrays, Arrays], Arrays] = lambda draws, dataset: {}
    """Each draw's log-likelihood of each unit that cross-validation may leave out, under the name of their dim."""


@dataclass(frozen=True)
class PredictiveCheck:
    statistics: Callable[[Arrays, Values], dict[str, float]]
    """Of a dataset, given the parameters."""
    remedies: Mapping[str, str] = field(default_factory=dict)
    """What to try when a statistic of the real data is too large."""


@dataclass(frozen=True)
class Model:
    """A simulator and a fitter, set up for one cell, with the optional parts that explain a fit."""

    simulator: Simulator
    fitter: Fitter
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    """Any that is not listed is real-valued."""
    real: Arrays | None = None
    """The real data, as the fitter takes it."""
    adopt: Callable[[Simulate], Simulate] = lambda simulate: simulate
    """Fits a user's simulator to this model: checks its datasets, and adds the truths that follow from them."""
    advice: Callable[[Arrays, Arrays], list[Advice]] = lambda draws, dataset: []
    check: PredictiveCheck | None = None
    coords: Callable[[Arrays], dict[str, list[str]]] = lambda dataset: {}
    """Names along the quantities' dims."""
    figures: Callable[[Arrays, Arrays, Values], Figures] = lambda dataset, draws, truth: {}
