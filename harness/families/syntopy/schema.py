"""The config of the syntopy models."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from harness.core.domains import NON_NEGATIVE, REAL, Domain
from harness.core.schema import Cell, Count, ModelSettings, Positive, Probability, Section
from harness.families.schema import ShippedCell, check_truth
from harness.families.syntopy.settings import PREDICTORS, SyntopyData

if TYPE_CHECKING:
    from harness.core.records import Inputs

_ROUTE_DESIGN = ("routes_mean", "routes_size", "rate_alpha", "rate_beta", "predictor_sd")
_SYMPATRY_DESIGN = ("sympatry_alpha", "sympatry_beta")
_STOP_DESIGN = ("stops", "local_concentration", "local_rate_min", "local_rate_max", "min_margin")


class SyntopyModel(ModelSettings):
    scale: Literal["route", "stop", "joint"]
    pair_effect: bool
    latent: Literal["integrated", "noncentered", "centered"]


class SyntopyDesign(Section):
    num_pairs: Annotated[Count, Field(le=100_000)] | None
    detection: Probability
    routes_mean: Annotated[Positive, Field(le=10_000)]
    routes_size: Annotated[Positive, Field(ge=0.1)]
    rate_alpha: Positive
    rate_beta: Positive
    predictor_sd: Annotated[Positive, Field(le=1000)]
    sympatry_alpha: Positive
    sympatry_beta: Positive
    stops: Annotated[Count, Field(le=10_000)]
    local_concentration: Positive
    local_rate_min: Probability
    local_rate_max: Probability
    min_margin: Annotated[int, Field(ge=0)]


class SyntopyCell(ShippedCell):
    model: SyntopyModel
    design: SyntopyDesign
    data: SyntopyData

    sizes = ("num_pairs",)

    @property
    def predictors(self) -> tuple[str, ...]:
        return self.data.predictor_names

    @property
    def betas(self) -> list[str]:
        return ["beta_0", *(f"beta_{name}" for name in self.predictors)]

    @property
    def effect_sd(self) -> str | None:
        if self.model.scale != "route":
            return "sigma_route"
        return "sigma_pair" if self.model.pair_effect else None

    def domains(self) -> dict[str, Domain]:
        return dict.fromkeys(self.betas, REAL) | ({self.effect_sd: NON_NEGATIVE} if self.effect_sd else {})

    def prior_key(self, parameter: str) -> str:
        return parameter if parameter in self.priors else "beta"

    def can_fit(self, source: Cell) -> bool:
        if not isinstance(source, SyntopyCell) or source.betas != self.betas:
            return False
        has_routes = source.model.scale != "stop" or source.data.path is None
        return (has_routes or self.model.scale == "stop") and (
            source.model.scale != "route" or self.model.scale == "route"
        )

    def idle_keys(self) -> dict[str, str]:
        idle = super().idle_keys()
        if self.effect_sd is None:
            idle["model.latent"] = "this model has no random effect"
        if self.model.scale == "route":
            keys = ["truth.sigma_route", *(f"design.{key}" for key in _STOP_DESIGN)]
            keys += [f"data.columns.{key}" for key in ("k_stops", "m1_stops", "m2_stops", "S_total", "pair")]
            idle |= dict.fromkeys(keys, f"{self.model.name} sees no stops")
        if self.model.scale == "stop":
            keys = [f"data.columns.{key}" for key in ("k", "m1", "m2", "N")]
            idle |= dict.fromkeys(keys, "stop tables use k_stops, m1_stops, m2_stops and S_total")
        if self.data.layout != "presence":
            keys = [f"data.{key}" for key in self.data.given() if key != "sheet"]
            idle |= dict.fromkeys(keys, "it applies to data.layout=presence")
        if self.data.path:
            keys = [f"design.{key}" for key in (*_ROUTE_DESIGN, *_SYMPATRY_DESIGN, *_STOP_DESIGN)]
            idle |= dict.fromkeys(keys, "margins and predictors come from data.path")
        return idle

    @model_validator(mode="after")
    def _check(self) -> Self:
        model, design, data = self.model, self.design, self.data
        if model.pair_effect and model.scale != "route":
            raise ValueError(f"model.pair_effect: belongs to syntopy_route alone, not to {model.name}")
        if design.local_rate_min > design.local_rate_max:
            raise ValueError("design.local_rate_min: must not exceed design.local_rate_max")
        if design.min_margin > design.stops:
            raise ValueError("design.min_margin: must not exceed design.stops")
        if data.path is None and design.num_pairs is None:
            raise ValueError("design.num_pairs: needs a value")
        if data.path is None and self.predictors != PREDICTORS:
            raise ValueError("data.predictors: needs data.path; the simulator draws the four standard ones")
        if len(set(self.betas)) < len(self.betas):
            raise ValueError("data.predictors: a name is repeated, or is 0, which names the intercept")
        if data.path and (model.scale == "joint") != (data.stops_path is not None):
            raise ValueError("data.stops_path: syntopy_joint needs it, and the other models take none")
        if data.layout == "presence" and (model.scale != "route" or self.predictors):
            raise ValueError("data.layout: a presence matrix suits syntopy_route, without predictors")
        if data.layout == "presence":
            data.check()
        sds = dict.fromkeys(("sigma_route", "sigma_pair"), NON_NEGATIVE)
        check_truth(self.truth, dict.fromkeys(self.betas, REAL) | sds)
        self.require_truths(self.betas)
        for key in self.priors:
            if key not in ("beta", *self.betas, *sds):
                raise ValueError(f"priors.{key}: unknown key; choose from beta, {', '.join([*self.betas, *sds])}")
        return self

    def load_inputs(self) -> "Inputs":
        if self.data.path is None:
            return super().load_inputs()
        from harness.families.syntopy.files import read_pairs  # pandas is slow to import

        return read_pairs(self.data, self.model.scale)
