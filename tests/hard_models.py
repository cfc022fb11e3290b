"""Correct models whose posteriors are easy to get wrong."""

import numpy as np
import pymc as pm

TIMES = np.linspace(0, 10, 40)
EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])


def sinusoid():
    with pm.Model() as model:
        angle = pm.LogNormal("frequency", 0.5, 0.7) * TIMES
        wave = pm.Normal("a") * pm.math.sin(angle) + pm.Normal("b") * pm.math.cos(angle)
        pm.Normal("y", wave, 0.3, observed=np.zeros(40))
    return model


def mixture():
    rng = np.random.default_rng(7)
    y = np.r_[rng.normal(-2, 1, 40), rng.normal(2, 1, 40)]
    with pm.Model() as model:
        weights, means = pm.Dirichlet("w", [3.0, 3.0]), pm.Normal("mu", [-1, 1], 3)
        pm.NormalMixture("y", w=weights, mu=means, sigma=pm.LogNormal("sigma", 0, 0.3), observed=y)
    return model


def squares():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0.5, 1.5, shape=2) ** 2, 0.2, observed=np.full((5, 2), 4.0))
    return model


def pulse():
    with pm.Model() as model:
        shape = pm.math.exp(-((np.linspace(0, 20, 100) - pm.Uniform("time", 0, 20)) ** 2) / 0.18)
        pm.Normal("y", pm.LogNormal("height", 0, 0.5) * shape, 0.4, observed=np.zeros(100))
    return model


def schools(form):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 5)
        if form == "non-centred":
            theta = mu + tau * pm.Normal("offset", shape=8)
        elif form == "centred":
            theta = pm.Normal("theta", mu, tau, shape=8)
        else:  # the same law, in a form that the engine does not know for a hierarchy
            theta = pm.SkewNormal("theta", mu=mu, sigma=tau, alpha=0, shape=8)
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    return model


def autoregression():
    with pm.Model() as model:
        rho, sigma = pm.Normal("rho", 0, [0.5, 0.3], shape=2), pm.HalfNormal("sigma")
        pm.AR("y", rho=rho, sigma=sigma, constant=True, init_dist=pm.Normal.dist(), observed=np.zeros(80))
    return model


def n_mixture():
    rng = np.random.default_rng(7)
    y = rng.binomial(rng.poisson(5, 25)[:, None], 0.5, (25, 3))
    with pm.Model() as model:
        animals = pm.Poisson("animals", pm.Gamma("density", 10, 2), shape=25, initval=y.max(axis=1) + 1)
        pm.Binomial("y", animals[:, None], pm.Beta("p", 4, 4), observed=y)
    return model
