"""Fits of a PyMC model by an engine, with no study around them."""

import contextlib

import numpy as np

from harness.config.study import compose_study
from harness.fitters.pymc.auto import Auto
from harness.fitters.pymc.nuts import Nuts
from harness.fitters.pymc.plain_pymc import PlainPymc


def unguarded(step):
    return contextlib.nullcontext()


def fits(model, engine="auto", count=1, **changes):
    """Of the data that the model holds, each with another seed."""
    settings = compose_study({f"engine.{key}": value for key, value in changes.items()}).points[0].cell.engine
    sampler = {"auto": Auto, "nuts": Nuts, "pymc": PlainPymc}[engine](model, unguarded)
    return [sampler.sample({}, settings, np.random.default_rng(seed)) for seed in range(count)]


def agree(estimates, exact):
    """Whether independent estimates average to within 4 Monte Carlo errors of the exact value."""
    errors = np.std(estimates, axis=0, ddof=1) / np.sqrt(len(estimates))
    return bool(np.all(np.abs(np.mean(estimates, axis=0) - exact) <= 4 * errors + 1e-9))
