"""The occupancy models with covariates, as PyMC models, and what follows from their draws."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import LogTransform, Transform
from pymc.model.transform.conditioning import change_value_transforms
from scipy.special import expit

from harness.core.records import Arrays, Posterior, size_of
from harness.core.schema import EngineSettings
from harness.families.occupancy.community.centring import coefficients_of, community_density, nothing_known
from harness.families.occupancy.community.redraw import redraw_species, tries_for
from harness.families.occupancy.community.sampler import CommunitySampler, top_priors
from harness.families.occupancy.community.summaries import summarise
from harness.families.occupancy.fitter import unreal
from harness.families.occupancy.regression import Regression
from harness.families.occupancy.schema import OccupancyCell
from harness.families.occupancy.simulate import derived
from harness.families.occupancy.site_likelihood import (
    LOG_CHANCE,
    PRESENT,
    Rounds,
    by_site,
    by_species,
    shared_log_likelihood,
)
from harness.families.priors import Priors
from harness.fitters.pymc.engine import Hints
from harness.fitters.pymc.fitter import fit
from harness.fitters.pymc.kernel_op import KernelOp
from harness.fitters.settings import ChainSettings
from harness.fitters.tuned_chains import sample

_CENTRING = ("precisions", "shifts")
_LARGE_SURVEY = 300  # visits, from which NUTS needs help with the species


class _CubeRoot(Transform):
    """For an sd. Its log has a long tail and a steep wall, which slow NUTS; its cube root is nearly normal.

    Below 0.001 this turns into the log, so that every point is allowed.
    """

    name = "cube_root"

    def backward(self, value: Any, *inputs: Any) -> Any:
        return (pt.softplus(value) / 10) ** 3

    def forward(self, value: Any, *inputs: Any) -> Any:
        root = 10 * value ** (1 / 3)
        return root + pt.log1mexp(-root)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return np.log(0.003) + 2 * pt.log(pt.softplus(value)) - pt.softplus(-value)


def _cautious(engine: EngineSettings) -> EngineSettings:
    """A rare species' likelihood ends in a steep wall, where steps of the usual length diverge."""
    if not isinstance(engine, ChainSettings):
        return engine
    return engine.model_copy(update={"target_accept": 1 - 0.4 * (1 - engine.target_accept)})


class _Regressions:
    """A template, whose "dataset" is the values of the model's `pm.Data`, since those are costly to make."""

    def __init__(self, cell: OccupancyCell, regression: Regression, priors: Priors) -> None:
        self.cell, self.regression, self.priors = cell, regression, priors
        self.one_mode = not regression.shares_a_covariate

    def arrays(self, values: Arrays) -> Arrays:
        return self.priors.arrays | values

    def _rounds(self, dataset: Arrays) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        rounds, places = Rounds.of(self.regression, dataset, bool(self.cell.model.M))
        return tuple(rounds), places


class OneSpecies(_Regressions):
    def structure(self, values: Arrays) -> Hashable:
        return self.priors.structure, tuple(self.regression.coefficients)

    def build(self, values: Arrays) -> pm.Model:
        with pm.Model() as built:
            data = {name: pm.Data(name, value) for name, value in self.arrays(values).items()}
            parameters = self.priors.declare(data)
            theta = pt.stack([parameters[name] for name in self.regression.coefficients])
            rounds = [data[name] for name in Rounds._fields]
            pm.Potential("detections", KernelOp(shared_log_likelihood).apply(theta, *rounds)[0])
        return built

    def fit(self, dataset: Arrays, rng: np.random.Generator) -> Posterior:
        return fit(self, self.cell.engine, Rounds.of(self.regression, dataset, False)[0]._asdict(), rng)

    def _theta(self, draws: Arrays) -> np.ndarray:
        return np.column_stack([draws[name] for name in self.regression.coefficients]).astype(float)

    def derive(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator) -> Arrays:
        parameters = {name: draws[name] for name in self.regression.coefficients}
        return parameters | {"psi": expit(draws["occurrence"]), "p": expit(draws["detection"])}

    def effects(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator, limit: int | None) -> Arrays:
        chance = by_site(self._theta(draws), 0, *self._rounds(dataset), PRESENT)
        return {"occupied_share": (rng.random(chance.shape) < chance).mean(axis=1)}

    def log_likelihood(self, draws: Arrays, dataset: Arrays) -> np.ndarray:
        return shared_log_likelihood(self._theta(draws), self._rounds(dataset)[0], False)[0][:, 0]

    def pointwise(self, draws: Arrays, dataset: Arrays) -> Arrays:
        return {"site": by_site(self._theta(draws), 0, *self._rounds(dataset), LOG_CHANCE)}


