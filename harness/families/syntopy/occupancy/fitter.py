"""`syntopy_occupancy` fitted to a dataset, and what follows from its draws."""

from collections.abc import Hashable

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from harness.core.protocols import Figures
from harness.core.records import Arrays, Posterior, Values
from harness.families.priors import Priors
from harness.families.syntopy.fisher import pearson_statistic
from harness.families.syntopy.occupancy import likelihood
from harness.families.syntopy.occupancy.model import observe_visits
from harness.families.syntopy.occupancy.sampler import VisitsSampler
from harness.families.syntopy.occupancy.schema import PAIR_PRIORS, VisitsCell
from harness.families.syntopy.occupancy.simulate import PER_PAIR
from harness.fitters.plain_priors import normal_priors
from harness.fitters.pymc.fitter import fit
from harness.fitters.settings import ChainSettings
from harness.fitters.tuned_chains import sample


class Visits:
    one_mode = True

    def __init__(self, cell: VisitsCell, priors: Priors) -> None:
        self.cell, self.priors = cell, priors

    def _log_odds(self, values: Values | Arrays, dataset: Arrays, limit: int | None = None) -> np.ndarray:
        return np.array([values[name] for name in self.cell.betas], float).T @ dataset["design"][:limit].T

    def arrays(self, dataset: Arrays) -> Arrays:
        hits, misses = np.array(likelihood.hits_and_misses(dataset), float)
        own = {"groups": likelihood.site_groups(dataset), "hits": hits, "misses": misses, "design": dataset["design"]}
        return self.priors.arrays | own | {"shapes": np.array([self.cell.shapes(key) for key in PAIR_PRIORS], float)}

    def structure(self, dataset: Arrays) -> Hashable:
        return self.priors.structure, len(dataset["design"])

    def build(self, dataset: Arrays) -> pm.Model:
        with pm.Model() as built:
            data = {name: pm.Data(name, value) for name, value in self.arrays(dataset).items()}
            observe_visits(pt.stack(list(self.priors.declare(data).values())), data, len(dataset["design"]))
        return built

    def fit(self, dataset: Arrays, rng: np.random.Generator) -> Posterior:
        engine, betas = self.cell.engine, normal_priors(list(self.priors.priors.values()))
        if engine.name != "auto" or betas is None:
            return fit(self, engine, dataset, rng)
        assert isinstance(engine, ChainSettings)
        return sample(VisitsSampler(self.cell, dataset, betas, engine.chains, rng), self.cell.betas, engine, rng)

    def derive(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator) -> Arrays:
        return {name: draws[name] for name in self.cell.betas}

    def effects(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator, limit: int | None) -> Arrays:
        return {"log_odds": self._log_odds(draws, dataset, limit)} | {name: draws[name][:, :limit] for name in PER_PAIR}

    def log_likelihood(self, draws: Arrays, dataset: Arrays) -> np.ndarray:
        psi, p = np.split(np.stack([draws[name] for name in PER_PAIR], axis=1), 2, axis=1)
        return likelihood.log_likelihood(dataset, psi, p, self._log_odds(draws, dataset)).sum(axis=1)

    def discrepancies(self, dataset: Arrays, parameters: Values) -> dict[str, float]:
        tables, sites = dataset["routes"], dataset["cells"].sum(axis=2, keepdims=True)
        visits = (sites * dataset["visits"]).sum(axis=1) / np.maximum(tables[:, 3:], 1)
        chances = np.array([parameters[name] for name in PER_PAIR])
        seen = likelihood.detected_log_odds(chances, visits, self._log_odds(parameters, dataset))
        return {
            "route_dispersion": pearson_statistic(tables, seen),
            "route_shared_sites": float(tables[:, 0].sum()),
            "repeat_detections": float(dataset["detections"].sum() - tables[:, 1:3].sum()),
        }

    def figures(self, dataset: Arrays, draws: Arrays, truth: Values) -> Figures:
        from harness.families.syntopy.figures import draw_figures  # workers never need Matplotlib

        return draw_figures(draws["log_odds"], truth.get("log_odds"), None) if "log_odds" in draws else {}
