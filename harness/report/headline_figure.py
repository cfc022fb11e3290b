"""The figure that answers a study's question."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from harness.report.answer import Curve, is_numeric, main_axis, place
from harness.report.numbers import number
from harness.report.results import Results
from harness.scoring.measures import is_share
from harness.toolkit.style import BLUE, COLOURS, GREY, IDEALS, MARKERS, panels

_MOST_LINES = 6


def _label(results: Results, axis: str) -> str:
    return results.about.units.get(axis, axis)


def _steps(values: pd.Series) -> list[Any]:
    return sorted(values.unique().tolist()) if is_numeric(values) else list(dict.fromkeys(values.map(str)))


def _set_ticks(axis: Any, steps: list[Any], positions: Any) -> None:
    shown = slice(None, None, 1 + (len(steps) - 1) // 10)
    labels = [number(step).rpartition(":")[2][:22] for step in steps[shown]]
    slant = {"rotation": 30, "ha": "right"} if axis.axis_name == "x" and sum(map(len, labels)) > 40 else {}
    axis.set_ticks(list(positions)[shown], labels, **slant)
    axis.set_minor_locator(NullLocator())


def _positions(axes: Any, values: pd.Series) -> pd.Series:
    """Sizes that span a factor of four or more go on a log scale, and names are evenly spaced."""
    steps = _steps(values)
    if not is_numeric(values):
        _set_ticks(axes.xaxis, steps, range(len(steps)))
        axes.set_xlim(-0.5, len(steps) - 0.5)
        return values.map(str).map(steps.index)
    if 0 < 4 * steps[0] <= steps[-1] and len(steps) <= 10:
        axes.set_xscale("log")
        _set_ticks(axes.xaxis, steps, steps)
    return values


def _finish(axes: Any, curve: Curve, across: str) -> None:
    if curve.measure in IDEALS:
        axes.axhline(IDEALS[curve.measure], color=GREY, linestyle="--", linewidth=0.8)
    if is_share(curve.measure):
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    elif curve.measure in ("rmse", "width_89"):
        axes.set_ylim(bottom=0)
    axes.set(xlabel=across, title=_title(curve))


def _title(curve: Curve) -> str:
    return textwrap.fill(curve.words.removeprefix("the "), 48)


def _draw_lines(axes: Any, results: Results, curve: Curve, across: str, others: list[str]) -> None:
    cells = curve.cells.assign(x=_positions(axes, curve.cells[across])).sort_values("x", kind="stable")
    names = [", ".join(place(results, axis, row[axis]) for axis in others) for row in results.cells.to_dict("records")]
    order, joined = list(dict.fromkeys(names)), is_numeric(cells[across])
    for name, line in cells.groupby([names[cell] for cell in cells["cell"]], sort=False):
        index = order.index(name)
        x = line["x"] + (0 if joined else 0.4 * (index - (len(order) - 1) / 2) / len(order))
        style = {"color": COLOURS[index], "marker": MARKERS[index], "linestyle": "-" if joined else "none"}
        axes.errorbar(x, line["value"], 2 * line["error"], label=name, markersize=4, linewidth=1.2, **style)
    _finish(axes, curve, _label(results, across))


def _draw_heat_map(axes: Any, results: Results, curve: Curve, across: str, down: str) -> None:
    steps = {axis: _steps(curve.cells[axis]) for axis in (down, across)}
    places = [
        [steps[axis].index(v if is_numeric(curve.cells[axis]) else str(v)) for v in curve.cells[axis]] for axis in steps
    ]
    table = np.full((len(steps[down]), len(steps[across])), np.nan)
    table[*places] = curve.cells["value"]
    image = axes.imshow(table, cmap="cividis", aspect="auto", origin="lower")
    for (row, column), value in np.ndenumerate(table) if table.size <= 60 else ():
        colour = "white" if image.norm(value) < 0.55 else "black"
        axes.text(
            column,
            row,
            "" if np.isnan(value) else curve.show(value),
            ha="center",
            va="center",
            color=colour,
            fontsize=8,
        )
    if table.size > 60:
        axes.figure.colorbar(image)
    for axis, name in ((axes.xaxis, across), (axes.yaxis, down)):
        _set_ticks(axis, steps[name], range(len(steps[name])))
    axes.set(xlabel=_label(results, across), ylabel=_label(results, down), title=_title(curve))


def _draw_margin(axes: Any, results: Results, curve: Curve, axis: str) -> None:
    spread = curve.cells["value"].groupby(_positions(axes, curve.cells[axis])).agg(["min", "median", "max"])
    axes.vlines(spread.index, spread["min"], spread["max"], color=BLUE, alpha=0.3, linewidth=3)
    axes.plot(spread.index, spread["median"], "o", color=BLUE, markersize=4)
    _finish(axes, curve, _label(results, axis))


def headline_figures(results: Results, curves: list[Curve]) -> dict[str, tuple[str, Figure]]:
    """The first is the headline: a few lines, or else a heat map of two axes, or else a panel for each axis."""
    if not curves or not results.varying:
        return {}
    across, figures, curves = main_axis(results), {}, curves[:4]
    others = [axis for axis in results.varying if axis != across]
    count = len(results.cells[others].drop_duplicates()) if others else 1
    if count <= _MOST_LINES:
        figure, grid = panels(len(curves), 2, (5.2 if len(curves) == 1 else 4.2, 3.0))
        for axes, curve in zip(grid, curves, strict=True):
            _draw_lines(axes, results, curve, across, others)
        if others:
            figure.legend(
                *grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=min(count, 1 + len(grid))
            )
        figures["headline"] = (
            "Bars span two Monte Carlo errors each way. A dashed line marks the ideal or usual aim.",
            figure,
        )
    if len(others) == 1:
        figure, grid = panels(len(curves), 2, (5.2, min(1.4 + 0.4 * count, 4.2)))
        for axes, curve in zip(grid, curves, strict=True):
            _draw_heat_map(axes, results, curve, across, others[0])
        figures["heat_map"] = "The headline measure over both swept keys.", figure
    if not figures:
        figure, grid = panels(len(results.varying), 3, (3.6, 2.8))
        for axes, axis in zip(grid, results.varying, strict=True):
            _draw_margin(axes, results, curves[0], axis)
        figures["headline"] = "Along each swept key: the median over the other keys, with their whole range.", figure
    return figures
