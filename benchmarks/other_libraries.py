"""CPU per replicate of eight schools through NumPyro and Stan, against peers:  python benchmarks/other_libraries.py

Every side runs two chains of 500 warm-up and 500 kept draws. Ours is a whole study, without its compiling.
simuk compiles for every replicate, as part of its job. Bare cmdstanpy is its `sample` call alone, on our datasets.
"""

import logging
import shutil
import tempfile
import time
import warnings
from pathlib import Path

import cmdstanpy
import simuk
from numpyro.infer import NUTS
from speed import SAME_RUN, cpu_seconds, ours

from harness.config.study import compose_study
from harness.loading import locate
from harness.runs.jobs import make_jobs
from harness.runs.replicate import Replicator

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
NUMPYRO = {"model.function": f"{EXAMPLES}/schools_numpyro.py:schools", "mode": "sbc"} | SAME_RUN
STAN = {
    f"model.{role}": f"{EXAMPLES}/schools_by_hand.py:{name}"
    for role, name in (("prior", "prior"), ("simulator", "simulate"))
}
STAN |= {"model.fitter": f"{EXAMPLES}/schools.stan", "mode": "sbc"} | SAME_RUN


def simuk_on_numpyro() -> float:
    model, errors = (locate(f"{EXAMPLES}/schools_numpyro.py:{name}", "") for name in ("schools", "ERRORS"))
    options = {"num_warmup": 500, "num_samples": 500, "num_chains": 2, "progress_bar": False}
    for count in (1, 5):  # the first pass fills JAX's caches
        started = time.process_time()
        data = {"errors": errors, "y": 0.0 * errors}
        simuk.SBC(
            NUTS(model), num_simulations=count, sample_kwargs=options, data_dir=data, progress_bar=False
        ).run_simulations()
    return (time.process_time() - started) / count


def bare_cmdstanpy(count: int, folder: Path) -> float:
    replicator = Replicator(*make_jobs(compose_study(STAN).points))
    model = cmdstanpy.CmdStanModel(stan_file=shutil.copy(EXAMPLES / "schools.stan", folder))
    datasets = [replicator.simulate(index).dataset for index in range(count)]
    started = cpu_seconds()
    for data in datasets:
        model.sample(data, chains=2, parallel_chains=1, iter_warmup=500, iter_sampling=500, show_progress=False)
    return (cpu_seconds() - started) / count


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print("| door | peer | harness | our share of the peer's cost |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, theirs, own in (
            ("NumPyro, against simuk", simuk_on_numpyro(), ours(NUMPYRO, 200)),
            ("Stan, against bare cmdstanpy", bare_cmdstanpy(200, Path(folder)), ours(STAN, 200)),
        ):
            print(f"| {name} | {1000 * theirs:.0f} ms | {1000 * own:.1f} ms | {own / theirs:.3f} |")
