"""One fit in this process: a user's data, a pilot, or a replayed replicate."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from harness.core.protocols import Arrays, Family, Posterior, Values
from harness.errors import RunError
from harness.runs.jobs import Job
from harness.runs.replicate import CHECK, DERIVE, PILOT, Replicator, size_of, stream, take
from harness.scoring.scores import thinned

_CHECK_DRAWS = 400
_CHECK_LEVEL = 0.01
_MOST_EFFECTS = 20_000_000  # draws × rows


@dataclass(frozen=True)
class SingleFit:
    family: Family[Any]
    dataset: Arrays
    posterior: Posterior
    draws: Arrays
    """Every quantity, at the same draws."""
    advice: list[str]
    truth: Values


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """As in a worker: one thread, and no library warnings."""
    pymc_log = logging.getLogger("pymc")
    level = pymc_log.level
    pymc_log.setLevel(logging.CRITICAL)
    try:
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        pymc_log.setLevel(level)


def fit_dataset(replicator: Replicator, dataset: Arrays, replicate: int, truth: Values) -> SingleFit:
    family, rng = replicator.family, stream(replicator.cell.seed, replicate, DERIVE)
    posterior = replicator.fit_replicate(replicate, dataset)
    quantities = family.quantities(posterior.draws, dataset, rng)
    first = take(posterior.draws, slice(2))
    rows = sum(value[0].size for value in family.effects(first, dataset, rng, None).values())
    count = max(_MOST_EFFECTS // max(rows, 1), 400) // posterior.chains * posterior.chains
    kept = thinned(size_of(quantities), count)
    draws = take(quantities, kept) | family.effects(take(posterior.draws, kept), dataset, rng, None)
    return SingleFit(family, dataset, posterior, draws, family.advice(quantities, dataset), truth)


def fit_pilot(job: Job) -> dict[str, Any]:
    """The inputs that a pilot adds: draws for truths, and where the model fails to reproduce it."""
    with quietly():
        replicator = Replicator(job)
        assert replicator.family.real is not None
        settings = job.cell.engine.model_copy(update={"target_ess": job.cell.engine.pilot_ess, "draws": None})
        posterior = replicator.fit(replicator.family.real, settings, stream(job.cell.seed, 0, PILOT))
        if posterior.flags:
            raise RunError(f"the fit to the real data is flagged ({', '.join(posterior.flags)}), so cannot give truths")
        check = pd.DataFrame() if job.cell.calibrates else predictive_check(job, posterior.draws)
    return {"pilot": posterior.draws, "pilot_misfits": [row for row in check.to_dict("records") if row["misfit"]]}


def predictive_check(job: Job, draws: Arrays) -> pd.DataFrame:
    """The data's statistics against those of datasets simulated from the posterior, at the same design."""
    if "cannot_simulate" in job.inputs:
        return pd.DataFrame()
    family, rng = Replicator(replace(job, cell=job.cell.as_observed())).family, stream(job.cell.seed, 0, CHECK)
    assert family.real is not None
    observed, replicated = [], []
    for index in np.arange(size_of(draws))[thinned(size_of(draws), _CHECK_DRAWS)]:
        parameters = take(draws, index)
        observed.append(family.discrepancies(family.real, parameters))
        try:
            replicated.append(family.discrepancies(family.simulate(parameters, rng)[0], parameters))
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
    check["remedy"] = [family.remedy(name, above[name] < 0.5) if check["misfit"][name] else "" for name in real]
    return check.rename_axis("statistic").reset_index()
