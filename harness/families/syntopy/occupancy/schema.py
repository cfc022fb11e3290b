"""The config of `syntopy_occupancy`."""

from typing import ClassVar, Self

from pydantic import model_validator

from harness.core.schema import Cell
from harness.families.syntopy.schema import VISIT_DESIGN, SyntopyCell

PAIR_PRIORS = ("rate", "detection")
_LEAST_SHAPE = 0.2  # below this, a beta distribution has mass that a float cannot tell from 0 or 1


class VisitsCell(SyntopyCell):
    sizes = ("num_pairs", "sites", "visits")
    other_priors = PAIR_PRIORS
    units: ClassVar = SyntopyCell.units | {"design.sites": "sites", "design.visits": "visits"}

    def describe(self) -> str:
        if self.model.fitter:
            return super().describe()
        return f"{self.model.name}, a regression of each pair's log odds of true presence, with imperfect detection"

    @property
    def has_species_effect(self) -> bool:
        return False

    def shapes(self, prior: str) -> tuple[float, float]:
        parameters = self.priors[prior].parameters
        return parameters["alpha"], parameters["beta"]

    def as_observed(self) -> Self:
        cell = super().as_observed()
        return cell.model_copy(update={"design": cell.design.model_copy(update={"detection": None})})

    def can_fit(self, source: Cell) -> bool:
        return isinstance(source, VisitsCell) and source.betas == self.betas

    def idle_keys(self) -> dict[str, str]:
        used = {*(f"design.{key}" for key in VISIT_DESIGN), *(f"priors.{key}" for key in PAIR_PRIORS)}
        idle = {key: reason for key, reason in super().idle_keys().items() if key not in used}
        rates, chances = ["design.rate_alpha", "design.rate_beta"], ["design.detection_alpha", "design.detection_beta"]
        if self.design.detection is not None:
            idle |= dict.fromkeys(chances, "design.detection is set")
        if self.calibrates or self.data.path:
            idle |= dict.fromkeys(rates + chances, f"the {'priors' if self.calibrates else 'pilot'} take their place")
        if self.design.sites is not None:
            idle |= dict.fromkeys(("design.routes_mean", "design.routes_size"), "design.sites is set")
        return idle | {"model.species_effect": f"{self.model.name} has no species effects"}

    @model_validator(mode="after")
    def _check_visits(self) -> Self:
        for key in ("pair_effect", "species_effect"):
            if getattr(self.model, key):
                raise ValueError(f"model.{key}: belongs to syntopy_route alone, not to {self.model.name}")
        if self.data.path and self.data.pairs_path is None:
            raise ValueError(
                f"data.pairs_path: {self.model.name} reads a survey from data.path, and needs a table of the pairs too"
            )
        for key in ("visits", "detection_alpha", "detection_beta"):
            if self.data.path is None and getattr(self.design, key) is None:
                raise ValueError(f"design.{key}: needs a value")
        for key in PAIR_PRIORS:
            prior = self.priors.get(key)
            is_beta = prior is not None and prior.dist == "Beta" and list(prior.parameters) == ["alpha", "beta"]
            if not is_beta or min(self.shapes(key)) < _LEAST_SHAPE:
                raise ValueError(f"priors.{key}: needs dist Beta, with an alpha and a beta of at least {_LEAST_SHAPE}")
        return self
