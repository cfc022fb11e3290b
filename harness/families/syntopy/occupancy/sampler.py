"""Starts and tunes the chains of `syntopy_occupancy`."""

import numpy as np
from scipy.special import expit, logit

from harness.core.records import Arrays
from harness.families.syntopy.estimators import empirical_log_odds
from harness.families.syntopy.occupancy.chain import BEND, Problem, Proposal, advance
from harness.families.syntopy.occupancy.likelihood import hits_and_misses, site_groups
from harness.families.syntopy.occupancy.schema import VisitsCell
from harness.families.syntopy.occupancy.simulate import PER_PAIR
from harness.fitters.ellipse import Reference

Shapes = tuple[float, float]


def _powers(dataset: Arrays, rate: Shapes, detection: Shapes) -> np.ndarray:
    hits, misses = (count + shape for count, shape in zip(hits_and_misses(dataset), detection, strict=True))
    terms = hits, misses, rate[0] - hits - misses, rate[1] + hits + misses, rate[1] + misses
    return np.array(np.stack(terms, axis=1), float, order="C")


def _first_proposal(dataset: Arrays, rate: Shapes, detection: Shapes) -> Proposal:
    """Around each species' own estimates, from some rounds of expectation and maximisation."""
    hits, misses = hits_and_misses(dataset)
    seen, sites = dataset["routes"][:, 1:3].T, dataset["routes"][:, 3]
    visits = (dataset["cells"].sum(axis=2, keepdims=True) * dataset["visits"]).sum(axis=1).T / np.maximum(sites, 1)
    hidden = 0.1 * (sites - seen)
    for _ in range(12):
        psi = (seen + hidden + rate[0]) / (sites + sum(rate))
        p = (hits + detection[0]) / (hits + misses + hidden * visits + sum(detection))
        missed = psi * (1 - p) ** visits
        hidden = (sites - seen) * missed / (missed + 1 - psi)
    centre = logit(np.stack([psi * p, psi * (1 - p) / (1 - psi * p)], axis=1)).reshape(4, -1)
    spread = 1 / (seen + 1) + 1 / (sites - seen + 1)
    variances = np.stack([spread, np.minimum(spread + 2 / (hits - seen + 1) + 1 / (misses + 1), 1.5)], axis=1)
    root = np.ascontiguousarray(np.eye(4)[:, :, None] * np.sqrt(variances.reshape(4, -1)))
    return Proposal(np.ascontiguousarray(centre), np.zeros(centre.shape), root, np.full(len(sites), 0.7))


class VisitsSampler:
    def __init__(
        self,
        cell: VisitsCell,
        dataset: Arrays,
        beta_priors: tuple[np.ndarray, np.ndarray],
        chains: int,
        rng: np.random.Generator,
    ) -> None:
        shapes, columns = (
            (cell.shapes("rate"), cell.shapes("detection")),
            np.array(dataset["design"].T, float, order="C"),
        )
        self._problem = Problem(site_groups(dataset), _powers(dataset, *shapes), columns, *beta_priors)
        self._proposal = _first_proposal(dataset, *shapes)
        (mean, precision), (log_odds, weight) = beta_priors, empirical_log_odds(dataset["routes"])
        # The detected tables understate the betas, and overstate what is known of them.
        covariance = np.linalg.inv(columns * weight / 4 @ columns.T + np.diag(precision))
        centre = covariance @ (columns @ (weight * log_odds) / 4 + precision * mean)
        self._reference = Reference(centre, np.linalg.cholesky(covariance))
        self._beta_scores = rng.standard_normal((chains, len(centre)))
        self._scores = rng.standard_normal((chains, 4, columns.shape[1]))
        self._names, self._rng = cell.betas, rng

    def _advance(self, draws: int, thinning: int, tuning: bool) -> tuple[np.ndarray, np.ndarray]:
        shared, how = (self._problem, self._proposal, self._reference), (draws, thinning, tuning, self._rng)
        runs = [advance(*shared, *own, *how) for own in zip(self._beta_scores, self._scores, strict=True)]
        return np.array([betas for betas, _ in runs]), np.array([path for _, path in runs])

    def tune(self, sweeps: int) -> np.ndarray:
        betas, path = self._advance(sweeps, 1, True)
        old, log_odds = self._proposal, betas @ self._problem.columns
        scale = 1 / np.sqrt(BEND**2 + log_odds**2)
        bent, points, pulls = (log_odds * scale)[:, :, None], path[:, :, :4], path[:, :, 4]
        offsets = points - old.slope * bent
        centre = offsets.mean(axis=(0, 1))
        offsets -= centre
        moves = path[:, :, 5].sum(axis=(0, 1)) * old.step
        trust = moves / (moves + 10)

        rows = offsets.reshape(-1, 4, len(moves)).transpose(2, 1, 0).copy()
        found, before = rows @ rows.transpose(0, 2, 1) / rows.shape[2], old.root.transpose(2, 0, 1)
        before = before @ before.transpose(0, 2, 1) * np.maximum(old.step**2, 0.2)[:, None, None]
        root = np.linalg.cholesky(before + trust[:, None, None] * (found - before))
        # How a mean moves with the log odds is its covariance with the density's slope in them. A regression on the
        # log odds would be far noisier, since each pair's vary so little.
        slope = (rows @ pulls.reshape(-1, len(moves)).T[:, :, None])[:, :, 0].T / rows.shape[2]
        change = trust * (np.clip(slope / (BEND**2 * scale**3).mean(axis=(0, 1)), -3, 3) - old.slope)
        centre, slope = centre - change * bent.mean(axis=(0, 1)), old.slope + change

        last = (points[:, -1] - centre - slope * bent[:, -1]).transpose(2, 1, 0)
        self._scores = np.ascontiguousarray(np.linalg.solve(root, last).transpose(2, 1, 0))
        self._proposal = Proposal(*map(np.ascontiguousarray, (centre, slope, root.transpose(1, 2, 0), old.step)))
        self._reference = self._reference.refitted(betas.reshape(-1, betas.shape[2]))
        self._beta_scores = np.array([self._reference.scores(own) for own in betas[:, -1]])
        return betas

    def draw(self, draws: int, thinning: int) -> Arrays:
        betas, path = self._advance(draws, thinning, False)
        seen = expit(path[:, :, ::2])
        psi = seen + (1 - seen) * expit(path[:, :, 1::2])
        chances = *np.moveaxis(psi, 2, 0), *np.moveaxis(seen / psi, 2, 0)
        return dict(zip((*self._names, *PER_PAIR), (*np.moveaxis(betas, 2, 0), *chances), strict=True))
