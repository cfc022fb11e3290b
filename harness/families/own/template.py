"""A user's PyMC model, as the PyMC fitter takes it."""

from collections.abc import Hashable
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph import graph_replace

from harness.core.records import Arrays
from harness.fitters.pymc.graphs import set_data
from harness.user_code import Shipment

JOINED = "<with the real data>"


class Template:
    one_mode = False

    def __init__(self, shipment: Shipment) -> None:
        self._shipment, self.arrays = shipment, shipment.open().arrays
        self._likelihood = cache(self._compile_likelihood)

    def structure(self, dataset: Arrays) -> Hashable:
        return self._shipment.digest, JOINED in dataset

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
        return self._copy(JOINED in dataset, transformed=True)

    def _compile_likelihood(self, joined: bool) -> tuple[pm.Model, Any]:
        model = self._copy(joined, transformed=False)
        return model, pm.compile(model.value_vars, model.datalogp, on_unused_input="ignore", trust_input=True)

    def log_likelihood(self, draws: Arrays, dataset: Arrays) -> np.ndarray:
        model, function = self._likelihood(JOINED in dataset)
        set_data(model, self.arrays(dataset))
        columns = [np.array(draws[value.name], value.dtype, order="C") for value in model.value_vars]
        return np.array([function(*(column[i, ...] for column in columns)).copy() for i in range(len(columns[0]))])
