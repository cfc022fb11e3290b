"""One fit in this process: a user's data, a pilot, or a replayed replicate."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from harness.core.protocols import Model
from harness.core.records import Advice, Arrays, Inputs, Misfit, Posterior, Values, size_of, take
from harness.errors import RunError
from harness.loading import script_imports
from harness.parts import assemble
from harness.runs.jobs import Job
from harness.runs.replicate import CHECK, DERIVE, PILOT, Replicator, stream
from harness.scoring.scores import thinned

_CHECK_DRAWS = 400
_CHECK_LEVEL = 0.01
_MOST_EFFECTS = 20_000_000  # draws × rows


@dataclass(frozen=True)
class SingleFit:
    model: Model
    dataset: Arrays
    posterior: Posterior
    draws: Arrays
    """Every quantity, at the same draws."""
    advice: list[Advice]
    truth: Values
    pointwise: Arrays = field(default_factory=dict)


@contextlib.contextmanager
def as_in_a_worker(job: Job) -> Iterator[None]:
    """One thread, the user's imports, and nothing from libraries but errors."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"), script_imports(job.folders):
            yield
    finally:
        logging.disable(before)


def fit_dataset(replicator: Replicator, dataset: Arrays, replicate: int, truth: Values) -> SingleFit:
    model, fitter = replicator.model, replicator.model.fitter
    rng = stream(replicator.cell.seed, replicate, DERIVE)
    posterior = replicator.fit(replicate, dataset)
    quantities = fitter.derive(posterior.draws, dataset, rng)
    if not posterior.draws:
        return SingleFit(model, dataset, posterior, {}, [], truth)
    first = take(posterior.draws, slice(2))
    rows = sum(value[0].size for value in fitter.effects(first, dataset, rng, None).values())
    count = max(_MOST_EFFECTS // max(rows, 1), 400) // posterior.chains * posterior.chains
    kept = thinned(size_of(quantities), count)
    draws = take(quantities, kept) | fitter.effects(take(posterior.draws, kept), dataset, rng, None)
    pointwise = {} if truth else fitter.pointwise(take(posterior.draws, kept) | draws, dataset)
    return SingleFit(model, dataset, posterior, draws, model.advice(quantities, dataset), truth, pointwise)


def misfits_of(check: pd.DataFrame) -> tuple[Misfit, ...]:
    rows = [row for row in check.to_dict("records") if row["misfit"]]
    return tuple(Misfit(row["statistic"], row["observed"], row["expected"], row["remedy"]) for row in rows)


def fit_pilot(job: Job) -> Inputs:
    """Adds draws for truths, and where the model fails to reproduce the pilot. A rival fitter has no part in it."""
    settings = job.cell.model.model_copy(update={"fitter": None})
    with as_in_a_worker(job):
        model = assemble(
            job.cell.model_copy(update={"engine": job.cell.engine.for_pilot(), "model": settings}), job.inputs
        )
        assert model.real is not None
        posterior = model.fitter.fit(model.real, stream(job.cell.seed, 0, PILOT))
        if posterior.flags:
            raise RunError(f"the fit to the real data is flagged ({', '.join(posterior.flags)}), so cannot give truths")
        check = pd.DataFrame() if job.cell.calibrates else predictive_check(job, posterior.draws)
    return replace(job.inputs, pilot=posterior.draws, misfits=misfits_of(check))


def predictive_check(job: Job, draws: Arrays) -> pd.DataFrame:
    """The data's statistics against those of datasets simulated from the posterior, at the same design."""
    model, rng = assemble(job.cell.as_observed(), job.inputs), stream(job.cell.seed, 0, CHECK)
    if not draws or not model.check or not model.real:
        return pd.DataFrame()
    observed, replicated = [], []
    for index in np.arange(size_of(draws))[thinned(size_of(draws), _CHECK_DRAWS)]:
        parameters: Values = {**take(draws, index)}
        observed.append(model.check.statistics(model.real, parameters))
        try:
            replicated.append(model.check.statistics(model.simulator.simulate(parameters, rng)[0], parameters))
        except NotImplementedError:  # a distribution with a logp alone, or a simulator of another design
            return pd.DataFrame()
    real, simulated = pd.DataFrame(observed), pd.DataFrame(replicated)
    above, below = (simulated >= real).mean(), (simulated <= real).mean()
    check = pd.DataFrame(
        {
            "observed": real.mean(),
            "expected": simulated.mean(),
            "q5.5": simulated.quantile(0.055),
            "q94.5": simulated.quantile(0.945),
            "p": (2 * np.minimum(above, below)).clip(upper=1),
        }
    )
    check["misfit"] = check["p"] < _CHECK_LEVEL
    check["remedy"] = np.where(
        check["misfit"] & (above < 0.5), [model.check.remedies.get(name, "") for name in real], ""
    )
    return check.rename_axis("statistic").reset_index()
