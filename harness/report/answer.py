"""The answer to a study's question: how its headline measure changes along each swept axis."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from harness.report.numbers import clear_at, number
from harness.report.results import Results
from harness.scoring.measures import is_share

MOST_SUBJECTS = 3
_MOST_SERIES = 3
_MOST_LINES = {1: 4, 2: 3}  # of each curve, by the number of curves
_MOST_LISTED = 4
_FEWEST_FOR_POWER = 50  # replicates; with fewer, luck would decide where 80% is reached
_WORDS = {
    "rmse": "the typical error (RMSE) of {}",
    "bias": "the bias of {}",
    "width_89": "the width of the 89% interval of {}",
    "power": "the power to tell {} from zero",
    "power_95": "the power to tell {} from zero with a 95% interval",
    **{f"coverage_{level}": f"the coverage of the {level}% interval of {{}}" for level in (50, 89, 95)},
}


@dataclass(frozen=True)
class Curve:
    """One measure of one subject, in every cell."""

    subject: str
    measure: str
    rows: pd.DataFrame
    """The summary's rows for the subject's quantities."""
    cells: pd.DataFrame
    """A row per cell: the swept keys, and the measure's mean over those quantities as `value`, with its `error`."""

    @property
    def words(self) -> str:
        if self.measure.startswith("power") and (self.rows["truth"] == 0).all():
            level = 95 if self.measure == "power_95" else 89
            return f"the false-positive rate of the {level}% interval of {self.subject}"
        return _WORDS.get(self.measure, f"the {self.measure} of {{}}").format(self.subject)

    def show(self, value: float) -> str:
        return f"{value:.0%}" if is_share(self.measure) else number(float(f"{value:.2g}"))


def matches(names: pd.Series, patterns: list[str]) -> pd.Series:
    """Only `*` is a wildcard, since names hold brackets."""
    safe = [pattern.replace("[", "[[]") for pattern in patterns]
    return names.isin([name for name in names.unique() if any(fnmatchcase(name, pattern) for pattern in safe)])


def headline_curves(results: Results) -> list[Curve]:
    headline = results.about.headline
    rows = results.summary[results.recovers(results.summary) & (results.summary["n"] > 1)]
    chosen = rows[matches(rows["quantity"], headline.quantities or [])]
    called = headline.called if len(chosen) else None
    if chosen.empty:  # the scalars that every cell has come first
        chosen = rows[~matches(rows["quantity"], results.about.nuisance)] if len(rows) else rows
        chosen = chosen.assign(
            rarity=-chosen.groupby("quantity")["cell"].transform("size"), long=chosen["elements"] > 1
        )
        chosen = chosen.sort_values(["rarity", "long"], kind="stable")
    subjects = {called: chosen} if called else dict(iter(chosen.groupby("quantity", sort=False)))
    curves = []
    for subject, own in list(subjects.items())[:MOST_SUBJECTS]:
        for measure in headline.measure or ["rmse"]:
            # The quantities share their datasets, so the mean of their errors is the most that their mean's can be.
            means = own.dropna(subset=measure).groupby("cell")[[measure, f"{measure}_mcse"]].mean()
            cells = results.cells[["cell", *results.varying]].join(means.set_axis(["value", "error"], axis=1), "cell")
            if len(means):
                curves.append(Curve(str(subject), measure, own, cells.dropna(subset="value")))
    return curves


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and bool(values.notna().all())


def main_axis(results: Results) -> str:
    """The one that the study names, or else the numeric one with the most values."""
    if results.about.headline.axis in results.varying:
        return str(results.about.headline.axis)
    numeric = [axis for axis in results.varying if is_numeric(results.cells[axis])]
    return max(numeric or results.varying or ["cell"], key=lambda axis: results.cells[axis].nunique())


def place(results: Results, axis: str, value: Any) -> str:
    """A value of an axis, in words."""
    if unit := results.about.units.get(axis):
        return f"{number(value)} {unit}"
    if pd.isna(value):
        return f"the default {axis}"
    is_name = isinstance(value, str) and (axis in ("model", "engine", "model.fitter") or "." not in axis)
    return value.rpartition(":")[2] if is_name else f"{axis}={number(value)}"


def _at(results: Results, axis: str, value: Any) -> str:
    return f"{'at' if is_numeric(results.cells[axis]) else 'with'} {place(results, axis, value)}"


