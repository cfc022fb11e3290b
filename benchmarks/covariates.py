"""The models with covariates:  python benchmarks/covariates.py FOLDER [single] [community] [scaling]

FOLDER holds the Hubbard Brook survey. Ours is the CPU of whole replicates at that design, with truths from its
posterior; the peer's is that of sampling the same datasets, scaled to 400 effective draws of the worst top-level
parameter. Neither includes compiling.
"""

import logging
import sys
import time
import tracemalloc
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from harness.config.study import compose_study
from harness.runs.jobs import make_jobs
from harness.runs.replicate import Replicator
from harness.runs.study import with_pilots

PAIRED = 5
"""How many datasets both sides fit."""
FORMULAS = {"model.occurrence": "elevation + I(elevation**2)", "model.detection": "day + tod + I(day**2)"}


def replicator(settings: dict) -> Replicator:
    return Replicator(with_pilots(make_jobs(compose_study(FORMULAS | settings).points))[0])


def peer_model(dataset: dict, occurrence: np.ndarray, detection: np.ndarray) -> pm.Model:
    """As a PyMC user would write it: presence summed out, and non-centred species' effects."""
    species, site, split = len(dataset["counts"]), dataset["site"], len(occurrence)
    place = site, np.arange(len(site)) - np.searchsorted(site, site)
    made, terms = np.zeros((site[-1] + 1, place[1].max() + 1)), split + len(detection)
    seen, covariates = np.zeros((species, *made.shape)), np.zeros((len(detection), *made.shape))
    made[place], seen[:, *place], covariates[:, *place] = 1, dataset["history"], detection
    with pm.Model() as model:
        effects = pm.Normal("mu", 0, 2, shape=terms)[None]
        if species > 1:
            sd, rho = pm.Exponential("sd", 1, shape=terms), 2 * pm.Beta("rho", 2, 2) - 1
            z = pm.Normal("z", 0, 1, shape=(species, terms))
            effects += sd * pt.set_subtensor(z[:, split], rho * z[:, 0] + pt.sqrt(1 - rho**2) * z[:, split])
        logit_psi, logit_p = effects[:, :split] @ occurrence, pt.tensordot(effects[:, split:], covariates, 1)
        present = -pt.softplus(-logit_psi) + (made * (seen * logit_p - pt.softplus(logit_p))).sum(axis=2)
        either = pt.logaddexp(present, -pt.softplus(logit_psi))
        pm.Potential("sites", pt.switch(seen.any(axis=2), present, either).sum())
    return model


def peer_seconds(runner: Replicator, dataset: dict) -> float:
    model = peer_model(dataset, *runner.cell.regression(dataset).matrices(dataset))
    compiled = nutpie.compile_pymc_model(model)
    nutpie.sample(compiled, draws=5, tune=5, chains=1, progress_bar=False)
    started = time.process_time()
    trace = nutpie.sample(compiled, draws=1000, chains=2, cores=1, seed=1, progress_bar=False)
    seconds = time.process_time() - started
    ess = az.ess(trace, var_names=[variable.name for variable in model.free_RVs if variable.name != "z"])
    return seconds * 400 / min(float(value.min()) for value in ess.data_vars.values())


def our_seconds(runner: Replicator, count: int) -> list[float]:
    runner.run(0)
    times = []
    for replicate in range(count):
        started = time.process_time()
        runner.run(replicate)
        times.append(time.process_time() - started)
    return times


def against_the_peer(folder: Path, case: str) -> None:
    data = {"path": str(folder / "hbef2015_detections.csv"), "sites_path": "hbef2015_sites.csv", "visit_columns": "v*"}
    single = {"model": "occupancy_single", "data.species": "OVEN"}
    model = single if case == "single" else {"model": "occupancy_known"}
    runner = replicator(model | {"data": data, "engine.pilot_ess": 400})
    own = our_seconds(runner, 200 if case == "single" else 30)
    print(f"{case}: {np.mean(own):.3g} s a replicate on average, over {len(own)}", flush=True)
    theirs = []
    for replicate in range(PAIRED):
        theirs.append(peer_seconds(runner, runner.simulate(replicate).dataset))
        print(f"  dataset {replicate}: the peer {theirs[-1]:.3g} s, ours {own[replicate]:.3g} s", flush=True)
    peer, ours = gmean(theirs), gmean(own[:PAIRED])
    print(f"{case}: geometric means of {peer:.3g} s and {ours:.3g} s, {peer / ours:.0f}×", flush=True)


def scaling() -> None:
    truth = {"mu_occurrence": 0, "sd_occurrence": 1, "mu_detection": -0.5}
    for species, sites in ((12, 100), (12, 1000), (120, 100)):
        design = {"sites": sites, "visits": 3}
        runner = replicator({"model": "occupancy_known", "design": design, "truth": truth | {"richness": species}})
        seconds = np.mean(our_seconds(runner, 10))
        tracemalloc.start()
        runner.run(0)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{species} species at {sites} sites: {seconds:.3g} s a replicate, {peak:.0f} MB at the peak", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with threadpool_limits(1):
        for case in sys.argv[2:] or ("single", "community", "scaling"):
            scaling() if case == "scaling" else against_the_peer(Path(sys.argv[1]), case)
