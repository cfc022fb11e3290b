"""Score one replicate. Nothing here depends on how it was simulated, fitted or stored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from harness.core.records import Arrays, Estimate, Posterior, Quantity, Values, size_of
from harness.scoring import scores

_UNBOUNDED = Quantity()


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
    parameters: frozenset[str] = frozenset()
    """A fit fails if one of these is not a number. Any other quantity is derived, and only goes unscored."""
    prior_variances: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """Of each element, with its standard error as a share of it."""

    @property
    def limit(self) -> int | None:
        return self.elements if self.calibrates else None


def _is_scorable(name: str, draws: np.ndarray, truth: np.ndarray, rubric: Rubric) -> bool:
    """Infinity can be ranked, but not averaged."""
    for part, values in (("truth", truth), ("posterior", draws)):
        if np.isnan(values).any() or (np.isinf(values).any() and not rubric.calibrates):
            if name in rubric.parameters:
                raise ValueError(f"the {part} of {name} holds NaN or infinity")
            return False
    return True


def _rows(name: str, shape: tuple[int, ...], table: np.ndarray, rubric: Rubric) -> Iterator[tuple[str, np.ndarray]]:
    """A quantity's named rows, without the scores that do not apply to it."""
    quantity = rubric.quantities.get(name, _UNBOUNDED)
    if name in rubric.prior_variances:
        prior, error = rubric.prior_variances[name]
        left = table["variance"] / prior[: len(table)]
        table["contraction"], table["contraction_error"] = 1 - left, left * error[: len(table)]
    on_boundary = not (shape and name not in rubric.fixed) and not set(table["truth"].tolist()).isdisjoint(
        quantity.support
    )
    if on_boundary and not quantity.discrete:
        table[["covered_50", "covered_89", "covered_95"]] = np.nan
    if quantity.support[0] >= 0 or name == "log_likelihood":
        table[["excludes_zero", "excludes_zero_95", "wrong_sign"]] = np.nan
    if len(table) and not (shape and rubric.calibrates):
        yield name, scores.pool(table) if shape else table
    if shape and (rubric.calibrates or name in rubric.fixed):
        for index, place in zip(range(min(len(table), rubric.elements)), np.ndindex(shape), strict=False):
            yield f"{name}[{','.join(map(str, place))}]", table[index : index + 1]


def effective_draws(name: str, count: int, posterior: Posterior) -> float:
    """The ESS of `count` evenly spaced draws of a quantity. One that is derived has that of the worst parameter."""
    total = size_of(posterior.draws)
    ess = posterior.ess.get(name) or min(posterior.ess.values(), default=total)
    return 1 / (1 / min(max(ess, 1), total) + 1 / count - 1 / total)


def score_draws(
    draws: Arrays, truth: Values, posterior: Posterior, rubric: Rubric, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """A row of scores by name, for the quantities that have a truth. All have the same number of draws."""
    known = {name: value for name, value in draws.items() if name in truth and value.size}
    if not known:
        return {}
    truths, limit = [], rubric.limit
    for name, value in known.items():
        true = np.asarray(truth[name], dtype=float)
        scored = (min(len(true), limit or len(true)),) if true.ndim else ()
        if value.ndim != true.ndim + 1 or value.shape[2:] != true.shape[1:] or value.shape[1:2] < scored:
            raise ValueError(f"the draws of {name} have shape {value.shape}, but should have (draws, *{true.shape})")
        truths.append(true.ravel()[:limit])
    # In posterior_sbc, a vector goes on past the simulated rows to the real ones.
    blocks = [value.reshape(len(value), -1).T[: len(true)] for value, true in zip(known.values(), truths, strict=True)]
    stacked = np.concatenate(blocks) if len(blocks) > 1 else blocks[0], np.concatenate(truths)
    ess = [effective_draws(name, len(value), posterior) for name, value in known.items()]
    table = scores.score(*stacked, np.array(ess).repeat(list(map(len, blocks))))
    all_finite = np.isfinite(table["error"].sum())
    if rubric.calibrates or len(table) <= len(known):
        table["rank"] = scores.ranks(*stacked, rng)
    rows, start = dict[str, np.ndarray](), 0
    for (name, value), block, true in zip(known.items(), blocks, truths, strict=True):
        own, start = table[start : start + len(block)], start + len(block)
        own["ess"] = posterior.ess.get(name, np.nan)
        for element in () if all_finite else np.flatnonzero(~np.isfinite(own["error"])):
            if not _is_scorable(name, block[element], true[element], rubric):
                own[element] = np.nan
        rows.update(_rows(name, value.shape[1:], own, rubric))
    return rows


def score_estimates(estimates: Mapping[str, Estimate], truth: Values, rubric: Rubric) -> dict[str, np.ndarray]:
    """As `score_draws`, without ranks. A standard error says nothing of a prior, so there is no contraction."""
    rows, rubric = dict[str, np.ndarray](), replace(rubric, calibrates=False, prior_variances={})
    for name in [name for name in estimates if name in truth]:
        (value, se, ends), true = estimates[name], np.asarray(truth[name], dtype=float)
        if value.shape != true.shape:
            raise ValueError(f"the estimate of {name} has shape {value.shape}, but its truth has {true.shape}")
        table = scores.score_summaries(value.ravel(), se.ravel() ** 2, ends.reshape(len(ends), -1), true.ravel())
        if not _is_scorable(name, value, true, rubric):
            table[:] = np.nan
        rows.update(_rows(name, value.shape, table, rubric))
    return rows
