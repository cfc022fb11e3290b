"""How often the shipped gate catches each planted fault:  python benchmarks/gate_power.py [SEEDS] [WORD]"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness.gate.plan import plan_gate
from harness.gate.run import carry_out
from harness.gate.verdict import Verdict

_HERE = Path(__file__).parent


def _planted(role: str, name: str) -> dict[str, object]:
    return {f"model.{role}": f"{_HERE / 'faults.py'}:{name}"}


FAULTS = {
    "reseeded for each pair": (
        "route",
        {"model.simulator": f"{_HERE.parent}/docs/examples/reseeded.py:simulate"},
    ),
    "reseeded, with SciPy's sampler": ("route_recovery", _planted("simulator", "reseeded_scipy")),
    "odds for log odds": ("route_small", _planted("simulator", "odds_for_log_odds")),
    "m2 for N - m1": ("route_small", _planted("fitter", "m2_for_the_rest")),
    "prior sd 1 for 3": ("route_small", _planted("prior", "intended_prior") | {"priors.beta.sigma": 1}),
    "half the data ignored": ("route_small", _planted("fitter", "half_the_data")),
    "returns the prior": ("route_small", _planted("fitter", "returns_the_prior")),
    # Without the Jacobian of its log, a Gamma(2, 2) prior is divided by the sd, which makes it Gamma(1, 2).
    "missing Jacobian": (
        "pair_effect_small",
        _planted("prior", "intended_prior_with_pair_effect") | {"priors.sigma_pair.alpha": 1},
    ),
    "detection and occurrence swapped": ("known_small", _planted("simulator", "swapped")),
    "richness without the data": ("augmented_small", _planted("fitter", "richness_without_data")),
    "swapped covariates": ("single_covariates", _planted("fitter", "swapped_covariates")),
    "misaligned visits": ("single_covariates", _planted("fitter", "misaligned_visits")),
    "swapped covariates, in a community": ("known_covariates", _planted("fitter", "swapped_covariates")),
    "misaligned visits, in a community": ("known_covariates", _planted("fitter", "misaligned_visits")),
    "10% too narrow": ("route", _planted("fitter", "narrow")),
    "shifted by 0.1 sd": ("route", _planted("fitter", "shifted")),
}


def gate_with(fault: str, seed: int) -> Verdict:
    """The cell concerned, under the thresholds that it has in the whole gate."""
    check, planted = FAULTS[fault]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"only": check, **planted, "seed": seed, "output": folder}
        return carry_out(plan_gate(settings), report=False)


def main(seeds: int, word: str) -> None:
    """Runs the faults whose names hold `word`."""
    print("| fault | cell | caught | most often by |\n|---|---|---|---|")
    for fault, (check, _) in FAULTS.items():
        if word not in fault:
            continue
        verdicts = [gate_with(fault, seed) for seed in range(seeds)]
        worst = Counter(verdict.table["quantity"][0] for verdict in verdicts if not verdict.passed)
        print(
            f"| {fault} | `{check}` | {worst.total()}/{seeds} | `{max(worst, key=worst.get, default='')}` |", flush=True
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20, "".join(sys.argv[2:3]))
