import numpy as np
import numpyro
import numpyro.distributions as dist

ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])


def schools(errors=ERRORS, y=None):
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfNormal(5))
    with numpyro.plate("school", len(errors)):
        offset = numpyro.sample("offset", dist.Normal(0, 1))
        numpyro.sample("y", dist.Normal(mu + tau * offset, errors), obs=y)
