"""A family and engines that test the pipeline without MCMC."""

import os
import time
from pathlib import Path

import numpy as np

from harness.core.protocols import Family, Posterior


class Panic(BaseException):
    pass


class Conjugate(Family):
    """beta_0 ~ Normal(0, 1), seen `num_pairs` times with unit noise."""

    def draw_prior(self, size, rng):
        return {"beta_0": rng.standard_normal(size)}

    def simulate(self, parameters, rng):
        y = parameters["beta_0"] + rng.standard_normal(self.cell.design.num_pairs)
        return {"y": y, "dice": rng.random(1)}, {"beta_0": parameters["beta_0"]}

    def build(self, dataset):
        return None

    def structure(self, dataset):
        return None

    def log_likelihood(self, draws, dataset):
        return -0.5 * ((dataset["y"] - draws["beta_0"][:, None]) ** 2).sum(axis=1)

    def join(self, simulated, real):
        raise NotImplementedError


class Exact:
    def __init__(self, model, compiling, one_mode):
        pass

    def sample(self, data, settings, rng):
        self.disturb(data["dice"][0])
        precision = 1 + len(data["y"])
        draws = data["y"].sum() / precision + rng.standard_normal(settings.target_ess) / np.sqrt(precision)
        return Posterior({"beta_0": self.distort(draws)}, "exact", {"beta_0": settings.target_ess})

    def disturb(self, dice):
        pass

    def distort(self, draws):
        return draws


class Slow(Exact):
    def disturb(self, dice):
        time.sleep(0.02)


class Biased(Exact):
    def distort(self, draws):
        return draws + draws.std()


class NotANumber(Exact):
    def distort(self, draws):
        return draws if draws[0] < draws[1] else draws * np.nan


class SeldomWild(Exact):
    def disturb(self, dice):
        self.offset = 1000 * (dice < 0.03)

    def distort(self, draws):
        return draws + self.offset


class OftenFails(Exact):
    def disturb(self, dice):
        if dice < 0.17:
            raise ValueError("no good")


class Broken(Exact):
    def disturb(self, dice):
        raise ValueError("no good")


class Troubled(Exact):
    """Kills and hangs last only while the file that TROUBLE names exists."""

    def disturb(self, dice):
        lasting = Path(os.environ["TROUBLE"]).exists()
        if dice < 0.1:
            raise ValueError("bad data")
        if dice < 0.2:
            raise Panic("sampler panic")
        if dice < 0.25 and lasting:
            os.kill(os.getpid(), 9)
        if dice < 0.3 and lasting:
            time.sleep(60)
