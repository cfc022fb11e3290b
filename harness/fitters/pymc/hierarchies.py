"""Partial centring: a change of variables that takes the funnel out of a hierarchy, however it was written.

Effects with prior sd s are standardised to z. If their likelihood is about normal, with precision λ and shift h,
then z given s has mean s h / (1 + λ s²) and variance 1 / (1 + λ s²), and the sampler moves z's score under that
law. The Jacobian is exact, so a poor λ or h costs only time.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy import linalg

from harness.fitters.pymc.climb import diagonal_of

_INFORMED = 1.0  # the λ s² below which a direction is left as it is


class Centring(NamedTuple):
    """λ and h for each effect; and, where effects are tied together, for directions along which they are not."""

    precisions: Any
    shifts: Any
    directions: Any
    duals: Any
    """`duals @ z` is how far z lies along each direction."""
    members: Any
    """For each direction, an effect that has its scale."""
    joint_precisions: Any
    joint_shifts: Any


class Parts(NamedTuple):
    """Graphs in terms of the scores."""

    value: Any
    log_jacobian: Any
    standard: Any
    scales: Any


@dataclass(frozen=True)
class Hierarchy:
    """A value variable that equals `location + unit * z`, and whose effects have the prior sd `scale`."""

    value: Any
    location: Any
    unit: Any
    scale: Any
    is_correlated: bool = False
    """Whether the prior of z is far from a standard normal, as when it ties the elements together."""
    is_root: bool = False
    """Whether `unit` is a Cholesky factor, which multiplies the vector z."""

    def standardised(self) -> Any:
        """A graph of z."""
        offset = self.value - self.location
        return (
            pt.linalg.solve_triangular(self.unit, offset, lower=True, b_ndim=1) if self.is_root else offset / self.unit
        )

    def in_terms_of(self, scores: Any, centring: Centring) -> Parts:
        scales = pt.broadcast_to(self.scale, scores.shape).ravel()
        standard, log_jacobian = _given_scale(scores.ravel(), scales, centring.precisions, centring.shifts)
        along = centring.duals @ standard
        moved, more = _given_scale(along, scales[centring.members], centring.joint_precisions, centring.joint_shifts)
        standard += (moved - along) @ centring.directions
        standard = standard.reshape(scores.shape)
        if self.is_root:
            offset, units = standard @ self.unit.T, pt.diagonal(self.unit)
        else:
            offset, units = standard * self.unit, self.unit
        log_jacobian += more + pt.broadcast_to(pt.log(units), scores.shape).sum()
        return Parts(self.location + offset, log_jacobian, standard, scales)

    def placeholders(self) -> Centring:
        return Centring(
            pt.dvector(), pt.dvector(), pt.dmatrix(), pt.dmatrix(), pt.lvector(), pt.dvector(), pt.dvector()
        )

    def uncentred(self, size: int) -> Centring:
        none = np.zeros((0, size))
        return Centring(np.zeros(size), np.zeros(size), none, none, np.zeros(0, int), np.zeros(0), np.zeros(0))

    def fitted(
        self, standard: np.ndarray, scales: np.ndarray, curvature: np.ndarray, prior: np.ndarray | None
    ) -> tuple[Centring, np.ndarray]:
        """The centring that suits a peak, and the scores there, from the effects' z and scales.

        `curvature` is their block of the whole, or its diagonal; `prior` is that of their prior, if it is correlated.
        """
        size, centring = len(standard), self.uncentred(len(standard))
        if not ((np.abs(scales) > 1e-100) & (np.abs(scales) < 1e100)).all():
            return centring, standard
        own, own_prior = diagonal_of(curvature), 1.0 if prior is None else diagonal_of(prior)
        gains = np.maximum(own / np.maximum(own_prior, 1e-12), 1)
        kinds = np.unique(scales.astype(np.float32), return_inverse=True)[1]
        for kind in np.flatnonzero(np.bincount(kinds) > 2) if curvature.ndim == 2 else ():
            members = np.flatnonzero(kinds == kind)
            block, scale = np.ix_(members, members), scales[members[0]]
            if (np.abs(curvature[block]).sum(axis=1) < 1.5 * np.abs(own[members])).all():
                continue
            try:
                values, *rows = _informed_directions(curvature[block], None if prior is None else prior[block])
            except np.linalg.LinAlgError:
                continue
            directions, duals = np.zeros((2, len(values), size))
            (directions[:, members], duals[:, members]), gains[members] = rows, 1
            shifts = duals @ standard * values / scale
            more = directions, duals, np.full(len(values), members[0]), (values - 1) / scale**2, shifts
            centring = Centring(*centring[:2], *map(np.concatenate, zip(centring[2:], more, strict=True)))
        centring = centring._replace(precisions=(gains - 1) / scales**2, shifts=(gains > 1) * standard * gains / scales)
        return centring, (gains == 1) * (standard - centring.duals @ standard @ centring.directions)


def _given_scale(scores: Any, scale: Any, precisions: Any, shifts: Any) -> tuple[Any, Any]:
    sd = 1 / pt.sqrt(1 + precisions * scale**2)
    return sd * (scores + sd * scale * shifts), pt.log(sd).sum()


def _informed_directions(curvature: np.ndarray, prior: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """1 + λ s² for the directions that are independent under both prior and likelihood; those; and their duals."""
    if prior is None:
        values, vectors = np.linalg.eigh(curvature)
    else:
        prior = prior + 1e-6 * np.diag(np.abs(prior).sum(axis=1))  # a walk's prior may be flat along its level
        values, vectors = linalg.eigh(curvature, prior)
    directions = vectors.T[values > 1 + _INFORMED]
    return values[values > 1 + _INFORMED], directions, directions if prior is None else directions @ prior
