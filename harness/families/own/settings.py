"""The keys under `model` for a user's own."""

from typing import Any

from harness.core.schema import Count, ModelSettings


class OwnModel(ModelSettings):
    function: str | None
    args: dict[str, Any]
    pilot: bool
    ranked_elements: Count

    def references(self) -> dict[str, str]:
        return self.model_dump(include={"function"}, exclude_none=True) | super().references()

    def arguments(self) -> dict[str, Any]:
        return self.args
