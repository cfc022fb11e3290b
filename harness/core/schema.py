"""The typed config. Defaults live in `conf/`; each family extends `Cell` with its own sections."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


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
Domain = tuple[float, float]

REAL: Domain = (float("-inf"), float("inf"))
NON_NEGATIVE: Domain = (0.0, float("inf"))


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


class EngineSettings(Section):
    name: str
    sampler: str
    target_ess: Annotated[Count, Field(ge=100, le=1_000_000)]
    pilot_ess: Annotated[Count, Field(ge=100, le=1_000_000)]
    chains: Annotated[Count, Field(le=64)]
    tune: Annotated[Count, Field(le=1_000_000)]
    draws: Annotated[Count, Field(ge=100, le=1_000_000)] | None
    target_accept: Level
    retries: Annotated[Whole, Field(le=5)]
    timeout: Annotated[Positive, Field(le=1e6)]


class DataSettings(Section):
    path: Text | None = None


class Cell(Section):
    """One point of a study's grid: everything that determines its results."""

    mode: Literal["recovery", "sbc", "posterior_sbc"]
    seed: Whole
    replicates: Annotated[Count, Field(le=10_000_000)]
    model: ModelSettings
    engine: EngineSettings
    design: Any
    truth: dict[str, Any]
    priors: dict[str, Prior]
    data: DataSettings

    sizes: ClassVar[tuple[str, ...]] = ()
    """Keys of `design` that a pilot dataset supplies unless they are set."""

    @property
    def calibrates(self) -> bool:
        return self.mode != "recovery"

    @property
    def uses_pilot(self) -> bool:
        """Whether truths are drawn from the posterior of a real dataset."""
        return self.data.path is not None and self.mode != "sbc"

    def as_observed(self) -> Self:
        """This cell at the real data's own sizes, with no truth fixed."""
        design = self.design.model_copy(update=dict.fromkeys(self.sizes)) if self.sizes else self.design
        return self.model_copy(update={"mode": "recovery", "truth": {}, "design": design})

    def simulator_settings(self) -> dict[str, Any]:
        """All that the datasets depend on. Cells that agree here can be compared in pairs."""
        settings = self.model_dump(include={"mode", "seed", "design", "truth", "data"})
        if self.calibrates or self.uses_pilot:
            settings |= self.model_dump(include={"model", "priors"})
        return settings | (self.model_dump(include={"engine"}) if self.uses_pilot else {})

    def domains(self) -> dict[str, Domain]:
        """The fitted parameters that take a prior from the config, each with its range."""
        return {}

    def prior_key(self, parameter: str) -> str:
        """The entry of `priors` that applies to a parameter."""
        return parameter

    def truth_in_use(self) -> tuple[str, ...]:
        """Keys of `truth` that still count in a calibration study, since no prior draws them."""
        return ()

    def idle_keys(self) -> dict[str, str]:
        """Keys, or prefixes of keys, that do nothing in this cell, each with the reason."""
        used = {self.prior_key(name) for name in self.domains()}
        idle = {f"priors.{key}": f"no parameter of {self.model.name} takes it" for key in set(self.priors) - used}
        if self.calibrates:
            drawn = set(self.truth) - set(self.truth_in_use())
            idle |= {f"truth.{key}": f"mode={self.mode} draws the truth" for key in drawn}
        if self.data.path is None:
            idle["data"] = "there is no data.path"
        if not self.uses_pilot:
            idle["engine.pilot_ess"] = "no truth is drawn from a pilot's posterior"
        return idle

    def load_inputs(self) -> dict[str, Any]:
        """Read what lives outside the config.

        Known keys: `dataset` (real data), `description` (what was read), and `code` and `digest`,
        which tell a changed program or model from the stored one.
        """
        return {}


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


def check_truth(truth: dict[str, Any], domains: dict[str, Domain]) -> None:
    for name, value in truth.items():
        if name not in domains:
            raise ValueError(f"truth.{name}: unknown key; choose from {', '.join(domains)}")
        low, high = domains[name]
        if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= 1e6:
            raise ValueError(f"truth.{name}: expected a number within ±1e6, got {value!r}")
        if not low <= value <= high:
            raise ValueError(f"truth.{name}: must lie between {low:g} and {high:g}, got {value}")
