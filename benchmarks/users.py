"""CPU per replicate on users' models, ours against the peer's:  python benchmarks/users.py [DATASETS] [MODEL ...]

Both sides fit the same datasets, drawn from the prior, and each figure is the geometric mean over them. Ours is the
whole replicate: simulate, fit and score. For a continuous model, the peer is nutpie, compiled once, with its default
warm-up and two chains of 1,000 draws. For a discrete one it is `pm.sample`, likewise. The peer's figure is sampling
alone, scaled to a bulk ESS of 400 for its worst continuous parameter. Neither side includes compiling once.
"""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import user_models
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from harness.config.study import compose_study
from harness.families.own.pymc.template import Template
from harness.fitters.pymc.graphs import set_data
from harness.runs.jobs import make_jobs
from harness.runs.replicate import Replicator


class Cost(NamedTuple):
    seconds: float
    flagged: bool


def study_of(name: str) -> Replicator:
    settings = {"model.function": f"{user_models.__file__}:{name}", "mode": "sbc"}
    return Replicator(make_jobs(compose_study(settings).points)[0])


def ours(study: Replicator, datasets: int) -> Iterator[Cost]:
    study.run(datasets)
    for replicate in range(datasets):
        started = time.process_time()
        record = study.run(replicate)
        yield Cost(time.process_time() - started, bool(record.flags))


def peer(study: Replicator, datasets: int) -> Iterator[Cost]:
    """Flagged by our own thresholds for R-hat and divergences."""
    template = Template(study.job.inputs.code["function"])
    model = template.build(study.simulate(0).dataset)
    compiled = None if model.discrete_value_vars else nutpie.compile_pymc_model(model)
    for replicate in (0, *range(datasets)):  # the first pass pays what is paid once
        arrays = template.arrays(study.simulate(replicate).dataset)
        options = {"draws": 1000, "chains": 2, "cores": 1}
        started = time.process_time()
        if compiled:
            trace = nutpie.sample(compiled.with_data(**arrays), seed=replicate + 1, progress_bar=False, **options)
        else:
            set_data(model, arrays)
            counts = {"animals": arrays["y_observed_values"].max(axis=1) + 1} if "animals" in model else {}
            present = {"present": np.ones(60, int)} if "present" in model else {}
            options |= {"initvals": counts | present, "quiet": True, "compute_convergence_checks": False}
            trace = pm.sample(model=model, random_seed=replicate, **options)
        seconds = time.process_time() - started
        names = [variable.name for variable in model.free_RVs if variable.dtype.startswith("float")]
        ess = min(float(value.min()) for value in az.ess(trace, var_names=names).data_vars.values())
        r_hat = max(float(value.max()) for value in az.rhat(trace, var_names=names).data_vars.values())
        yield Cost(seconds * 400 / ess, r_hat > 1.05 or float(trace["sample_stats"]["diverging"].mean()) > 0.001)


def main(datasets: int, names: list[str]) -> None:
    print("| model | peer | harness | ratio | peer flagged | harness flagged |\n|---|---|---|---|---|---|")
    for name in names:
        study = study_of(name)
        theirs, own = np.array(list(peer(study, datasets))[1:]), np.array(list(ours(study, datasets)))
        slow, fast = gmean(theirs[:, 0]), gmean(own[:, 0])
        flagged = f"{theirs[:, 1].sum():.0f} | {own[:, 1].sum():.0f}"
        print(
            f"| `{name}` | {1000 * slow:,.0f} ms | {1000 * fast:.0f} ms | {slow / fast:.1f}× | {flagged} |", flush=True
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    every = [model.__name__ for model in (*user_models.TUNED, *user_models.UNTUNED, *user_models.DISCRETE)]
    with threadpool_limits(1):
        main(int(sys.argv[1]) if sys.argv[1:] else 10, sys.argv[2:] or every)
