"""One species' likelihood at each site, when occurrence and detection vary, with presence summed out.

Sites are sorted by falling effort, and visits into rounds: every site's first, then every second, and so on. A
round then covers a leading stretch of the sites, so each loop runs over adjacent numbers, eight at a time.
Rounds and sites are padded with zeros, which add nothing.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from harness.core.records import Arrays
from harness.families.occupancy.regression import Regression
from harness.fitters.pymc.tape.functions import log
from harness.toolkit.jit import inline_kernel, kernel
from harness.toolkit.lanes import (
    WIDTH,
    Lanes,
    aligned_zeros,
    dot,
    exponent,
    load,
    multiply_add,
    polynomial,
    power_of_two,
    rint,
    splat,
    store,
    total,
    where,
)

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
LOG_CHANCE, PRESENT = 0, 1
_FACTOR = 4
"""Stretches of the work space for sites. A site's log-likelihood is its `LOG_CHANCE` plus the log of its `_FACTOR`.
`PRESENT` is the chance of presence given the data."""


class Rounds(NamedTuple):
    site_terms: np.ndarray
    """Coefficient × site."""
    visit_terms: np.ndarray
    """Coefficient × visit."""
    lengths: np.ndarray
    signs: np.ndarray
    """Species × visit: 1 if detected, -1 if not, 0 if not looked for. A last row serves any further species."""
    found: np.ndarray
    """Species × site, with the same last row."""

    @classmethod
    def of(cls, regression: Regression, dataset: Arrays, augmented: bool) -> tuple[Self, np.ndarray]:
        """Also gives each site's place. A further species was missed if `augmented`, and else not looked for."""
        site, (occurrence, detection) = dataset["site"], regression.matrices(dataset)
        places = np.argsort(np.argsort(-np.bincount(site, minlength=occurrence.shape[1]), kind="stable"))
        round_of = np.arange(len(site)) - np.searchsorted(site, site)
        lengths = _whole_lanes(np.bincount(round_of))
        visits = (np.cumsum(lengths) - lengths)[round_of] + places[site]
        signs = np.array([-1.0, 1.0, 0.0])[dataset["history"]]
        signs = np.vstack([signs, np.full(len(site), -1.0 if augmented else 0.0)])
        found = np.vstack([dataset["counts"] > 0, np.zeros(len(places))])
        at_sites, at_visits = (places, _whole_lanes(len(places))), (visits, lengths.sum())
        terms = _spread(occurrence, *at_sites), _spread(detection, *at_visits)
        return cls(*terms, 1.0 * lengths, _spread(signs, *at_visits), _spread(found, *at_sites)), places


