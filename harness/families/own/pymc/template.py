"""A user's PyMC model, as the PyMC fitter takes it."""

from collections.abc import Hashable
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph import graph_replace

from harness.core.records import Arrays
from harness.families.own.pymc.prepare import leave_out
from harness.fitters.pymc.each_draw import EachDraw
from harness.fitters.pymc.graphs import set_data
from harness.user_code import Shipment

JOINED = "<with the real data>"


class Template:
    one_mode = False

    def __init__(self, shipment: Shipment) -> None:
        self._shipment, self._prepared = shipment, shipment.open()
        self.arrays, self._derive = self._prepared.arrays, cache(self._compile_deterministics)
        self._likelihood = cache(self._compile_likelihood)

    def _resized(self, dataset: Arrays) -> tuple[str, ...]:
        """The Deterministics whose shape follows this dataset's. An engine would compile again for each shape."""
        shapes, usual = self._prepared.shapes(dataset), self._prepared.shapes(self._prepared.real)
        return tuple(v.name for v in self._prepared.model.deterministics if shapes[v.name] != usual[v.name])

    def structure(self, dataset: Arrays) -> Hashable:
        shapes = self._prepared.shapes(dataset)
        free = tuple(shapes[variable.name] for variable in self._prepared.model.free_RVs)
        return self._shipment.digest, JOINED in dataset, free, self._resized(dataset)

    def _copy(self, joined: bool, transformed: bool) -> pm.Model:
        model = self._shipment.open().model
        if not transformed:
            model.rvs_to_initial_values.update(dict.fromkeys(model.free_RVs))  # PyMC cannot copy a model with any
            model = remove_value_transforms(model)
        if joined:
            frozen = {data: data.type.filter_variable(pt.constant(data.get_value())) for data in model.data_vars}
            pm.Potential("real_data", graph_replace(model.datalogp, frozen, strict=False), model=model)
        return model

    def build(self, dataset: Arrays) -> pm.Model:
        model, resized = self._copy(JOINED in dataset, transformed=True), self._resized(dataset)
        leave_out(model, resized)
        set_data(model, self.arrays(dataset))
        return model

    def _compile_likelihood(self, joined: bool) -> tuple[pm.Model, EachDraw]:
        model = self._copy(joined, transformed=False)
        return model, EachDraw(model.value_vars, [model.datalogp])

    def _compile_deterministics(self, names: tuple[str, ...]) -> tuple[pm.Model, EachDraw]:
        model = self._copy(joined=False, transformed=False)
        outputs = model.replace_rvs_by_values([model[name] for name in names])
        return model, EachDraw(model.value_vars, outputs)

    def _at_each_draw(self, model: pm.Model, function: EachDraw, draws: Arrays, dataset: Arrays) -> list[np.ndarray]:
        set_data(model, self.arrays(dataset))
        return function(draws)

    def log_likelihood(self, draws: Arrays, dataset: Arrays) -> np.ndarray:
        return self._at_each_draw(*self._likelihood(JOINED in dataset), draws, dataset)[0]

    def effects(self, draws: Arrays, dataset: Arrays, rng: np.random.Generator, limit: int | None) -> Arrays:
        """The Deterministics that the fit left out."""
        names = tuple(variable.name for variable in self._prepared.model.deterministics if variable.name not in draws)
        return dict(zip(names, self._at_each_draw(*self._derive(names), draws, dataset), strict=True)) if names else {}
