"""The config of the syntopy models."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from harness.core.domains import NON_NEGATIVE, REAL, Domain
from harness.core.schema import Cell, Count, Headline, ModelSettings, Positive, Prior, Probability, Section
from harness.families.schema import ShippedCell, check_truth
from harness.families.surveys.settings import Visits, listed
from harness.families.syntopy.settings import PREDICTORS, SyntopyData

if TYPE_CHECKING:
    from harness.core.records import Inputs

_ROUTE_DESIGN = ("routes_mean", "routes_size", "rate_alpha", "rate_beta", "predictor_sd")
VISIT_DESIGN = ("sites", "visits", "detection_alpha", "detection_beta")
_SYMPATRY_DESIGN = ("sympatry_alpha", "sympatry_beta")
_STOP_DESIGN = ("stops", "local_concentration", "local_rate_min", "local_rate_max", "min_margin")
# Not in conf/, where it would enter the design of every baseline, with species or without.
_SPECIES_PRIOR = {"dist": "Exponential", "lam": 1.0}


class SyntopyModel(ModelSettings):
    scale: Literal["route", "stop", "joint"]
    pair_effect: bool
    species_effect: bool | None = None
    """None: wherever the pairs' species are known."""
    latent: Literal["integrated", "noncentered", "centered"]