class Species(_Regressions):
    """A community. Its draws hold `coefficients` for the listed species and, if it is augmented, `slots` for the
    undetected ones, with `real_slots` for which of those exist."""

    def structure(self, values: Arrays) -> Hashable:
        return self.priors.structure, tuple(self.regression.coefficients), len(values["shifts"])

    def _community(self, parameters: Arrays) -> list[np.ndarray | float]:
        """The start of the kernel's `theta`, from draws or from variables."""
        names, rho, sd = self.regression.coefficients, parameters["rho"], parameters["sd_detection"]
        scales = [sd * (1 - rho**2) ** 0.5 if name == "detection" else parameters[f"sd_{name}"] for name in names]
        return [*(parameters[f"mu_{name}"] for name in names), *scales, rho * sd, parameters.get("omega", 1.0)]

    def build(self, values: Arrays) -> pm.Model:
        with pm.Model() as built:
            data = {name: pm.Data(name, value) for name, value in self.arrays(values).items()}
            community = pt.stack(self._community(self.priors.declare(data)))
            theta = pt.concatenate([community, pm.Normal("species_scores", 0, 1, shape=values["shifts"].size)])
            arrays = [data[name] for name in (*Rounds._fields, *_CENTRING)]
            pm.Potential("detections", KernelOp(community_density).apply(theta, *arrays)[0])
        logged = [variable for variable, own in built.rvs_to_transforms.items() if isinstance(own, LogTransform)]
        return change_value_transforms(built, dict.fromkeys(logged, _CubeRoot()))

    def _own(self, dataset: Arrays) -> int:
        """In `posterior_sbc` the simulated species come first, and so do their slots."""
        return len(dataset["counts"]) - int(dataset.get("real_species", 0))

    def _own_slots(self, dataset: Arrays) -> int:
        return self.cell.model.M - self._own(dataset) if self.cell.model.M else 0

    def _rows(self, dataset: Arrays) -> int:
        model, listed = self.cell.model, len(dataset["counts"])
        if self._own_slots(dataset) < 0:
            raise ValueError(f"more species detected than model.M = {model.M}")
        if model.M:
            return model.M * (2 if "real_species" in dataset else 1)
        # A list that varies in length is padded with species that were not looked for, so that few sizes are compiled.
        return listed if self.cell.lists_undetected and listed else 16 * (listed // 16 + 1)

    def _redraw(
        self, data: tuple[np.ndarray, ...], tries: np.ndarray, draw: Arrays, rng: np.random.Generator
    ) -> Arrays:
        theta = np.hstack([*self._community(draw), draw["species_scores"][0]])
        coefficients = coefficients_of(theta[None], self.regression.split, *data[-2:])[0]
        redraw_species(theta, data, tries, coefficients, nothing_known(len(coefficients), 0), rng)
        return {"species_scores": theta[-data[-1].size :]}

    def _sample(self, dataset: Arrays, rounds: Rounds, rng: np.random.Generator) -> Posterior:
        """With `coefficients` for every row."""
        engine, slots, listed = self.cell.engine, self.cell.model.M, len(dataset["counts"])
        priors = top_priors(self.priors.priors, self.regression)
        has_chains = engine.name == "auto" and self.one_mode and listed
        rows = listed if has_chains and priors and not slots else self._rows(dataset)
        data, tries = (*rounds, *summarise(rounds, rows, rng)), tries_for(dataset, rows)
        if has_chains and priors:
            assert isinstance(engine, ChainSettings)
            sampler = CommunitySampler(priors, data, tries, self.regression, bool(slots), engine.chains, rng)
            return sample(sampler, [*self.priors.priors, "coefficients"], engine, rng, minor=["coefficients"])
        redraw = partial(self._redraw, data, tries) if len(dataset["site"]) >= _LARGE_SURVEY else None
        values = dict(zip((*Rounds._fields, *_CENTRING), data, strict=True))
        posterior = fit(self, _cautious(engine), values, rng, Hints(redraw, minor=("species_scores",)))
        draws = {name: posterior.draws[name] for name in self.priors.priors}
        theta = np.column_stack([*np.broadcast_arrays(*self._community(draws)), posterior.draws["species_scores"]])
        draws["coefficients"] = coefficients_of(theta, self.regression.split, *data[-2:])
        return replace(posterior, draws=draws)

    def fit(self, dataset: Arrays, rng: np.random.Generator) -> Posterior:
        rounds, listed = Rounds.of(self.regression, dataset, bool(self.cell.model.M))[0], len(dataset["counts"])
        posterior = self._sample(dataset, rounds, rng)
        draws, coefficients = dict(posterior.draws), posterior.draws["coefficients"]
        draws["coefficients"] = coefficients[:, :listed].copy()
        if self.cell.model.M:
            chance = draws["omega"][:, None] * np.exp(by_species(coefficients, tuple(rounds), False)[0][:, listed:])
            is_real = rng.random(chance.shape) * (chance + 1 - draws["omega"][:, None]) < chance
            draws |= {"slots": coefficients[:, listed:].copy(), "real_slots": is_real}
        return replace(posterior, draws=draws)

    def derive(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator) -> Arrays:
        richness = None
        if self.cell.model.M:
            richness = self._own(dataset) + draws["real_slots"][:, : self._own_slots(dataset)].sum(axis=1)
        return {name: draws[name] for name in self.priors.priors} | derived(draws, self._own(dataset), richness)

    def effects(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator, limit: int | None) -> Arrays:
        (rounds, places), own = self._rounds(dataset), self._own(dataset)
        richness, shares = np.zeros((size_of(draws), len(places)), np.int32), np.empty((size_of(draws), own))

        def presence(coefficients: np.ndarray, row: int) -> np.ndarray:
            chance = by_site(coefficients.copy(), row, rounds, places, PRESENT)
            return rng.random(chance.shape) < chance

        for species in range(own):
            present = presence(draws["coefficients"][:, species], species)
            richness += present
            shares[:, species] = np.count_nonzero(present, axis=1) / len(places)
        for slot in range(self._own_slots(dataset)):
            is_real = draws["real_slots"][:, slot]
            richness[is_real] += presence(draws["slots"][is_real, slot], len(dataset["counts"]))
        by_name = self.regression.by_name(draws["coefficients"][:, :own])
        return by_name | {"occupied_share": shares, "site_richness": richness}

    def log_likelihood(self, draws: Arrays, dataset: Arrays) -> np.ndarray | None:
        """Of the listed species, given their coefficients."""
        if "coefficients" not in draws:  # a user's simulator need not give their truth
            return None
        return by_species(np.ascontiguousarray(draws["coefficients"]), self._rounds(dataset)[0], False)[0].sum(axis=1)

    def pointwise(self, draws: Arrays, dataset: Arrays) -> Arrays:
        """A site's chance given the other sites. If they never show a species, it may not be real."""
        (rounds, places), listed = self._rounds(dataset), len(dataset["counts"])
        rows = np.concatenate([draws[name] for name in ("coefficients", "slots") if name in draws], axis=1)
        total, found = np.zeros((len(rows), len(places))), np.pad(dataset["counts"] > 0, ((0, 1), (0, 0)))
        for row in range(rows.shape[1]):
            terms, here = by_site(rows[:, row].copy(), row, rounds, places, LOG_CHANCE), found[min(row, listed)]
            total += terms
            if self.cell.model.M and here.sum() <= 1:
                whole = terms.sum(axis=1, keepdims=True)
                elsewhere = unreal(draws["omega"], whole - terms)
                total += -elsewhere * here if here.any() else unreal(draws["omega"], whole) - elsewhere
        return {"site": total}
