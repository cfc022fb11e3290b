"""The config of a user's own model."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from harness.core.schema import Cell
from harness.families.own.settings import OwnModel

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

    def input_keys(self) -> set[str]:
        return {"model", "mode", "design", "truth"}

    def idle_keys(self) -> dict[str, str]:
        idle = super().idle_keys()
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
        return self

    def load_inputs(self) -> "Inputs":
        from harness.families.own.load import load_model  # PyMC is slow to import

        return load_model(self, self.model)
