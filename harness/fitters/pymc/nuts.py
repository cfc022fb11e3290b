"""NUTS through nutpie, compiled once."""

import contextlib

import numpy as np
import pyarrow as pa
import pymc as pm
from pytensor.gradient import NullTypeGradError

from harness.core.records import Arrays
from harness.fitters.chains import Chains, Run
from harness.fitters.pymc.engine import Compiling
from harness.fitters.pymc.plain_pymc import PlainPymc


class Nuts(PlainPymc):
    """Falls back on `pm.sample` for what NUTS cannot move: a discrete parameter, or one without a gradient."""

    def __init__(self, model: pm.Model, compiling: Compiling, one_mode: bool = False) -> None:
        super().__init__(model, compiling)
        self._compiled = None
        if model.discrete_value_vars:
            return
        with compiling("nuts"), contextlib.suppress(NotImplementedError, NullTypeGradError):
            import nutpie  # a second or two that importance sampling need not pay

            self._sample = nutpie.sample
            compiled = nutpie.compile_pymc_model(model)
            compiled.initial_point_func(0)
            self._compiled, self.name = compiled, "nuts"

    def run(self, data: Arrays, run: Run) -> Chains:
        if self._compiled is None:
            return super().run(data, run)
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
        return Chains(draws, sum(chain.column("diverging")[-run.draws :].true_count for chain in statistics))
