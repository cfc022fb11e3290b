"""Each engine's own keys. This module stays quick to import."""

from typing import Annotated, ClassVar, Self

from pydantic import Field

from harness.core.schema import Count, EngineSettings, Level, Positive, Whole


class ChainSettings(EngineSettings):
    chains: Annotated[Count, Field(le=64)]
    tune: Annotated[Count, Field(le=1_000_000)] | None
    draws: Annotated[Count, Field(ge=100, le=1_000_000)] | None
    target_accept: Level
    retries: Annotated[Whole, Field(le=5)]

    def for_pilot(self) -> Self:
        return super().for_pilot().model_copy(update={"draws": None})


class ApproximationSettings(EngineSettings):
    draws: Annotated[Count, Field(ge=100, le=1_000_000)]

    def for_pilot(self) -> Self:
        return self.model_copy(update={"draws": self.pilot_ess})


class AdviSettings(ApproximationSettings):
    iterations: Annotated[Count, Field(ge=5, le=10_000_000)]
    learning_rate: Positive


class LaplaceSettings(ApproximationSettings):
    extras: ClassVar = ("pymc-extras",)


class PathfinderSettings(LaplaceSettings):
    paths: Annotated[Count, Field(le=64)]
