"""The occupancy models fitted to a dataset, and what follows from their draws."""

import math
from collections.abc import Hashable

import numpy as np
import pymc as pm
from scipy.special import expit, xlog1py, xlogy

from harness.core.records import Arrays
from harness.families.occupancy import model
from harness.families.occupancy.histories import Histories
from harness.families.occupancy.schema import COMMUNITY, OccupancyCell
from harness.families.occupancy.simulate import derived
from harness.families.occupancy.species_effects import community_log_likelihood, draw_effects
from harness.families.priors import Priors
from harness.fitters.pymc.graphs import padded


def _theta(draws: Arrays) -> np.ndarray:
    return np.column_stack([draws[name] for name in COMMUNITY])


def unreal(omega: np.ndarray, log_chance: np.ndarray) -> np.ndarray:
    """What the log chance of no detection gains because the species may not be real."""
    return np.logaddexp(0, (np.log1p(-omega) - np.log(omega))[:, None] - log_chance)


class Community:
    one_mode = True

    def __init__(self, cell: OccupancyCell, priors: Priors) -> None:
        self.cell, self.priors, self.M = cell, priors, cell.model.M

    def _own_species(self, dataset: Arrays) -> int:
        return len(dataset["counts"]) - int(dataset.get("real_species", 0))

    def _slots(self, dataset: Arrays) -> int:
        return (self.M or 0) * (2 if "real_species" in dataset else 1)

    def _histories(self, dataset: Arrays) -> Histories:
        return Histories.of(dataset["counts"], dataset["visits"], dataset["effort"] * (self.M is not None))

    def arrays(self, dataset: Arrays) -> Arrays:
        if self.M and self._own_species(dataset) > self.M:
            raise ValueError(f"more species detected than model.M = {self.M}")
        histories = self._histories(dataset)
        arrays = self.priors.arrays | {"visits": histories.visits}
        if self.cell.model.latent == "integrated":
            arrays |= {"statistics": histories.statistics, "copies": histories.copies, "effort": histories.effort}
            return arrays | ({"slots": np.array(float(self._slots(dataset)))} if self.M else {})
        rows = histories.statistics[histories.kinds]
        if self.M:
            empty = np.tile(np.concatenate([np.zeros(3), histories.effort]), (self._slots(dataset) - len(rows), 1))
            return arrays | {"statistics": np.vstack([rows, empty]), "listed": np.ones(self._slots(dataset))}
        return arrays | {"statistics": padded(rows), "listed": padded(np.ones(len(rows)))}

    def structure(self, dataset: Arrays) -> Hashable:
        latent = self.cell.model.latent
        return (latent, self.priors.structure, None if latent == "integrated" else len(self.arrays(dataset)["listed"]))

    def build(self, dataset: Arrays) -> pm.Model:
        arrays, latent = self.arrays(dataset), self.cell.model.latent
        with pm.Model() as built:
            data = {name: pm.Data(name, value) for name, value in arrays.items()}
            parameters = self.priors.declare(data)
            if latent == "integrated":
                model.observe_with_integrated_effects(parameters, data)
            else:
                model.observe_with_explicit_effects(parameters, data, len(arrays["listed"]), latent == "centered")
        return built

    def log_likelihood(self, draws: Arrays, dataset: Arrays) -> np.ndarray:
        listed, log_chance = community_log_likelihood(_theta(draws), self._histories(dataset).kernel_data, False)[0].T
        if not self.M:
            return listed
        omega, detected = draws["omega"], len(dataset["counts"])
        return (
            listed + xlogy(detected, omega) + (self._slots(dataset) - detected) * np.log1p(-omega * np.exp(log_chance))
        )

    def derive(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator) -> Arrays:
        quantities = {name: draws[name] for name in self.priors.priors}
        if not self.M:
            return quantities | derived(draws, 0, None)
        detected, omega, chance = self._own_species(dataset), draws["omega"], draws["detection_chance"]
        empty = self.M - detected
        if chance.ndim == 2:
            omega, chance, empty = omega[:, None], chance[:, len(dataset["counts"]) :][:, :empty], 1
        real = omega * (1 - chance) / np.maximum(1 - omega * chance, 1e-300)
        richness = detected + rng.binomial(empty, real.clip(0, 1)).reshape(len(omega), -1).sum(axis=1)
        return quantities | derived(draws, detected, richness)

    def effects(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator, limit: int | None) -> Arrays:
        species = min(self._own_species(dataset), limit or math.inf)
        if "logit_p" in draws:
            return {"psi": expit(draws["logit_psi"][:, :species]), "p": expit(draws["logit_p"][:, :species])}
        histories = Histories.of(dataset["counts"][:species], dataset["visits"][:species], 0 * dataset["effort"])
        logits = draw_effects(_theta(draws), histories.kernel_data, histories.kinds, rng)
        return {"psi": expit(logits[..., 1]), "p": expit(logits[..., 0])}

    def pointwise(self, draws: Arrays, dataset: Arrays) -> Arrays:
        """Each site's chance given the others, to compare with a model that has terms. Each visit counts apart."""
        counts, visits, effort = dataset["counts"], dataset["visits"], dataset["effort"]
        total = np.zeros((len(draws["psi"]), len(effort)))
        for species, (hits, tries) in enumerate(zip(counts, visits, strict=True)):
            psi, p = draws["psi"][:, species, None], draws["p"][:, species, None]
            terms = np.log(psi) + xlogy(hits, p) + xlog1py(tries - hits, -p)
            terms = np.where(hits > 0, terms, np.logaddexp(terms, np.log1p(-psi)))
            if self.M and (hits > 0).sum() == 1:
                terms -= unreal(draws["omega"], terms.sum(axis=1, keepdims=True) - terms) * (hits > 0)
            total += terms
        for level in np.unique(effort) if self.M else ():
            others = Histories.of(counts[:0], visits[:0], np.delete(effort, np.argmax(effort == level)))
            chance = np.exp(community_log_likelihood(_theta(draws), others.kernel_data, False)[0][:, 1])
            gain = np.log1p(-draws["omega"] * draws["detection_chance"]) - np.log1p(-draws["omega"] * chance)
            total[:, effort == level] += (self._slots(dataset) - len(counts)) * gain[:, None]
        return {"site": total}