class SyntopyDesign(Section):
    num_pairs: Annotated[Count, Field(le=100_000)] | None
    num_species: Annotated[Count, Field(ge=2, le=1000)] | None = None
    detection: Probability | None
    sites: Annotated[Count, Field(le=100_000)] | None = None
    visits: Visits | None = None
    detection_alpha: Positive | None = None
    detection_beta: Positive | None = None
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

    sizes: ClassVar[tuple[str, ...]] = ("num_pairs",)
    other_priors: ClassVar[tuple[str, ...]] = ()
    units: ClassVar = {"design.num_pairs": "pairs", "design.stops": "stops", "design.num_species": "species"}
    nuisance = ("log_odds", "*_effect")

    @property
    def headline(self) -> Headline:
        return (
            Headline(quantities=self.betas[1:], called="a slope")
            if self.predictors
            else Headline(quantities=self.betas)
        )

    def describe(self) -> str:
        if self.model.fitter:
            return super().describe()
        kinds = ["pair"] * self.model.pair_effect + ["species"] * self.has_species_effect
        effects = f" with an effect for each {' and '.join(kinds)}" if kinds else ""
        return f"{self.model.name}, a noncentral hypergeometric regression{effects} (after Remeš & Harmáčková 2023)"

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

    @property
    def knows_species(self) -> bool:
        return self.data.names_species if self.data.path else self.design.num_species is not None

    @property
    def has_species_effect(self) -> bool:
        return self.knows_species and self.model.scale == "route" and self.model.species_effect is not False

    def domains(self) -> dict[str, Domain]:
        sds = filter(None, ("sigma_species" if self.has_species_effect else None, self.effect_sd))
        return dict.fromkeys(self.betas, REAL) | dict.fromkeys(sds, NON_NEGATIVE)

    def as_observed(self) -> Self:
        """As in `posterior_sbc`, the species keep their fitted effects, so that a check sees what those leave."""
        cell = super().as_observed()
        return cell.model_copy(update={"mode": "posterior_sbc"}) if self.has_species_effect else cell

    def prior_key(self, parameter: str) -> str:
        return parameter if parameter in self.priors else "beta"

    def can_fit(self, source: Cell) -> bool:
        if not isinstance(source, SyntopyCell) or source.betas != self.betas:
            return False
        if self.has_species_effect and not source.knows_species:
            return False
        has_routes = source.model.scale != "stop" or source.data.path is None
        return (has_routes or self.model.scale == "stop") and (
            source.model.scale != "route" or self.model.scale == "route"
        )

    def idle_keys(self) -> dict[str, str]:
        idle = super().idle_keys()
        idle |= {f"design.{key}": f"{self.model.name} simulates no visits" for key in VISIT_DESIGN}
        if self.effect_sd is None:
            idle["model.latent"] = "this model has no random effect"
        if self.model.scale == "route":
            keys = ["truth.sigma_route", *(f"design.{key}" for key in _STOP_DESIGN)]
            keys += [f"data.columns.{key}" for key in ("k_stops", "m1_stops", "m2_stops", "S_total")]
            keys += [] if self.data.pairs_path else ["data.columns.pair"]
            idle |= dict.fromkeys(keys, f"{self.model.name} sees no stops")
        if self.model.scale == "stop":
            keys = [f"data.columns.{key}" for key in ("k", "m1", "m2", "N")]
            idle |= dict.fromkeys(keys, "stop tables use k_stops, m1_stops, m2_stops and S_total")
        if not self.knows_species:
            keys = ["truth.sigma_species", "model.species_effect"]
            idle |= dict.fromkeys(keys, "the pairs have no species; set design.num_species or data.columns.species")
        if not self.data.is_survey:
            keys = [f"data.{key}" for key in self.data.given() if key not in ("sheet", "columns.species")]
            idle |= dict.fromkeys(keys, "it applies to data.layout=presence or data.pairs_path")
        if self.data.path:
            keys = [f"design.{key}" for key in (*_ROUTE_DESIGN, *_SYMPATRY_DESIGN, *_STOP_DESIGN)]
            idle |= dict.fromkeys(keys, "margins and predictors come from data.path")
            idle["design.num_species"] = "the species come from data.path"
        return idle

    @field_validator("priors", mode="before")
    @classmethod
    def _complete_species_prior(cls, priors: Any) -> Any:
        given = priors.get("sigma_species") if isinstance(priors, dict) else None
        if isinstance(given, dict) and "dist" not in given:
            return priors | {"sigma_species": _SPECIES_PRIOR | given}
        return priors

    def check_priors(self, defaults: dict[str, Any]) -> None:
        super().check_priors({"sigma_species": _SPECIES_PRIOR} | defaults)

    def _check_species(self) -> None:
        model, data = self.model, self.data
        if data.columns.species is not None and isinstance(data.columns.species, list) == data.is_survey:
            wanted = "a survey has one column of species" if data.is_survey else "name two columns, as in [sp1,sp2]"
            wanted += "; those of data.pairs_path go in data.columns.pair" if data.pairs_path else ""
            raise ValueError(f"data.columns.species: {wanted}")
        if model.scale != "route" and (model.species_effect or isinstance(data.columns.species, list)):
            key = "model.species_effect" if model.species_effect else "data.columns.species"
            raise ValueError(f"{key}: species effects belong to syntopy_route alone, not to {model.name}")
        if model.species_effect and not self.knows_species:
            raise ValueError(
                f"model.species_effect: needs {'data.columns.species' if data.path else 'design.num_species'}"
            )
        if self.has_species_effect:
            self.priors.setdefault("sigma_species", Prior.model_validate(_SPECIES_PRIOR))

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
        if data.pairs_path is not None and (model.scale != "route" or data.layout == "presence"):
            raise ValueError("data.pairs_path: suits syntopy_occupancy and syntopy_route, without data.layout=presence")
        if data.pairs_path is not None and data.columns.pair is not None and len(listed(data.columns.pair)) != 2:
            raise ValueError("data.columns.pair: name the two columns of species in data.pairs_path, as in [sp1,sp2]")
        if data.is_survey:
            data.check()
        self._check_species()
        sds = dict.fromkeys(("sigma_route", "sigma_pair", "sigma_species"), NON_NEGATIVE)
        check_truth(self.truth, dict.fromkeys(self.betas, REAL) | sds)
        self.require_truths(self.betas)
        known = ["beta", *self.betas, *sds, *self.other_priors]
        for key in self.priors:
            if key not in known:
                raise ValueError(f"priors.{key}: unknown key; choose from {', '.join(known)}")
        return self

    def load_inputs(self) -> Inputs:
        if self.data.path is None:
            return super().load_inputs()
        from harness.families.syntopy.files import read_pairs  # pandas is slow to import
        from harness.families.syntopy.pair_surveys import read_listed_pairs

        return read_listed_pairs(self.data) if self.data.pairs_path else read_pairs(self.data, self.model.scale)
