"""The two linear predictors of a model with covariates: their terms, parameters and design matrices.

Beside `counts`, `visits` and `effort`, its dataset has `site` (of each visit, in rising order) and `history`
(species × visit: 1 if detected, 0 if not, -1 if not looked for). A covariate x is `site.x` or `visit.x`. It holds
standardised numbers, with `scale.x` for their mean and sd if they have units, or words that are among `levels.x`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from harness.core.records import Arrays
from harness.errors import InputError
from harness.families.occupancy.formulas import Levels, Term, expand


def section(dataset: Arrays, prefix: str) -> Arrays:
    """The entries under `site`, `visit`, `scale` or `levels`, by covariate."""
    return {key.removeprefix(f"{prefix}."): value for key, value in dataset.items() if key.startswith(f"{prefix}.")}


def levels_of(dataset: Arrays) -> Levels:
    return {name: levels.tolist() for name, levels in section(dataset, "levels").items()}


def design_matrix(terms: Mapping[str, Term], covariates: Arrays, size: int) -> np.ndarray:
    """A row for the intercept, then one for each term."""
    matrix = np.ones((1 + len(terms), size))
    for row, term in zip(matrix[1:], terms.values(), strict=True):
        for part in term:
            values = covariates[part.variable]
            row *= values == part.level if part.is_factor else values**part.power
    return matrix


@dataclass(frozen=True)
class Regression:
    occurrence: Mapping[str, Term]
    detection: Mapping[str, Term]

    @classmethod
    def of(cls, occurrence: str | None, detection: str | None, levels: Levels) -> Self:
        terms = []
        for side, formula in (("occurrence", occurrence), ("detection", detection)):
            try:
                terms.append(expand(formula, levels))
            except ValueError as error:
                raise InputError(f"model.{side}: {error}") from None
        return cls(*terms)

    @property
    def sides(self) -> dict[str, Mapping[str, Term]]:
        return {"occurrence": self.occurrence, "detection": self.detection}

    @property
    def coefficients(self) -> list[str]:
        """Of one species, in the order in which they are stored."""
        return [name for side, terms in self.sides.items() for name in (side, *(f"{side}_{term}" for term in terms))]

    @property
    def split(self) -> int:
        """The place of the detection intercept among `coefficients`."""
        return 1 + len(self.occurrence)

    @property
    def slopes(self) -> dict[str, int]:
        """Each slope's place among `coefficients`."""
        return {name: place for place, name in enumerate(self.coefficients) if place not in (0, self.split)}

    @property
    def shares_a_covariate(self) -> bool:
        """Then a species may be scarce where it is high, or else hard to detect there: two modes."""
        first, second = ({p.variable for t in terms.values() for p in t} for terms in self.sides.values())
        return bool(first & second)

    def by_name(self, coefficients: np.ndarray) -> Arrays:
        """Species' coefficients as quantities. Their psi and p are those where every term is 0."""
        intercepts = {"psi": expit(coefficients[..., 0]), "p": expit(coefficients[..., self.split])}
        return intercepts | {name: coefficients[..., place] for name, place in self.slopes.items()}

    def matrices(self, dataset: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Coefficient × site for occurrence, and coefficient × visit for detection."""
        site, of_sites = dataset["site"], section(dataset, "site")
        of_visits = {name: values[site] for name, values in of_sites.items()} | section(dataset, "visit")
        return (
            design_matrix(self.occurrence, of_sites, len(dataset["effort"])),
            design_matrix(self.detection, of_visits, len(site)),
        )
