"""`syntopy_occupancy` in PyMC, for the engines and priors that its own chains do not serve."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from harness.families.syntopy.fisher import LOG_ODDS_LIMIT


def _four_states(a: Any, b: Any, log_odds: Any) -> list[Any]:
    """As `likelihood.four_states`, in a graph that has a gradient, at log odds of 0 too."""
    swap = log_odds > 0
    b = pt.switch(swap, 1 - b, b)
    odds, gap = pt.exp(pt.maximum(pt.switch(swap, -log_odds, log_odds), -LOG_ODDS_LIMIT)), 1 - a - b
    root = pt.sqrt(gap**2 + odds * (2 * (a * (1 - a) + b * (1 - b)) + odds * (a - b) ** 2))
    u, v, size = (pt.switch(gap > 0, *sides) for sides in ((a, 1 - b), (b, 1 - a), (gap, -gap)))
    least = 2 * odds * u * v / (size + odds * (u + v) + root)
    states = [least + (size - gap) / 2, u - least, v - least, least + (size + gap) / 2]
    return [pt.switch(swap, states[place ^ 1], states[place]) for place in range(4)]


def pair_log_likelihood(psi: Any, p: Any, log_odds: Any, groups: Any, hits: Any, misses: Any) -> Any:
    both, first, second, neither = _four_states(psi[0], psi[1], log_odds)
    miss_first, miss_second = (pt.exp(groups[:, species] * pt.log1p(-p[species])) for species in range(2))
    first = first + both * miss_second
    cells = both, first, second + both * miss_first, neither + first * miss_first + second * miss_second
    sites = sum(groups[:, 2 + place] * pt.log(cell) for place, cell in enumerate(cells))
    return pt.sum(sites, axis=0) + (hits * pt.log(p) + misses * pt.log1p(-p)).sum(axis=0)


def observe_visits(betas: Any, data: dict[str, Any], pairs: int) -> None:
    psi, p = (
        [
            pm.Beta(f"{name}_{species}", *(data["shapes"][row, side] for side in range(2)), shape=pairs)
            for species in "12"
        ]
        for row, name in enumerate(("psi", "p"))
    )
    observed = (data[name] for name in ("groups", "hits", "misses"))
    pm.Potential("visits", pair_log_likelihood(psi, pt.stack(p), data["design"] @ betas, *observed).sum())
