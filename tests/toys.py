"""A family and fitters that test the pipeline without MCMC."""

import os
import time
from pathlib import Path

import numpy as np

from harness.core.protocols import Fitter, Model, Simulator
from harness.core.records import Posterior


class Panic(BaseException):
    pass


def conjugate(cell, inputs):
    """beta_0 ~ Normal(0, 1), seen `num_pairs` times with unit noise."""

    def simulate(parameters, rng):
        y = parameters["beta_0"] + rng.standard_normal(cell.design.num_pairs)
        return {"y": y, "dice": rng.random(1)}, {"beta_0": parameters["beta_0"]}

    def log_likelihood(draws, dataset):
        return -0.5 * ((dataset["y"] - draws["beta_0"][:, None]) ** 2).sum(axis=1)

    simulator = Simulator(lambda size, rng: {"beta_0": rng.standard_normal(size)}, simulate)
    return Model(simulator, Fitter(lambda *given: Posterior(exact(*given)), log_likelihood=log_likelihood))


def exact(data, rng):
    precision = 1 + len(data["y"])
    return {"beta_0": data["y"].sum() / precision + rng.standard_normal(400) / np.sqrt(precision)}


def slow(data, rng):
    time.sleep(0.02)
    return exact(data, rng)


def biased(data, rng):
    draws = exact(data, rng)["beta_0"]
    return {"beta_0": draws + draws.std()}


def not_a_number(data, rng):
    draws = exact(data, rng)["beta_0"]
    return {"beta_0": draws if draws[0] < draws[1] else draws * np.nan}


def seldom_wild(data, rng):
    return {"beta_0": exact(data, rng)["beta_0"] + 1000 * (data["dice"] < 0.03)}


def often_fails(data, rng):
    return broken(data, rng) if data["dice"] < 0.17 else exact(data, rng)


def broken(data, rng):
    raise ValueError("no good")


def troubled(data, rng):
    """Kills and hangs last only while the file that TROUBLE names exists."""
    dice, lasting = data["dice"][0], Path(os.environ["TROUBLE"]).exists()
    if dice < 0.1:
        raise ValueError("bad data")
    if dice < 0.2:
        raise Panic("sampler panic")
    if dice < 0.25 and lasting:
        os.kill(os.getpid(), 9)
    if dice < 0.3 and lasting:
        time.sleep(60)
    return exact(data, rng)


def biased_and_often_fails(data, rng):
    return broken(data, rng) if data["dice"] < 0.1 else biased(data, rng)
