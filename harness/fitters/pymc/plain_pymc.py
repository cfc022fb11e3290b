"""Plain `pm.sample`: slow, since it compiles for every fit, but it takes any model."""

from functools import cached_property, partial

import numpy as np
import pymc as pm
from pymc.sampling.mcmc import assign_step_methods

from harness.core.records import Arrays, Posterior
from harness.fitters.chains import Chains, Run, sample_chains
from harness.fitters.pymc.engine import Compiling
from harness.fitters.pymc.graphs import set_data
from harness.fitters.settings import ChainSettings


class PlainPymc:
    name = "pymc"

    def __init__(self, model: pm.Model, compiling: Compiling, one_mode: bool = False) -> None:
        self.model = model

    def sample(self, data: Arrays, settings: ChainSettings, rng: np.random.Generator) -> Posterior:
        set_data(self.model, data)
        parameters = [variable.name for variable in self.model.free_RVs]
        return sample_chains(partial(self.run, data), parameters, settings, rng, self.name)

    @cached_property
    def _uses_nuts(self) -> bool:
        return pm.NUTS in assign_step_methods(self.model)[1]

    def run(self, data: Arrays, run: Run) -> Chains:
        tuning = {"nuts": {"target_accept": run.target_accept}} if self._uses_nuts else {}
        trace = pm.sample(
            draws=run.draws,
            tune=run.tune,
            chains=run.chains,
            cores=1,
            random_seed=run.seed,
            nuts_sampler="pymc",
            quiet=True,
            compute_convergence_checks=False,
            model=self.model,
            **tuning,
        )
        draws = {name: value.to_numpy() for name, value in trace["posterior"].data_vars.items()}
        if any(value.shape[:2] != (run.chains, run.draws) for value in draws.values()):
            raise KeyboardInterrupt  # pm.sample swallows it and returns what it has
        statistics = trace["sample_stats"]
        return Chains(draws, int(statistics["diverging"].sum()) if "diverging" in statistics else 0)
