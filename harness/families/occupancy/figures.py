"""Figures of one occupancy fit."""

from typing import Any

import numpy as np
from scipy.special import logit

from harness.core.records import Arrays, Values
from harness.toolkit.style import BLUE, GREY, RED, funnel_figure, panels


def _detections(dataset: Arrays) -> tuple[str, Any]:
    counts = np.where(dataset["visits"] > 0, dataset["counts"], np.nan)
    order = np.argsort(-dataset["counts"].sum(axis=1), kind="stable")
    named = "names" in dataset and len(order) <= 120
    figure, (axes,) = panels(1, size=(8, max(2.5, 0.09 * len(order)) if named else 5))
    image = axes.imshow(counts[order], aspect="auto", cmap="Blues", interpolation="nearest")
    axes.set(xlabel="site", ylabel="species, most often detected first", facecolor=GREY)
    if named:
        axes.set_yticks(range(len(order)), [name[:30] for name in dataset["names"][order]], fontsize=6)
    figure.colorbar(image, label="visits with a detection", shrink=0.6)
    return "The detection matrix. Grey cells were not surveyed.", figure


def _species(draws: Arrays, truth: Values) -> tuple[str, Any]:
    figure, (axes,) = panels(1, size=(6, 4.5))
    psi, p = (np.quantile(draws[name], [0.055, 0.5, 0.945], axis=0) for name in ("psi", "p"))
    axes.hlines(p[1], psi[0], psi[2], color=BLUE, alpha=0.15, linewidth=1)
    axes.vlines(psi[1], p[0], p[2], color=BLUE, alpha=0.15, linewidth=1)
    axes.plot(psi[1], p[1], "o", color=BLUE, markersize=3, label="posterior median")
    if "psi" in truth:
        axes.plot(truth["psi"], truth["p"], "x", color=RED, markersize=4, label="truth")
        axes.legend()
    axes.set(xlabel="occurrence, psi", ylabel="detection, p", xlim=(-0.02, 1.02), ylim=(-0.02, None))
    return "Each species' occurrence against its detection, with 89% intervals.", figure


def _richness(richness: np.ndarray, truth: Values, slots: int) -> tuple[str, Any]:
    figure, (axes,) = panels(1, size=(6, 3))
    width = max(1, int(np.ptp(richness)) // 60)
    axes.hist(richness, np.arange(richness.min() - 0.5, richness.max() + width + 0.5, width), density=True, color=BLUE)
    axes.axvline(slots, color="black", linestyle="--", label=f"M = {slots}")
    if "richness" in truth:
        axes.axvline(truth["richness"], color=RED, label="truth")
    axes.set(xlabel="richness", ylabel="posterior probability")
    axes.legend()
    return "Richness given the data. It should fall to nothing well before M.", figure


def draw_figures(dataset: Arrays, draws: Arrays, truth: Values, slots: int | None) -> dict[str, tuple[str, Any]]:
    figures = {"richness": _richness(draws["richness"], truth, slots)} if slots and "richness" in draws else {}
    if np.size(draws.get("psi", [])):
        effect = logit(draws["psi"][:, 0]) - draws["mu_occurrence"]
        figures |= {"detections": _detections(dataset), "species": _species(draws, truth)}
        figures |= funnel_figure("sd_occurrence", draws["sd_occurrence"], effect)
    return figures
