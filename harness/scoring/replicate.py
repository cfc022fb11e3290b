"""Score one replicate. Nothing here depends on how it was simulated, fitted or stored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from harness.core.records import Arrays, Quantity, Values
from harness.scoring import scores


@dataclass(frozen=True)
class Rubric:
    """How the replicates of one cell are scored."""

    calibrates: bool
    """Calibration gives a row to each of a vector's first elements; recovery, one to the whole vector."""
    elements: int
    """How many elements those are."""
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    fixed: frozenset[str] = frozenset()
    """Those whose truth is fixed. Their first elements get rows in recovery too, since opposite errors cancel."""
    prior_variances: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """Of each element, with its standard error."""

    @property
    def limit(self) -> int | None:
        return self.elements if self.calibrates else None


def _require_numbers(name: str, draws: np.ndarray, truth: np.ndarray, rubric: Rubric) -> None:
    """A fit that cannot be scored must count as failed. Infinity can be ranked, but not averaged."""
    for part, values in (("truth", truth), ("posterior", draws)):
        if np.isnan(values).any() or (np.isinf(values).any() and not rubric.calibrates):
            raise ValueError(f"the {part} of {name} holds NaN or infinity")


def _rows(name: str, shape: tuple[int, ...], table: np.ndarray, rubric: Rubric) -> Iterator[tuple[str, np.ndarray]]:
    """A quantity's named rows, without the scores that do not apply to it."""
    quantity = rubric.quantities.get(name, Quantity())
    if name in rubric.prior_variances:
        prior, error = (part[: len(table)] for part in rubric.prior_variances[name])
        left = table["variance"] / prior
        table["contraction"], table["contraction_error"] = 1 - left, left * error / prior
    on_boundary = not (shape and name not in rubric.fixed) and not set(table["truth"]).isdisjoint(quantity.support)
    if on_boundary and not quantity.discrete:
        table[["covered_50", "covered_89", "covered_95"]] = np.nan
    if quantity.support[0] >= 0 or name == "log_likelihood":
        table[["excludes_zero", "excludes_zero_95", "wrong_sign"]] = np.nan
    if len(table) and not (shape and rubric.calibrates):
        yield name, scores.pool(table) if shape else table
    if shape and (rubric.calibrates or name in rubric.fixed):
        for index, place in zip(range(min(len(table), rubric.elements)), np.ndindex(shape), strict=False):
            yield f"{name}[{','.join(map(str, place))}]", table[index : index + 1]


def score_draws(
    draws: Arrays, truth: Values, ess: Mapping[str, float], rubric: Rubric, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """A row of scores by name, for the quantities that have a truth. All have the same number of draws."""
    known = {name: value for name, value in draws.items() if name in truth and value.size}
    if not known:
        return {}
    truths = [np.ravel(truth[name])[: rubric.limit].astype(float) for name in known]
    # In posterior_sbc, a vector goes on past the simulated rows to the real ones.
    blocks = [value.reshape(len(value), -1).T[: len(true)] for value, true in zip(known.values(), truths, strict=True)]
    stacked = np.concatenate(blocks), np.concatenate(truths)
    table = scores.score(*stacked)
    if not np.isfinite(table["error"].sum()):
        for name, block, true in zip(known, blocks, truths, strict=True):
            _require_numbers(name, block, true, rubric)
    if rubric.calibrates or len(table) <= len(known):
        table["rank"] = scores.ranks(*stacked, rng)
    rows, start = dict[str, np.ndarray](), 0
    for (name, value), block in zip(known.items(), blocks, strict=True):
        own, start = table[start : start + len(block)], start + len(block)
        own["ess"] = ess.get(name, np.nan)
        rows.update(_rows(name, value.shape[1:], own, rubric))
    return rows
