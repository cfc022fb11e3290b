"""What a user's fitter returns, as a record: draws, or the estimates of a classical method."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from harness.core.records import Estimate, Posterior
from harness.scoring.scores import LEVELS

FEWEST_DRAWS = 20
_ENDS = [f"{side}_{level}" for side in ("lower", "upper") for level in LEVELS]
_SHARES = np.array([0.5 + sign * level / 200 for sign in (-1, 1) for level in LEVELS])


def _estimate(name: str, given: Any) -> Estimate:
    given = given if isinstance(given, Mapping) else {"estimate": given}
    if "estimate" not in given or not given.keys() <= {"estimate", "se", "df", *_ENDS}:
        raise ValueError(
            f"{name} should have an estimate, and may have se, df, {', '.join(_ENDS)}; it has {', '.join(given)}"
        )
    value = np.asarray(given["estimate"], dtype=float)
    se = np.broadcast_to(given.get("se", np.nan), value.shape).astype(float)
    reaches = [stdtrit(given["df"], share) if "df" in given else ndtri(share) for share in _SHARES]
    ends = [
        np.broadcast_to(given.get(end, value + reach * se), value.shape)
        for end, reach in zip(_ENDS, reaches, strict=True)
    ]
    return Estimate(value, se, np.array(ends, dtype=float))


def as_posterior(fitted: Any) -> Posterior:
    if isinstance(fitted, Posterior):
        return fitted
    if not isinstance(fitted, Mapping) or not fitted:
        raise ValueError(f"model.fitter should return a dict of draws or of estimates, not {fitted!r:.40}")
    points = {name for name, value in fitted.items() if isinstance(value, Mapping) or np.ndim(value) == 0}
    draws = {name: np.asarray(value) for name, value in fitted.items() if name not in points}
    counts = {len(value) for value in draws.values()}
    if len(counts) > 1 or min(counts, default=FEWEST_DRAWS) < FEWEST_DRAWS:
        raise ValueError(
            f"model.fitter should return one number of draws, {FEWEST_DRAWS} or more, on the first axis, but gave "
            f"{sorted(counts)}; write an estimate of a vector as {{'estimate': values}}"
        )
    estimates = {name: _estimate(name, value) for name, value in fitted.items() if name in points}
    return Posterior(draws, "function" if draws else "estimator", estimates=estimates)
