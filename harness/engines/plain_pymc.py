"""Plain `pm.sample`: slow, since it compiles for every fit, but it takes any model."""

import pymc as pm

from harness.engines.chains import ChainEngine, Run
from harness.protocols import Arrays


def sample_with_pymc(model: pm.Model, run: Run) -> tuple[Arrays, int]:
    tuning = {"nuts": {"target_accept": run.target_accept}} if model.continuous_value_vars else {}
    trace = pm.sample(
        draws=run.draws,
        tune=run.tune,
        chains=run.chains,
        cores=1,
        random_seed=run.seed,
        nuts_sampler="pymc",
        quiet=True,
        compute_convergence_checks=False,
        model=model,
        **tuning,
    )
    draws = {name: value.to_numpy() for name, value in trace["posterior"].data_vars.items()}
    if any(value.shape[:2] != (run.chains, run.draws) for value in draws.values()):
        raise KeyboardInterrupt  # pm.sample swallows it and returns what it has
    statistics = trace["sample_stats"]
    return draws, int(statistics["diverging"].sum()) if "diverging" in statistics else 0


class PlainPymc(ChainEngine):
    name = "pymc"

    def run(self, data: Arrays, run: Run) -> tuple[Arrays, int]:
        return sample_with_pymc(self.model, run)
