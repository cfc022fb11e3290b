"""Whether a study shows calibration, a fault, or too little to tell."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from harness.scoring.calibration import replicates_needed

MOST_FAILED = 0.02


@dataclass(frozen=True)
class Calibration:
    verdict: Literal["passed", "failed", "inconclusive"]
    doubt: str = ""
    """Why it is inconclusive, and what would settle it."""


def judge(cells: pd.DataFrame, tests: pd.DataFrame, level: float) -> Calibration:
    """`cells` are those that calibrate. `tests` has their ranked quantities, with `rank_p_adjusted` and with
    `kindest_p`, which is what that would be if the failed fits had had the ranks that suit uniformity best."""
    if (tests["kindest_p"] <= level).any():
        return Calibration("failed")
    tried = cells["n"] + cells["n_failed"]
    lossy = cells[(cells["n_failed"] > (MOST_FAILED * tried).clip(lower=1)) | (cells["n"] == 0)]
    lost = f"{cells['n_failed'].sum():,} of {tried.sum():,} fits failed"
    mend = "To settle it, mend what makes them fail, or leave such datasets out by a rule on the data (model.keep)."
    if (tests["rank_p_adjusted"] <= level).any():
        return Calibration("inconclusive", f"the ranks are not uniform, but {lost}, which could be the cause. {mend}")
    if lossy["n_failed"].any():
        return Calibration("inconclusive", f"{lost}, which is enough to hide a fault. {mend}")
    if len(lossy):
        return Calibration("inconclusive", "some cells have no fits yet. To settle it, run the study to its end.")
    if tests.empty:
        return Calibration("inconclusive", "no quantity could be ranked. That needs draws of one whose truth varies.")
    fewest, needed = int(tests.groupby("cell")["n"].max().min()), replicates_needed(level / len(tests))
    if fewest < needed:
        return Calibration(
            "inconclusive",
            f"{fewest} replicates are too few to catch even a gross fault, such as intervals of half the right width. "
            f"To settle it, run at least replicates={needed}; 1,000 would catch a subtle fault.",
        )
    return Calibration("passed")
