"""The typed config. Defaults live in `conf/`; each family extends `Cell` with its own sections."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SerializeAsAny

if TYPE_CHECKING:
    from harness.core.records import Inputs


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Number = Annotated[float, BeforeValidator(_refuse_booleans)]
Whole = Annotated[int, BeforeValidator(_refuse_booleans), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_refuse_booleans), Field(ge=1)]
Positive = Annotated[Number, Field(gt=0)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Level = Annotated[Number, Field(gt=0, lt=1)]
Text = Annotated[str, Field(coerce_numbers_to_str=True)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Prior(Section):
    """A PyMC distribution: its name under `dist`, beside its parameters."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Number]
    dist: str

    @property
    def parameters(self) -> dict[str, float]:
        return dict(sorted(self.__pydantic_extra__.items()))


class ModelSettings(Section):
    name: str
    family: str
    """A function (cell, inputs) -> Model. Each of the next five, if set, takes the place of a part of that."""
    prior: str | None = None
    simulator: str | None = None
    keep: str | None = None
    fitter: str | None = None
    quantities: str | None = None
    observed: list[str] | None = None
    """Which of a Stan simulator's generated quantities are the data."""

    def arguments(self) -> dict[str, Any]:
        """Keyword arguments for the user's model and fitter."""
        return {}

    def references(self) -> dict[str, str]:
        """Where the code of each part is."""
        return self.model_dump(include={"family", *SIMULATING, *FITTING}, exclude_none=True)


SIMULATING, FITTING = ("prior", "simulator", "keep"), ("fitter", "quantities")


class EngineSettings(Section):
    """What every engine takes. Each has a subclass for its own keys, named by `engine.schema`."""

    name: str
    target_ess: Annotated[Count, Field(ge=100, le=1_000_000)]
    pilot_ess: Annotated[Count, Field(ge=100, le=1_000_000)]
    timeout: Annotated[Positive, Field(le=1e6)]

    extras: ClassVar[tuple[str, ...]] = ()
    """The optional libraries that it needs."""

    def for_pilot(self) -> Self:
        return self.model_copy(update={"target_ess": self.pilot_ess})


class DataSettings(Section):
    path: Text | None = None


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Measure = Literal[
    "bias", "rmse", "empirical_se", "model_se", "coverage_50", "coverage_89", "coverage_95", "width_89", "upper_89",
    "power", "power_95", "sign_error", "contraction", "z_score",
]  # fmt: skip


class Headline(Section):
    """What a recovery study's first finding and figure are about."""

    quantities: Annotated[list[str], BeforeValidator(_as_list)] | None = None
    """Names, in which `*` matches anything."""
    called: str | None = None
    """One name for them all, such as "a slope". With it they are averaged; without it each is reported."""
    measure: Annotated[list[Measure], BeforeValidator(_as_list)] | None = None
    axis: str | None = None

    def or_else(self, default: Headline) -> Self:
        taken = {} if self.quantities else {"quantities": default.quantities, "called": self.called or default.called}
        return self.model_copy(update=taken)


class Cell(Section):
    """One point of a study's grid: everything that determines its results."""

    mode: Literal["recovery", "sbc", "posterior_sbc"]
    seed: Whole
    replicates: Annotated[Count, Field(le=10_000_000)]
    model: ModelSettings
    engine: SerializeAsAny[EngineSettings]
    design: Any
    truth: dict[str, Any]
    priors: dict[str, Prior]
    data: DataSettings

    sizes: ClassVar[tuple[str, ...]] = ()
    """Keys of `design` that a pilot dataset supplies unless they are set."""
    units: ClassVar[dict[str, str]] = {}
    """What each key that is a size counts, such as pairs."""
    nuisance: ClassVar[tuple[str, ...]] = ()
    """Quantities that stay out of the findings, though not out of the tables or the calibration verdict."""
    notes: ClassVar[dict[str, str]] = {}
    """Sentences for the report, about those facts of the datasets that are shares; `{}` stands for the share."""

    @property
    def calibrates(self) -> bool:
        return self.mode != "recovery"

    @property
    def uses_pilot(self) -> bool:
        """Whether truths are drawn from the posterior of a real dataset."""
        return self.data.path is not None and self.mode != "sbc"

    @property
    def ranked_elements(self) -> int:
        """How many elements of a vector get rows of their own: in calibration, or if their truth is fixed."""
        return 3

    @property
    def headline(self) -> Headline:
        """For a study that names none."""
        return Headline()

    def describe(self) -> str:
        """What is fitted, for the report's methods."""
        return Path(self.model.fitter).name if self.model.fitter else f"the model {self.model.name}"

    def as_observed(self) -> Self:
        """This cell at the real data's own sizes, with no truth fixed."""
        design = self.design.model_copy(update=dict.fromkeys(self.sizes)) if self.sizes else self.design
        return self.model_copy(update={"mode": "recovery", "truth": {}, "design": design})

    def dataset_keys(self) -> tuple[str, ...]:
        """The keys, or prefixes of keys, that the datasets depend on without a pilot. `model` is its name alone."""
        return (
            "mode",
            "seed",
            "design",
            "truth",
            "data",
            "model.family",
            "model.observed",
            *(f"model.{role}" for role in SIMULATING),
        )

    def idle_keys(self) -> dict[str, str]:
        """Keys, or prefixes of keys, that do nothing in this cell, each with the reason."""
        idle = {f"truth.{key}": f"mode={self.mode} draws the truth" for key in self.truth if self.calibrates}
        if self.data.path is None:
            idle["data"] = "there is no data.path"
        if not self.uses_pilot:
            idle["engine.pilot_ess"] = "no truth is drawn from a pilot's posterior"
        return idle

    def can_fit(self, source: Cell) -> bool:
        """Whether this model can take the datasets that the other's simulator makes."""
        return type(self) is type(source)

    def check_priors(self, defaults: dict[str, Any]) -> None:
        """Refuse impossible priors. That is slow, so those equal to the defaults are spared."""

    @property
    def has_own_data(self) -> bool:
        """Whether the real data comes with the model, and not from `data.path`."""
        return False

    def input_keys(self) -> set[str]:
        """The sections that `load_inputs` reads."""
        return {"model", "data"}

    def load_inputs(self) -> Inputs:
        """Read what lives outside the config."""
        from harness.core.records import Inputs  # NumPy is slow to import

        return Inputs()


class BackendSettings(Section):
    name: Literal["local", "dask"]
    address: str | None = None


class RunSettings(Section):
    """How a study runs and is judged. None of it changes a replicate."""

    description: str
    backend: BackendSettings
    n_jobs: Annotated[int, BeforeValidator(_refuse_booleans), Field(ge=-1, le=4096)]
    output: Text | None
    dry_run: bool
    level: Level
    headline: Headline
