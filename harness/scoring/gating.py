"""The gate's checks, and the two-stage decision that bounds its false alarms."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import bdtrc, stdtr

from harness.scoring.calibration import reading
from harness.scoring.measures import ROOT_MEANS, SCORE_OF
from harness.scoring.uniformity import rank_p_value

GATED_MEASURES = ("bias", "rmse", "coverage_89", "width_89")
_RETEST_CHANCE = 0.2  # at most this share of sound runs need any retest
_FIRST, _DOUBTED, _OTHERWISE = 0.5, 0.45, 0.05
"""How a check's false alarms are shared: at the first stage, at its own retest, and at a retest for another check."""
_WILD = 100

Moments = tuple[float, float, int]
"""The mean, sd and count of a score."""


@dataclass(frozen=True)
class Check:
    cell: str
    quantity: str
    measure: str
    p_value: float
    detail: str
    shares_baseline: bool = False
    passed: bool = True
    retested: bool = False

    @property
    def key(self) -> tuple[str, str, str]:
        return self.cell, self.quantity, self.measure


def moments(scores: pd.DataFrame) -> dict[str, Moments]:
    """What a baseline keeps of one quantity."""
    columns = {name: scores[SCORE_OF[name]].to_numpy() for name in GATED_MEASURES}
    known = {name: values[np.isfinite(values)] for name, values in columns.items()}
    return {name: (v.mean(), v.std(ddof=1), len(v)) for name, v in known.items() if len(v) > 1}


def _against_baseline(cell: str, quantity: str, name: str, now: Moments | None, baseline: Moments) -> Check:
    """A two-sample t test that gives both samples the larger sd.

    Squared errors are skewed, so a sample that misses their tail has a low mean and a low sd
    together. Welch's test then raises too many alarms this far out; the larger sd does not.
    """
    if now is None:
        return Check(cell, quantity, name, 0.0, "in the baseline, but no longer measured", True)
    change = now[0] - baseline[0]
    error = max(now[1], baseline[1]) * np.sqrt(1 / now[2] + 1 / baseline[2])
    error = np.hypot(error, 1e-5 * abs(baseline[0])) + 1e-300  # the baseline file is rounded
    p_value = 2 * stdtr(min(now[2], baseline[2]) - 1, -abs(change) / error)
    before, after = np.sqrt([baseline[0], now[0]]) if name in ROOT_MEANS else (baseline[0], now[0])
    detail = f"{before:.4g} -> {after:.4g} ({after - before:+.2g}, {abs(change) / error:.1f} standard errors)"
    return Check(cell, quantity, name, float(p_value), detail, True)


def _wild_fits(cell: str, quantity: str, scores: pd.DataFrame, mean_squared_error: float) -> Check:
    """A few enormous errors swell the sd as much as the mean, so no t test sees them. Count them.

    By Markov's inequality, errors of any distribution exceed `_WILD` times their RMSE at a rate of at most
    1 / `_WILD`². A fit whose own posterior is wide enough is spared, in case the baseline missed a long tail.
    """
    usual = np.fmax(scores["variance"].to_numpy(), mean_squared_error)
    count = int(((scores["squared_error"] > _WILD**2 * usual) & (scores["variance"] != 0)).sum())
    detail = f"{count} of {len(scores)} missed by over {_WILD} times the baseline's RMSE and their own sd"
    return Check(cell, quantity, "wild fits", float(bdtrc(count - 1, len(scores), _WILD**-2)), detail, True)


def recovery_checks(cell: str, quantity: str, scores: pd.DataFrame | None, baseline: dict[str, Moments]) -> list[Check]:
    now = {} if scores is None else moments(scores)
    checks = [_against_baseline(cell, quantity, name, now.get(name), before) for name, before in baseline.items()]
    if scores is not None and "rmse" in baseline:
        checks.append(_wild_fits(cell, quantity, scores, baseline["rmse"][0]))
    return checks


def enough_finished(finished: int, total: int, max_failed: float) -> bool:
    """Half must finish, and 90% unless `max_failed` could account for the rest by chance."""
    by_chance = bdtrc(total - finished - 1, total, max_failed) > 1e-6
    return finished >= 0.9 * total or (finished >= 0.5 * total and bool(by_chance))


def calibration_check(cell: str, quantity: str, ranks: np.ndarray) -> Check:
    p_value = rank_p_value(ranks)
    return Check(cell, quantity, "calibration", p_value, reading(ranks) if p_value < 0.01 else "ranks look uniform")


def rate_check(cell: str, name: str, count: int, total: int, limit: float) -> Check:
    p_value = float(bdtrc(count - 1, total, limit))
    return Check(cell, "fits", name, p_value, f"{count} of {total} ({count / total:.1%}; the limit is {limit:.1%})")


def decide(
    first: list[Check], retest: Callable[[list[str]], list[Check]], false_alarm_rate: float, cells: int
) -> list[Check]:
    """Settle every check, calling `retest` for fresh, larger samples of the cells in doubt.

    The rate is split evenly over the gate's `cells`, over a cell's checks, and over two stages. A
    retest that is independent of the first stage is reached so rarely that it can afford a looser
    threshold (Gandy & Scott 2020). One against the same baseline is not independent, and cannot.
    A retest may also show a fault in a check that was not in doubt.
    """
    sizes = Counter(check.cell for check in first)
    share = {cell: 1 / (cells * size) for cell, size in sizes.items()}
    settled, doubtful = {}, []
    for check in first:
        settled[check.key] = replace(check, passed=check.p_value > _FIRST * false_alarm_rate * share[check.cell])
        if settled[check.key].passed and check.p_value <= _RETEST_CHANCE * share[check.cell]:
            doubtful.append(check)
    if doubtful:
        second = {check.key: check for check in retest(list(dict.fromkeys(check.cell for check in doubtful)))}
        for key, again in second.items():
            if key in settled and again.p_value <= _OTHERWISE * false_alarm_rate * share[again.cell]:
                settled[key] = replace(again, passed=False, retested=True)
        for check in doubtful:
            again = second.get(check.key, replace(check, p_value=0.0, detail="the retest did not measure it"))
            threshold = (
                _DOUBTED * false_alarm_rate * (share[check.cell] if check.shares_baseline else 1 / _RETEST_CHANCE)
            )
            settled[check.key] = replace(again, passed=again.p_value > threshold, retested=True)
    return list(settled.values())
