"""Plain `pm.sample`: slow, since it compiles for every fit, but it takes any model."""

from functools import cached_property

import pymc as pm
from pymc.sampling.mcmc import assign_step_methods

from harness.core.protocols import Arrays
from harness.fitters.chains import ChainEngine, Run


class PlainPymc(ChainEngine):
    name = "pymc"

    @cached_property
    def _uses_nuts(self) -> bool:
        return pm.NUTS in assign_step_methods(self.model)[1]

    def run(self, data: Arrays, run: Run) -> tuple[Arrays, int]:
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
        return draws, int(statistics["diverging"].sum()) if "diverging" in statistics else 0
