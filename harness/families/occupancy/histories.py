"""A survey reduced to what the likelihood depends on."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Histories:
    statistics: np.ndarray
    """Per distinct history: sites with a detection, visits to them with and without one, then the
    sites with no detection for each of `visits`."""
    copies: np.ndarray
    """The number of species with each history."""
    visits: np.ndarray
    """The distinct numbers of visits."""
    effort: np.ndarray
    """The number of sites with each of `visits`, for a species that was never detected."""
    kinds: np.ndarray
    """Each species' history."""

    @classmethod
    def of(cls, counts: np.ndarray, visits: np.ndarray, effort: np.ndarray) -> Self:
        levels = np.union1d(np.nonzero(np.bincount(visits.ravel()))[0], effort)
        levels = levels[levels > 0]
        found, hits = counts > 0, counts.sum(axis=1)
        columns = [found.sum(axis=1), hits, (visits * found).sum(axis=1) - hits]
        columns += [((visits == level) & ~found).sum(axis=1) for level in levels]
        statistics, kinds, copies = np.unique(np.stack(columns, 1), axis=0, return_inverse=True, return_counts=True)
        sites = (effort[:, None] == levels).sum(axis=0)
        return cls(statistics.astype(float, order="C"), 1.0 * copies, 1.0 * levels, 1.0 * sites, kinds)

    @property
    def kernel_data(self) -> tuple[np.ndarray, ...]:
        return self.statistics, self.copies, self.visits, self.effort
