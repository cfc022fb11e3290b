"""Models as PyMC users write them, for `benchmarks/users.py`. The observed values only give shapes."""

import numpy as np
import pymc as pm
from scipy.interpolate import BSpline


def _design(rows, groups, predictors):
    rng = np.random.default_rng(rows + groups)
    return rng.integers(groups, size=rows), rng.normal(size=(rows, predictors))


def logistic():
    group, x = _design(1000, 25, 3)
    with pm.Model() as model:
        intercepts = pm.Normal("mu", 0, 1) + pm.HalfNormal("tau", 1) * pm.Normal("z", shape=25)
        eta = intercepts[group] + x @ pm.Normal("beta", 0, 1, shape=3)
        pm.Bernoulli("y", logit_p=eta, observed=np.zeros(1000, int))
    return model


def poisson_centred():
    site, x = _design(1200, 60, 1)
    treated = (x[:, 0] > 0).astype(float)
    with pm.Model() as model:
        level = pm.Normal("level", pm.Normal("mu", 1, 0.5), pm.HalfNormal("tau", 0.7), shape=60)
        pm.Poisson("y", pm.math.exp(level[site] + pm.Normal("effect", 0, 0.5) * treated), observed=np.zeros(1200, int))
    return model


def negative_binomial():
    group, x = _design(800, 25, 2)
    with pm.Model() as model:
        effects = pm.Deterministic("effects", pm.Normal("z", shape=25) * pm.Exponential("tau", 2))
        eta = pm.Normal("intercept", 1, 0.5) + effects[group] + pm.math.dot(x, pm.Normal("beta", 0, 0.4, shape=2))
        pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=pm.Gamma("alpha", 4, 1), observed=np.zeros(800, int))
    return model


def robust():
    group, x = _design(1000, 30, 1)
    with pm.Model() as model:
        a = pm.Normal("a", 0, 2) + pm.HalfNormal("sd_a", 1) * pm.Normal("z_a", shape=30)
        b = pm.Normal("b", 0, 1) + pm.HalfNormal("sd_b", 0.5) * pm.Normal("z_b", shape=30)
        nu, sigma = pm.Gamma("nu", 4, 0.5), pm.LogNormal("sigma", 0, 0.4)
        pm.StudentT("y", nu=nu, mu=a[group] + b[group] * x[:, 0], sigma=sigma, observed=np.zeros(1000))
    return model


def item_response():
    person, item = np.indices((150, 20)).reshape(2, -1)
    with pm.Model() as model:
        ability = pm.Normal("ability", shape=150)
        difficulty = pm.Normal("difficulty", 0, pm.HalfNormal("spread", 1.5), shape=20)
        slope = pm.LogNormal("slope", 0, 0.3, shape=20)
        chance = pm.math.sigmoid(slope[item] * (ability[person] - difficulty[item]))
        pm.Bernoulli("y", chance, observed=np.zeros(3000, int))
    return model


def ordinal():
    rater, x = _design(800, 20, 2)
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", 0, 1.5, shape=4, transform=ordered, initval=np.linspace(-1, 1, 4))
        eta = x @ pm.Normal("beta", shape=2) + pm.HalfNormal("tau", 0.7) * pm.Normal("z", shape=20)[rater]
        pm.OrderedLogistic("y", eta=eta, cutpoints=cuts, compute_p=False, observed=np.zeros(800, int))
    return model


def survival():
    clinic, x = _design(600, 20, 3)
    with pm.Model() as model:
        frailty = pm.HalfNormal("tau", 0.5) * pm.Normal("z", shape=20)
        scale = pm.math.exp(pm.Normal("intercept", 0, 0.5) + x @ pm.Normal("beta", 0, 0.4, shape=3) + frailty[clinic])
        lifetime = pm.Weibull.dist(pm.LogNormal("shape", 0.3, 0.25), scale)
        pm.Censored("y", lifetime, lower=None, upper=2.0, observed=np.ones(600))
    return model


def spline():
    knots = np.r_[[0] * 3, np.linspace(0, 1, 23), [1] * 3]
    basis = BSpline.design_matrix(np.linspace(0, 1, 500), knots, 3).toarray()
    with pm.Model() as model:
        weights = pm.Normal("w", 0, pm.HalfNormal("tau", 1), shape=25)
        curve = pm.Deterministic("curve", pm.Normal("level", 0, 2) + pm.math.dot(basis, weights))
        pm.Normal("y", curve, pm.LogNormal("sigma", -0.5, 0.4), observed=np.zeros(500))
    return model


def gaussian_process():
    x = np.linspace(-3, 3, 400)[:, None]
    with pm.Model() as model:
        kernel = pm.HalfNormal("height", 1) ** 2 * pm.gp.cov.Matern52(1, pm.LogNormal("length", 0, 0.3))
        f = pm.gp.HSGP(m=[30], c=1.5, cov_func=kernel).prior("f", X=x)
        pm.Normal("y", f, pm.LogNormal("sigma", -0.5, 0.3), observed=np.zeros(400))
    return model


