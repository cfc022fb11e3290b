"""Synthetic surveys with covariates. They share the design matrices with the likelihood, and nothing else."""

import numpy as np
from scipy.special import expit

from harness.core.records import Arrays, Values
from harness.families.occupancy import simulate as plain
from harness.families.occupancy.covariate_design import Covariates, from_pilot
from harness.families.occupancy.observe import by_site, observe
from harness.families.occupancy.regression import Regression
from harness.families.occupancy.schema import OccupancyCell

_DEFAULT_SLOPE_SD = 0.5


class Surveys:
    def __init__(self, cell: OccupancyCell, regression: Regression, pilot: Arrays | None) -> None:
        self.cell, self.regression, self.pilot = cell, regression, pilot
        self.covariates = None if pilot else Covariates(cell.design, cell.model)

    def _design(self, richness: int, rng: np.random.Generator) -> tuple[Arrays, np.ndarray]:
        """Sites, visits and covariates; and on which visits each species is looked for."""
        design, pilot = self.cell.design, self.pilot
        if pilot:
            arrays, copied = from_pilot(design, pilot, rng)
            if design.visits is None and not self.cell.model.M:
                return arrays, pilot["history"][np.arange(richness) % len(pilot["history"])][:, copied] >= 0
        else:
            assert self.covariates and design.sites and design.visits
            effort = np.resize(design.visits, design.sites)
            site = np.repeat(np.arange(design.sites), effort)
            arrays = {"effort": effort, "site": site} | self.covariates.draw(site, rng)
        return arrays, np.ones((richness, len(arrays["site"])), bool)

    def _coefficients(self, truth: Values, rng: np.random.Generator) -> np.ndarray:
        """Species × coefficient."""
        cell, regression = self.cell, self.regression
        if cell.model.is_single:
            return np.array([[truth[name] for name in regression.coefficients]], dtype=float)
        richness = plain.draw_richness(cell, self.pilot, truth, rng)
        coefficients = np.empty((richness, len(regression.coefficients)))
        coefficients[:, regression.split], coefficients[:, 0] = plain.draw_logits(truth, richness, cell.design, rng)
        for name, place in regression.slopes.items():
            coefficients[:, place] = rng.normal(truth[f"mu_{name}"], truth[f"sd_{name}"], richness)
        return coefficients

    def simulate(self, parameters: Values, rng: np.random.Generator) -> tuple[Arrays, Values]:
        cell, regression, split = self.cell, self.regression, self.regression.split
        slopes = cell.slope_domains(regression.slopes)
        truth: Values = {name: _DEFAULT_SLOPE_SD if name.startswith("sd_") else 0.0 for name in slopes}
        truth |= parameters
        coefficients = self._coefficients(truth, rng)
        dataset, looked = self._design(len(coefficients), rng)
        site, sites = dataset["site"], len(dataset["effort"])
        occurrence, detection = regression.matrices(dataset)
        psi, logit_p = expit(coefficients[:, :split] @ occurrence), coefficients[:, split:] @ detection
        present, detected = observe(psi, logit_p, site, cell.design, rng)
        dataset |= {"counts": by_site(detected & looked, site, sites), "visits": by_site(looked, site, sites)}
        dataset["history"] = np.where(looked, detected, -1).astype(np.int8)
        if cell.model.is_single:
            psi, p = expit(coefficients[0, [0, split]])
            return dataset, truth | {"psi": psi, "p": p, "occupied_share": present.mean()}
        truth = plain.community_truth(cell, truth, dataset["counts"])
        dataset, shown = plain.as_seen(cell, dataset)
        truth |= regression.by_name(coefficients[shown])
        truth |= {"site_richness": present.sum(axis=0), "occupied_share": present[shown].mean(axis=1)}
        real = [np.asarray(parameters["coefficients"])] if cell.mode == "posterior_sbc" else []
        return dataset, truth | {"coefficients": np.vstack([coefficients[shown], *real])}
