"""Figures of one syntopy fit."""

from typing import Any

import numpy as np

from harness.toolkit.style import BLUE, GREY, RED, funnel_figure, panels

_EACH_END = 50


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


def draw_species(names: np.ndarray, effects: np.ndarray, truth: Any) -> dict[str, tuple[str, Any]]:
    low, middle, high = np.quantile(effects, [0.055, 0.5, 0.945], axis=0)
    order, caption = middle.argsort(), "What each species adds to its pairs' log odds: the median and 89% interval."
    if len(order) > 2 * _EACH_END:
        order = np.concatenate([order[:_EACH_END], order[-_EACH_END:]])
        caption += f" These are the {_EACH_END} at each end; posterior.csv has all."
    figure, (axes,) = panels(1, size=(7, 0.6 + 0.14 * len(order)))
    rows = np.arange(len(order))
    axes.hlines(rows, low[order], high[order], color=BLUE, linewidth=1)
    axes.plot(middle[order], rows, ".", color=BLUE)
    if truth is not None:
        axes.plot(truth[order], rows, "x", color=RED, markersize=4)
        caption += " Crosses mark the truth."
    axes.axvline(0, color=GREY, linestyle="--", linewidth=1)
    axes.set_yticks(rows, [str(name)[:40] for name in names[order]], fontsize=7)
    axes.set(xlabel="species effect", ylim=(-1, len(order)))
    return {"species_effects": (caption, figure)}
