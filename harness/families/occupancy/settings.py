"""The `model`, `design` and `data` sections of the occupancy models' config."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from harness.core.schema import Count, Level, ModelSettings, Number, Positive, Probability, Section, Text, Whole
from harness.families.occupancy.formulas import parse, variables
from harness.families.surveys.settings import SurveyData, Visits

MAX_SPECIES = 100_000
MAX_SITES = 100_000
FAULTS = ("uneven_detection", "false_positives", "turnover")


class OccupancyModel(ModelSettings):
    latent: Literal["integrated", "noncentered", "centered"] = "integrated"
    M: Annotated[Count, Field(le=MAX_SPECIES)] | None = None
    detected_only: bool = False
    occurrence: Text | None = None
    detection: Text | None = None

    @field_validator("occurrence", "detection")
    @classmethod
    def _is_a_formula(cls, formula: str | None) -> str | None:
        parse(formula)
        return formula

    @property
    def formulas(self) -> tuple[str | None, str | None]:
        return self.occurrence, self.detection

    @property
    def is_single(self) -> bool:
        return self.name == "occupancy_single"

    @property
    def is_regression(self) -> bool:
        """A community with no terms has a far quicker model, whose species' effects are integrated out."""
        return self.is_single or bool(variables(*self.formulas))


class Covariate(Section):
    """How a study with no pilot draws a covariate. By default it is standard normal."""

    per: Literal["site", "visit"] | None = None
    dist: Literal["normal", "uniform", "exponential"] | None = None
    share: Level | None = None
    """Of the sites or visits at which it is 1; at the rest it is 0."""
    levels: Annotated[list[Text] | dict[Text, Positive], Field(min_length=2)] | None = None
    correlation: dict[str, Annotated[Number, Field(gt=-1, lt=1)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.dist, self.share, self.levels)) > 1:
            raise ValueError("give only one of dist, share and levels")
        if self.levels and len(set(self.levels)) < len(self.levels):
            raise ValueError("a level is repeated")
        return self

    @property
    def weights(self) -> dict[str, float]:
        """Of a factor's levels, in alphabetical order, as those of a file are."""
        given = self.levels if isinstance(self.levels, dict) else dict.fromkeys(self.levels or (), 1.0)
        return {level: given[level] for level in sorted(given, key=str.casefold)}


class OccupancyDesign(Section):
    sites: Annotated[Count, Field(le=MAX_SITES)] | None
    visits: Visits | Annotated[list[Visits], Field(min_length=1)] | None
    community: Literal["normal", "heavy_tailed", "skewed"] = "normal"
    tail_degrees: Annotated[Number, Field(gt=2)] = 4
    skewness: Annotated[Number, Field(ge=-10, le=10)] = -1.5
    min_detected: Whole | None
    covariates: dict[str, Covariate] = Field(default_factory=dict)
    uneven_detection: Annotated[Number, Field(ge=0, le=100)] | None = None
    false_positives: Probability | None = None
    turnover: Probability | None = None

    @property
    def has_faults(self) -> bool:
        return any(getattr(self, fault) for fault in FAULTS)


class OccupancyData(SurveyData):
    sites_path: Text | None = None
    species: Text | None = None
