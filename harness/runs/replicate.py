"""One replicate: draw a truth, simulate, fit and score."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harness.core.records import Arrays, Posterior, Values, size_of, take
from harness.parts import assemble
from harness.runs.jobs import Job
from harness.runs.records import Record
from harness.scoring.replicate import Rubric, score_draws, score_estimates
from harness.scoring.scores import RANK_DRAWS, prior_variance, thinned

MAX_DATASETS = 100_000
SIMULATE, FIT, DERIVE, PILOT, CHECK = range(5)


def stream(seed: int, replicate: int, purpose: int) -> np.random.Generator:
    """Each step of each replicate has a generator of its own, so none can disturb another."""
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(replicate, purpose))))


class Simulation(NamedTuple):
    dataset: Arrays
    truth: Values
    datasets_drawn: int


class Replicator:
    """Runs the replicates of one cell."""

    def __init__(self, job: Job) -> None:
        self.job, self.cell, self.model = job, job.cell, assemble(job.cell, job.inputs)
        self.simulator = (assemble(job.source.cell, job.source.inputs) if job.source else self.model).simulator

    def _truths(self, rng: np.random.Generator) -> Iterator[Values]:
        cell, pilot, batch = self.job.simulating.cell, self.job.simulating.inputs.pilot, 1
        fixed = {name: np.array(value) if isinstance(value, list) else value for name, value in cell.truth.items()}
        while True:
            if cell.mode == "sbc":
                drawn = self.simulator.prior(batch, rng)
                for index in range(batch):
                    yield {**take(drawn, index)}
                batch = min(8 * batch, 256)
            else:
                drawn = take(pilot, rng.integers(size_of(pilot))) if pilot else {}
                yield {**drawn, **({} if cell.calibrates else fixed)}

    def simulate(self, replicate: int) -> Simulation:
        rng, simulator = stream(self.cell.seed, replicate, SIMULATE), self.simulator
        for drawn, parameters in zip(range(1, MAX_DATASETS + 1), self._truths(rng), strict=False):
            dataset, truth = simulator.simulate(parameters, rng)
            if simulator.keeps(dataset):
                if self.cell.mode == "posterior_sbc" and simulator.join:
                    dataset = simulator.join(dataset)
                return Simulation(self.model.fitter.takes(dataset) if self.job.source else dataset, truth, drawn)
        raise ValueError(f"the rule for keeping datasets refused {MAX_DATASETS:,} in a row")

    def fit(self, replicate: int, dataset: Arrays) -> Posterior:
        return self.model.fitter.fit(dataset, stream(self.cell.seed, replicate, FIT))

    @cached_property
    def _rubric(self) -> Rubric:
        try:
            draws = self.model.simulator.prior(2000, stream(0, 0, CHECK))
        except NotImplementedError:  # an improper prior, which leaves contraction undefined
            draws = {}
        variances = {name: prior_variance(value.reshape(len(value), -1)) for name, value in draws.items()}
        variances = {name: pair for name, pair in variances.items() if pair[0].all()}
        fixed = frozenset(() if self.cell.calibrates else self.job.simulating.cell.truth)
        parameters = self.model.fitter.needs.union(draws, fixed)
        return Rubric(
            self.cell.calibrates, self.cell.ranked_elements, self.model.quantities, fixed, parameters, variances
        )

    def run(self, replicate: int) -> Record:
        dataset, truth, datasets_drawn = self.simulate(replicate)
        posterior, fitter, rubric = self.fit(replicate, dataset), self.model.fitter, self._rubric
        rng = stream(self.cell.seed, replicate, DERIVE)
        draws = dict(fitter.derive(posterior.draws, dataset, rng))
        count = RANK_DRAWS if rubric.calibrates else self.cell.engine.target_ess
        few = take(posterior.draws, thinned(size_of(posterior.draws), count))
        effects = fitter.effects(few, dataset, rng, rubric.limit)
        if rubric.calibrates and not self.job.source:  # another model's truth need not have a likelihood in this one
            # One batch, so that the truth and the draws share any quadrature error.
            known = [name for name in few if name in truth and np.shape(truth[name]) == few[name].shape[1:]]
            both = {name: np.concatenate([[truth[name]], few[name]]) for name in known}
            if (log_likelihood := fitter.log_likelihood(both, dataset)) is not None:
                for values in (truth, draws, effects):
                    if "log_likelihood" in values:  # the model has a quantity of that name
                        values["model.log_likelihood"] = values.pop("log_likelihood")  # type: ignore[assignment]
                truth["log_likelihood"], effects["log_likelihood"] = log_likelihood[0], log_likelihood[1:]
        scores = score_draws(draws, truth, posterior, rubric, rng)
        scores |= score_draws(effects, truth, posterior, rubric, rng)
        if posterior.estimates:
            scores |= score_estimates(posterior.estimates, truth, rubric)
        if not scores:
            raise ValueError(f"the fit gives nothing that has a truth; the truths are {', '.join(truth) or 'none'}")
        return Record(
            replicate,
            "ok",
            engine=posterior.engine,
            flags=posterior.flags,
            advice=tuple(self.model.advice(draws, dataset)),
            attempts=posterior.attempts,
            datasets_drawn=datasets_drawn,
            facts=self.simulator.facts(dataset, truth),
            scores=scores,
        )
