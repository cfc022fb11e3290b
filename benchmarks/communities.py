"""Coverage of beta_0 on presence matrices simulated as whole communities:  python benchmarks/communities.py [N]

A species holds a site if a normal variable passes its threshold. Part of that variable is the site's quality, times
the species' loading. A pair's true log odds follows from the two thresholds and loadings, and the true beta_0 is its
mean over all pairs that could be drawn. Every matrix has new species and new sites, and is read as a file.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from harness.config.study import compose_study
from harness.runs.jobs import make_jobs
from harness.runs.replicate import Replicator

CASES = [(20, 60, 0.0, 0.0), (20, 60, 0.4, 0.6), (20, 200, 0.2, 0.7), (30, 30, 0.4, 0.6)]
"""Species, sites, and the range of the loadings."""


def draw_species(count: int, low: float, high: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return rng.normal(0.3, 0.4, (count, 1)), rng.uniform(low, high, (count, 1))


def chances(thresholds: np.ndarray, loadings: np.ndarray, quality: np.ndarray) -> np.ndarray:
    return ndtr((loadings * quality - thresholds) / np.sqrt(1 - loadings**2))


def true_beta(low: float, high: float) -> float:
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    held = chances(*draw_species(200_000, low, high, np.random.default_rng(0)), nodes)
    a, b = held[::2], held[1::2]
    both, neither, first, second = (cell @ weights for cell in (a * b, (1 - a) * (1 - b), a * (1 - b), (1 - a) * b))
    return float(np.log(both * neither / (first * second)).mean())


def covered(case: tuple[int, int, float, float], replicates: int, folder: Path) -> dict[str, np.ndarray]:
    """Whether each matrix's 89% interval holds the truth, by method."""
    (species, sites, low, high), path, rows = case, folder / "matrix.csv", []
    truth = true_beta(low, high)
    settings = {"data.path": str(path), "data.layout": "presence", "data.rows": "species"}
    for replicate in range(replicates):
        rng = np.random.default_rng([1, replicate])
        held = rng.random((species, sites)) < chances(*draw_species(species, low, high, rng), rng.normal(size=sites))
        names = pd.Index([f"bird {i}" for i in range(species)], name="species")
        pd.DataFrame(held.astype(int), names, [f"plot {j}" for j in range(sites)]).to_csv(path)
        if not replicate:
            points = [compose_study(settings | {"model.species_effect": on}).points[0] for on in (False, True)]
        plain, full = (Replicator(job) for job in make_jobs(points))
        draws = full.fit(replicate, full.model.real).draws
        methods = {
            "independent pairs": plain.fit(replicate, plain.model.real).draws,
            "species effects": draws,
            "and shared sites": full.model.fitter.derive(draws, full.model.real, rng),
        }
        rows.append({name: 0.055 < (own["beta_0"] < truth).mean() < 0.945 for name, own in methods.items()})
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def main(replicates: int) -> None:
    print(
        "| species | sites | loadings | independent pairs | species effects | and shared sites |\n" + "|---" * 6 + "|"
    )
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            shares = " | ".join(f"{hits.mean():.0%}" for hits in covered(case, replicates, Path(folder)).values())
        print(f"| {case[0]} | {case[1]} | {case[2]:g} to {case[3]:g} | {shares} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(int(sys.argv[1]) if sys.argv[1:] else 200)
