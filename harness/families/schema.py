"""What the configs of the shipped models share."""

from functools import cache
from typing import Any

from harness.core.domains import Domain
from harness.core.schema import Cell, Prior


@cache
def _check_prior(key: str, prior: str, domain: Domain) -> None:
    from harness.families.priors import check_prior  # PyMC is slow to import

    check_prior(key, Prior.model_validate_json(prior), domain)


class ShippedCell(Cell):
    """Its parameters are scalars, with independent priors from `priors.*`."""

    def domains(self) -> dict[str, Domain]:
        """The fitted parameters, each with its range."""
        raise NotImplementedError

    def prior_key(self, parameter: str) -> str:
        """The entry of `priors` that applies to a parameter."""
        return parameter

    def fitted_priors(self) -> dict[str, Prior]:
        return {name: self.priors[self.prior_key(name)] for name in self.domains()}

    def require_truths(self, names: list[str]) -> None:
        """With their priors, since `~key` may have deleted either."""
        for name in self.domains():
            if self.prior_key(name) not in self.priors:
                raise ValueError(f"priors.{name}: needs a value")
        for name in names if self.mode == "recovery" and not (self.uses_pilot or self.model.prior) else ():
            if name not in self.truth:
                raise ValueError(f"truth.{name}: needs a value")

    def dataset_keys(self) -> tuple[str, ...]:
        shaping = set(type(self.model).model_fields) - {"latent", "fitter", "quantities"}
        drawn = ("model", "priors", *(f"model.{key}" for key in sorted(shaping))) if self.calibrates else ()
        return *super().dataset_keys(), *drawn

    def idle_keys(self) -> dict[str, str]:
        unused = set(self.priors) - {self.prior_key(name) for name in self.domains()}
        return super().idle_keys() | {f"priors.{key}": f"no parameter of {self.model.name} takes it" for key in unused}

    def check_priors(self, defaults: dict[str, Any]) -> None:
        for name, domain in self.domains().items():
            key = self.prior_key(name)
            if self.priors[key].model_dump() != defaults.get(key):
                _check_prior(key, self.priors[key].model_dump_json(), domain)


def check_truth(truth: dict[str, Any], domains: dict[str, Domain]) -> None:
    for name, value in truth.items():
        if name not in domains:
            raise ValueError(f"truth.{name}: unknown key; choose from {', '.join(domains)}")
        low, high = domains[name]
        if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= 1e6:
            raise ValueError(f"truth.{name}: expected a number within ±1e6, got {value!r}")
        if not low <= value <= high:
            raise ValueError(f"truth.{name}: must lie between {low:g} and {high:g}, got {value}")
