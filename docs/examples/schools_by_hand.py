import numpy as np

ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])


def prior(rng):
    return {"mu": rng.normal(0, 5), "tau": abs(rng.normal(0, 5))}


def simulate(parameters, rng):
    effects = rng.normal(parameters["mu"], parameters["tau"], size=8)
    return {"y": rng.normal(effects, ERRORS), "errors": ERRORS}
