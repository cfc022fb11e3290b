"""The share of a long fit's draws that default 89% intervals hold:  python benchmarks/intervals.py [DATASETS]

Each dataset is drawn from the prior, fitted once to 4,000 effective draws, and ten times at the default.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from harness.config.study import compose_study
from harness.runs.jobs import make_jobs
from harness.runs.replicate import Replicator
from harness.scoring.replicate import effective_draws
from harness.scoring.scores import interval_ends

MODELS = ("syntopy_route", "syntopy_stop", "syntopy_joint", "occupancy_known", "occupancy_augmented")
REPEATS = 10


def shares_held(model: str, datasets: int) -> pd.DataFrame:
    """A row per dataset, and a column per parameter."""
    study = compose_study({"model": model, "mode": "sbc", "grid": {"engine.target_ess": [400, 4000]}})
    usual, long = map(Replicator, make_jobs(study.points))
    rows = []
    for index in range(datasets):
        dataset = usual.simulate(index).dataset
        reference = long.fit(index, dataset).draws
        fits = [usual.fit(datasets + REPEATS * index + repeat, dataset) for repeat in range(REPEATS)]
        rows.append(dict.fromkeys(usual.cell.domains(), 0.0))
        for name in rows[-1]:
            for fit in fits:
                draws = np.sort(fit.draws[name])
                _, low, _, _, high, _ = interval_ends(draws[None], effective_draws(name, len(draws), fit))
                rows[-1][name] += np.mean((low <= reference[name]) & (reference[name] <= high)) / REPEATS
    return pd.DataFrame(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| model | held | its parameters |\n|---|---|---|")
    with threadpool_limits(1):
        for model in sys.argv[2:] or MODELS:
            held = 100 * shares_held(model, int(sys.argv[1]) if len(sys.argv) > 1 else 100)
            overall, each = held.mean(axis=1), held.mean()
            print(
                f"| `{model}` | {overall.mean():.2f}% ± {overall.sem():.2f} | {each.min():.2f}% to {each.max():.2f}% |"
            )
