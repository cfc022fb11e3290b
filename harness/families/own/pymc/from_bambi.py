"""The PyMC model behind a Bambi model, with the intercepts that Bambi reports."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from bambi.utils import get_aliased_name

from harness.families.own.pymc.prepare import copy_of, leave_out


def _rename(model: pm.Model, name: str, new: str) -> None:
    variable = model.named_vars.pop(name)
    value = model.rvs_to_values[variable]
    variable.name, value.name = new, value.name.replace(name, new, 1)
    model.add_named_variable(variable, model.named_vars_to_dims.pop(name, None))


def to_pymc(specified: Any) -> tuple[pm.Model, dict[str, str]]:
    """Also gives, for each intercept, the free variable that it is a shift of.

    Bambi centres the predictors and moves the intercept back after sampling, so the variable of that name
    in its PyMC model is not the intercept that a user knows.
    """
    specified.build()
    model, centred = copy_of(specified.backend.model), {}
    # As in Bambi's own results, the likelihood's parameters for each row are left out.
    leave_out(model, specified.family.likelihood.params)
    for part in specified.backend.distributional_components.values():
        component = part.component
        if component.intercept_term and component.common_terms and specified.center_predictors:
            name = get_aliased_name(component.intercept_term)
            centred[name], dims = f"{name}_centered", model.named_vars_to_dims.get(name)
            _rename(model, name, centred[name])
            intercept = model[centred[name]]
            slopes = [model[get_aliased_name(term)] for term in component.common_terms.values()]
            slopes = pt.concatenate([slope.reshape((-1, *tuple(intercept.shape))) for slope in slopes])
            shift = pt.dot(part.design_matrix_without_intercept.mean(axis=0), slopes)
            pm.Deterministic(name, intercept - shift, model=model, dims=dims)
    return model, centred
