"""The occupancy models, put together for one cell."""

from dataclasses import replace
from functools import partial

from harness.core.protocols import Figures, Fitter, Model, Simulator
from harness.core.records import Arrays, Inputs, Quantity, Values
from harness.families.occupancy import checks, covariate_family
from harness.families.occupancy.fitter import Community
from harness.families.occupancy.schema import OccupancyCell
from harness.families.occupancy.simulate import DERIVED, as_seen, facts, join, keeps, simulate
from harness.families.priors import Priors
from harness.fitters.pymc.fitter import fit


def _visited(survey: Arrays) -> Arrays:
    """A site that had no visit is no part of the design."""
    sites = survey["effort"] > 0
    return survey | {name: survey[name][..., sites] for name in ("counts", "visits", "effort")}


def _figures(slots: int | None, dataset: Arrays, draws: Arrays, truth: Values) -> Figures:
    from harness.families.occupancy.figures import draw_figures  # workers never need Matplotlib

    return draw_figures(dataset, draws, truth, slots)


def assemble(cell: OccupancyCell, inputs: Inputs) -> Model:
    if cell.model.is_regression:
        return covariate_family.assemble(cell, inputs)
    priors, real = Priors(cell.fitted_priors()), inputs.dataset and as_seen(cell, _visited(inputs.dataset))[0]
    community, slots = Community(cell, priors), cell.model.M
    needs = frozenset([*cell.domains(), *(["detection_chance"] if slots else [])])
    fitter = Fitter(
        partial(fit, community, cell.engine), community.derive, community.effects, community.log_likelihood, needs
    )
    return Model(
        Simulator(
            priors.draw,
            partial(simulate, cell, real),
            partial(keeps, cell),
            partial(join, real) if real else None,
            facts,
        ),
        replace(fitter, pointwise=community.pointwise) if any(cell.model.formulas) else fitter,
        {name: Quantity(domain) for name, domain in cell.domains().items()} | DERIVED,
        real,
        advice=partial(checks.advise, slots),
        check=checks.CHECK,
        coords=lambda dataset: {"species": list(dataset["names"])} if "names" in dataset else {},
        figures=partial(_figures, slots),
    )
