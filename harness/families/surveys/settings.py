"""The keys that say how a survey file is laid out."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from harness.core.schema import Count, DataSettings, Number, Probability, Section, Text

MAX_VISITS = 1000
MAX_CELLS = 50_000_000
Visits = Annotated[Count, Field(le=MAX_VISITS)]
Names = Annotated[list[Text], Field(min_length=1)] | Text
_SECONDS = {"min": 60, "minute": 60, "h": 3600, "hour": 3600, "d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}


def listed(names: Any) -> list[Any]:
    """A key that takes one name or several, as a list."""
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]


def seconds(window: str) -> int:
    match = re.fullmatch(rf"(\d{{1,5}}(?:\.\d+)?) ?({'|'.join(_SECONDS)})s?", window.lower())
    if not match or float(match[1]) * _SECONDS[match[2]] < 1:
        raise ValueError("expected a length with its unit, such as 7d, 12h or 30min")
    return round(float(match[1]) * _SECONDS[match[2]])


class SurveyColumns(Section):
    species: Text | None = None
    site: Names | None = None
    visit: Names | None = None
    detected: Text | None = None
    time: Names | None = None
    confidence: Text | None = None
    start: Text | None = None
    end: Text | None = None


class SurveyData(DataSettings):
    """Every default is None, so that a key which is not set stays out of a gate's baseline."""

    sheet: Text | None = None
    header: bool | None = None
    rows: Literal["species", "sites", "visits"] | None = None
    gaps: Literal["absent", "unsurveyed"] | None = None
    unsurveyed: Annotated[list[Text], BeforeValidator(listed)] | None = None
    drop: Annotated[list[Text], BeforeValidator(listed)] | None = None
    keep: Annotated[list[Text], BeforeValidator(listed)] | None = None
    visits: Visits | str | None = None
    visit_columns: Names | None = None
    window: Text | None = None
    deployments: Text | None = None
    min_effort: Probability | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    threshold: Number | None = None
    columns: SurveyColumns = SurveyColumns()

    @field_validator("window")
    @classmethod
    def _has_a_unit(cls, window: str | None) -> str | None:
        if window is not None:
            seconds(window)
        return window

    def given(self) -> dict[str, Any]:
        """The survey keys that are set, without `data.`."""
        keys = {key: getattr(self, key) for key in SurveyData.model_fields if key not in ("path", "columns")}
        keys |= {f"columns.{key}": getattr(self.columns, key) for key in SurveyColumns.model_fields}
        return {key: value for key, value in keys.items() if value is not None}

    def check(self) -> None:
        """Refuse keys that contradict each other."""
        given = self.given()
        if "visit_columns" in given and given.keys() & {"visits", "columns.visit", "columns.detected", "window"}:
            raise ValueError("data.visit_columns: give these, or data.visits, or data.columns.visit, not a mix")
        for key, other in (("window", "columns.visit"), ("deployments", "visits")):
            if key in given and other in given:
                raise ValueError(f"data.{key}: give it or data.{other}, not both")
        for key in ("columns.time", "deployments"):
            if key in given and self.window is None:
                raise ValueError(f"data.window: data.{key} needs the length of a visit, such as data.window=7d")
        for key in ("columns.start", "columns.end"):
            if key in given and self.deployments is None:
                raise ValueError(f"data.{key}: names a column of data.deployments, which is not set")
        if self.columns.confidence and self.threshold is None:
            raise ValueError("data.threshold: data.columns.confidence needs the lowest confidence to keep")
