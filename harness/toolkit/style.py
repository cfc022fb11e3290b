"""The look that all figures share."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = "osD^vPX*"
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#777777"
IDEALS = {"coverage_50": 0.5, "coverage_89": 0.89, "coverage_95": 0.95, "bias": 0.0, "power": 0.8, "power_95": 0.8}
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a species or a quantity may have $ in its name
    "axes.formatter.use_mathtext": False,
    "pdf.fonttype": 42,
}


def panels(count: int, columns: int = 4, size: tuple[float, float] = (2.7, 2.2)) -> tuple[Figure, list[Any]]:
    """A figure with `count` axes, filled row by row."""
    columns = min(columns, count)
    rows = int(np.ceil(count / columns))
    figure = Figure(figsize=(max(size[0] * columns, 4.5), size[1] * rows + 0.5), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def funnel_figure(sd_name: str, sd: np.ndarray, effect: np.ndarray) -> dict[str, tuple[str, Any]]:
    figure, (axes,) = panels(1, size=(5, 3.5))
    axes.plot(effect[:4000], np.log10(sd[:4000]), ".", color=BLUE, alpha=0.3, markersize=4, rasterized=True)
    axes.set(xlabel="the first row's effect", ylabel=f"log10 {sd_name}")
    caption = "One random effect against its scale. A neck at the bottom is the funnel that centred samplers miss."
    return {"funnel": (caption, figure)}
