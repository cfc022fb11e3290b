"""Markov chains for a community. A sweep moves each species, then the top level with the species and without them.

NUTS must take the short steps that the most awkward species needs. Here such a species costs only its own moves.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from harness.core.records import Arrays
from harness.core.schema import Prior
from harness.families.occupancy.community.centring import coefficients_of, nothing_known
from harness.families.occupancy.community.redraw import glide_species, overwrite, redraw_species
from harness.families.occupancy.community.top_level import TopPriors, glide, walk, write_theta
from harness.families.occupancy.regression import Regression
from harness.fitters.plain_priors import beta_shapes, normal_priors, sd_priors
from harness.toolkit.jit import kernel

_TARGET_ACCEPT = 0.75
_LOOSENING = 0.6
"""An awkward species' likelihood is flatter in places than its summary says, so that is given less weight."""


def top_priors(priors: Mapping[str, Prior], regression: Regression) -> TopPriors | None:
    """None if these chains cannot take one of the priors."""
    means = normal_priors([priors[f"mu_{name}"] for name in regression.coefficients])
    sds, rho = sd_priors([priors[f"sd_{name}"] for name in regression.coefficients]), beta_shapes(priors["rho"], -1)
    omega = beta_shapes(priors["omega"], 0) if "omega" in priors else (1.0, 1.0)
    if means is None or sds is None or rho is None or rho[0] < 1 or omega is None:
        return None
    return TopPriors(*means, sds, rho[0], omega)


class _Chain(NamedTuple):
    point: np.ndarray
    theta: np.ndarray
    steps: np.ndarray
    """Of the top level, then of each listed species."""


@kernel
def _advance(
    priors: TopPriors,
    data: tuple[np.ndarray, ...],
    tries: np.ndarray,
    root: np.ndarray,
    chain: _Chain,
    draws: int,
    thinning: int,
    adapts: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws of the point, of its gradient, and of the species' coefficients."""
    (point, theta, steps), (rows, size), split = chain, data[6].shape, len(data[0])
    points, slopes = np.empty((draws, len(point))), np.empty((draws, len(point)))
    kept, chances, known = np.empty((draws, rows, size)), np.empty(len(steps)), nothing_known(rows, size)
    write_theta(point, size, split, theta)
    for draw in range(draws):
        for _ in range(thinning):
            glide_species(theta, data, known, steps[1:], chances[1:], rng)
            chances[0] = glide(priors, data, root, steps[0], point, theta, known, slopes[draw], rng)
            for i in range(len(steps) if adapts else 0):
                steps[i] = min(steps[i] * math.exp((chances[i] - _TARGET_ACCEPT) / math.sqrt(draw + 2)), 1.5)
            coefficients = coefficients_of(theta.reshape(1, -1), split, data[5], data[6])[0]
            walk(priors, split, coefficients, point, rng)
            write_theta(point, size, split, theta)
            redraw_species(theta, data, tries, coefficients, known, rng)
            overwrite(kept[draw].ravel(), coefficients.ravel())
        overwrite(points[draw], point)
    return points, slopes, kept


class CommunitySampler:
    def __init__(
        self,
        priors: TopPriors,
        data: tuple[np.ndarray, ...],
        tries: np.ndarray,
        regression: Regression,
        augmented: bool,
        chains: int,
        rng: np.random.Generator,
    ) -> None:
        """`data` is that of `add_density`, and `tries` that of `redraw_species`."""
        weights = np.where(tries.any(axis=1), _LOOSENING, 1.0)[:, None]
        data = (*data[:5], data[5] * weights[..., None], data[6] * weights)
        self._fixed, self._names, self._rng = (priors, data, tries), regression.coefficients, rng
        (rows, size), self._chains = data[6].shape, []
        spreads = np.r_[np.minimum(priors.precisions**-0.5, 0.5), np.full(size, 0.1), 0.3, [0.5] * augmented]
        centre = np.r_[priors.means, np.full(size, 0.9), 0.0, [0.0] * augmented]
        for _ in range(chains):
            point = centre + spreads * rng.uniform(-2, 2, len(centre))
            self._chains.append(_Chain(point, rng.standard_normal((rows + 2) * size + 2), np.full(len(data[3]), 0.5)))
        self._root = np.diag(spreads / rows**0.5)

    def _advance(self, draws: int, thinning: int, adapts: bool) -> list[np.ndarray]:
        runs = [_advance(*self._fixed, self._root, chain, draws, thinning, adapts, self._rng) for chain in self._chains]
        return [np.array(part) for part in zip(*runs, strict=True)]

    def tune(self, sweeps: int) -> np.ndarray:
        """Given the scores, the top level's precision is the mean square of its gradient."""
        points, slopes, _ = self._advance(max(sweeps // 2, 4), 1, True)
        slopes = slopes.reshape(-1, slopes.shape[-1])
        products, doubt = slopes.T @ slopes, 2 * slopes.shape[1]
        precision = (products + np.diag(products.diagonal() * doubt / len(slopes))) / (len(slopes) + doubt)
        if np.isfinite(precision).all():
            self._root = np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(precision)).T)
        return points

    def draw(self, draws: int, thinning: int) -> Arrays:
        (points, _, coefficients), size = self._advance(draws, thinning, False), len(self._names)
        found = {"rho": np.sin(points[..., 2 * size]), "coefficients": coefficients}
        for place, name in enumerate(self._names):
            found |= {f"mu_{name}": points[..., place], f"sd_{name}": points[..., size + place] ** 3}
        return found | ({"omega": expit(points[..., -1])} if points.shape[-1] > 2 * size + 1 else {})
