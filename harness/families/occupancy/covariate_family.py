"""The occupancy models with covariates, put together for one cell."""

from functools import partial

from harness.core.domains import NON_NEGATIVE, UNIT
from harness.core.protocols import Figures, Fitter, Model, Simulator
from harness.core.records import Arrays, Inputs, Quantity, Values
from harness.families.occupancy import checks, simulate
from harness.families.occupancy.covariate_fitter import OneSpecies, Species
from harness.families.occupancy.covariate_simulate import Surveys
from harness.families.occupancy.regression import Regression
from harness.families.occupancy.schema import OccupancyCell
from harness.families.priors import Priors


def _quantities(cell: OccupancyCell, regression: Regression) -> dict[str, Quantity]:
    if cell.model.is_single:
        return {"psi": Quantity(UNIT), "p": Quantity(UNIT), "occupied_share": Quantity(UNIT, discrete=True)}
    return {
        **simulate.DERIVED,
        **dict.fromkeys(regression.slopes, Quantity(dims=("species",))),
        "occupied_share": Quantity(UNIT, ("species",), discrete=True),
        "site_richness": Quantity(NON_NEGATIVE, ("site",), discrete=True),
    }


def _coords(dataset: Arrays) -> dict[str, list[str]]:
    return {dim: list(dataset[key]) for dim, key in (("species", "names"), ("site", "sites")) if key in dataset}


def _figures(cell: OccupancyCell, regression: Regression, dataset: Arrays, draws: Arrays, truth: Values) -> Figures:
    from harness.families.occupancy import covariate_figures, figures  # workers never need Matplotlib

    community = {} if cell.model.is_single else figures.draw_figures(dataset, draws, truth, cell.model.M)
    return covariate_figures.draw_figures(regression, dataset, draws, truth) | community


def assemble(cell: OccupancyCell, inputs: Inputs) -> Model:
    is_single, slots, regression = cell.model.is_single, cell.model.M, cell.regression(inputs.dataset)
    real = inputs.dataset and simulate.as_seen(cell, inputs.dataset)[0]
    domains = cell.intercept_domains() | cell.slope_domains(regression.slopes)
    priors = Priors({name: cell.priors[cell.prior_key(name)] for name in domains})
    fitted = OneSpecies(cell, regression, priors) if is_single else Species(cell, regression, priors)
    needs = frozenset([*domains, *([] if is_single else ["coefficients"]), *(["slots", "real_slots"] if slots else [])])
    return Model(
        Simulator(
            priors.draw,
            Surveys(cell, regression, real).simulate,
            partial(simulate.keeps, cell),
            partial(simulate.join, real) if real else None,
            simulate.facts,
        ),
        Fitter(fitted.fit, fitted.derive, fitted.effects, fitted.log_likelihood, needs, pointwise=fitted.pointwise),
        {name: Quantity(domain) for name, domain in domains.items()} | _quantities(cell, regression),
        real,
        advice=partial(checks.advise, slots, is_community=not is_single),
        check=checks.SINGLE_CHECK if is_single else checks.CHECK,
        coords=_coords,
        figures=partial(_figures, cell, regression),
    )
