"""Planted faults. Each replaces a part of a shipped model, as a user's own function would."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.stats import nchypergeom_fisher

from harness.core.protocols import Simulate
from harness.core.records import Arrays, Posterior, Values
from harness.families.syntopy.simulate import draw_tables

Fit = Callable[[Arrays, Generator], Posterior]
BETAS = ("beta_0", "beta_res_div", "beta_hab_pref", "beta_prod", "beta_sympatry")


def reseeded_scipy(parameters: Values, rng: Generator, built_in: Simulate) -> tuple[Arrays, Values]:
    """A subtler form of docs/examples/reseeded.py: SciPy's sampler does not map one uniform draw to one quantile."""
    data, truth = built_in(parameters, rng)
    seed = rng.integers(2**32)
    data["routes"][:, 0] = [
        nchypergeom_fisher.rvs(n, m1, m2, odds, random_state=np.random.default_rng(seed)) if m1 and m2 else 0
        for (_, m1, m2, n), odds in zip(data["routes"], np.exp(truth["log_odds"]), strict=True)
    ]
    return data, truth


def odds_for_log_odds(parameters: Values, rng: Generator, built_in: Simulate) -> tuple[Arrays, Values]:
    data, truth = built_in(parameters, rng)
    return data | {"routes": draw_tables(data["routes"][:, 1:], np.exp(truth["log_odds"]), rng)}, truth


def swapped(parameters: Values, rng: Generator, built_in: Simulate) -> tuple[Arrays, Values]:
    wrong = dict(parameters)
    for kind in ("mu", "sd"):
        first, second = f"{kind}_detection", f"{kind}_occurrence"
        wrong[first], wrong[second] = parameters[second], parameters[first]
    data, truth = built_in(wrong, rng)
    return data, truth | parameters


def intended_prior(rng: Generator) -> Values:
    """For faults that make the fitted prior differ from the intended one."""
    return {name: rng.normal(0, 3) for name in BETAS}


def intended_prior_with_pair_effect(rng: Generator) -> Values:
    return intended_prior(rng) | {"sigma_pair": rng.gamma(2, 1 / 2)}


def m2_for_the_rest(data: Arrays, rng: Generator, built_in: Fit) -> Posterior:
    data["routes"][:, 3] = data["routes"][:, 1] + data["routes"][:, 2]  # so that N - m1 is m2
    return built_in(data, rng)


def half_the_data(data: Arrays, rng: Generator, built_in: Fit, share: float = 0.5) -> Posterior:
    kept = int(share * len(data["routes"]))
    return built_in(data | {name: data[name][:kept] for name in ("routes", "design")}, rng)


def richness_without_data(data: Arrays, rng: Generator, built_in: Fit) -> Posterior:
    posterior = built_in(data, rng)
    return replace(posterior, draws=posterior.draws | {"richness": rng.binomial(30, posterior.draws["omega"])})


def narrow(data: Arrays, rng: Generator, built_in: Fit, scale: float = 0.9, shift: float = 0.0) -> Posterior:
    posterior = built_in(data, rng)
    draws = {
        name: value.mean() + scale * (value - value.mean()) + shift * value.std()
        for name, value in posterior.draws.items()
    }
    return replace(posterior, draws=draws)


returns_the_prior = partial(half_the_data, share=0.0)
shifted = partial(narrow, scale=1.0, shift=0.1)


def swapped_covariates(data: Arrays, rng: Generator, built_in: Fit) -> Posterior:
    """The fit gets each of the first two site covariates under the other's name."""
    first, second = [key for key in data if key.startswith("site.")][:2]
    return built_in(data | {first: data[second], second: data[first]}, rng)


def misaligned_visits(data: Arrays, rng: Generator, built_in: Fit) -> Posterior:
    """Each site's visit covariates run backwards."""
    order = np.lexsort((-np.arange(len(data["site"])), data["site"]))
    return built_in(data | {key: data[key][order] for key in data if key.startswith("visit.")}, rng)
