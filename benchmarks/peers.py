"""The models as a PyMC user would write them, to be sampled by nutpie."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln


def syntopy(tables: np.ndarray, design: np.ndarray, row_effects: bool, species: np.ndarray | None = None) -> pm.Model:
    """Fisher's normaliser as a padded logsumexp, with non-centred effects."""
    k, m1, m2, n = (column[:, None] for column in tables.T)
    low, high = np.maximum(0, m1 + m2 - n), np.minimum(m1, m2)
    support = low + np.arange((high - low).max() + 1)

    def log_weight(j: np.ndarray) -> np.ndarray:
        return -(gammaln(j + 1) + gammaln(m1 - j + 1) + gammaln(m2 - j + 1) + gammaln(n - m1 - m2 + j + 1))

    weights = np.where(support <= high, log_weight(np.minimum(support, high)) - log_weight(k), -np.inf)
    with pm.Model() as model:
        log_odds = design @ pm.Normal("beta", 0, 3, shape=design.shape[1])
        if row_effects:
            log_odds += pm.Exponential("sigma", 1) * pm.Normal("effect", 0, 1, shape=len(tables))
        if species is not None:
            effect = pm.Exponential("sigma_species", 1) * pm.Normal("species_effect", 0, 1, shape=(species.max() + 1,))
            log_odds += effect[species].sum(axis=1)
        pm.Potential("tables", -pm.math.logsumexp(weights + (support - k) * log_odds[:, None], axis=1).sum())
    return model


def syntopy_occupancy(cells: np.ndarray, detections: np.ndarray, visits: int, design: np.ndarray) -> pm.Model:
    """Plackett's formula, a multinomial of who was detected, and zero-truncated binomials of how often."""
    seen = cells[:, :1] + cells[:, 1:3]
    with pm.Model() as model:
        odds = pt.exp(design @ pm.Normal("beta", 0, 3, shape=design.shape[1]))
        psi, p = pm.Beta("psi", 1, 2, shape=seen.shape), pm.Beta("p", 2, 2, shape=seen.shape)
        middle, product = 1 + psi.sum(axis=1) * (odds - 1), psi[:, 0] * psi[:, 1]
        shared = 2 * odds * product / (middle + pt.sqrt(middle**2 - 4 * odds * (odds - 1) * product))
        found = 1 - (1 - p) ** visits
        both, first, second = shared * found[:, 0] * found[:, 1], psi[:, 0] * found[:, 0], psi[:, 1] * found[:, 1]
        chances = pt.stack([both, first - both, second - both, 1 - first - second + both], axis=1)
        pm.Potential("sites", (cells * pt.log(chances)).sum())
        repeats = detections * pt.log(p) + (seen * visits - detections) * pt.log1p(-p) - seen * pt.log(found)
        pm.Potential("visits", repeats.sum())
    return model


def occupancy(counts: np.ndarray, visits: int, slots: int | None) -> pm.Model:
    """MvNormal species effects, and ZeroInflatedBinomial over the whole matrix."""
    if slots:
        counts = np.vstack([counts, np.zeros((slots - len(counts), counts.shape[1]), int)])
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2, shape=2)
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
        effect = pm.MvNormal("effect", mu, chol=chol, shape=(len(counts), 2))
        p, psi = pm.math.invlogit(effect[:, :1]), pm.math.invlogit(effect[:, 1:])
        if slots is None:
            pm.ZeroInflatedBinomial("counts", psi=psi, n=visits, p=p, observed=counts)
        else:
            omega = pm.Beta("omega", 0.001, 1)
            real = pt.log(omega) + pm.logp(
                pm.ZeroInflatedBinomial.dist(psi=psi, n=visits, p=p, shape=counts.shape), counts
            ).sum(axis=1)
            pm.Potential("slots", pt.switch(counts.any(axis=1), real, pt.logaddexp(real, pt.log1p(-omega))).sum())
    return model
