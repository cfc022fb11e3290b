"""The priors that a chain written for one model can take. Each function gives None for any other."""

from collections.abc import Sequence

import numpy as np

from harness.core.schema import Prior


def normal_priors(priors: Sequence[Prior]) -> tuple[np.ndarray, np.ndarray] | None:
    """The means and precisions."""
    if any(prior.dist != "Normal" or prior.parameters.keys() - {"mu", "sigma"} for prior in priors):
        return None
    means = np.array([prior.parameters.get("mu", 0) for prior in priors], float)
    return means, np.array([prior.parameters.get("sigma", 1) for prior in priors], float) ** -2


def sd_priors(priors: Sequence[Prior]) -> np.ndarray | None:
    """A row (a, b, c) for each, whose density is proportional to sd^a exp(-b sd - c sd²)."""
    rows = []
    for prior in priors:
        match prior.dist, sorted(prior.parameters.items()):
            case "Exponential", [("lam", rate)]:
                rows.append((0.0, rate, 0.0))
            case "HalfNormal", [("sigma", scale)]:
                rows.append((0.0, 0.0, 0.5 / scale**2))
            case "Gamma", [("alpha", shape), ("beta", rate)] if shape >= 1:
                rows.append((shape - 1, rate, 0.0))
            case _:
                return None
    return np.array(rows, float)


def beta_shapes(prior: Prior, low: float) -> tuple[float, float] | None:
    """Those of a beta distribution stretched from `low` to 1."""
    match prior.dist, sorted(prior.parameters.items()):
        case "Beta", [("alpha", alpha), ("beta", beta)] if low == 0:
            return float(alpha), float(beta)
        case "LKJCorr", [("eta", eta)] if low == -1:
            return float(eta), float(eta)
        case "Uniform", [("lower", lower), ("upper", 1)] if lower == low:
            return 1.0, 1.0
    return None
