import bambi as bmb
import numpy as np
import pandas as pd

RAIN = np.linspace(2, 6, 30)


def regression():
    table = pd.DataFrame({"rain": RAIN, "growth": np.sin(RAIN) + RAIN / 2})
    priors = {name: bmb.Prior("Normal", mu=0, sigma=1) for name in ("Intercept", "rain")}
    return bmb.Model("growth ~ rain", table, priors=priors | {"sigma": bmb.Prior("Gamma", alpha=4, beta=4)})
