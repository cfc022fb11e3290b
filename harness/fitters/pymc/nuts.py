"""NUTS on the model's recorded gradient, from the modes that a survey finds."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from harness.core.records import Arrays, Posterior
from harness.fitters.chains import sample_chains
from harness.fitters.pymc import discrete
from harness.fitters.pymc.density import Density
from harness.fitters.pymc.fallbacks import RangeTooShort, or_else
from harness.fitters.pymc.far_counts import reach_needed
from harness.fitters.pymc.graphs import set_data
from harness.fitters.pymc.kernels import load_chains, load_survey
from harness.fitters.pymc.modes import Survey, survey
from harness.fitters.pymc.plain_pymc import PlainPymc
from harness.fitters.pymc.target import MAX_OVERFLOW, Target
from harness.fitters.pymc.walkers import Walkers
from harness.fitters.settings import ChainSettings

_FIRST_REACH = 24


class Nuts(PlainPymc):
    """Falls back on `pm.sample` for a model that has no gradient, or that cannot be recorded."""

    _has_walked = False
    _has_far_mass = False
    """Whether, for the present data, a count has mass beyond a valley, which no Metropolis step would cross."""

    @cached_property
    def _summed(self) -> Density | None:
        if self.model.discrete_value_vars:
            load_survey(self.compiling)
            with or_else("the discrete parameters are sampled, since the graph cannot be batched"):
                density = Density(self.model, self.compiling, summed=True)
                return density if density.gradient else None
        return None

    def _fit_summed(self, settings: ChainSettings, rng: np.random.Generator) -> Posterior | None:
        """With the discrete parameters summed out, over ever longer ranges of any counts."""
        density = self._summed
        if density is None or density.sums is None:
            return None
        plain, start = Target.of(density), density.starts.initial()[None, : density.dimension]
        counts, longer = density.sums.counts(*plain.limits), _FIRST_REACH
        is_cut = counts.is_cut.any()
        while table := counts.table(np.arange(longer), 0.75 * longer, discrete.MAX_NUMBERS):
            target, reach, longer = replace(plain, table=table), longer, longer * 3 // 2
            if is_cut and not target.overflow(start)[0] < 1e-8:
                continue
            result = target.gradient.flat(start)[0]
            if np.isfinite(result[0]) and not np.isfinite(result).all():
                break
            found = survey(target, rng, self.one_mode)
            if is_cut and target.overflow(found.start[None])[0] > MAX_OVERFLOW:
                continue
            with suppress(RangeTooShort):
                posterior = self._fit(found, settings, rng)
                if not is_cut or (longer := reach_needed(found, counts, reach, rng)) == reach:
                    return posterior
                self._has_far_mass = True
        return None

    def _fit(self, found: Survey, settings: ChainSettings, rng: np.random.Generator) -> Posterior:
        if not found.target.density.gradient:
            raise NotImplementedError("the model has no gradient")
        if not self._has_walked:
            load_chains(self.compiling)
            self._has_walked = True
        walkers = Walkers(found, settings.chains, rng, self.hints.redraw)
        posterior = sample_chains(walkers.run, self.parameters, settings, rng, minor=self.hints.minor)
        posterior = replace(posterior, diagnostics=posterior.diagnostics | {"evaluations": walkers.gradients})
        return self.judged(posterior, found, rng)

    def _fit_whole(self, data: Arrays, settings: ChainSettings, rng: np.random.Generator) -> Posterior:
        with or_else("pm.sample takes over from NUTS"):
            if self.can_survey:
                return self._fit(survey(Target.of(self.density), rng, self.one_mode), settings, rng)
        return super().sample(data, settings, rng)

    def sample(self, data: Arrays, settings: ChainSettings, rng: np.random.Generator) -> Posterior:
        set_data(self.model, data)
        self._has_far_mass = False
        with or_else("the discrete parameters are sampled, since summing them out failed"):
            if posterior := self._fit_summed(settings, rng):
                return posterior
        posterior = self._fit_whole(data, settings, rng)
        return replace(posterior, flags=(*posterior.flags, "modes")) if self._has_far_mass else posterior
