import numpy as np
import pymc as pm

from harness.syntopy import FisherNoncentralHypergeometric


def model():
    with pm.Model() as built:
        FisherNoncentralHypergeometric("k", pm.Normal("log_odds"), m1=[13, 59], m2=[22, 12], N=[50, 178], observed=[6, 4])
    return built


def odds(parameters, data):
    return {"odds": np.exp(parameters["log_odds"])}
