"""The config of a user's own model."""

from typing import Any, Self

from pydantic import model_validator

from harness.core.schema import Cell, Count, ModelSettings


class OwnModel(ModelSettings):
    function: str
    args: dict[str, Any]
    simulator: str | None
    quantities: str | None
    keep: str | None
    pilot: bool
    ranked_elements: Count


class OwnCell(Cell):
    model: OwnModel
    design: dict[str, Any]

    @property
    def uses_pilot(self) -> bool:
        return self.mode == "posterior_sbc" or (self.mode == "recovery" and self.model.pilot)

    def simulator_settings(self) -> dict[str, Any]:
        return super().simulator_settings() | self.model_dump(include={"model"})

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

    def load_inputs(self) -> dict[str, Any]:
        from harness.families.own.load import load_model  # PyMC is slow to import

        return load_model(self)
