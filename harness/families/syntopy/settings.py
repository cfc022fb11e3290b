"""The keys that say how a file of pair tables, or of presences, is laid out."""

from typing import Annotated, Literal

from pydantic import Field

from harness.core.schema import Text
from harness.families.surveys.settings import Names, SurveyColumns, SurveyData

PREDICTORS = ("res_div", "hab_pref", "prod", "sympatry")
MAX_SITES = 1_000_000


class SyntopyColumns(SurveyColumns):
    species: Annotated[list[Text], Field(min_length=2, max_length=2)] | Text | None = None  # type: ignore[assignment]
    """A survey's one column of species, or a pair table's two."""
    k: Text = "k"
    m1: Text = "m1"
    m2: Text = "m2"
    N: Text = "N"
    k_stops: Text = "k_stops"
    m1_stops: Text = "m1_stops"
    m2_stops: Text = "m2_stops"
    S_total: Text = "S_total"
    pair: Names | None = None


class SyntopyData(SurveyData):
    stops_path: Text | None = None
    pairs_path: Text | None = None
    """With it, `path` is a survey with repeat visits, and this lists the pairs."""
    layout: Literal["pairs", "presence"] = "pairs"
    predictors: list[Text] | None = None
    columns: SyntopyColumns = SyntopyColumns()

    @property
    def is_survey(self) -> bool:
        return self.layout == "presence" or self.pairs_path is not None

    @property
    def names_species(self) -> bool:
        return self.is_survey or self.columns.species is not None

    @property
    def predictor_names(self) -> tuple[str, ...]:
        if self.predictors is not None:
            return tuple(self.predictors)
        return () if self.layout == "presence" else PREDICTORS
