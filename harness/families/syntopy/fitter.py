"""The syntopy models fitted to a dataset, and what follows from their draws."""

from collections.abc import Hashable

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from harness.core.protocols import Figures
from harness.core.records import Arrays, Values
from harness.families.priors import Priors
from harness.families.syntopy import model
from harness.families.syntopy.fisher import pearson_statistic, tables_log_likelihood
from harness.families.syntopy.row_effects import draw_effects, marginal_log_likelihood
from harness.families.syntopy.schema import SyntopyCell
from harness.fitters.pymc.graphs import padded


class Tables:
    one_mode = True

    def __init__(self, cell: SyntopyCell, priors: Priors) -> None:
        self.cell, self.priors = cell, priors

    def _betas(self, values: Values | Arrays) -> np.ndarray:
        return np.array([values[name] for name in self.cell.betas], dtype=float).T.copy()

    def _parts(self, dataset: Arrays) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """(tables, design) for the tables without a random effect, and for those with one."""
        routes = dataset["routes"], dataset["design"]
        if self.cell.model.scale == "route":
            return {"effect" if self.cell.model.pair_effect else "plain": routes}
        stops = dataset["stops"], dataset["design"][dataset["stop_pair"]]
        return {"effect": stops} if self.cell.model.scale == "stop" else {"plain": routes, "effect": stops}

    def arrays(self, dataset: Arrays) -> Arrays:
        arrays = dict(self.priors.arrays)
        for part, (tables, design) in self._parts(dataset).items():
            if part == "effect" and self.cell.model.latent != "integrated":
                tables, design = padded(tables), padded(design)
            arrays |= {f"{part}_tables": tables, f"{part}_design": design}
        return arrays

    def structure(self, dataset: Arrays) -> Hashable:
        explicit = self.cell.effect_sd and self.cell.model.latent != "integrated"
        rows = len(self.arrays(dataset)["effect_tables"]) if explicit else None
        return self.cell.model.scale, self.cell.model.latent, self.priors.structure, rows

    def build(self, dataset: Arrays) -> pm.Model:
        arrays, latent = self.arrays(dataset), self.cell.model.latent
        with pm.Model() as built:
            data = {name: pm.Data(name, value) for name, value in arrays.items()}
            parameters = self.priors.declare(data)
            betas = pt.stack([parameters[name] for name in self.cell.betas])
            if "plain_tables" in data:
                model.observe_tables(betas, data["plain_tables"], data["plain_design"])
            if self.cell.effect_sd:
                inputs = betas, parameters[self.cell.effect_sd], data["effect_tables"], data["effect_design"]
                if latent == "integrated":
                    model.observe_with_integrated_effects(*inputs)
                else:
                    model.observe_with_explicit_effects(*inputs, len(arrays["effect_tables"]), latent == "centered")
        return built

    def log_likelihood(self, draws: Arrays, dataset: Arrays) -> np.ndarray:
        betas, parts = self._betas(draws), self._parts(dataset)
        total = np.zeros(len(betas))
        if "plain" in parts:
            total += tables_log_likelihood(betas, parts["plain"], False)[0][:, 0]
        if self.cell.effect_sd:
            theta = np.column_stack([betas, draws[self.cell.effect_sd]])
            total += marginal_log_likelihood(theta, parts["effect"], False)[0][:, 0]
        return total

    def derive(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator) -> Arrays:
        return {name: draws[name] for name in self.priors.priors}

    def effects(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator, limit: int | None) -> Arrays:
        betas = self._betas(draws)
        effects = {"log_odds": (dataset["design"][:limit] @ betas.T).T}
        sd = self.cell.effect_sd
        # Route effects are a nuisance, and many, so only the sample that calibration ranks is drawn.
        if sd == "sigma_pair" or (sd and limit):
            tables, design = (part[:limit] for part in self._parts(dataset)["effect"])
            if "effect" in draws:
                drawn = draws["effect"][:, : len(tables)]
            else:
                drawn = draw_effects(tables, betas @ design.T, np.ascontiguousarray(draws[sd]), rng)
            effects |= {"log_odds": effects["log_odds"] + drawn} if sd == "sigma_pair" else {"route_effect": drawn}
        return effects

    def discrepancies(self, dataset: Arrays, parameters: Values) -> dict[str, float]:
        betas, statistics = self._betas(parameters), {}
        for part, (tables, design) in self._parts(dataset).items():
            scale = "stop" if part == "effect" and self.cell.model.scale != "route" else "route"
            statistics[f"{scale}_dispersion"] = pearson_statistic(tables, design @ betas)
            statistics[f"{scale}_shared_sites"] = float(tables[:, 0].sum())
        return statistics

    def figures(self, dataset: Arrays, draws: Arrays, truth: Values) -> Figures:
        from harness.families.syntopy.figures import draw_figures  # workers never need Matplotlib

        if "log_odds" not in draws:  # another fitter's
            return {}
        sd, funnel = self.cell.effect_sd, None
        if sd and len(self._parts(dataset)["effect"][0]):
            first = self.effects(draws, dataset, np.random.default_rng(0), limit=1)
            linear = self._betas(draws) @ dataset["design"][0]
            effect = first["log_odds"][:, 0] - linear if sd == "sigma_pair" else first["route_effect"][:, 0]
            funnel = sd, draws[sd], effect
        return draw_figures(draws["log_odds"], truth.get("log_odds"), funnel)