def _whole_lanes[T: (int, np.ndarray)](count: T) -> T:
    return -(-count // WIDTH) * WIDTH


def _spread(values: np.ndarray, places: np.ndarray, size: int) -> np.ndarray:
    padded = aligned_zeros(len(values) * size).reshape(-1, size)
    padded[:, places] = values
    return padded


@kernel
def _lesser_odds(logit: Lanes) -> Lanes:
    """exp(-|logit|) to 1e-14. A floor at exp(-300) keeps products clear of subnormal numbers, which are slow."""
    x = -where(abs(logit) > 300.0, 300.0, abs(logit))
    power = rint(x * 1.4426950408889634)
    return polynomial(_EXP_SERIES, multiply_add(power, -0.6931471805599453, x)) * power_of_two(power)


@inline_kernel
def _logits(coefficients: np.ndarray, first: int, terms: np.ndarray, start: int) -> Lanes:
    logit = splat(0.0)
    for term in range(terms.shape[0]):
        logit = multiply_add(load(terms, term * terms.shape[1] + start), coefficients[np.uint64(first + term)], logit)
    return logit


@inline_kernel
def contiguous(data: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    """The arrays of `Rounds`, in the order that `load` assumes."""
    plain = np.ascontiguousarray
    return plain(data[0]), plain(data[1]), plain(data[2]), plain(data[3]), plain(data[4])


@inline_kernel
def work_space(rounds: Rounds) -> tuple[np.ndarray, np.ndarray]:
    """For sites and for visits. It starts on a cache line, where lanes load fastest."""
    sites, visits = 5 * rounds[0].shape[1], 2 * rounds[1].shape[1]
    spare = np.empty(sites + visits + WIDTH)
    first = -np.int64(spare.ctypes.data // 8) % WIDTH
    return spare[first : first + sites], spare[first + sites : first + sites + visits]


@kernel
def species_log_likelihood(
    coefficients: np.ndarray, species: int, rounds: Rounds, sites: np.ndarray, visits: np.ndarray, slope: np.ndarray
) -> float:
    """`sites` and `visits` are the work space. The gradient goes in `slope`, unless that is empty."""
    site_terms, visit_terms, lengths, signs, found = rounds
    row, (split, size), count = min(species, len(signs) - 1), site_terms.shape, visit_terms.shape[1]
    # A history's chance given presence is exp(lead) / divisor, which cannot underflow.
    leading, divisor, logits, of_logits, of_leads = 0, size, 2 * size, 3 * size, 4 * size
    for j in range(0, size, WIDTH):
        store(sites, leading + j, splat(0.0))
        store(sites, divisor + j, splat(1.0))
        store(sites, logits + j, _logits(coefficients, 0, site_terms, j))
    # Short loops let the processor overlap their turns, which is faster than doing everything in one.
    for visit in range(0, count, WIDTH):
        store(visits, visit, load(signs, row * count + visit) * _logits(coefficients, split, visit_terms, visit))
    for visit in range(0, count, WIDTH):
        store(visits, count + visit, _lesser_odds(load(visits, visit)))
    visit = 0
    for length in lengths:
        for j in range(0, int(length), WIDTH):
            toward, odds = load(visits, visit), load(visits, count + visit) * abs(load(signs, row * count + visit))
            store(sites, leading + j, load(sites, leading + j) + where(toward > 0.0, 0.0, toward))
            store(sites, divisor + j, load(sites, divisor + j) * (1.0 + odds))
            visit += WIDTH
    for j in range(0, size, WIDTH):
        store(sites, leading + j, load(sites, logits + j) + load(sites, leading + j))
        store(sites, of_logits + j, _lesser_odds(load(sites, logits + j)))
    for j in range(0, size, WIDTH):
        store(sites, of_leads + j, _lesser_odds(load(sites, leading + j)))
    # The sites' factors are multiplied, with their powers of two kept apart, so that one log serves them all.
    factors, powers, logs = splat(1.0), splat(0.0), splat(0.0)
    for j in range(0, size, WIDTH):
        logit, is_found = load(sites, logits + j), load(found, row * size + j)
        lead, product = load(sites, leading + j), load(sites, divisor + j)
        odds, lesser, leads = load(sites, of_logits + j), load(sites, of_leads + j), is_found + (lead > 0.0)
        present, absent = where(leads, 1.0, lesser), where(is_found, 0.0, where(leads, lesser, 1.0) * product)
        likelier, chance = 1.0 / (1.0 + odds), present / (present + absent)
        log_part = where(leads, lead, 0.0) - where(logit > 0.0, logit, 0.0)
        factor = (present + absent) * likelier / product
        power = exponent(factors * factor)
        factors, powers, logs = factors * factor * power_of_two(-power), powers + power, logs + log_part
        store(sites, LOG_CHANCE * size + j, log_part)
        store(sites, _FACTOR * size + j, factor)
        store(sites, PRESENT * size + j, chance)
        store(sites, logits + j, chance - where(logit > 0.0, 1.0, odds) * likelier)
    if len(slope):
        visit = 0
        for length in lengths:
            for j in range(0, int(length), WIDTH):
                odds, weight = (
                    load(visits, count + visit),
                    load(signs, row * count + visit) * load(sites, PRESENT * size + j),
                )
                store(visits, visit, weight * where(load(visits, visit) > 0.0, odds, 1.0) / (1.0 + odds))
                visit += WIDTH
        for term in range(split):
            slope[term] = dot(site_terms[term], 0, sites, logits, size)
        for term in range(len(visit_terms)):
            slope[split + term] = dot(visit_terms[term], 0, visits, 0, count)
    return total(logs + log(factors) + powers * math.log(2))


@inline_kernel
def recall(
    coefficients: np.ndarray, species: int, rounds: Rounds, work: tuple[np.ndarray, ...], known: np.ndarray
) -> float:
    """`known` keeps the log-likelihood and then its gradient. They are worked out only if it starts with NaN."""
    if math.isnan(known[0]):
        known[0] = species_log_likelihood(coefficients, species, rounds, work[0], work[1], known[1:])
    return known[0]


@kernel
def by_species(coefficients: np.ndarray, rounds: Rounds, gradient: bool) -> tuple[np.ndarray, np.ndarray]:
    """For coefficients shaped (draw, species, coefficient): each species' log-likelihood, and its gradient."""
    draws, species, size = coefficients.shape
    values, slopes = np.empty((draws, species)), np.empty((draws, species, size if gradient else 0))
    sites, visits = work_space(rounds)
    for i in range(species):
        for draw in range(draws):
            values[draw, i] = species_log_likelihood(coefficients[draw, i], i, rounds, sites, visits, slopes[draw, i])
    return values, slopes


@kernel
def by_site(coefficients: np.ndarray, species: int, rounds: Rounds, places: np.ndarray, which: int) -> np.ndarray:
    """For one species' coefficients, shaped (draw, coefficient): `LOG_CHANCE` or `PRESENT`, shaped (draw, site)."""
    sites, visits = work_space(rounds)
    values, no_slope, size = np.empty((len(coefficients), len(places))), np.empty(0), rounds[0].shape[1]
    for draw in range(len(coefficients)):
        species_log_likelihood(coefficients[draw], species, rounds, sites, visits, no_slope)
        for j in range(0, size if which == LOG_CHANCE else 0, WIDTH):
            store(sites, j, load(sites, j) + log(load(sites, _FACTOR * size + j)))
        for j in range(len(places)):
            values[draw, j] = sites[which * size + places[j]]
    return values


@kernel
def shared_log_likelihood(theta: np.ndarray, data: Rounds, gradient: bool) -> tuple[np.ndarray, np.ndarray]:
    """Of one species, for `KernelOp`. Each row of the data is a survey of it."""
    rounds = contiguous(data)
    value, jacobian = np.zeros((len(theta), 1)), np.zeros((len(theta), 1, theta.shape[1]))
    (sites, visits), slope = work_space(rounds), np.empty(theta.shape[1] if gradient else 0)
    for draw in range(len(theta)):
        for survey in range(len(rounds[3]) - 1):
            value[draw, 0] += species_log_likelihood(theta[draw], survey, rounds, sites, visits, slope)
            for k in range(len(slope)):
                jacobian[draw, 0, k] += slope[k]
    return value, jacobian
