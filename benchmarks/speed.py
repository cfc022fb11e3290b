"""CPU per replicate, ours against the peer's, in one run:  python benchmarks/speed.py [CASE ...]

Ours is a whole study's CPU, in the main process and its worker: simulate, fit, score and store. The
peer's is sampling alone, scaled to 400 effective draws of its worst top-level parameter. Neither
includes compiling or imports, except simuk, which compiles for every replicate as part of its job.
"""

import logging
import sys
import tempfile
import time
import warnings
from pathlib import Path

import arviz as az
import nutpie
import peers
import psutil
from threadpoolctl import threadpool_limits

from harness.config.study import compose_study
from harness.loading import locate
from harness.runs.jobs import make_jobs
from harness.runs.replicate import Replicator
from harness.runs.study import run_study

SCHOOLS = f"{Path(__file__).parents[1] / 'docs/examples/schools.py'}:schools"
SAME_RUN = {"engine": "nuts", "engine.draws": 500, "engine.tune": 500, "engine.retries": 0, "engine.target_accept": 0.8}
"""The very run that simuk makes."""
REPLICATES = {"syntopy_route": 5000, "syntopy_stop": 500, "occupancy_known": 200, "occupancy_augmented": 200}
PEER_DRAWS = {"syntopy_route": 2000, "syntopy_stop": 1000, "occupancy_known": 2000, "occupancy_augmented": 1000}

REPLICATES |= {"syntopy_species": 100, "syntopy_occupancy": 200}
PEER_DRAWS |= {"syntopy_species": 2000, "syntopy_occupancy": 2000}
SPECIES = {"design.num_species": 50, "model.pair_effect": True, "truth.sigma_species": 0.4, "truth.sigma_pair": 0.5}
EFFECTS = ("effect", "species_effect", "psi", "p")


def settings_of(name: str) -> dict:
    return SPECIES if name == "syntopy_species" else {"model": name}


def cpu_seconds() -> float:
    """With that of all children, whether running or finished."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def ours(settings: dict, replicates: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for count in (5, 5 + replicates):  # the first pass compiles
            study = compose_study(settings | {"replicates": count, "n_jobs": 1})
            started = cpu_seconds()
            run_study(study, make_jobs(study.points), Path(folder))
        return (cpu_seconds() - started) / replicates


def plain_pymc(name: str) -> float:
    """On the first dataset of our own study."""
    dataset = Replicator(make_jobs(compose_study(settings_of(name)).points)[0]).simulate(0).dataset
    if name == "syntopy_route":
        model = peers.syntopy(dataset["routes"], dataset["design"], row_effects=False)
    elif name == "syntopy_species":
        model = peers.syntopy(dataset["routes"], dataset["design"], row_effects=True, species=dataset["species"])
    elif name == "syntopy_occupancy":
        model = peers.syntopy_occupancy(dataset["cells"][:, 0], dataset["detections"], 3, dataset["design"])
    elif name == "syntopy_stop":
        model = peers.syntopy(dataset["stops"], dataset["design"][dataset["stop_pair"]], row_effects=True)
    else:
        model = peers.occupancy(dataset["counts"], 11, 250 if name == "occupancy_augmented" else None)
    compiled = nutpie.compile_pymc_model(model)
    compiled.initial_point_func(0)
    if name == "syntopy_route":  # the only run short enough for one-off costs to matter
        nutpie.sample(compiled, draws=10, tune=10, chains=1, progress_bar=False)
    started = time.process_time()
    trace = nutpie.sample(compiled, draws=PEER_DRAWS[name], chains=2, cores=1, seed=1, progress_bar=False)
    seconds = time.process_time() - started
    ess = az.ess(trace, var_names=[variable.name for variable in model.free_RVs if variable.name not in EFFECTS])
    return seconds * 400 / min(float(value.min()) for value in ess.data_vars.values())


def simuk_on_schools() -> float:
    import simuk

    options = {"draws": 500, "tune": 500, "chains": 2, "cores": 1, "nuts_sampler": "nutpie"}
    for count in (1, 10):  # the first pass fills the compiler's cache
        started = cpu_seconds()
        simuk.SBC(
            locate(SCHOOLS, "")(), num_simulations=count, sample_kwargs=options, progress_bar=False
        ).run_simulations()
    return (cpu_seconds() - started) / count


def main(cases: list[str]) -> None:
    print("| model | peer | harness | ratio |\n|---|---|---|---|")
    for case in cases:
        if case == "schools":
            settings = {"model.function": SCHOOLS, "mode": "sbc"} | SAME_RUN
            theirs, own = simuk_on_schools(), ours(settings, 300)
        else:
            theirs, own = plain_pymc(case), ours(settings_of(case), REPLICATES[case])
        print(f"| `{case}` | {theirs:.3g} s | {1000 * own:.3g} ms | {theirs / own:,.0f}× |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with threadpool_limits(1):
        main(sys.argv[1:] or [*REPLICATES, "schools"])
