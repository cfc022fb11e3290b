"""The syntopy models, put together for one cell."""

from functools import partial

from harness.core.domains import NON_NEGATIVE
from harness.core.protocols import Fitter, Model, PredictiveCheck, Simulator
from harness.core.records import Inputs, Quantity
from harness.families.priors import Priors
from harness.families.syntopy.datasets import coords
from harness.families.syntopy.fitter import Tables
from harness.families.syntopy.schema import SyntopyCell
from harness.families.syntopy.simulate import join, simulate
from harness.families.syntopy.species.fitter import SpeciesTables

_QUANTITIES = {
    "sigma_route": Quantity(NON_NEGATIVE),
    "sigma_pair": Quantity(NON_NEGATIVE),
    "sigma_species": Quantity(NON_NEGATIVE),
    "species_effect": Quantity(dims=("species",)),
    "log_odds": Quantity(dims=("pair",)),
}
_OVERDISPERSED = (
    "The tables are overdispersed, so these intervals are too narrow. "
    "Add a pair effect: model=syntopy_route model.pair_effect=true."
)


def assemble(cell: SyntopyCell, inputs: Inputs) -> Model:
    priors, real = Priors(cell.fitted_priors()), inputs.dataset
    tables = (SpeciesTables if cell.has_species_effect else Tables)(cell, priors)
    simulator = Simulator(
        priors.draw,
        partial(simulate, cell, real, priors.draw),
        join=partial(join, real) if real else None,
        facts=lambda dataset, truth: {} if cell.model.scale == "route" else {"stop_tables": len(dataset["stops"])},
    )
    needs = frozenset([*cell.domains(), *(["species_effect"] if cell.has_species_effect else [])])
    return Model(
        simulator,
        Fitter(tables.fit, tables.derive, tables.effects, tables.log_likelihood, needs),
        _QUANTITIES,
        real,
        check=PredictiveCheck(
            tables.discrepancies, {} if cell.model.pair_effect else {"route_dispersion": _OVERDISPERSED}
        ),
        coords=coords,
        figures=tables.figures,
    )
