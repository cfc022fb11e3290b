"""Plain `pm.sample`: slow, since it compiles for every fit, but it takes any model."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pymc as pm
from pymc.sampling.mcmc import assign_step_methods

from harness.core.records import Arrays, Posterior
from harness.fitters.chains import Chains, Run, sample_chains
from harness.fitters.pymc.density import Density
from harness.fitters.pymc.engine import NO_HINTS, Compiling
from harness.fitters.pymc.fallbacks import or_else
from harness.fitters.pymc.graphs import set_data
from harness.fitters.pymc.kernels import load_survey
from harness.fitters.pymc.modes import Survey, survey, valid_start
from harness.fitters.pymc.target import Target
from harness.fitters.settings import ChainSettings


class PlainPymc:
    hints = NO_HINTS

    def __init__(self, model: pm.Model, compiling: Compiling, one_mode: bool = False) -> None:
        self.model, self.compiling, self.one_mode = model, compiling, one_mode
        self.parameters = [variable.name for variable in model.free_RVs]

    @cached_property
    def density(self) -> Density:
        load_survey(self.compiling)
        return Density(self.model, self.compiling)

    @property
    def can_survey(self) -> bool:
        """A few parameters can do without a gradient."""
        return bool(self.density.gradient) or (self.density.dimension <= 16 and not self.density.discrete)

    def judged(self, posterior: Posterior, found: Survey, rng: np.random.Generator) -> Posterior:
        missed = found.misses_a_mode(posterior.draws, rng)
        return replace(posterior, flags=(*posterior.flags, "modes")) if missed else posterior

    def sample(self, data: Arrays, settings: ChainSettings, rng: np.random.Generator) -> Posterior:
        set_data(self.model, data)
        found, initvals = None, None
        with or_else("pm.sample starts from the model's own initial point, with no search for modes"):
            target = Target.of(self.density)
            start = valid_start(target, rng)
            if (start != self.density.starts.initial()).any():
                values = target.draws(start[None], rng)
                initvals = {name: values[name][0] for name in self.parameters}
            if self.can_survey and not self.one_mode:
                found = survey(target, rng, self.one_mode)
        run = partial(self._run, initvals)
        posterior = sample_chains(run, self.parameters, settings, rng, "pymc", self.hints.minor)
        return self.judged(posterior, found, rng) if found else posterior

    @cached_property
    def _uses_nuts(self) -> bool:
        return pm.NUTS in assign_step_methods(self.model)[1]

    def _run(self, initvals: Arrays | None, run: Run) -> Chains:
        tuning = {"nuts": {"target_accept": run.target_accept}} if self._uses_nuts else {}
        trace = pm.sample(
            draws=run.draws,
            tune=run.tune,
            chains=run.chains,
            cores=1,
            random_seed=run.seed,
            initvals=initvals,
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