def _change(results: Results, curve: Curve, axis: str, line: pd.DataFrame) -> str:
    """How the measure changes over cells that differ in this axis alone."""
    numeric = is_numeric(line[axis])
    line = line.sort_values(axis) if numeric else line
    values, errors = line["value"].to_numpy(), line["error"].to_numpy()
    steps = line[axis].tolist()
    said = [f"{curve.show(value)} {_at(results, axis, step)}" for value, step in zip(values, steps, strict=True)]
    bar = clear_at(len(line) * (len(line) - 1) // 2, results.about.level)
    above = values[:, None] - values > bar * np.hypot(errors[:, None], errors)
    if not above.any():
        span = " to ".join(dict.fromkeys(curve.show(value) for value in (values.min(), values.max())))
        return f"is about {span}, and does not clearly change with {results.about.units.get(axis, axis)}"
    if numeric and (not np.triu(above).any() or not np.tril(above).any()):
        # A key can be long, so it is named once.
        later = [text.replace(f" at {axis}=", " at ") for text in said]
        parts = [said[0], *([f"through {later[len(said) // 2]}"] if len(said) > 2 else []), f"to {later[-1]}"]
        verb = "goes" if values.min() < 0 else "falls" if values[0] > values[-1] else "rises"
        return f"{verb} from {', '.join(parts)}"
    if len(said) <= _MOST_LISTED:
        return f"is {', '.join(said[:-1])} and {said[-1]}"
    return f"ranges from {said[values.argmin()]} to {said[values.argmax()]}"


def _lines(results: Results, cells: pd.DataFrame, axis: str, most: int) -> list[tuple[str, pd.DataFrame]]:
    """The cells along an axis, for each setting of the others; or only for a middling one, if there are many."""
    others = [other for other in results.varying if other != axis]
    if not others:
        return [("", cells)] if len(cells) > 1 else []
    lines = {key: line for key, line in cells.groupby(others, sort=False, dropna=False) if len(line) > 1}
    if len(lines) > most:
        steps = [cells[other].drop_duplicates() for other in others]
        middle = tuple(s.sort_values().iloc[len(s) // 2] if is_numeric(s) else s.iloc[0] for s in steps)
        lines = dict([next((item for item in lines.items() if item[0] == middle), next(iter(lines.items())))])
    return [
        (" and ".join(_at(results, *pair) for pair in zip(others, key, strict=True)), line)
        for key, line in lines.items()
    ]


def _sentence(setting: str, text: str) -> str:
    if not setting:
        return f"{text[0].upper()}{text[1:]}."
    return f"{setting[0].upper()}{setting[1:]}, {text}."


def _power(results: Results, curve: Curve) -> Iterator[str]:
    """The size from which every true effect among the headline quantities is told from zero 80% of the time."""
    axis, rows = main_axis(results), curve.rows
    effects = rows[rows["power"].notna() & rows["truth"].notna() & (rows["truth"] != 0)]
    effects = effects[effects["n"] >= _FEWEST_FOR_POWER]
    if effects.empty or axis not in results.about.units or curve.measure not in ("rmse", "width_89", "power"):
        return
    cells = curve.cells.join(effects.groupby("cell")["power"].min(), "cell").dropna(subset="power")
    whose = re.sub("^an? ", "every ", curve.subject)
    reached: dict[str, list[str]] = {}
    for setting, line in _lines(results, cells, axis, _MOST_SERIES):
        line = line.sort_values(axis)
        enough = line[axis][(line["power"] >= 0.8)[::-1].cummin()[::-1]].tolist()
        last = place(results, axis, line[axis].tolist()[-1])
        text = f"reaches 80% by {place(results, axis, enough[0])}" if enough else f"is still under 80% at {last}"
        reached.setdefault(text, []).append(setting)
    if reached:
        parts = (
            [f"{text} {' or '.join(settings)}" for text, settings in reached.items()] if len(reached) > 1 else reached
        )
        only = next(iter(reached.values())) if len(reached) == 1 else []
        yield _sentence(
            only[0] if len(only) == 1 else "", f"the power to tell {whose} from zero {', and '.join(parts)}"
        )


def answer(results: Results) -> str:
    curves, sentences = headline_curves(results), []
    main = main_axis(results)
    for index, curve in enumerate(curves):
        lines = [(main, *line) for line in _lines(results, curve.cells, main, _MOST_LINES.get(len(curves), 1))]
        # A few lines show the other axes too. One line does not, so each of those gets a sentence of its own.
        for axis in results.varying if len(lines) <= 1 and index == 0 else ():
            lines += [(axis, *line) for line in _lines(results, curve.cells, axis, 1) if axis != main]
        for position, (axis, setting, line) in enumerate(lines):
            sentences.append(
                _sentence(setting, f"{'it' if position else curve.words} {_change(results, curve, axis, line)}")
            )
        if not lines:
            value, error = curve.cells[["value", "error"]].iloc[0]
            setting = f"with {results.name_of(curve.cells['cell'].iloc[0])}" if results.varying else ""
            reach = f"{200 * error:.1f} points" if is_share(curve.measure) else number(float(f"{2 * error:.1g}"))
            sentences.append(_sentence(setting, f"{curve.words} is {curve.show(value)}, give or take {reach}"))
    return " ".join([*sentences, *(_power(results, curves[0]) if curves else ())])