def volatility():
    with pm.Model() as model:
        steps = pm.HalfNormal("drift", 0.15) * pm.Normal("z", shape=250)
        log_sd = pm.Normal("level", 0, 1) + steps.cumsum()
        pm.Normal("y", 0, pm.math.exp(log_sd), observed=np.zeros(250))
    return model


def correlated_slopes():
    subject, x = _design(600, 30, 1)
    with pm.Model() as model:
        root, _, _ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.Exponential.dist(1.5, shape=2))
        own = pm.Normal("mean", 0, 1, shape=2) + pm.math.dot(root, pm.Normal("z", shape=(2, 30))).T
        line = own[subject, 0] + own[subject, 1] * x[:, 0]
        pm.Normal("y", line, pm.LogNormal("sigma", 0, 0.3), observed=np.zeros(600))
    return model


def zero_inflated():
    site, x = _design(2000, 40, 2)
    year = np.arange(2000) % 12
    with pm.Model() as model:
        sites = pm.Normal("sites", 0, pm.HalfNormal("sd_site", 0.6), shape=40)
        years = pm.ZeroSumNormal("years", 0.3, shape=12)
        eta = pm.Normal("intercept", 1, 0.5) + sites[site] + years[year] + x @ pm.Normal("beta", 0, 0.3, shape=2)
        pm.ZeroInflatedPoisson("y", pm.Beta("psi", 6, 3), pm.math.exp(eta), observed=np.zeros(2000, int))
    return model


def population_trend():
    year = np.repeat(np.arange(80), 4)
    with pm.Model() as model:
        rho, sigma = pm.Beta("rho", 5, 2), pm.HalfNormal("sigma", 0.3)
        state = pm.AR("state", rho=[rho], sigma=sigma, init_dist=pm.Normal.dist(0, 0.5), shape=80)
        pm.Poisson("y", pm.math.exp(pm.Normal("level", 2, 0.5) + state[year]), observed=np.zeros(320, int))
    return model


def plant_cover():
    plot, x = _design(800, 40, 3)
    with pm.Model() as model:
        plots = pm.Normal("plots", pm.Normal("intercept", 0, 0.5), pm.HalfNormal("sd_plot", 0.5), shape=40)
        mean = pm.math.invlogit(plots[plot] + x @ pm.Normal("beta", 0, 0.3, shape=3))
        pm.Beta("y", mu=mean, nu=pm.Gamma("precision", 20, 0.5), observed=np.full(800, 0.5))
    return model


def growth_curves():
    fish, age = np.repeat(np.arange(40), 10), np.tile(np.arange(1.0, 11), 40)
    with pm.Model() as model:
        limit = pm.Normal("limit", pm.Normal("mean_limit", 4, 0.3), pm.HalfNormal("sd_limit", 0.2), shape=40)
        rate = pm.Normal("mean_rate", -1, 0.3) + pm.HalfNormal("sd_rate", 0.3) * pm.Normal("z", shape=40)
        expected = limit[fish] + pm.math.log(1 - pm.math.exp(-pm.math.exp(rate[fish]) * age))
        pm.LogNormal("y", expected, pm.LogNormal("sigma", -2.3, 0.3), observed=np.ones(400))
    return model


def discrete_occupancy():
    with pm.Model() as model:
        present = pm.Bernoulli("present", pm.Beta("psi", 2, 2), shape=60)
        pm.Binomial("y", 4, present * pm.Beta("p", 2, 2), observed=np.zeros(60, int))
    return model


def n_mixture():
    rng = np.random.default_rng(7)
    y = rng.binomial(rng.poisson(5, 25)[:, None], 0.5, (25, 3))
    with pm.Model() as model:
        animals = pm.Poisson("animals", pm.Gamma("density", 10, 2), shape=25, initval=y.max(axis=1) + 1)
        pm.Binomial("y", animals[:, None], pm.Beta("p", 4, 4), observed=y)
    return model


def labelled_mixture():
    with pm.Model() as model:
        label = pm.Categorical("label", pm.Dirichlet("w", [5.0, 5.0, 5.0]), shape=120)
        means = pm.Normal("means", [-4, 0, 4], 1)
        pm.Normal("y", means[label], pm.LogNormal("sigma", -0.3, 0.3), observed=np.zeros(120))
    return model


TUNED = [logistic, poisson_centred, negative_binomial, robust, item_response, ordinal, survival, spline]
TUNED += [gaussian_process, volatility, correlated_slopes, population_trend]
UNTUNED = [zero_inflated, plant_cover, growth_curves]
DISCRETE = [discrete_occupancy, n_mixture, labelled_mixture]
