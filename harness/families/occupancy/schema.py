"""The config of the occupancy models."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from harness.core.domains import NON_NEGATIVE, REAL, UNIT, Domain
from harness.core.schema import Cell, Count, ModelSettings, Number, Section, Whole
from harness.families.schema import ShippedCell, check_truth
from harness.families.surveys.settings import MAX_CELLS, SurveyData, Visits

if TYPE_CHECKING:
    from harness.core.records import Inputs

COMMUNITY: dict[str, Domain] = {
    "mu_detection": REAL,
    "mu_occurrence": REAL,
    "sd_detection": NON_NEGATIVE,
    "sd_occurrence": NON_NEGATIVE,
    "rho": (-1.0, 1.0),
}
MAX_SPECIES = 100_000
MAX_SITES = 100_000


class OccupancyModel(ModelSettings):
    latent: Literal["integrated", "noncentered", "centered"]
    M: Annotated[Count, Field(le=MAX_SPECIES)] | None = None
    detected_only: bool = False


class OccupancyDesign(Section):
    sites: Annotated[Count, Field(le=MAX_SITES)] | None
    visits: Visits | Annotated[list[Visits], Field(min_length=1)] | None
    community: Literal["normal", "heavy_tailed", "skewed"]
    tail_degrees: Annotated[Number, Field(gt=2)]
    skewness: Annotated[Number, Field(ge=-10, le=10)]
    min_detected: Whole | None


class OccupancyCell(ShippedCell):
    model: OccupancyModel
    design: OccupancyDesign
    data: SurveyData

    sizes = ("sites", "visits")
    notes: ClassVar = {"undetected_share": "On average {} of species went undetected."}

    def domains(self) -> dict[str, Domain]:
        return COMMUNITY | ({"omega": UNIT} if self.model.M else {})

    def dataset_keys(self) -> tuple[str, ...]:
        return *super().dataset_keys(), *(("model.M",) if "omega" in self.truth else ())

    @property
    def lists_undetected(self) -> bool:
        return not self.model.M and not self.model.detected_only

    def can_fit(self, source: Cell) -> bool:
        return isinstance(source, OccupancyCell) and source.lists_undetected == self.lists_undetected

    def idle_keys(self) -> dict[str, str]:
        idle = super().idle_keys()
        if self.mode == "sbc" and not self.model.M:
            idle.pop("truth.richness", None)  # no prior draws it
        if self.design.community != "heavy_tailed":
            idle["design.tail_degrees"] = "it applies to design.community=heavy_tailed"
        if self.design.community != "skewed":
            idle["design.skewness"] = "it applies to design.community=skewed"
        if self.model.M:
            idle["model.detected_only"] = "an augmented model sees only detected species anyway"
        if "omega" in self.truth:
            idle["truth.richness"] = "truth.omega sets the richness"
        return idle

    @model_validator(mode="after")
    def _check(self) -> Self:
        design, data = self.design, self.data
        if (self.model.name == "occupancy_known") == (self.model.M is not None):
            raise ValueError("model.M: occupancy_augmented needs it, and occupancy_known takes none")
        check_truth(self.truth, self.domains() | {"richness": (0, MAX_SPECIES)})
        richness = self.truth.get("richness", 0)
        if richness % 1:
            raise ValueError(f"truth.richness: expected a whole number, got {richness}")
        if max(richness, self.model.M or 0) * (design.sites or 0) > MAX_CELLS:
            raise ValueError(f"design.sites: species × sites is over the limit of {MAX_CELLS:,}")
        self.require_truths([*COMMUNITY, *([] if "omega" in self.truth else ["richness"])])
        for key in self.priors:
            if key not in (*COMMUNITY, "omega"):
                raise ValueError(f"priors.{key}: unknown key; choose from {', '.join(COMMUNITY)}, omega")
        for key in self.sizes:
            if data.path is None and getattr(design, key) is None:
                raise ValueError(f"design.{key}: needs a value")
            if self.mode == "posterior_sbc" and getattr(design, key) is not None:
                raise ValueError(f"design.{key}: posterior_sbc repeats the real survey's effort")
        if isinstance(design.visits, list) and design.sites and len(design.visits) > design.sites:
            raise ValueError(f"design.visits: lists {len(design.visits)} sites, but design.sites is {design.sites}")
        data.check()
        return self

    def load_inputs(self) -> "Inputs":
        if self.data.path is None:
            return super().load_inputs()
        from harness.families.occupancy.files import read_community  # pandas is slow to import

        return read_community(self.data, self.model.M)
