"""Figures of a recovery study."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, NullLocator

from harness.report.answer import main_axis, matches
from harness.report.numbers import number
from harness.report.results import Results
from harness.report.summary import by_quantity
from harness.runs.store import CellStore
from harness.toolkit.style import BLUE, COLOURS, GREY, IDEALS, MARKERS, RED, panels

_MOST_QUANTITIES = 6
_MOST_SERIES = 8
_MOST_CELLS = 60
_PLOTTED = 400


def _chosen_quantities(rows: pd.DataFrame) -> tuple[list[str], str]:
    """As many as fit across a page, and a note if that is not all: the first ones, and the worst covered."""
    names = list(dict.fromkeys(rows["quantity"]))
    if len(names) <= _MOST_QUANTITIES:
        return names, ""
    parameters = rows[rows["contraction"].notna()] if rows["contraction"].notna().any() else rows
    whole = rows["quantity"][(rows["truth"] >= 10) & (rows["truth"] % 1 == 0)]  # a count, such as richness
    miss = (parameters["coverage_89"] - 0.89).abs().fillna(0.05).groupby(parameters["quantity"], sort=False).max()
    ranked = list(dict.fromkeys([*whole, *miss.sort_values(ascending=False, kind="stable").index, *names]))
    note = f" Showing {_MOST_QUANTITIES} of {len(names)} quantities, the worst covered among them; the table has all."
    return [name for name in names if name in ranked[:_MOST_QUANTITIES]], note


def _draw_measure(
    axes: Any, rows: pd.DataFrame, name: str, across: str, series: dict[Any, int], ticks: list[Any]
) -> None:
    for label, own in rows.groupby("series", sort=False):
        index = series[label]
        x = own[across].map(ticks.index) + 0.3 * (index - (len(series) - 1) / 2) / len(series)
        style = {"color": COLOURS[index], "marker": MARKERS[index], "markersize": 3.5}
        line = "none" if isinstance(ticks[0], str) else "-"
        order = np.argsort(x.to_numpy())
        values, errors = own[name].to_numpy()[order], own[f"{name}_mcse"].to_numpy()[order]
        axes.errorbar(x.to_numpy()[order], values, 2 * errors, linestyle=line, linewidth=1, label=label, **style)
    if name in IDEALS:
        axes.axhline(IDEALS[name], color=GREY, linestyle="--", linewidth=0.8)
    if rows[name].isna().all():
        axes.text(0.5, 0.7, "not applicable", ha="center", color=GREY, transform=axes.transAxes)
    shown = range(0, len(ticks), 1 + len(ticks) // 9)
    labels = [number(ticks[i])[:24] for i in shown]
    slant = {"rotation": 35, "ha": "right"} if sum(map(len, labels)) > 18 else {}
    axes.set_xticks(shown, labels, fontsize=8, **slant)
    axes.set_xlim(-0.4, len(ticks) - 0.6)
    axes.yaxis.set_major_locator(MaxNLocator(4))


def _against_keys(results: Results, rows: pd.DataFrame, names: list[str], measures: list[str]) -> Any:
    across = main_axis(results)
    others = [axis for axis in results.varying if axis != across]
    rows = rows.assign(series=[", ".join(f"{axis}={row[axis]}" for axis in others) for _, row in rows.iterrows()])
    if not pd.api.types.is_numeric_dtype(rows[across]) or rows[across].isna().any():
        rows[across] = rows[across].map(str)
    series = {label: index for index, label in enumerate(dict.fromkeys(rows["series"]))}
    ticks = list(dict.fromkeys(rows[across].tolist()))
    ticks = ticks if isinstance(ticks[0], str) else sorted(ticks)
    height = (1.7 if len(measures) > 1 else 2.6) + 0.1 * len(series) / len(measures)
    figure, grid = panels(len(names) * len(measures), len(names), (2.0, height))
    for place, axes in enumerate(grid):
        measure, name = measures[place // len(names)], names[place % len(names)]
        _draw_measure(axes, rows[rows["quantity"] == name], measure, across, series, ticks)
        axes.set(title=name if place < len(names) else "", ylabel="" if place % len(names) else measure)
        if place < len(grid) - len(names):
            axes.xaxis.set_major_locator(NullLocator())
        else:
            axes.set_xlabel(across)
    if others:
        entries = {
            label: handle for axes in grid for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        columns = max(1, int(figure.get_figwidth() * 12 // (max(map(len, entries)) + 6)))
        figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns)
    return figure


def _estimates(axes: Any, scores: pd.DataFrame) -> None:
    if scores["truth"].min() == scores["truth"].max():
        axes.hist(scores["estimate"], 20, color=BLUE, histtype="stepfilled")
        axes.axvline(scores["truth"].iloc[0], color=RED)
        axes.set(xlabel="estimate", yticks=[])
    else:
        axes.plot(scores["truth"], scores["estimate"], ".", color=BLUE, markersize=3)
        axes.axline((scores["truth"].iloc[0],) * 2, slope=1, color=RED, linewidth=1)
        axes.set(xlabel="truth", ylabel="estimate")


def _zip(axes: Any, scores: pd.DataFrame) -> None:
    if scores["lower_89"].isna().all():
        axes.set_axis_off()
        return
    ordered = scores.iloc[np.argsort(scores["z_score"].abs().to_numpy())]
    low, high = ordered["lower_89"] - ordered["truth"], ordered["upper_89"] - ordered["truth"]
    colours = np.where((low <= 0) & (high >= 0), BLUE, RED)
    axes.hlines(np.linspace(0, 100, len(ordered)), low, high, colors=colours, linewidth=0.6)
    axes.axhline(89, color="black", linestyle="--", linewidth=0.8)
    axes.set(xlabel="interval - truth", yticks=[0, 89])


def _learning(axes: Any, scores: pd.DataFrame) -> None:
    if scores["contraction"].isna().all():
        axes.set_axis_off()
        return
    axes.plot(scores["contraction"], scores["z_score"], ".", color=BLUE, markersize=3)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel="contraction", ylabel="z-score", xlim=(min(0, scores["contraction"].min()), 1.05))


def replicate_figure(results: Results, rows: pd.DataFrame) -> Iterator[tuple[str, tuple[str, Any]]]:
    """Single replicates of the cell whose coverage is worst."""
    scalars = rows[rows["elements"] == 1]
    if scalars.empty:
        return
    cell = scalars["cell"].iloc[int(np.argmin(scalars["coverage_89"].fillna(1)))]
    names = _chosen_quantities(scalars[scalars["cell"] == cell])[0]
    scores = by_quantity(CellStore(results.folder, results.about.cells[cell].id).read(_PLOTTED))
    names = [name for name in names if name in scores]
    if not names:
        return
    figure, grid = panels(3 * len(names), len(names), (2.0, 1.9))
    for place, axes in enumerate(grid):
        name = names[place % len(names)]
        (_estimates, _zip, _learning)[place // len(names)](axes, scores[name])
        axes.set_title(name if place < len(names) else "")
        axes.locator_params(nbins=3)
    caption = (
        f"Single replicates of {results.name_of(cell)}, the cell with the lowest coverage. Top: estimates against the "
        "truth (orange). Middle: 89% intervals, worst at the top; those that miss are orange, and should start at the "
        "dashed line. Bottom: error in posterior sds against how much the data taught; near 1 and within ±2 is best."
    )
    yield "replicates", (caption, figure)


def recovery_figures(results: Results, rows: pd.DataFrame) -> Iterator[tuple[str, tuple[str, Any]]]:
    """Every measure of several quantities, while the cells are few enough to be told apart."""
    others = [axis for axis in results.varying if axis != main_axis(results)]
    if len(results.cells) > _MOST_CELLS or (others and len(results.cells[others].drop_duplicates()) > _MOST_SERIES):
        return
    main = rows[~matches(rows["quantity"], results.about.nuisance)]
    rows = main if len(main) else rows
    names, note = _chosen_quantities(rows)
    caption = "Coverage, bias, typical error and interval width, ± 2 Monte Carlo errors. Dashes mark the ideal."
    yield (
        "measures",
        (caption + note, _against_keys(results, rows, names, ["coverage_89", "bias", "rmse", "width_89"])),
    )
    signed = rows[rows["power"].notna() & (rows["elements"] == 1)]
    if results.varying and len(signed) and signed["power"].min() < 0.99:
        weakest = set(signed.groupby("quantity")["power"].min().nsmallest(_MOST_QUANTITIES).index)
        shown = [name for name in dict.fromkeys(signed["quantity"]) if name in weakest]
        caption = "Power: how often the 89% interval excludes zero. With no true effect, that is 11% by chance."
        yield "power", (caption, _against_keys(results, signed, shown, ["power"]))
