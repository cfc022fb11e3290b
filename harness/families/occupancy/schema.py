"""The config of the occupancy models."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import model_validator

from harness.core.domains import NON_NEGATIVE, REAL, UNIT, Domain
from harness.core.schema import Cell, Headline
from harness.errors import InputError
from harness.families.occupancy.formulas import variables
from harness.families.occupancy.settings import FAULTS, MAX_SPECIES, OccupancyData, OccupancyDesign, OccupancyModel
from harness.families.schema import ShippedCell, check_truth
from harness.families.surveys.settings import MAX_CELLS, listed

if TYPE_CHECKING:
    from harness.core.records import Arrays, Inputs
    from harness.families.occupancy.regression import Regression

COMMUNITY: dict[str, Domain] = {
    "mu_detection": REAL,
    "mu_occurrence": REAL,
    "sd_detection": NON_NEGATIVE,
    "sd_occurrence": NON_NEGATIVE,
    "rho": (-1.0, 1.0),
}
SINGLE: dict[str, Domain] = {"occurrence": REAL, "detection": REAL}
_SLOPE = re.compile(r"((?:mu_|sd_)?(?:occurrence|detection))_.+")


def _intercept_of(name: str) -> str | None:
    """`mu_detection` for the slope `mu_detection_wind`."""
    return match[1] if (match := _SLOPE.fullmatch(name)) else None


class OccupancyCell(ShippedCell):
    model: OccupancyModel
    design: OccupancyDesign
    data: OccupancyData

    sizes = ("sites", "visits")
    notes: ClassVar = {"undetected_share": "On average {} of species went undetected."}
    units: ClassVar = {"design.sites": "sites", "design.visits": "visits", "truth.richness": "species"}
    nuisance = ("psi", "p", "var_*", "covariance", "undetected_share", "site_richness", "occupied_share")

    @property
    def headline(self) -> Headline:
        if self.model.is_single:
            return Headline(quantities=["occurrence*"])
        return Headline(quantities=["richness"] if self.model.M else ["mu_occurrence*"])

    def describe(self) -> str:
        if self.model.fitter:
            return super().describe()
        if self.model.is_regression:
            formulas = f"occurrence ~ {self.model.occurrence or 1} and detection ~ {self.model.detection or 1}"
            return f"{self.model.name}, an occupancy model with {formulas}"
        slots = f" with {self.model.M} slots" if self.model.M else " of the detected species" * self.model.detected_only
        return f"{self.model.name}, a community occupancy model{slots} (Dorazio & Royle 2005)"

    def intercept_domains(self) -> dict[str, Domain]:
        return SINGLE if self.model.is_single else COMMUNITY | ({"omega": UNIT} if self.model.M else {})

    def slope_domains(self, slopes: Iterable[str]) -> dict[str, Domain]:
        kinds = {"": REAL} if self.model.is_single else {"mu_": REAL, "sd_": NON_NEGATIVE}
        return {kind + slope: domain for kind, domain in kinds.items() for slope in slopes}

    def domains(self) -> dict[str, Domain]:
        """With the slopes that the config names. A factor's terms depend on the data, so `load_inputs` checks those."""
        known, named = self.intercept_domains(), (*self.truth, *self.priors) if self.model.is_regression else ()
        return known | {name: known[own] for name in named if (own := _intercept_of(name)) in known}

    def prior_key(self, parameter: str) -> str:
        return parameter if parameter in self.priors else _intercept_of(parameter) or parameter

    def regression(self, dataset: Arrays | None) -> Regression:
        from harness.families.occupancy.covariate_design import Covariates  # NumPy is slow to import
        from harness.families.occupancy.regression import Regression, levels_of

        levels = levels_of(dataset) if dataset else Covariates(self.design, self.model).levels
        return Regression.of(*self.model.formulas, levels)

    def dataset_keys(self) -> tuple[str, ...]:
        slots = ("model.M",) if "omega" in self.truth else ()
        formulas = ("model.occurrence", "model.detection") if self.model.is_regression else ()
        return *super().dataset_keys(), *slots, *formulas

    def as_observed(self) -> Self:
        cell = super().as_observed()
        return cell.model_copy(update={"design": cell.design.model_copy(update=dict.fromkeys(FAULTS))})

    @property
    def lists_undetected(self) -> bool:
        return not self.model.M and not self.model.detected_only

    def can_fit(self, source: Cell) -> bool:
        if not isinstance(source, OccupancyCell) or source.model.is_single != self.model.is_single:
            return False
        at_sites = [name for name, kind in self.design.covariates.items() if kind.per == "site"]
        for side, formula in (("occurrence", self.model.occurrence), ("detection", self.model.detection)):
            for name in variables(formula):
                is_per_site = self.data.path or name in (*at_sites, *variables(source.model.occurrence))
                if name not in variables(*source.model.formulas) or (side == "occurrence" and not is_per_site):
                    raise InputError(
                        f"simulate_with.model.{side}: needs {name}, which the fitted model has; for no effect, "
                        "set its true slope to 0"
                    )
        return source.lists_undetected == self.lists_undetected

    def _idle_covariate_keys(self) -> dict[str, str]:
        model, names = self.model, variables(*self.model.formulas)
        idle = {f"design.covariates.{name}": "no formula has it" for name in self.design.covariates.keys() - names}
        if self.data.path:
            idle["design.covariates"] = "the covariates come from the real data"
        if not names and model.formulas == (None, None):
            idle["data.sites_path"] = "neither model.occurrence nor model.detection is set"
        if model.is_regression:
            idle["model.latent"] = "a model with covariates chooses its own centring"
        if model.is_single:
            idle |= dict.fromkeys(("design.community", "model.detected_only"), "occupancy_single has no community")
        return idle

    def idle_keys(self) -> dict[str, str]:
        idle = super().idle_keys() | self._idle_covariate_keys()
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

    @model_validator(mode="before")
    @classmethod
    def _inherit_priors(cls, config: Any) -> Any:
        """A slope's prior that names no distribution changes its intercept's."""
        priors = config.get("priors") if isinstance(config, dict) else None
        if not isinstance(priors, dict) or not all(isinstance(prior, dict) for prior in priors.values()):
            return config
        whole = {name: priors.get(_intercept_of(name), {}) | own for name, own in priors.items() if "dist" not in own}
        return config | {"priors": priors | whole}

    def _check_size(self) -> None:
        species = max(self.truth.get("richness", 0), self.model.M or 0, self.model.is_single)
        cells, what = species * (self.design.sites or 0), "species × sites"
        if self.model.is_regression or self.design.has_faults:
            cells, what = cells * max(listed(self.design.visits), default=1), f"{what} × visits"
        if cells > MAX_CELLS:
            raise ValueError(f"design.sites: {what} is over the limit of {MAX_CELLS:,}")

    @model_validator(mode="after")
    def _check(self) -> Self:
        design, data, is_single = self.design, self.data, self.model.is_single
        if (self.model.name == "occupancy_known" or is_single) == (self.model.M is not None):
            raise ValueError("model.M: occupancy_augmented needs it, and the other models take none")
        if data.species is not None and not is_single:
            raise ValueError("data.species: picks one species, so it needs model=occupancy_single")
        check_truth(self.truth, self.domains() | ({} if is_single else {"richness": (0, MAX_SPECIES)}))
        if (richness := self.truth.get("richness", 0)) % 1:
            raise ValueError(f"truth.richness: expected a whole number, got {richness}")
        self._check_size()
        self.require_truths([*SINGLE] if is_single else [*COMMUNITY, *([] if "omega" in self.truth else ["richness"])])
        known = [*self.domains(), *([] if is_single or self.model.M else ["omega"])]
        for key in self.priors:
            if key not in known:
                raise ValueError(f"priors.{key}: unknown key; choose from {', '.join(known)}")
        for key in self.sizes:
            if data.path is None and getattr(design, key) is None:
                raise ValueError(f"design.{key}: needs a value")
            if self.mode == "posterior_sbc" and getattr(design, key) is not None:
                raise ValueError(f"design.{key}: posterior_sbc repeats the real survey's effort")
        if isinstance(design.visits, list) and design.sites and len(design.visits) > design.sites:
            raise ValueError(f"design.visits: lists {len(design.visits)} sites, but design.sites is {design.sites}")
        data.check()
        return self

    def input_keys(self) -> set[str]:
        return super().input_keys() | ({"design", "truth", "priors"} if self.model.is_regression else set())

    def _load_regression(self) -> Inputs:
        inputs = super().load_inputs()
        if self.data.path is not None:
            from harness.families.occupancy.covariate_files import read_covariates  # pandas is slow to import

            inputs = read_covariates(self.data, self.model)
        slopes = self.slope_domains(self.regression(inputs.dataset).slopes)
        for name in sorted(self.domains().keys() - self.intercept_domains().keys() - slopes.keys()):
            raise InputError(
                f"{'truth' if name in self.truth else 'priors'}.{name}: the formulas have no such term; their slopes "
                f"are {', '.join(slopes) or 'none'}. For a term of the simulator alone, set simulate_with.model"
            )
        return inputs

    def load_inputs(self) -> Inputs:
        if self.model.is_regression:
            return self._load_regression()
        if self.data.path is None:
            return super().load_inputs()
        from harness.families.occupancy.files import read_community  # pandas is slow to import

        return read_community(self.data, self.model.M)
