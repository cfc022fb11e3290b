"""Figures of a fit with covariates: response curves, each species' slopes, and richness by site."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from harness.core.protocols import Figures
from harness.core.records import Arrays, Values
from harness.families.occupancy.regression import Regression, design_matrix, section
from harness.scoring.scores import thinned
from harness.toolkit.style import BLUE, GREY, RED, panels

_MOST_PANELS, _MOST_SPECIES, _MOST_DRAWS = 60, 200, 1000
_BAND = (0.055, 0.5, 0.945)


@dataclass(frozen=True)
class Response:
    """One covariate's range, with the other covariates at their means, at 0 if 0/1, or at their reference level."""

    side: str
    variable: str
    axis: np.ndarray
    """In the covariate's own units."""
    columns: slice
    matrix: np.ndarray

    def bands(self, coefficients: np.ndarray) -> np.ndarray:
        return expit(np.quantile(coefficients[:, self.columns] @ self.matrix, _BAND, axis=0))

    def draw(self, axes: Any, coefficients: np.ndarray) -> None:
        low, middle, high = self.bands(coefficients)
        if self.axis.dtype.kind == "U":
            axes.errorbar(self.axis, middle, (middle - low, high - middle), fmt="o", color=BLUE, zorder=3)
            axes.margins(x=0.2)
        else:
            axes.fill_between(self.axis, low, high, color=BLUE, alpha=0.25, linewidth=0)
            axes.plot(self.axis, middle, color=BLUE, linewidth=2, zorder=3)
        axes.set(ylim=(-0.02, 1.02))


def responses(regression: Regression, dataset: Arrays) -> Iterator[Response]:
    values, levels = section(dataset, "site") | section(dataset, "visit"), section(dataset, "levels")
    columns = slice(regression.split), slice(regression.split, None)
    for (side, terms), own in zip(regression.sides.items(), columns, strict=True):
        for name in dict.fromkeys(part.variable for term in terms.values() for part in term):
            if name in levels:
                axis = grid = levels[name]
            elif f"scale.{name}" not in dataset and np.isin(values[name], (0, 1)).all():
                axis, grid = np.array(["0", "1"]), np.array([0.0, 1.0])
            else:
                mean, sd = dataset.get(f"scale.{name}", (0, 1))
                grid = np.linspace(values[name].min(), values[name].max(), 50)
                axis = mean + sd * grid
            held = {other: np.full(len(grid), levels[other][0] if other in levels else 0.0) for other in values}
            yield Response(side, name, axis, own, design_matrix(terms, held | {name: grid}, len(grid)))


def _curves(shown: list[Response], typical: np.ndarray, species: np.ndarray) -> Any:
    figure, grid = panels(len(shown), 3, (3.2, 2.6))
    for axes, response in zip(grid, shown, strict=True):
        for own in species.swapaxes(0, 1):
            axes.plot(response.axis, response.bands(own)[1], color=GREY, alpha=0.45, linewidth=0.6)
        response.draw(axes, typical)
        axes.set(xlabel=response.variable, ylabel=f"chance of {response.side}")
    return figure


def _species_curves(response: Response, species: np.ndarray, names: list[str]) -> tuple[str, Any]:
    count = min(len(names), _MOST_PANELS)
    figure, grid = panels(count, 6, (1.7, 1.4))
    for index, axes in enumerate(grid):
        response.draw(axes, species[:, index])
        axes.set(title=names[index][:22], yticks=[] if index % 6 else [0, 0.5, 1])
        axes.tick_params(labelsize=7)
    figure.supxlabel(response.variable)
    figure.supylabel(f"chance of {response.side}")
    caption = f"Each species' {response.side} against {response.variable}, with 89% intervals."
    return caption + f" These are the {count} most often detected." * (count < len(names)), figure


def _slopes(regression: Regression, species: np.ndarray, names: list[str], typical: np.ndarray) -> tuple[str, Any]:
    figure, grid = panels(len(regression.slopes), 4, (2.7, 0.6 + 0.13 * len(names)))
    for index, (axes, (name, place)) in enumerate(zip(grid, regression.slopes.items(), strict=True)):
        low, middle, high = np.quantile(species[..., place], _BAND, axis=0)
        axes.axvspan(*np.quantile(typical[:, place], _BAND[::2]), color=BLUE, alpha=0.12, linewidth=0)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.errorbar(middle, range(len(names)), xerr=(middle - low, high - middle), fmt="o", color=BLUE, markersize=3)
        axes.set(title=name, ylim=(len(names) - 0.5, -0.5), yticks=[])
        if index % 4 == 0:
            axes.set_yticks(range(len(names)), [label[:30] for label in names], fontsize=7)
    caption = "Each species' slopes on the logit scale, with 89% intervals; the band is that of the community's mean."
    return f"{caption} Slopes of a standardised covariate are per sd. posterior.csv lists every species.", figure


def _site_richness(richness: np.ndarray, dataset: Arrays, truth: Values) -> tuple[str, Any]:
    figure, (axes,) = panels(1, size=(8, 3.2))
    order = np.argsort(richness.mean(axis=0), kind="stable")
    low, _, high = np.quantile(richness, _BAND, axis=0)[:, order]
    axes.vlines(range(len(order)), low, high, color=BLUE, alpha=0.3, rasterized=True)
    axes.plot(richness.mean(axis=0)[order], ".", color=BLUE, label="posterior mean", rasterized=True)
    axes.plot((dataset["counts"] > 0).sum(axis=0)[order], "_", color=GREY, label="detected", rasterized=True)
    if "site_richness" in truth:
        axes.plot(np.asarray(truth["site_richness"])[order], "x", color=RED, markersize=3, label="truth")
    if "sites" in dataset and len(order) <= 60:
        axes.set_xticks(range(len(order)), [name[:16] for name in dataset["sites"][order]], rotation=90, fontsize=7)
    axes.set(xlabel="site, poorest first", ylabel="species present")
    axes.legend()
    return "Each site's richness given the data, with 89% intervals.", figure


def draw_figures(regression: Regression, dataset: Arrays, draws: Arrays, truth: Values) -> Figures:
    if "psi" not in draws:  # a user's fitter may give anything
        return {}
    few, shown = thinned(len(draws["psi"]), _MOST_DRAWS), list(responses(regression, dataset))
    held = "Other covariates are at their means, or at their reference levels."
    if draws["psi"].ndim == 1:
        own = np.column_stack([draws[name][few] for name in regression.coefficients])
        caption = f"Response curves, with 89% intervals. {held}"
        return {"responses": (caption, _curves(shown, own, np.empty((0, 0))))} if shown else {}
    typical = np.column_stack([draws[f"mu_{name}"][few] for name in regression.coefficients])
    order = np.argsort(-dataset["counts"][: draws["psi"].shape[1]].sum(axis=1), kind="stable")[:_MOST_SPECIES]
    names = [str(name) for name in (dataset["names"][order] if "names" in dataset else order)]
    intercepts = {"occurrence": logit(draws["psi"]).clip(-37, 37), "detection": logit(draws["p"]).clip(-37, 37)}
    species = np.stack([(draws | intercepts)[name][few][:, order] for name in regression.coefficients], axis=-1)
    caption = f"The community's typical response, with 89% intervals, and each species' in grey. {held}"
    figures = {"responses": (caption, _curves(shown, typical, species))}
    if names:
        for index, response in enumerate(shown, 1):
            figures[f"species_responses_{index}"] = _species_curves(response, species, names)
        figures["slopes"] = _slopes(regression, species, names, typical)
    return figures | {"site_richness": _site_richness(draws["site_richness"], dataset, truth)}
