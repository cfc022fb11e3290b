"""Elliptical slice sampling around a multivariate t (Nishihara, Murray & Adams 2014).

It has no step size, and draws almost independently once the t resembles the posterior.
"""

import math
from typing import NamedTuple

import numpy as np

from harness.toolkit.jit import kernel

DEGREES = 8.0
MOST_SHRINKS = 80
"""By then the arc has shrunk onto the current point."""


class Reference(NamedTuple):
    """The t. A point is `centre + root @ scores`."""

    centre: np.ndarray
    root: np.ndarray

    def scores(self, point: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.root, point - self.centre)

    def refitted(self, draws: np.ndarray) -> Reference:
        """Moved towards the draws; the fewer they are, the more of its shape it keeps."""
        centre = draws.mean(axis=0)
        offsets, kept = draws - centre, 3 * len(centre)
        covariance = (offsets.T @ offsets + kept * self.root @ self.root.T) / (len(draws) + kept)
        return Reference(centre, np.linalg.cholesky(covariance))


@kernel
def squared_length(vector: np.ndarray) -> float:
    total = 0.0
    for value in vector:
        total += value * value
    return total


@kernel
def log_reference(scores: np.ndarray) -> float:
    return -0.5 * (DEGREES + len(scores)) * math.log(1 + squared_length(scores) / DEGREES)


@kernel
def draw_ellipse(scores: np.ndarray, axes: np.ndarray, rng: np.random.Generator) -> tuple[float, float, float]:
    """Fill in the two axes of an ellipse through `scores`; return the first angle to try, and the ends of its arc."""
    spread = math.sqrt((DEGREES + squared_length(scores)) / rng.chisquare(DEGREES + len(scores)))
    for i in range(len(scores)):
        axes[0, i], axes[1, i] = scores[i], spread * rng.standard_normal()
    angle = 2 * math.pi * rng.random()
    return angle, angle - 2 * math.pi, angle


@kernel
def move_to(angle: float, axes: np.ndarray, reference: Reference, scores: np.ndarray, point: np.ndarray) -> None:
    cosine, sine = math.cos(angle), math.sin(angle)
    for i in range(len(scores)):
        scores[i] = cosine * axes[0, i] + sine * axes[1, i]
        point[i] = reference.centre[i]
        for j in range(i + 1):
            point[i] += reference.root[i, j] * scores[j]


@kernel
def shrink(arc: tuple[float, float, float], rng: np.random.Generator) -> tuple[float, float, float]:
    """The next angle to try, on the arc cut short at the one that was refused."""
    angle, low, high = arc
    low, high = (angle, high) if angle < 0 else (low, angle)
    return low + (high - low) * rng.random(), low, high
