"""Metropolis steps for the species that NUTS is slow to move.

A species that is seldom found twice at a site may be scarce, or widespread and hard to detect. In a large survey
that is a long, curved ridge. Given the community, each species can be moved along it at little cost.
"""

import math

import numpy as np

from harness.core.records import Arrays
from harness.families.occupancy.centring import coefficients_of, scores_at
from harness.families.occupancy.site_likelihood import contiguous, species_log_likelihood, work_space
from harness.toolkit.jit import kernel

_LARGE_SURVEY = 300  # visits
_RARE = 6  # sites with a detection
_FEW_REPEATS = 0.5  # the share of those with a second one
_FRESH_DRAWS, _SLIDES = 30, 12


def tries_for(dataset: Arrays) -> np.ndarray:
    """For each species, how many slides along its ridge to try at a time, and how many draws from the community."""
    found, twice = (np.count_nonzero(dataset["counts"] > least, axis=1) for least in (0, 1))
    tries = np.column_stack([_SLIDES * (twice < _FEW_REPEATS * found), _FRESH_DRAWS * (found <= _RARE)])
    return tries * (len(dataset["site"]) >= _LARGE_SURVEY)


@kernel
def _standardise(theta: np.ndarray, split: int, coefficients: np.ndarray, standard: np.ndarray) -> float:
    """Fill in u, and give its log density."""
    size, total = len(standard), 0.0
    for i in range(size):
        tied = theta[2 * size] * standard[0] if i == split else 0.0
        standard[i] = (coefficients[i] - theta[i] - tied) / theta[size + i]
        total -= standard[i] ** 2 / 2
    return total


@kernel
def _slide(coefficients: np.ndarray, split: int, offered: np.ndarray, rng: np.random.Generator) -> float:
    """Change psi, keeping psi × p and more or less of the slopes of its log. Gives the log Jacobian."""
    offered[0] = coefficients[0] + 2 * rng.random() * rng.standard_normal()
    psi, other_psi = 1 / (1 + math.exp(-coefficients[0])), 1 / (1 + math.exp(-offered[0]))
    p = 1 / (1 + math.exp(-coefficients[split]))
    other_p = p * psi / other_psi
    if not 0 < other_p < 1:
        return -np.inf
    offered[split] = math.log(other_p / (1 - other_p))
    occurrence = ((1 + math.exp(offered[0])) / (1 + math.exp(coefficients[0]))) ** rng.random()
    detection = (1 - p) / (1 - other_p)
    for i in range(1, len(offered)):
        if i != split:
            offered[i] = coefficients[i] * (occurrence if i < split else detection)
    return (split - 1) * math.log(occurrence) + (len(offered) - split) * math.log(detection)


@kernel
def redrawn_scores(
    theta: np.ndarray, data: tuple[np.ndarray, ...], tries: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Every species' scores, after its `tries`. `theta` and `data` are those of `community_density`."""
    rounds, precisions, shifts = contiguous(data), data[5], data[6]
    size, split = shifts.shape[1], len(rounds[0])
    sites, visits = work_space(rounds)
    scores, every = theta[2 * size + 2 :].copy(), coefficients_of(theta.reshape(1, -1), split, precisions, shifts)[0]
    offered, standard, no_slope = np.empty(size), np.empty(size), np.empty(0)
    for species in range(len(tries)):
        coefficients, slides, has_moved = every[species], tries[species, 0], False
        likelihood = species_log_likelihood(coefficients, species, rounds, sites, visits, no_slope)
        for attempt in range(slides + tries[species, 1]):
            if attempt < slides:
                odds = _slide(coefficients, split, offered, rng)
                odds += _standardise(theta, split, offered, standard)
                odds -= _standardise(theta, split, coefficients, standard)
                if not odds > -np.inf:
                    continue
            else:  # the community's density cancels
                for i in range(size):
                    standard[i] = rng.standard_normal()
                    offered[i] = theta[i] + theta[size + i] * standard[i]
                offered[split], odds = offered[split] + theta[2 * size] * standard[0], 0.0
            other = species_log_likelihood(offered, species, rounds, sites, visits, no_slope)
            if odds + other - likelihood > -rng.standard_exponential():
                likelihood, has_moved = other, True
                for i in range(size):
                    coefficients[i] = offered[i]
        if has_moved:
            _standardise(theta, split, coefficients, standard)
            own = scores_at(theta, species, split, precisions[species], shifts[species], standard)
            for i in range(size):
                scores[species * size + i] = own[i]
    return scores
