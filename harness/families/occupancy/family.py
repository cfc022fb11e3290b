"""The occupancy models as a family."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pymc as pm
from scipy.special import expit, xlogy

from harness.core.protocols import Arrays, Values
from harness.families.occupancy import model, simulate
from harness.families.occupancy.histories import Histories
from harness.families.occupancy.schema import COMMUNITY, OccupancyCell
from harness.families.occupancy.species_effects import community_log_likelihood, draw_effects
from harness.families.priors import ConfiguredFamily
from harness.fitters.pymc.graphs import padded

_CROWDED = 0.01  # the posterior share of richness in the top 2% of slots that raises the flag


def _covariances(values: Values) -> Values:
    sd_a, sd_b = values["sd_detection"], values["sd_occurrence"]
    return {"var_detection": sd_a**2, "covariance": values["rho"] * sd_a * sd_b, "var_occurrence": sd_b**2}


def _theta(draws: Arrays) -> np.ndarray:
    return np.column_stack([draws[name] for name in COMMUNITY])


def _undetected_share(detected: Any, richness: Any) -> Any:
    return (richness - detected) / np.maximum(richness, 1)


class Occupancy(ConfiguredFamily[OccupancyCell]):
    """In `posterior_sbc` a dataset holds two communities; `real_species` counts the last rows, the real one's."""

    unsigned = frozenset(
        {"sd_detection", "sd_occurrence", "var_detection", "var_occurrence"}
        | {"omega", "richness", "undetected_share", "psi", "p"}
    )

    def __init__(self, cell: OccupancyCell, inputs: dict[str, Any]) -> None:
        super().__init__(cell, inputs)
        self.M = cell.model.M
        if self.real is not None:
            self.real = self._as_seen(self.real)[0]

    def _as_seen(self, dataset: Arrays) -> tuple[Arrays, np.ndarray]:
        """The dataset with only the species that the model is shown, and which those are."""
        shown = dataset["counts"].any(axis=1) | (not self.M and not self.cell.model.detected_only)
        return {name: value if name == "effort" else value[shown] for name, value in dataset.items()}, shown

    def _richness(self, parameters: Values, rng: np.random.Generator) -> int:
        fixed = self.cell.truth if self.cell.mode == "recovery" else {}
        if "omega" in parameters and ("omega" in fixed or "richness" not in fixed):
            return int(rng.binomial(self.M or 0, parameters["omega"]))
        if "richness" in self.cell.truth and self.cell.mode != "posterior_sbc":
            return int(self.cell.truth["richness"])
        return len(self.real["counts"]) if self.real else 0

    def simulate(self, parameters: Values, rng: np.random.Generator) -> tuple[Arrays, Values]:
        design = self.cell.design
        richness = self._richness(parameters, rng)
        p, psi = simulate.draw_community(parameters, richness, design, rng)
        effort, visits = simulate.plan_visits(design, self.real, richness, not self.M, rng)
        counts = simulate.survey(p, psi, visits, rng)
        dataset, shown = self._as_seen({"counts": counts, "visits": visits, "effort": effort})
        truth = parameters | _covariances(parameters) | {"richness": richness, "p": p[shown], "psi": psi[shown]}
        truth["undetected_share"] = _undetected_share(counts.any(axis=1).sum(), richness)
        if self.cell.mode == "recovery" and "richness" in self.cell.truth and "omega" not in self.cell.truth:
            truth.pop("omega", None)
        return dataset, truth

    def keeps(self, dataset: Arrays) -> bool:
        least = self.cell.design.min_detected
        if least is None:
            # Under the default prior, 99.4% of communities are empty and would test nothing.
            least = int(self.cell.mode == "sbc" and self.M is not None)
        return bool(dataset["counts"].any(axis=1).sum() >= least)

    def join(self, simulated: Arrays, real: Arrays) -> Arrays:
        joined = {name: np.concatenate([simulated[name], real[name]]) for name in ("counts", "visits")}
        return joined | {"effort": real["effort"], "real_species": np.array(len(real["counts"]))}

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
        arrays = self.prior_arrays | {"visits": histories.visits}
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
        return (latent, self.prior_structure, None if latent == "integrated" else len(self.arrays(dataset)["listed"]))

    def build(self, dataset: Arrays) -> pm.Model:
        arrays, latent = self.arrays(dataset), self.cell.model.latent
        with pm.Model() as built:
            data = {name: pm.Data(name, value) for name, value in arrays.items()}
            parameters = self.declare_priors(data)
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

    def quantities(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator) -> Arrays:
        quantities = {name: draws[name] for name in self.priors} | _covariances(draws)
        if not self.M:
            return quantities
        detected, omega, chance = self._own_species(dataset), draws["omega"], draws["detection_chance"]
        empty = self.M - detected
        if chance.ndim == 2:
            omega, chance, empty = omega[:, None], chance[:, len(dataset["counts"]) :][:, :empty], 1
        real = omega * (1 - chance) / np.maximum(1 - omega * chance, 1e-300)
        richness = detected + rng.binomial(empty, real.clip(0, 1)).reshape(len(omega), -1).sum(axis=1)
        return quantities | {"richness": richness, "undetected_share": _undetected_share(detected, richness)}

    def effects(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator, limit: int | None) -> Arrays:
        species = min(self._own_species(dataset), limit or math.inf)
        if "logit_p" in draws:
            return {"psi": expit(draws["logit_psi"][:, :species]), "p": expit(draws["logit_p"][:, :species])}
        histories = Histories.of(dataset["counts"][:species], dataset["visits"][:species], 0 * dataset["effort"])
        logits = draw_effects(_theta(draws), histories.kernel_data, histories.kinds, rng)
        return {"psi": expit(logits[..., 1]), "p": expit(logits[..., 0])}

    def on_boundary(self, truth: Values) -> set[str]:
        edges = {name for name, domain in self.cell.domains().items() if truth.get(name) in domain}
        return edges | {name for name in ("var_detection", "var_occurrence") if truth[name] == 0}

    def advice(self, quantities: Arrays, dataset: Arrays) -> list[str]:
        advice = []
        if not (dataset["counts"] > 1).any():
            cause = (
                "no site had a second visit" if dataset["effort"].max() < 2 else "no species was found twice at a site"
            )
            advice.append(f"weakly identified: {cause}, so the priors alone tell detection from occurrence")
        elif dataset["counts"].any(axis=1).sum() < 3:
            advice.append("weakly identified: fewer than three species were detected, so the priors set the community")
        if self.M and (share := np.mean(quantities["richness"] >= 0.98 * self.M)) > _CROWDED:
            advice.append(
                f"presses against M: {np.mean(quantities['richness'] == self.M):.0%} of the posterior is on "
                f"richness = {self.M} and {share:.0%} within 2% of it, so richness is cut off; "
                f"try model.M={50 * math.ceil(2.2 * self.M / 50)}"
            )
        return advice

    def facts(self, dataset: Arrays, truth: Values) -> dict[str, float]:
        return {"species_detected": dataset["counts"].any(axis=1).sum(), "undetected_share": truth["undetected_share"]}

    def discrepancies(self, dataset: Arrays, parameters: Values) -> dict[str, float]:
        counts, visits = dataset["counts"], dataset["visits"]
        found = counts > 0
        per_site = found.sum(axis=0)
        return {
            "species_detected": found.any(axis=1).sum(),
            "species_at_one_site": (found.sum(axis=1) == 1).sum(),
            "detections_per_visit_where_found": counts.sum() / max(visits[found].sum(), 1),
            "site_richness_dispersion": per_site.var() / max(per_site.mean(), 1e-9),
        }

    def remedy(self, discrepancy: str, too_large: bool) -> str:
        if discrepancy == "site_richness_dispersion" and too_large:
            return "Sites differ more than a model without site covariates allows."
        return ""

    def labels(self, dataset: Arrays) -> dict[str, list[str]]:
        return {name: list(dataset["names"]) for name in ("psi", "p") if "names" in dataset}

    def figures(self, dataset: Arrays, draws: Arrays, truth: Values) -> dict[str, tuple[str, Any]]:
        from harness.families.occupancy.figures import draw_figures  # workers never need Matplotlib

        return draw_figures(dataset, draws, truth, self.M)
