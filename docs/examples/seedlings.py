import numpy as np
import pymc as pm

RAIN = np.linspace(-1, 1, 30)


def model():
    with pm.Model() as built:
        intercept = pm.Normal("intercept", 0, 1)
        slope = pm.Normal("slope", 0, 1)
        noise = pm.LogNormal("noise", -0.5, 0.4)
        pm.Normal("growth", intercept + slope * RAIN, tau=noise, observed=np.zeros(30))
    return built


def simulate(parameters, rng):
    expected = parameters["intercept"] + parameters["slope"] * RAIN
    return {"growth": rng.normal(expected, parameters["noise"])}
