"""How often the predictive check sees uneven detection:  python benchmarks/detection_check.py [SURVEYS]

Surveys have 30 species, 80 sites and 5 visits, at the default truths, with a normal effect on logit p for each
species and site.
"""

import sys
import warnings
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from harness.config.study import compose_study
from harness.core.records import Inputs
from harness.runs.jobs import make_jobs
from harness.runs.replicate import Replicator
from harness.runs.single import predictive_check

SETTINGS = {"model": "occupancy_known", "design.sites": 80, "design.visits": 5, "truth.richness": 30}


def fires(sd: float, index: int, replicator: Replicator) -> bool:
    dataset, truth, _ = replicator.simulate(index)
    rng, shape = np.random.default_rng([index, 1]), dataset["counts"].shape
    p = expit(logit(truth["p"])[:, None] + sd * rng.standard_normal(shape))
    dataset["counts"] = rng.binomial(dataset["visits"] * (rng.random(shape) < truth["psi"][:, None]), p)
    check = predictive_check(replace(replicator.job, inputs=Inputs(dataset)), replicator.fit(index, dataset).draws)
    return bool(check.set_index("statistic")["misfit"]["detection_dispersion"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    surveys, replicator = (
        int(sys.argv[1]) if len(sys.argv) > 1 else 200,
        Replicator(*make_jobs(compose_study(SETTINGS).points)),
    )
    with threadpool_limits(1):
        for sd in (1.3, 0.0):
            print(f"sd {sd}: {sum(fires(sd, index, replicator) for index in range(surveys))} of {surveys}", flush=True)
