"""The route model with species effects, fitted to a dataset."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from harness.core.protocols import Figures
from harness.core.records import Arrays, Posterior, Values
from harness.families.syntopy.fitter import Tables
from harness.families.syntopy.species.sampler import SpeciesSampler
from harness.families.syntopy.species.shared_sites import site_errors
from harness.fitters.plain_priors import normal_priors, sd_priors
from harness.fitters.settings import ChainSettings
from harness.fitters.tuned_chains import sample


class SpeciesTables(Tables):
    """To the likelihood and to PyMC, a species is one more predictor, which is 1 in the pairs that have it."""

    def _coefficients(self, values: Values | Arrays) -> np.ndarray:
        return np.concatenate([self._betas(values), values["species_effect"]], axis=-1)

    def _parts(self, dataset: Arrays) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        members = np.zeros((len(dataset["species"]), len(dataset["species_names"])))
        np.put_along_axis(members, dataset["species"], 1.0, axis=1)
        return super()._parts(dataset | {"design": np.hstack([dataset["design"], members])})

    def _linear(self, values: Values | Arrays, dataset: Arrays, limit: int | None = None) -> np.ndarray:
        effect, (first, second) = np.asarray(values["species_effect"]), dataset["species"][:limit].T
        return super()._linear(values, dataset, limit) + effect[..., first] + effect[..., second]

    def structure(self, dataset: Arrays) -> Hashable:
        return super().structure(dataset), len(dataset["species_names"])

    def _declare_coefficients(self, parameters: dict[str, Any], dataset: Arrays) -> Any:
        sd, count = parameters["sigma_species"], len(dataset["species_names"])
        if self.cell.model.latent == "centered":
            effect = pm.Normal("species_effect", 0, sd, shape=count)
        else:
            effect = pm.Deterministic("species_effect", sd * pm.Normal("species_score", 0, 1, shape=count))
        return pt.concatenate([super()._declare_coefficients(parameters, dataset), effect])

    def _sample(self, dataset: Arrays, rng: np.random.Generator) -> Posterior:
        cell, priors = self.cell, self.priors.priors
        sds = ["sigma_species", *(["sigma_pair"] if cell.model.pair_effect else [])]
        betas, scales = normal_priors([priors[name] for name in cell.betas]), sd_priors([priors[sd] for sd in sds])
        if cell.engine.name != "auto" or cell.model.latent != "integrated" or betas is None or scales is None:
            return super().fit(dataset, rng)
        assert isinstance(cell.engine, ChainSettings)
        names = [*sds, *cell.betas]
        sampler = SpeciesSampler(dataset, names, betas, scales, cell.engine, rng)
        return sample(sampler, names, cell.engine, rng)

    def fit(self, dataset: Arrays, rng: np.random.Generator) -> Posterior:
        """The error from shared sites stays apart, since predictive checks and pilots need the model's own draws."""
        posterior = self._sample(dataset, rng)
        if "presence" not in dataset:
            return posterior
        log_odds = self._linear({name: value.mean(axis=0) for name, value in posterior.draws.items()}, dataset)
        errors = site_errors(dataset, posterior.draws, self._betas(posterior.draws), log_odds, rng)
        return replace(posterior, draws=posterior.draws | {"site_error": errors})

    def _widened(self, draws: Arrays) -> Arrays:
        if "site_error" not in draws:
            return draws
        errors, betas = draws["site_error"], self.cell.betas
        widened = {name: draws[name] + errors[:, column] for column, name in enumerate(betas)}
        widened["species_effect"] = draws["species_effect"] + errors[:, len(betas) :]
        return {name: value for name, value in draws.items() if name != "site_error"} | widened

    def derive(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator) -> Arrays:
        return super().derive(self._widened(draws), dataset, rng)

    def effects(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator, limit: int | None) -> Arrays:
        draws = self._widened(draws)
        return {"species_effect": draws["species_effect"][:, :limit]} | super().effects(draws, dataset, rng, limit)

    def figures(self, dataset: Arrays, draws: Arrays, truth: Values) -> Figures:
        from harness.families.syntopy.figures import draw_species  # workers never need Matplotlib

        if "species_effect" not in draws:  # another fitter's
            return {}
        own = draw_species(dataset["species_names"], draws["species_effect"], truth.get("species_effect"))
        return own | super().figures(dataset, draws, truth)
