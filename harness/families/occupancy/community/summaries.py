"""A normal summary of each species' likelihood, a precision Λ and a shift h, for `centring` to sample by."""

import numpy as np
from scipy.special import softmax

from harness.families.occupancy.site_likelihood import Rounds, by_species

_STEPS, _STEP, _REACH = 20, 0.45, 1.7
_WEIGHINGS, _DRAWS, _DEGREES = 4, 256, 5
_WORTH_WIDENING = 1.3  # a variance that is off by less may be the noise of the draws


def _with_eigenvalues(matrices: np.ndarray, least: float, otherwise: float) -> np.ndarray:
    values, vectors = np.linalg.eigh((matrices + matrices.mT) / 2)
    return (vectors * np.where(values > least, values, otherwise)[:, None]) @ vectors.mT


class _Summaries:
    """With the means and variances of a community that suits them, which are moved by EM."""

    def __init__(self, rounds: Rounds) -> None:
        self.rounds, species, split = tuple(rounds), len(rounds.signs) - 1, len(rounds.site_terms)
        size = split + len(rounds.visit_terms)
        self.precision, self.shift = np.zeros((species, size, size)), np.zeros((species, size))
        self.mean, self.variance = np.zeros(size), np.ones(size)
        # Starting from the greatest curvature possible keeps the first steps short.
        self.precision[:, :split, :split] = rounds.site_terms @ rounds.site_terms.T / 4
        self.precision[:, split:, split:] = rounds.visit_terms @ rounds.visit_terms.T / 4

    def _posteriors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each species' centre, and the root of its covariance."""
        covariance = np.linalg.inv(self.precision + np.diag(1 / self.variance))
        return np.matvec(covariance, self.shift + self.mean / self.variance), np.linalg.cholesky(covariance)

    def _move_community(self, centre: np.ndarray, root: np.ndarray) -> None:
        self.mean = centre.sum(axis=0) / (len(centre) + self.variance / 4)
        squares = ((centre - self.mean) ** 2 + (root**2).sum(axis=2)).sum(axis=0)
        self.variance = (squares + 0.25) / (len(centre) + np.sqrt(self.variance))

    def step(self) -> None:
        """Toward the gradient and the curvature, averaged over the posterior, as in variational inference."""
        (centre, root), size = self._posteriors(), len(self.mean)
        offsets = _REACH * root.mT
        points = centre[:, None] + np.concatenate([offsets, -offsets], axis=1)
        slopes = by_species(points.swapaxes(0, 1).copy(), self.rounds, True)[1].swapaxes(0, 1)
        curvature = _with_eigenvalues(np.linalg.solve(2 * offsets, slopes[:, size:] - slopes[:, :size]), 0, 0)
        self.precision += _STEP * (curvature - self.precision)
        self.shift += _STEP * (slopes.mean(axis=1) + np.matvec(curvature, centre) - self.shift)
        self._move_community(centre, root)

    def widen(self, rng: np.random.Generator) -> None:
        """By importance sampling. A species that may be everywhere has a long tail, which the steps miss."""
        (centre, root), size, sd = self._posteriors(), len(self.mean), np.sqrt(self.variance)
        half = rng.standard_normal((_DRAWS // 2, size)) * np.sqrt(_DEGREES / rng.chisquare(_DEGREES, (_DRAWS // 2, 1)))
        scores = np.vstack([half, -half])
        points = centre[:, None] + scores @ root.mT
        heights = by_species(points.swapaxes(0, 1).copy(), self.rounds, False)[0].T
        heights -= (((points - self.mean) / sd) ** 2).sum(axis=2) / 2
        weights = softmax(heights + (_DEGREES + size) / 2 * np.log1p((scores**2).sum(axis=1) / _DEGREES), axis=1)
        weights = weights.clip(max=_DRAWS**-0.5)
        weights /= weights.sum(axis=1, keepdims=True)
        moved = weights @ scores
        spread = (scores.T * weights[:, None]) @ scores - moved[:, :, None] * moved[:, None]
        centre = centre + np.matvec(root, moved)
        root = root @ np.linalg.cholesky(_with_eigenvalues(spread, _WORTH_WIDENING, 1))
        units = sd * sd[:, None]
        self.precision = _with_eigenvalues(np.linalg.inv(root @ root.mT / units) - np.eye(size), 0, 0) / units
        self.shift = np.matvec(self.precision, centre) + (centre - self.mean) / self.variance
        self._move_community(centre, root)


def summarise(rounds: Rounds, rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Λ and h for each row. Those past the listed species get zeros, which leave them non-centred."""
    found = _Summaries(rounds)
    if species := len(found.shift):
        for _ in range(_STEPS):
            found.step()
        for _ in range(_WEIGHINGS):
            found.widen(rng)
    further = (0, rows - species)
    return np.pad(found.precision, (further, (0, 0), (0, 0))), np.pad(found.shift, (further, (0, 0)))
