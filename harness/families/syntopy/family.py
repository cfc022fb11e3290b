"""The syntopy models as a family."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from harness.core.protocols import Arrays, Values
from harness.families.priors import ConfiguredFamily
from harness.families.syntopy import model, simulate
from harness.families.syntopy.fisher import pearson_statistic, tables_log_likelihood
from harness.families.syntopy.row_effects import draw_effects, marginal_log_likelihood
from harness.families.syntopy.schema import SyntopyCell
from harness.fitters.pymc.graphs import padded


class Syntopy(ConfiguredFamily[SyntopyCell]):
    unsigned = frozenset({"sigma_route", "sigma_pair"})

    def _betas(self, values: Values) -> np.ndarray:
        return np.array([values[name] for name in self.cell.betas], dtype=float).T.copy()

    def draw_tables(self, margins: np.ndarray, log_odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return simulate.draw_tables(margins, log_odds, rng)

    def simulate(self, parameters: Values, rng: np.random.Generator) -> tuple[Arrays, Values]:
        cell, settings = self.cell, self.cell.design
        pilot = self.real
        if pilot is None:
            design, margins = simulate.draw_pairs(settings, settings.num_pairs or 0, rng)
        else:
            pilot = simulate.resize(pilot, settings.num_pairs, rng) if settings.num_pairs else pilot
            design, margins = pilot["design"], pilot["routes"][:, 1:]
        truth = {"sigma_route": 0.0, "sigma_pair": 0.0} | parameters
        log_odds = design @ self._betas(truth) + truth["sigma_pair"] * rng.standard_normal(len(design))
        route_log_odds = log_odds
        if cell.mode == "sbc" and cell.model.scale == "stop":
            # The stop model ignores that the number of shared routes tells of the betas, so it must not.
            route_log_odds = design @ self._betas(self.draw_prior(1, rng))[0]
        routes = simulate.record(self.draw_tables(margins, route_log_odds, rng), settings.detection, rng)

        stops, stop_pair = np.empty((0, 4), np.int64), np.empty(0, np.int64)
        if cell.model.scale != "route":
            if pilot is None:
                stop_pair = np.repeat(np.arange(len(design)), routes[:, 0])
                stop_margins = simulate.draw_stop_margins(settings, margins[stop_pair], rng)
            else:
                stop_pair, stop_margins = pilot["stop_pair"], pilot["stops"][:, 1:]
            effects = truth["sigma_route"] * rng.standard_normal(len(stop_pair))
            stops = self.draw_tables(stop_margins, log_odds[stop_pair] + effects, rng)
            stops = simulate.record(stops, settings.detection, rng)
            truth["route_effect"] = effects
        dataset = {"design": design, "routes": routes, "stops": stops, "stop_pair": stop_pair}
        return dataset, truth | {"log_odds": log_odds}

    def join(self, simulated: Arrays, real: Arrays) -> Arrays:
        real = real | {"stop_pair": real["stop_pair"] + len(simulated["design"])}
        return {name: np.concatenate([value, real[name]]) for name, value in simulated.items()}

    def _parts(self, dataset: Arrays) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """(tables, design) for the tables without a random effect, and for those with one."""
        routes = dataset["routes"], dataset["design"]
        if self.cell.model.scale == "route":
            return {"effect" if self.cell.model.pair_effect else "plain": routes}
        stops = dataset["stops"], dataset["design"][dataset["stop_pair"]]
        return {"effect": stops} if self.cell.model.scale == "stop" else {"plain": routes, "effect": stops}

    def arrays(self, dataset: Arrays) -> Arrays:
        arrays = dict(self.prior_arrays)
        for part, (tables, design) in self._parts(dataset).items():
            if part == "effect" and self.cell.model.latent != "integrated":
                tables, design = padded(tables), padded(design)
            arrays |= {f"{part}_tables": tables, f"{part}_design": design}
        return arrays

    def structure(self, dataset: Arrays) -> Hashable:
        explicit = self.cell.effect_sd and self.cell.model.latent != "integrated"
        rows = len(self.arrays(dataset)["effect_tables"]) if explicit else None
        return self.cell.model.scale, self.cell.model.latent, self.prior_structure, rows

    def build(self, dataset: Arrays) -> pm.Model:
        arrays, latent = self.arrays(dataset), self.cell.model.latent
        with pm.Model() as built:
            data = {name: pm.Data(name, value) for name, value in arrays.items()}
            parameters = self.declare_priors(data)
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

    def quantities(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator) -> Arrays:
        return {name: draws[name] for name in self.priors}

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

    def on_boundary(self, truth: Values) -> set[str]:
        return {name for name in self.unsigned if truth[name] == 0}

    def facts(self, dataset: Arrays, truth: Values) -> dict[str, float]:
        return {} if self.cell.model.scale == "route" else {"stop_tables": len(dataset["stops"])}

    def discrepancies(self, dataset: Arrays, parameters: Values) -> dict[str, float]:
        betas, statistics = self._betas(parameters), {}
        for part, (tables, design) in self._parts(dataset).items():
            scale = "stop" if part == "effect" and self.cell.model.scale != "route" else "route"
            statistics[f"{scale}_dispersion"] = pearson_statistic(tables, design @ betas)
            statistics[f"{scale}_shared_sites"] = float(tables[:, 0].sum())
        return statistics

    def remedy(self, discrepancy: str, too_large: bool) -> str:
        if discrepancy != "route_dispersion" or not too_large or self.cell.model.pair_effect:
            return ""
        return (
            "The tables are overdispersed, so these intervals are too narrow. "
            "Add a pair effect: model=syntopy_route model.pair_effect=true."
        )

    def labels(self, dataset: Arrays) -> dict[str, list[str]]:
        return {"log_odds": list(dataset["names"])} if "names" in dataset else {}

    def figures(self, dataset: Arrays, draws: Arrays, truth: Values) -> dict[str, tuple[str, Any]]:
        from harness.families.syntopy.figures import draw_figures  # workers never need Matplotlib

        sd, funnel = self.cell.effect_sd, None
        if sd and len(self._parts(dataset)["effect"][0]):
            first = self.effects(draws, dataset, np.random.default_rng(0), limit=1)
            linear = self._betas(draws) @ dataset["design"][0]
            effect = first["log_odds"][:, 0] - linear if sd == "sigma_pair" else first["route_effect"][:, 0]
            funnel = sd, draws[sd], effect
        return draw_figures(draws["log_odds"], truth.get("log_odds"), funnel)
