"""A paragraph that says what a study did, for a paper or a proposal."""

from collections.abc import Iterator
from typing import Any

from harness.config.overrides import flatten, show, within
from harness.config.study import Study
from harness.core.schema import Cell

_MOST_VALUES = 8


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def _values(values: list[Any]) -> str:
    said = list(dict.fromkeys(f"{value:g}" if isinstance(value, float) else str(show(value))[:60] for value in values))
    return ", ".join(said) if len(said) <= _MOST_VALUES else f"{len(said)} values, from {said[0]} to {said[-1]}"


def _in_use(cells: list[Cell], section: str) -> str:
    """A section's keys that some cell uses, each with its values."""
    used: dict[str, list[Any]] = {}
    for cell in cells:
        idle = cell.idle_keys()
        for key, value in flatten(cell.model_dump(include={section})).items():
            if value is not None and not any(within(key, prefix) for prefix in idle):
                used.setdefault(key.removeprefix(f"{section}."), []).append(value)
    return "; ".join(f"{key} = {_values(values)}" for key, values in used.items())


def _sentences(study: Study) -> Iterator[str]:
    cells, sources = [p.cell for p in study.points], [p.source or p.cell for p in study.points]
    yield f"We simulated {_values([cell.replicates for cell in cells])} datasets"
    swept = [f"{axis} ({_values([point.labels[axis] for point in study.points])})" for axis in study.axes]
    yield f" for each of {len(cells)} settings of {_listed(swept)}. " if len(cells) > 1 else ". "
    yield f"We fitted {_listed(list(dict.fromkeys(cell.describe() for cell in cells)))}. "
    if any(point.source for point in study.points):
        yield f"The datasets came from {_listed(list(dict.fromkeys(cell.describe() for cell in sources)))}. "
    if any(cell.mode == "sbc" for cell in sources):
        yield "For calibration, the true parameters of each dataset were drawn from the prior. "
    if pilots := [cell.data.path or "the model's own data" for cell in sources if cell.uses_pilot]:
        yield f"The design was that of {_values(pilots)}, whose posterior gave any true values not listed here. "
    for own, section, opening in (
        (sources, "design", "design was"),
        (sources, "truth", "true values were"),
        (cells, "priors", "priors were"),
    ):
        if settings := _in_use(own, section):
            yield f"The {opening}: {settings}. "
    if any(cell.calibrates for cell in cells):
        yield (
            "We ranked each truth among the posterior draws (Talts et al. 2018; Modrák et al. 2023), and tested the "
            "ranks for uniformity with the gamma statistic (Säilynoja, Bürkner & Vehtari 2022), at a family-wise "
            f"level of {study.run.level:g}. "
        )
    yield "Performance measures and their Monte Carlo errors follow Morris, White & Crowther (2019)."


def methods(study: Study) -> str:
    return "".join(_sentences(study))
