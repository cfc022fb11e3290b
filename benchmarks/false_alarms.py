"""The gate's false alarms on exact draws, with a new baseline each time:  python benchmarks/false_alarms.py [TRIALS]

The model is a normal mean under a standard normal prior, seen once with unit noise, so its posterior is exact.
"""

import sys

import numpy as np
import pandas as pd

from harness.scoring import gating, scores

REPLICATES, FACTOR = 100, 4


def exact_study(replicates: int, rng: np.random.Generator, fixed: float | None = None) -> pd.DataFrame:
    truth = rng.standard_normal(replicates) if fixed is None else np.full(replicates, fixed)
    observed = truth + rng.standard_normal(replicates)
    draws = observed[:, None] / 2 + np.sqrt(0.5) * rng.standard_normal((replicates, scores.RANK_DRAWS))
    table = scores.score(draws, truth)
    table["rank"] = scores.ranks(draws, truth, rng)
    return pd.DataFrame(table)


def gate_passes(rate: float, rng: np.random.Generator) -> bool:
    baseline = gating.moments(exact_study(FACTOR * REPLICATES, rng, fixed=0.5))

    def checks(cells: list[str], count: int = FACTOR * REPLICATES) -> list[gating.Check]:
        found = [gating.rate_check(cell, "flagged", rng.binomial(count, 0.02), count, 0.02) for cell in cells]
        if "sbc" in cells:
            found.append(gating.calibration_check("sbc", "mean", exact_study(count, rng)["rank"].to_numpy()))
        if "recovery" in cells:
            found += gating.recovery_checks("recovery", "mean", exact_study(count, rng, fixed=0.5), baseline)
        return found

    return all(check.passed for check in gating.decide(checks(["sbc", "recovery"], REPLICATES), checks, rate, 2))


if __name__ == "__main__":
    trials, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000, np.random.default_rng(0)
    alarms = sum(not gate_passes(0.001, rng) for _ in range(trials))
    print(f"{alarms} false alarms in {trials} gates: {alarms / trials:.3%}, against a bound of 0.1%")
