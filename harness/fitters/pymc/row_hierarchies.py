"""Partial centring of correlated effects, such as each group's intercept and slope.

A group's effects are M z, for a Cholesky factor M. If their likelihood has the precision matrix Λ and the shift h,
then z given M has precision P = I + M' Λ M and mean P⁻¹ M' h. The sampler moves z's scores under that law.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from harness.fitters.pymc.hierarchies import Parts

MAX_WIDTH = 6
"""The most effects per group. The algebra is written out entry by entry, for all groups at once."""


class RowCentring(NamedTuple):
    precisions: Any
    """Λ, with each entry of the matrix in a row, and the groups along the columns."""
    shifts: Any


@dataclass(frozen=True)
class RowHierarchy:
    value: Any
    location: Any
    unit: Any
    """The value is `location + unit * z`; or, where this is None, `location + M z`."""
    scale: Any
    """M."""
    width: int
    axis: int
    """The value's axis along which a group's effects lie."""
    is_correlated = False

    def standardised(self) -> Any:
        offset = self.value - self.location
        if self.unit is not None:
            return offset / self.unit
        return pt.linalg.solve_triangular(self.scale, offset.T, lower=True).T

    def placeholders(self) -> RowCentring:
        return RowCentring(pt.dmatrix(), pt.dmatrix())

    def uncentred(self, size: int) -> RowCentring:
        return RowCentring(np.zeros((self.width**2, size // self.width)), np.zeros((self.width, size // self.width)))

    def in_terms_of(self, scores: Any, centring: RowCentring) -> Parts:
        width, root, rows = self.width, self.scale, scores.T if self.axis else scores
        pairs = (root[:, None, :, None] * root[None, :, None, :]).reshape((width**2, width**2))
        informed, shifts = pairs.T @ centring.precisions, root.T @ centring.shifts
        # P is factorised from its last row up. Then the effects are the scores times the Cholesky factor of their own
        # covariance, which M leaves alone where the data are strong. The other way round, M would rotate the scores.
        factor: dict[tuple[int, int], Any] = {}
        forward: dict[int, Any] = {}
        for i in reversed(range(width)):
            for j in reversed(range(i, width)):
                rest = informed[i * width + j] - sum(factor[i, k] * factor[j, k] for k in range(j + 1, width))
                factor[i, j] = pt.sqrt(1 + rest) if i == j else rest / factor[j, j]
            forward[i] = (shifts[i] - sum(factor[i, k] * forward[k] for k in forward)) / factor[i, i]
        solved: dict[int, Any] = {}
        for i in range(width):
            solved[i] = (rows[i] + forward[i] - sum(factor[k, i] * solved[k] for k in solved)) / factor[i, i]
        standard = pt.stack([solved[i] for i in range(width)], axis=self.axis)
        log_jacobian = -sum(pt.log(factor[i, i]).sum() for i in range(width))
        offset, units = (
            (standard @ root.T, pt.diagonal(root)) if self.unit is None else (standard * self.unit, self.unit)
        )
        log_jacobian += pt.broadcast_to(pt.log(units), scores.shape).sum()
        return Parts(self.location + offset, log_jacobian, standard, root)

    def fitted(
        self, standard: np.ndarray, root: np.ndarray, curvature: np.ndarray, prior: np.ndarray | None
    ) -> tuple[RowCentring, np.ndarray]:
        """As `Hierarchy.fitted`."""
        if not np.isfinite(root).all() or np.linalg.cond(root) > 1e8:
            return self.uncentred(len(standard)), standard
        places = np.arange(len(standard))
        groups = places.reshape(-1, self.width) if self.axis else places.reshape(self.width, -1).T
        if curvature.ndim == 2:
            blocks = curvature[groups[:, :, None], groups[:, None, :]]
        else:
            blocks = curvature[groups][:, :, None] * np.eye(self.width)
        values, vectors = np.linalg.eigh(blocks)
        informed, inverse = vectors * np.maximum(values - 1, 0)[:, None] @ vectors.mT, np.linalg.inv(root)
        shifts = (standard[groups] + np.matvec(informed, standard[groups])) @ inverse
        return RowCentring((inverse.T @ informed @ inverse).reshape(len(groups), -1).T, shifts.T), 0 * standard


@dataclass(frozen=True)
class PackedRoot:
    """The value of `LKJCholeskyCov`, moved as log sds and angles. In PyMC's own form each row is a funnel."""

    value: Any
    width: int
    is_correlated = False

    @property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per entry, whether it is on the diagonal, and where its row's diagonal is; and which entries share a row."""
        rows, columns = np.tril_indices(self.width)
        return rows == columns, np.flatnonzero(rows == columns)[rows], (rows[:, None] == rows) * (rows != columns) * 1.0

    def standardised(self) -> Any:
        on_diagonal, diagonal, beside = self._layout
        slopes = self.value * pt.exp(-self.value[diagonal])
        return pt.switch(
            on_diagonal, self.value + pt.log1p(beside @ slopes**2) / 2, pt.log(slopes + pt.sqrt(1 + slopes**2))
        )

    def placeholders(self) -> tuple[()]:
        return ()

    def uncentred(self, size: int) -> tuple[()]:
        return ()

    def in_terms_of(self, scores: Any, centring: tuple[()]) -> Parts:
        on_diagonal, diagonal, beside = self._layout
        growth = pt.exp(scores * ~on_diagonal)
        slopes = (growth - 1 / growth) / 2
        log_diagonal = scores[diagonal] - pt.log1p(beside @ slopes**2) / 2
        value = pt.switch(on_diagonal, log_diagonal, pt.exp(log_diagonal) * slopes)
        return Parts(value, ((log_diagonal + pt.log1p(slopes**2) / 2) * ~on_diagonal).sum(), scores, scores)

    def fitted(self, standard: np.ndarray, *_: Any) -> tuple[tuple[()], np.ndarray]:
        return (), standard
