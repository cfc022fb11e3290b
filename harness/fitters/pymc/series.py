"""Partial centring of AR(1) series: a start with a prior of its own, which dies away under noise.

The start is moved as it is. The later elements are a hierarchy around what is expected of them given the start, and
where the data pin them down, their scores make up for any change in that.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from harness.fitters.pymc.hierarchies import Centring, Hierarchy, Parts


@dataclass(frozen=True)
class Series:
    value: Any
    """Time is its last axis."""
    location: Any
    """What each later element would be expected to be from a start of 0."""
    carry: Any
    """The share of the start that is left in each later element."""
    scale: Any
    length: int
    is_correlated = True

    @classmethod
    def of(cls, node: Any, value: Any, length: int) -> Series:
        """From the node of a `pm.AR` of order 1."""
        rhos, sigma = node.inputs[:2]
        rho = rhos[..., -1, None]
        powers = rho ** np.arange(length - 1.0)
        location = rhos[..., 0, None] * powers.cumsum(axis=-1) if node.op.constant_term else pt.as_tensor(0.0)
        return cls(value, location, rho * powers, pt.shape_padright(sigma), length)

    def _later(self, start: Any = 0.0) -> Hierarchy:
        return Hierarchy(self.value[..., 1:], self.location + self.carry * start, self.scale, self.scale, True)

    def standardised(self) -> Any:
        start = self.value[..., 0, None]
        return pt.concatenate([start, self._later(start).standardised()], axis=-1)

    def placeholders(self) -> Centring:
        return self._later().placeholders()

    def uncentred(self, size: int) -> Centring:
        return self._later().uncentred(size - size // self.length)

    def in_terms_of(self, scores: Any, centring: Centring) -> Parts:
        start, rest = scores[..., 0, None], scores[..., 1:]
        hierarchy = self._later(start)
        expected = pt.broadcast_to(hierarchy.location, rest.shape).ravel()
        later = hierarchy.in_terms_of(rest, _shifted(centring, -expected))
        value, standard = (pt.concatenate([start, part], axis=-1) for part in (later.value, later.standard))
        return Parts(value, later.log_jacobian, standard, pt.stack([later.scales, expected]))

    def fitted(
        self, standard: np.ndarray, facts: np.ndarray, curvature: np.ndarray, prior: Any
    ) -> tuple[Centring, np.ndarray]:
        """As `Hierarchy.fitted`. The facts are the later elements' scales and expected values."""
        (scales, expected), later = facts, np.flatnonzero(np.arange(len(standard)) % self.length)
        block, scores = np.ix_(*[later] * curvature.ndim), standard.copy()
        centring, scores[later] = self._later().fitted(standard[later], scales, curvature[block], prior[block])
        return _shifted(centring, expected), scores


def _shifted(centring: Centring, offset: Any) -> Centring:
    """For a likelihood whose peak lies this much further along."""
    return centring._replace(
        shifts=centring.shifts + centring.precisions * offset,
        joint_shifts=centring.joint_shifts + centring.joint_precisions * (centring.duals @ offset),
    )
