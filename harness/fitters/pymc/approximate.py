"""Approximations, for a study to judge. Their draws are independent, and no check here can vouch for them."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor

from harness.core.records import Arrays, Posterior
from harness.fitters.pymc.engine import Compiling
from harness.fitters.pymc.graphs import set_data
from harness.fitters.settings import AdviSettings, ApproximationSettings, PathfinderSettings


class _Approximation:
    name: str

    def __init__(self, model: pm.Model, compiling: Compiling, one_mode: bool = False) -> None:
        self.model, self.compiling = model, compiling
        if model.discrete_value_vars:
            raise ValueError(f"engine={self.name} cannot fit the discrete variable {model.discrete_value_vars[0].name}")

    def approximate(self, settings: Any, seed: int) -> tuple[Any, tuple[str, ...]]:
        """Draws by name, shaped (chain, draw, ...), and any flags."""
        raise NotImplementedError

    def sample(self, data: Arrays, settings: ApproximationSettings, rng: np.random.Generator) -> Posterior:
        set_data(self.model, data)
        found, flags = self.approximate(settings, int(rng.integers(1, 2**31)))
        names = [variable.name for variable in (*self.model.free_RVs, *self.model.deterministics)]
        draws = {name: np.concatenate(np.asarray(found[name])) for name in names}
        order = rng.permutation(len(draws[names[0]]))
        return Posterior({name: value[order] for name, value in draws.items()}, self.name, flags=flags)


class Advi(_Approximation):
    """Mean-field, by Adam with a falling learning rate. It is compiled once, and started afresh for each dataset."""

    name = "advi"

    def __init__(self, model: pm.Model, compiling: Compiling, one_mode: bool = False) -> None:
        super().__init__(model, compiling)
        self._rate = pytensor.shared(0.0)
        with compiling("advi"):
            self._inference = pm.ADVI(model=model, random_seed=0)
            # Without the score as an output, PyMC does not advance the generator, and every step has the same noise.
            self._step = self._inference.objective.step_function(
                obj_optimizer=pm.adam(learning_rate=self._rate), score=True
            )
        updated = [given.variable for given in self._step.maker.inputs if given.update is not None]
        self._start = {variable: variable.get_value() for variable in updated}

    def approximate(self, settings: AdviSettings, seed: int) -> tuple[Any, tuple[str, ...]]:
        rng, approximation = np.random.default_rng(seed), self._inference.approx
        for variable, value in self._start.items():
            variable.set_value(rng.spawn(1)[0] if isinstance(value, np.random.Generator) else value)
        mean, scale = approximation.params
        for rate in settings.learning_rate * np.geomspace(1, 0.01, 5):
            before = mean.get_value()
            self._rate.set_value(rate)
            for _ in range(settings.iterations // 5):
                self._step()
        settled = (np.abs(mean.get_value() - before) < np.logaddexp(0, scale.get_value())).all()
        drawn = approximation.sample(settings.draws, random_seed=seed, return_inferencedata=False)
        return {name: [drawn[name]] for name in drawn.varnames}, () if settled else ("unconverged",)


class Laplace(_Approximation):
    name = "laplace"

    def approximate(self, settings: ApproximationSettings, seed: int) -> tuple[Any, tuple[str, ...]]:
        from pymc_extras import fit_laplace

        fitted = fit_laplace(model=self.model, draws=settings.draws, random_seed=seed, progressbar=False)
        return fitted["posterior"], () if fitted["optimizer_result"]["success"] else ("unconverged",)


class Pathfinder(_Approximation):
    name = "pathfinder"

    def approximate(self, settings: PathfinderSettings, seed: int) -> tuple[Any, tuple[str, ...]]:
        from pymc_extras import fit_pathfinder

        fitted = fit_pathfinder(
            model=self.model,
            num_paths=settings.paths,
            num_draws=settings.draws,
            num_draws_per_path=settings.draws,
            random_seed=seed,
            parallel=False,
            progressbar=False,
        )
        return fitted["posterior"], ()
