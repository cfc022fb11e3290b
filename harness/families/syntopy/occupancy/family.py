"""`syntopy_occupancy`, put together for one cell."""

from functools import partial

import numpy as np

from harness.core.domains import UNIT
from harness.core.protocols import Fitter, Model, PredictiveCheck, Simulator
from harness.core.records import Advice, Arrays, Inputs, Quantity
from harness.families.priors import Priors
from harness.families.syntopy.datasets import coords
from harness.families.syntopy.occupancy.fitter import Visits
from harness.families.syntopy.occupancy.schema import VisitsCell
from harness.families.syntopy.occupancy.simulate import PER_PAIR, simulate
from harness.families.syntopy.simulate import join

_QUANTITIES = {"log_odds": Quantity(dims=("pair",))} | dict.fromkeys(PER_PAIR, Quantity(UNIT, ("pair",)))
_ONE_VISIT = Advice(
    "detection is not identified",
    "with one visit to each site, a missed species looks like an absent one, so the correction rests on the priors",
)
_SHARED_SPECIES = Advice(
    "pairs share species",
    "this model has no species effects, so its intervals may be too narrow; model=syntopy_route has them",
)
_OVERDISPERSED = (
    "The pairs differ more than their predictors explain, so these intervals are too narrow. "
    "To see by how much, fit model=syntopy_route with and without model.pair_effect=true."
)


def _advise(draws: Arrays, dataset: Arrays) -> list[Advice]:
    one_visit = dataset["visits"][dataset["cells"].any(axis=2)].max(initial=0) <= 1
    shared = "species" in dataset and np.bincount(dataset["species"].ravel()).max() > 1
    return [advice for advice, applies in ((_ONE_VISIT, one_visit), (_SHARED_SPECIES, shared)) if applies]


def assemble(cell: VisitsCell, inputs: Inputs) -> Model:
    priors, real = Priors(cell.fitted_priors()), inputs.dataset
    visits, needs = Visits(cell, priors), frozenset([*cell.betas, *PER_PAIR])
    return Model(
        Simulator(priors.draw, partial(simulate, cell, real), join=partial(join, real) if real else None),
        Fitter(visits.fit, visits.derive, visits.effects, visits.log_likelihood, needs),
        _QUANTITIES,
        real,
        advice=_advise,
        check=PredictiveCheck(visits.discrepancies, {"route_dispersion": _OVERDISPERSED}),
        coords=coords,
        figures=visits.figures,
    )
