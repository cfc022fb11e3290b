import numpy as np


def prior(rng):
    return {"rate": rng.gamma(2, 1)}


def simulate(parameters, rng, plots=10):
    return {"counts": rng.poisson(parameters["rate"], plots)}


def fit(data, rng):
    counts = data["counts"]
    return {"rate": rng.gamma(2 + counts.sum(), 1 / (1 + len(counts)), size=400)}


def sample_mean(data, rng):
    counts = data["counts"]
    return {"rate": {"estimate": counts.mean(), "se": np.sqrt(counts.mean() / len(counts))}}
