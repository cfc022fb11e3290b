"""NUTS through nutpie, compiled once."""

import numpy as np
import pyarrow as pa
import pymc as pm

from harness.engines.chains import ChainEngine, Run
from harness.engines.plain_pymc import sample_with_pymc
from harness.protocols import Arrays, Compiling


class Nuts(ChainEngine):
    name = "nuts"

    def __init__(self, model: pm.Model, compiling: Compiling) -> None:
        super().__init__(model, compiling)
        self._compiled = None
        if model.discrete_value_vars:
            self.name = "pymc"  # NUTS cannot move a discrete parameter
            return
        with compiling("nuts"):
            import nutpie  # a second or two that importance sampling need not pay

            self._sample = nutpie.sample
            self._compiled = nutpie.compile_pymc_model(model)
            self._compiled.initial_point_func(0)

    def run(self, data: Arrays, run: Run) -> tuple[Arrays, int]:
        if self._compiled is None:
            return sample_with_pymc(self.model, run)
        used = {variable.name for variable in self._compiled.shared_var_keys}
        sampler = self._sample(
            self._compiled.with_data(**{name: value for name, value in data.items() if name in used}),
            draws=run.draws,
            tune=run.tune,
            chains=run.chains,
            cores=1,
            seed=run.seed,
            target_accept=run.target_accept,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,  # a blocking call swallows Ctrl-C
        )
        chains, statistics = (list(map(pa.record_batch, part)) for part in sampler.wait().get_arrow_trace())
        draws = {}
        for variable in [*self.model.free_RVs, *self.model.deterministics]:
            columns = [chain.column(variable.name)[-run.draws :] for chain in chains]
            values = np.array([(c.flatten() if variable.ndim else c).to_numpy() for c in columns])
            draws[variable.name] = values.reshape(run.chains, run.draws, *self._compiled.shapes[variable.name])
        return draws, sum(chain.column("diverging")[-run.draws :].true_count for chain in statistics)
