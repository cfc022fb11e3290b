import numpy as np


def simulate(parameters, rng, quadrats=20, clumping=0.5):
    """Counts of plants, whose local density varies with a coefficient of variation of `clumping`."""
    local = parameters["density"] * rng.gamma(clumping**-2, clumping**2, quadrats)
    return {"counts": rng.poisson(local)}


def poisson(data, rng):
    counts = data["counts"]
    return {"density": {"estimate": counts.mean(), "se": np.sqrt(counts.mean() / len(counts))}}


def student(data, rng):
    counts = data["counts"]
    se = counts.std(ddof=1) / np.sqrt(len(counts))
    return {"density": {"estimate": counts.mean(), "se": se, "df": len(counts) - 1}}
