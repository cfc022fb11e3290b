"""The figure of a design answer."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter, StrMethodFormatter

from harness.toolkit.style import BLUE, GREY, RED, panels


def plan_figure(
    measured: pd.DataFrame, fitted: pd.DataFrame, goal: float, crossing: tuple[int, ...], labels: tuple[str, str]
) -> tuple[str, Figure]:
    """`measured` has each size's `value` and `error`, and `fitted` a curve's `low`, `value` and `high` by size.

    `crossing` is the answer with its interval, or is empty. `labels` are those of the sizes and of the measure.
    """
    figure, (axes,) = panels(1, size=(6, 3.4))
    axes.fill_between(fitted.index, fitted["low"], fitted["high"], color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(fitted.index, fitted["value"], color=BLUE, linewidth=1.2)
    axes.errorbar(measured.index, measured["value"], 2 * measured["error"], fmt="o", color=BLUE, markersize=4)
    axes.axhline(goal, color=GREY, linestyle="--", linewidth=1, label="the target")
    if crossing:
        size, low, high = crossing
        axes.axvspan(low, high, color=RED, alpha=0.15, linewidth=0)
        axes.axvline(size, color=RED, linewidth=1.2, label=f"the answer: {size} ({low} to {high})")
    if np.ptp(np.log(measured.index.to_numpy())) > np.log(5):
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if labels[1].startswith(("power", "assurance")):
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.legend()
    caption = "Each simulated size, with two Monte Carlo errors each way, and the curve through them with its 95% band."
    return caption, figure
