"""Each engine's own keys. This module stays quick to import."""

from typing import Annotated, Self

from pydantic import Field

from harness.core.schema import Count, EngineSettings, Level, Whole


class ChainSettings(EngineSettings):
    chains: Annotated[Count, Field(le=64)]
    tune: Annotated[Count, Field(le=1_000_000)]
    draws: Annotated[Count, Field(ge=100, le=1_000_000)] | None
    target_accept: Level
    retries: Annotated[Whole, Field(le=5)]

    def for_pilot(self) -> Self:
        return super().for_pilot().model_copy(update={"draws": None})
