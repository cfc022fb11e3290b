"""How often the shipped gate catches each planted fault:  python benchmarks/gate_power.py [SEEDS] [WORD]"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness.gate.plan import plan_gate
from harness.gate.run import carry_out
from harness.gate.verdict import Verdict

HERE = Path(__file__).parent
FAULTS = {
    "reseeded for each pair": ("route_small", "model.family", "../docs/examples/reseeded.py:Reseeded"),
    "reseeded, with SciPy's sampler": ("route_recovery", "model.family", "faults.py:ReseededScipy"),
    "odds for log odds": ("route_small", "model.family", "faults.py:OddsForLogOdds"),
    "m2 for N - m1": ("route_small", "model.family", "faults.py:M2ForTheRest"),
    "prior sd 1 for 3": ("route_small", "model.family", "faults.py:TightPrior"),
    "half the data ignored": ("route_small", "model.family", "faults.py:HalfTheData"),
    "returns the prior": ("route_small", "model.family", "faults.py:ReturnsThePrior"),
    "missing Jacobian": ("pair_effect_small", "model.family", "faults.py:NoJacobian"),
    "detection and occurrence swapped": ("known_small", "model.family", "faults.py:Swapped"),
    "richness without the data": ("augmented_small", "model.family", "faults.py:RichnessWithoutData"),
    "10% too narrow": ("route", "engine.sampler", "faults.py:Narrow"),
    "shifted by 0.1 sd": ("route", "engine.sampler", "faults.py:Shifted"),
}


def gate_with(fault: str, seed: int) -> Verdict:
    """The cell concerned, under the thresholds that it has in the whole gate."""
    check, key, reference = FAULTS[fault]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"only": check, key: str(HERE / reference), "seed": seed, "output": folder}
        return carry_out(plan_gate(settings), report=False)


def main(seeds: int, word: str) -> None:
    """Runs the faults whose names hold `word`."""
    print("| fault | cell | caught | most often by |\n|---|---|---|---|")
    for fault, (check, _, _) in FAULTS.items():
        if word not in fault:
            continue
        verdicts = [gate_with(fault, seed) for seed in range(seeds)]
        worst = Counter(verdict.table["quantity"][0] for verdict in verdicts if not verdict.passed)
        print(
            f"| {fault} | `{check}` | {worst.total()}/{seeds} | `{max(worst, key=worst.get, default='')}` |", flush=True
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20, "".join(sys.argv[2:3]))
