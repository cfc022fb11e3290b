"""Cholesky's factor of a sparse matrix, each row stored from its first entry that is not zero.

A species meets only its partners, so many small clades cost no more than their sum.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from harness.toolkit.jit import kernel


class Envelope(NamedTuple):
    """Entry (i, j), for j from `first[i]` to i, is `values[offset[i] + j]`."""

    first: np.ndarray
    offset: np.ndarray
    values: np.ndarray


def arrange(pairs: np.ndarray, species: int, betas: int) -> tuple[np.ndarray, Envelope]:
    """Each species' place, in an order that keeps partners close, and room for the species and then the betas."""
    links = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(species, species))
    place = np.argsort(reverse_cuthill_mckee(links)).astype(np.int64)
    first = np.concatenate([np.arange(species), np.zeros(betas, np.int64)])
    np.minimum.at(first, place[pairs].max(axis=1), place[pairs].min(axis=1))
    widths = np.arange(len(first)) + 1 - first
    return place, Envelope(first, np.cumsum(widths) - widths - first, np.empty(widths.sum()))


@kernel
def factorise(matrix: Envelope) -> float:
    """In place, with the diagonal inverted; returns half the log determinant."""
    first, offset, values = matrix
    total = 0.0
    for i in range(len(first)):
        for j in range(first[i], i + 1):
            # Unsigned indices spare Numba the check for negative ones.
            own, other, column = np.uint64(offset[i]), np.uint64(offset[j]), np.uint64(j)
            rest = values[own + column]
            for k in range(np.uint64(max(first[i], first[j])), column):
                rest -= values[own + k] * values[other + k]
            values[own + column] = rest * values[other + column] if j < i else 1 / math.sqrt(rest)
        total -= math.log(values[offset[i] + i])
    return total


@kernel
def solve_lower(factor: Envelope, vector: np.ndarray) -> None:
    first, offset, values = factor
    for i in range(len(first)):
        own, rest = np.uint64(offset[i]), vector[i]
        for k in range(np.uint64(first[i]), np.uint64(i)):
            rest -= values[own + k] * vector[k]
        vector[i] = rest * values[offset[i] + i]


@kernel
def solve_upper(factor: Envelope, vector: np.ndarray) -> None:
    first, offset, values = factor
    for i in range(len(first) - 1, -1, -1):
        solved = vector[i] = vector[i] * values[offset[i] + i]
        start, column = np.uint64(offset[i] + first[i]), np.uint64(first[i])
        for k in range(np.uint64(i - first[i])):
            vector[column + k] -= values[start + k] * solved


@kernel
def multiply_upper(factor: Envelope, vector: np.ndarray) -> None:
    """Undoes `solve_upper`."""
    first, offset, values = factor
    for i in range(len(first)):
        for j in range(first[i], i):
            vector[j] += values[offset[i] + j] * vector[i]
        vector[i] /= values[offset[i] + i]
