"""The config of a user's own model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from harness.core.schema import Cell, Headline
from harness.families.own.settings import OwnModel
from harness.loading import names_stan

if TYPE_CHECKING:
    from harness.core.records import Inputs


class OwnCell(Cell):
    model: OwnModel
    design: dict[str, Any]

    @property
    def uses_pilot(self) -> bool:
        return self.mode == "posterior_sbc" or (self.mode == "recovery" and self.model.pilot)

    @property
    def ranked_elements(self) -> int:
        return self.model.ranked_elements

    @property
    def has_own_data(self) -> bool:
        return True

    @property
    def headline(self) -> Headline:
        return Headline(quantities=list(self.truth) or None)

    def describe(self) -> str:
        named = Path(self.model.fitter or self.model.function or "").name
        named = "a model written in Python" if named.startswith("<python>") else named
        return named + (
            f" ({', '.join(f'{key} = {value!s:.40}' for key, value in self.model.args.items())})"
            if self.model.args
            else ""
        )

    def input_keys(self) -> set[str]:
        return {"model", "mode", "design", "truth", "engine"}

    def idle_keys(self) -> dict[str, str]:
        idle = super().idle_keys()
        if self.model.function is None and not names_stan(self.model.fitter):
            unused = set(type(self.engine).model_fields) - {"name", "timeout", "target_ess"}
            idle |= {f"engine.{key}": "model.fitter does the fitting" for key in unused}
        if self.calibrates:
            return idle | {"model.pilot": f"mode={self.mode} says where truths come from"}
        return idle if self.truth else idle | {"model.ranked_elements": "no vector is ranked or has a fixed truth"}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.priors:
            raise ValueError(
                f"priors.{next(iter(self.priors))}: your function sets the priors; vary them by model.args"
            )
        if self.data.path:
            raise ValueError("data.path: your function reads its own data; pass it a path by model.args")
        model = self.model
        if model.function is None:
            if not (model.simulator and model.fitter):
                raise ValueError(
                    "model.function: needs a value, unless model.simulator and model.fitter are both given"
                )
            if self.uses_pilot:
                raise ValueError("model.function: posterior_sbc and model.pilot need a model that holds real data")
            if not (model.prior or names_stan(model.simulator) or (self.truth and not self.calibrates)):
                raise ValueError(
                    "model.prior: needs a function f(rng) -> dict, or in mode=recovery a truth.* for each parameter"
                )
            if self.engine.name not in ("auto", "nuts"):
                raise ValueError(f"engine: {self.engine.name} needs a PyMC model, in model.function")
        return self

    def load_inputs(self) -> Inputs:
        from harness.families.own.load import load_model  # PyMC is slow to import

        return load_model(self, self.model)
