"""The syntopy models fitted to a dataset, and what follows from their draws."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from harness.core.protocols import Figures
from harness.core.records import Arrays, Posterior, Values
from harness.families.priors import Priors
from harness.families.syntopy import model
from harness.families.syntopy.fisher import pearson_statistic, tables_log_likelihood
from harness.families.syntopy.row_effects import draw_effects, marginal_log_likelihood
from harness.families.syntopy.schema import SyntopyCell
from harness.fitters.pymc.fitter import fit
from harness.fitters.pymc.graphs import padded


class Tables:
    one_mode = True

    def __init__(self, cell: SyntopyCell, priors: Priors) -> None:
        self.cell, self.priors = cell, priors

    def _betas(self, values: Values | Arrays) -> np.ndarray:
        return np.array([values[name] for name in self.cell.betas], dtype=float).T.copy()

    def _coefficients(self, values: Values | Arrays) -> np.ndarray:
        """What multiplies the designs of `_parts`."""
        return self._betas(values)

    def _declare_coefficients(self, parameters: dict[str, Any], dataset: Arrays) -> Any:
        return pt.stack([parameters[name] for name in self.cell.betas])

    def _linear(self, values: Values | Arrays, dataset: Arrays, limit: int | None = None) -> np.ndarray:
        """The first pairs' log odds, without any pair effect."""
        return (dataset["design"][:limit] @ self._betas(values).T).T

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
            betas = self._declare_coefficients(parameters, dataset)
            if "plain_tables" in data:
                model.observe_tables(betas, data["plain_tables"], data["plain_design"])
            if self.cell.effect_sd:
                inputs = betas, parameters[self.cell.effect_sd], data["effect_tables"], data["effect_design"]
                if latent == "integrated":
                    model.observe_with_integrated_effects(*inputs)
                else:
                    model.observe_with_explicit_effects(*inputs, len(arrays["effect_tables"]), latent == "centered")
        return built

    def fit(self, dataset: Arrays, rng: np.random.Generator) -> Posterior:
        return fit(self, self.cell.engine, dataset, rng)

    def log_likelihood(self, draws: Arrays, dataset: Arrays) -> np.ndarray:
        betas, parts = self._coefficients(draws), self._parts(dataset)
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
        effects = {"log_odds": self._linear(draws, dataset, limit)}
        sd = self.cell.effect_sd
        # Route effects are a nuisance, and many, so only the sample that calibration ranks is drawn.
        if sd == "sigma_pair" or (sd and limit):
            if sd == "sigma_pair":
                tables, centres = dataset["routes"][:limit], np.ascontiguousarray(effects["log_odds"])
            else:
                tables, design = (part[:limit] for part in self._parts(dataset)["effect"])
                centres = self._betas(draws) @ design.T
            if "effect" in draws:
                drawn = draws["effect"][:, : len(tables)]
            else:
                drawn = draw_effects(tables, centres, np.ascontiguousarray(draws[sd]), rng)
            effects |= {"log_odds": effects["log_odds"] + drawn} if sd == "sigma_pair" else {"route_effect": drawn}
        return effects

    def discrepancies(self, dataset: Arrays, parameters: Values) -> dict[str, float]:
        linear, statistics = self._linear(parameters, dataset), {}
        for scale in ("route", "stop") if self.cell.model.scale == "joint" else (self.cell.model.scale,):
            tables, log_odds = dataset[f"{scale}s"], linear if scale == "route" else linear[dataset["stop_pair"]]
            statistics[f"{scale}_dispersion"] = pearson_statistic(tables, log_odds)
            statistics[f"{scale}_shared_sites"] = float(tables[:, 0].sum())
        return statistics

    def figures(self, dataset: Arrays, draws: Arrays, truth: Values) -> Figures:
        from harness.families.syntopy.figures import draw_figures  # workers never need Matplotlib

        if "log_odds" not in draws:  # another fitter's
            return {}
        sd, funnel = self.cell.effect_sd, None
        if sd and len(self._parts(dataset)["effect"][0]):
            first = self.effects(draws, dataset, np.random.default_rng(0), limit=1)
            linear = self._linear(draws, dataset, 1)[:, 0]
            effect = first["log_odds"][:, 0] - linear if sd == "sigma_pair" else first["route_effect"][:, 0]
            funnel = sd, draws[sd], effect
        return draw_figures(draws["log_odds"], truth.get("log_odds"), funnel)
