"""The best number of visits for one species, by `plan` and by the Fisher information:  python benchmarks/best_visits.py

The total number of visits is fixed, as in MacKenzie & Royle (2005).
"""

import tempfile

import numpy as np
from scipy.special import logit

import harness

BUDGET = 3000


def large_sample_error(psi: float, p: float, visits: np.ndarray) -> np.ndarray:
    ever = 1 - (1 - p) ** visits
    return np.sqrt(psi * visits / BUDGET * (1 - psi + (1 - ever) / (ever - visits * p * (1 - p) ** (visits - 1))))


if __name__ == "__main__":
    visits = np.array([2, 3, 4, 5, 7, 9, 12])
    for psi, p in ((0.2, 0.7), (0.5, 0.4), (0.7, 0.2)):
        with tempfile.TemporaryDirectory() as folder:
            found = harness.plan(
                model="occupancy_single",
                truth={"occurrence": logit(psi), "detection": logit(p)},
                cost={"site": 0, "visit": 1, "budget": BUDGET},
                target={"quantity": "psi", "measure": "width_89", "visits": visits},
                replicates=200,
                n_jobs=1,
                output=folder,
            )
        theory = visits[large_sample_error(psi, p, visits).argmin()]
        equal = found.table.query("equal")["visits"].tolist()
        print(f"psi {psi}, p {p}: {theory} visits in theory; plan gives {found.visits}, of {equal}", flush=True)
