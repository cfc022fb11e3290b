"""Planted faults. Each enters by `model.family` or `engine.sampler`, as a user's own class would."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pymc as pm
from scipy.stats import nchypergeom_fisher

from harness.core.protocols import Arrays, Posterior, Values
from harness.core.schema import EngineSettings
from harness.families.occupancy.family import Occupancy
from harness.families.syntopy.family import Syntopy
from harness.fitters.pymc.auto import Auto


class ReseededScipy(Syntopy):
    """A subtler form of docs/examples/reseeded.py: SciPy's sampler does not map one uniform draw to one quantile."""

    def draw_tables(self, margins: np.ndarray, log_odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        seed = rng.integers(2**32)
        shared = [
            nchypergeom_fisher.rvs(n, m1, m2, odds, random_state=np.random.default_rng(seed)) if m1 and m2 else 0
            for (m1, m2, n), odds in zip(margins, np.exp(log_odds), strict=True)
        ]
        return np.column_stack([shared, margins])


class OddsForLogOdds(Syntopy):
    def draw_tables(self, margins: np.ndarray, log_odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return super().draw_tables(margins, np.exp(log_odds), rng)


class M2ForTheRest(Syntopy):
    def arrays(self, dataset: Arrays) -> Arrays:
        routes = dataset["routes"].copy()
        routes[:, 3] = routes[:, 1] + routes[:, 2]  # so that N - m1 is m2
        return super().arrays(dataset | {"routes": routes})


class TightPrior(Syntopy):
    @cached_property
    def prior_arrays(self) -> Arrays:
        return {name: value / 3 for name, value in super().prior_arrays.items()}


class HalfTheData(Syntopy):
    share = 0.5

    def arrays(self, dataset: Arrays) -> Arrays:
        kept = int(self.share * len(dataset["routes"]))
        return super().arrays(dataset | {name: dataset[name][:kept] for name in ("routes", "design")})


class ReturnsThePrior(HalfTheData):
    share = 0.0


class NoJacobian(Syntopy):
    def build(self, dataset: Arrays) -> pm.Model:
        with super().build(dataset) as model:
            pm.Potential("cancel_the_jacobian", -pm.math.log(model[self.cell.effect_sd]))
        return model


class Swapped(Occupancy):
    def simulate(self, parameters: Values, rng: np.random.Generator) -> tuple[Arrays, Values]:
        swapped = dict(parameters)
        for kind in ("mu", "sd"):
            first, second = f"{kind}_detection", f"{kind}_occurrence"
            swapped[first], swapped[second] = parameters[second], parameters[first]
        dataset, truth = super().simulate(swapped, rng)
        return dataset, truth | parameters


class RichnessWithoutData(Occupancy):
    def quantities(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator) -> Arrays:
        return super().quantities(draws, dataset, rng) | {"richness": rng.binomial(self.M, draws["omega"])}


class Narrow(Auto):
    scale, shift = 0.9, 0.0

    def sample(self, data: Arrays, settings: EngineSettings, rng: np.random.Generator) -> Posterior:
        posterior = super().sample(data, settings, rng)
        draws = {
            name: value.mean() + self.scale * (value - value.mean()) + self.shift * value.std()
            for name, value in posterior.draws.items()
        }
        return replace(posterior, draws=draws)


class Shifted(Narrow):
    scale, shift = 1.0, 0.1
