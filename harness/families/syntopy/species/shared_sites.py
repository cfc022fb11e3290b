"""The error that pairs have in common because their tables count the same sites.

The model takes the tables to be independent given their log odds, but one rich site raises them all. The
jackknife over sites measures that: each site's pull on the coefficients is summed over the pairs, then squared.
The squares of single pairs' pulls are left out, since the posterior holds those already.
"""

import numpy as np
from scipy import linalg, sparse

from harness.core.records import Arrays
from harness.families.syntopy.fisher import log_pmf
from harness.families.syntopy.row_effects import most_probable
from harness.toolkit.jit import kernel

_CELLS_AT_ONCE = 2_000_000


@kernel
def _pulls(tables: np.ndarray, log_odds: np.ndarray, sd: float) -> tuple[np.ndarray, np.ndarray]:
    """Per table, what one site adds to its slope in the linear predictor, by the site's cell (neither species, the
    second, the first, both, and not surveyed), less the mean over its sites; and the table's information."""
    pulls, information = np.zeros((len(tables), 5)), np.empty(len(tables))
    for row in range(len(tables)):
        k, m1, m2, n = tables[row]
        x = most_probable(k, m1, m2, n, log_odds[row], sd)[0] if sd > 0 else log_odds[row]
        _, slope, variance = log_pmf(k, m1, m2, n, x)
        kept, mean = 1 / (1 + variance * sd * sd), 0.0
        for cell, count in enumerate((n - m1 - m2 + k, m2 - k, m1 - k, k)):
            if count:
                without = log_pmf(k - cell // 3, m1 - cell // 2, m2 - cell % 2, n - 1, x)[1]
                pulls[row, cell] = kept * (slope - without)
                mean += pulls[row, cell] * count / n
        for cell in range(4):
            pulls[row, cell] -= mean
        information[row] = kept * variance
    return pulls, information


def site_errors(
    dataset: Arrays, draws: Arrays, betas: np.ndarray, log_odds: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """An error to add to each draw of (betas, species effects). `log_odds` is the mean linear predictor."""
    tables, pairs, presence = np.ascontiguousarray(dataset["routes"]), dataset["species"], dataset["presence"]
    sd = float(draws["sigma_pair"].mean()) if "sigma_pair" in draws else 0.0
    pulls, information = _pulls(tables, log_odds, sd)
    places = np.arange(pairs.size) // 2, pairs.ravel()
    members = sparse.csr_array((np.ones(pairs.size), places), shape=(len(pairs), len(presence)))
    columns = sparse.hstack([sparse.csr_array(dataset["design"]), members]).T.tocsr()

    shared, own = np.zeros((columns.shape[0],) * 2), np.zeros(len(pairs))
    for block in np.array_split(presence, -(-len(pairs) * presence.shape[1] // _CELLS_AT_ONCE), axis=1):
        first, second = block[pairs[:, 0]], block[pairs[:, 1]]
        by_site = np.take_along_axis(pulls, np.where((first < 0) | (second < 0), 4, 2 * first + second), axis=1)
        summed = columns @ by_site
        shared += summed @ summed.T
        own += (by_site**2).sum(axis=1)

    # To first order, a change of slope moves the estimates by the posterior covariance times that change.
    precision = (columns * information @ columns.T).toarray()
    prior = np.full(len(precision), 1 / np.mean(draws["sigma_species"] ** 2))
    prior[: betas.shape[1]] = 1e-2 / betas.var(axis=0)  # slight, but keeps the matrix invertible
    covariance = linalg.inv(precision + np.diag(prior))
    total = covariance @ shared @ covariance
    counted = (covariance @ (columns * own @ columns.T).toarray() * covariance).sum(axis=1)
    share = np.clip(1 - counted / np.maximum(total.diagonal(), 1e-300), 0, 1)
    spreads, directions = linalg.eigh(total)
    root = directions * np.sqrt(spreads.clip(0))
    return rng.standard_normal((len(betas), len(root))) @ root.T * np.sqrt(share)
