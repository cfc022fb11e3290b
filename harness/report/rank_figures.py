"""Figures of a calibration study."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from harness.report.results import Results
from harness.scoring.calibration import coverage_curve
from harness.scoring.uniformity import BINS, CUTS, band, counts_below
from harness.toolkit.style import BLUE, GREY, RED, panels

_MOST_PANELS = 12


def _ecdf(axes: Any, ranks: np.ndarray, colour: str, level: float) -> None:
    lower, upper = band(len(ranks), level)
    axes.fill_between(CUTS, lower - CUTS, upper - CUTS, color=GREY, alpha=0.25, linewidth=0)
    axes.plot(CUTS, counts_below(ranks) / len(ranks) - CUTS, color=colour, linewidth=1.2)


def _histogram(axes: Any, ranks: np.ndarray, colour: str, level: float) -> None:
    expected, reach = len(ranks) / 20, -ndtri(0.005) * np.sqrt(len(ranks) * 0.05 * 0.95)
    axes.stairs(*np.histogram(ranks, 20, (0, BINS)), fill=True, color=colour)
    axes.axhspan(max(expected - reach, 0), expected + reach, color=GREY, alpha=0.3, linewidth=0)


def _coverage(axes: Any, ranks: np.ndarray, colour: str, level: float) -> None:
    nominal, held = coverage_curve(ranks)
    reach = 2 * np.sqrt(nominal * (1 - nominal) / len(ranks))
    axes.fill_between(nominal, -reach, reach, color=GREY, alpha=0.25, linewidth=0)
    axes.plot(nominal, held - nominal, color=colour, linewidth=1.2)


_KINDS = {
    "rank_ecdf": (
        _ecdf,
        ("rank, as a fraction", "ECDF - uniform"),
        "Where the truth ranks among the posterior draws. A calibrated model stays in the grey band, which allows "
        "for every test in the study. A hump: estimates too high. A dip: too low. A hump, then a dip: too narrow. "
        "A dip, then a hump: too wide.",
    ),
    "rank_histograms": (
        _histogram,
        ("rank", "replicates"),
        "The same ranks as histograms, which should be flat; grey holds 99% of bars. A U means too narrow.",
    ),
    "coverage_curves": (
        _coverage,
        ("nominal coverage", "actual - nominal"),
        "How often central intervals held the truth, minus how often they should; grey is ± 2 Monte Carlo errors.",
    ),
}


def rank_figures(results: Results, tested: pd.DataFrame) -> Iterator[tuple[str, tuple[str, Any]]]:
    level = results.about.level
    shown = tested.nsmallest(_MOST_PANELS, "rank_p").sort_index()
    note = f" Showing the {len(shown)} least uniform of {len(tested)}." if len(shown) < len(tested) else ""
    for name, (draw, (across, up), caption) in _KINDS.items():
        figure, grid = panels(len(shown), 4, (2.9, 2.0))
        for axes, row in zip(grid, shown.itertuples(), strict=True):
            failed = row.rank_p_adjusted <= level
            draw(axes, results.rank_samples[row.cell, row.quantity], RED if failed else BLUE, level / len(tested))
            where = f"\n{results.name_of(row.cell)[-48:]}" if len(results.cells) > 1 else ""
            axes.set_title(f"{row.quantity[:36]}{' (fails)' if failed else ''}{where}", fontsize=8)
            axes.locator_params(nbins=4)
        figure.supxlabel(across, fontsize=9)
        figure.supylabel(up, fontsize=9)
        yield name, (caption + note, figure)
