"""Figures of one syntopy fit."""

from typing import Any

import numpy as np

from harness.toolkit.style import BLUE, GREY, funnel_figure, panels


def draw_figures(
    log_odds: np.ndarray, truth: Any, funnel: tuple[str, np.ndarray, np.ndarray] | None
) -> dict[str, tuple[str, Any]]:
    figure, (axes,) = panels(1, size=(6, 4))
    log_odds = log_odds if truth is None else log_odds[:, : len(truth)]
    low, middle, high = np.quantile(log_odds, [0.055, 0.5, 0.945], axis=0)
    position = middle.argsort().argsort() + 1 if truth is None else truth
    axes.vlines(position, low, high, color=BLUE, alpha=0.4, linewidth=1)
    axes.plot(position, middle, ".", color=BLUE, markersize=4)
    axes.axline((0, 0), slope=0 if truth is None else 1, color=GREY, linestyle="--", linewidth=1)
    axes.set(xlabel="pairs, in order" if truth is None else "true log odds", ylabel="estimated log odds")
    figures = {"log_odds": ("Each pair's log odds: the median and 89% interval.", figure)}
    return figures | (funnel_figure(*funnel) if funnel else {})
