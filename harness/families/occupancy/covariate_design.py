"""The sites, visits and covariates of a simulated survey: from the design, or resampled from a pilot."""

import numpy as np
from scipy.special import log_ndtr, ndtr

from harness.core.records import Arrays
from harness.errors import InputError
from harness.families.occupancy.formulas import Levels, variables
from harness.families.occupancy.regression import section
from harness.families.occupancy.settings import Covariate, OccupancyDesign, OccupancyModel


class Covariates:
    """Joined by a normal copula. A visit's covariate may be correlated with its site's."""

    def __init__(self, design: OccupancyDesign, model: OccupancyModel) -> None:
        kinds = dict.fromkeys(sorted(variables(*model.formulas)), Covariate()) | design.covariates
        of_occurrence = variables(model.occurrence)
        self.per = {name: kind.per or ("site" if name in of_occurrence else "visit") for name, kind in kinds.items()}
        self.kinds = {name: kinds[name] for name in sorted(kinds, key=lambda name: (self.per[name], name))}
        self.levels: Levels = {name: list(kind.weights) for name, kind in kinds.items() if kind.levels}
        names, matrix = list(self.kinds), np.eye(len(kinds))
        for name, kind in kinds.items():
            key = f"design.covariates.{name}"
            if self.per[name] == "visit" and name in of_occurrence:
                raise InputError(f"{key}.per: occurrence needs a value per site")
            for other, value in kind.correlation.items():
                if other not in names or other == name:
                    raise InputError(f"{key}.correlation.{other}: no other covariate of the formulas has that name")
                if kinds[other].correlation.get(name, value) != value:
                    raise InputError(f"{key}.correlation.{other}: is given twice, with different values")
                matrix[names.index(name), names.index(other)] = matrix[names.index(other), names.index(name)] = value
        try:
            self._root = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise InputError("design.covariates: no covariates can have all of these correlations") from None

    def draw(self, site: np.ndarray, rng: np.random.Generator) -> Arrays:
        of_sites = list(self.per.values()).count("site")
        at_sites = rng.standard_normal((of_sites, site[-1] + 1))
        at_visits = np.vstack([at_sites[:, site], rng.standard_normal((len(self.per) - of_sites, len(site)))])
        scores = [*self._root[:of_sites, :of_sites] @ at_sites, *self._root[of_sites:] @ at_visits]
        drawn = zip(self.kinds.items(), scores, strict=True)
        values = {f"{self.per[name]}.{name}": _shaped(kind, own) for (name, kind), own in drawn}
        return values | {f"levels.{name}": np.array(levels) for name, levels in self.levels.items()}


def _shaped(kind: Covariate, scores: np.ndarray) -> np.ndarray:
    """Numbers have mean 0 and sd 1 in the population. A treatment, or a level, gets its share of the sample."""
    if kind.share or kind.levels:
        position = (scores.argsort().argsort() + 0.5) / len(scores)
        if kind.share:
            return 1.0 * (position > 1 - kind.share)
        ends = np.cumsum(list(kind.weights.values()))
        return np.array(list(kind.weights))[np.searchsorted(ends, position * ends[-1])]
    if kind.dist == "uniform":
        return np.sqrt(12) * (ndtr(scores) - 0.5)
    return -log_ndtr(-scores) - 1 if kind.dist == "exponential" else scores


def choose_sites(have: int, sites: int, rng: np.random.Generator) -> np.ndarray:
    """Each of a pilot's sites equally often, and a random few once more."""
    return np.concatenate([np.tile(np.arange(have), sites // have), rng.permutation(have)[: sites % have]])


def from_pilot(design: OccupancyDesign, pilot: Arrays, rng: np.random.Generator) -> tuple[Arrays, np.ndarray]:
    """A design, and which of the pilot's visits each of its own copies. The pilot's means and sds still apply.

    A site keeps its own visits, or a random few of them. Any more are drawn from all the pilot's visits.
    """
    have = pilot["effort"]
    chosen = choose_sites(len(have), design.sites or len(have), rng)
    effort = have[chosen] if design.visits is None else np.resize(design.visits, len(chosen))
    site = np.repeat(np.arange(len(chosen)), effort)
    order, first = np.arange(len(site)) - np.searchsorted(site, site), (np.cumsum(have) - have)[chosen][site]
    copied = first + order
    if design.visits is not None:
        shuffled = np.argsort(pilot["site"] + rng.random(have.sum()))
        is_own = order < have[chosen][site]
        copied = np.where(is_own, shuffled[copied * is_own], rng.integers(have.sum(), size=len(site)))
    arrays = {key: value for key, value in pilot.items() if key.startswith(("scale.", "levels."))}
    for per, rows in (("site", chosen), ("visit", copied)):
        arrays |= {f"{per}.{name}": values[rows] for name, values in section(pilot, per).items()}
    return arrays | {"effort": effort, "site": site}, copied
