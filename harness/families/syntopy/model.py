"""The PyMC model of route tables, stop tables or both."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from harness.families.syntopy.distribution import FisherNoncentralHypergeometric
from harness.families.syntopy.fisher import tables_log_likelihood
from harness.families.syntopy.row_effects import marginal_log_likelihood
from harness.fitters.pymc.kernel_op import KernelOp


def observe_tables(betas: Any, tables: Any, design: Any) -> None:
    """Tables whose log odds is the linear predictor."""
    pm.Potential("tables", KernelOp(tables_log_likelihood).apply(betas, tables, design)[0])


def observe_with_integrated_effects(betas: Any, sd: Any, tables: Any, design: Any) -> None:
    """Tables with a normal effect each, integrated out."""
    theta = pt.concatenate([betas, sd[None]])
    pm.Potential("tables_with_effects", KernelOp(marginal_log_likelihood).apply(theta, tables, design)[0])


def observe_with_explicit_effects(betas: Any, sd: Any, tables: Any, design: Any, rows: int, centered: bool) -> None:
    """Tables with a normal effect each, sampled. The arrays are padded with zeros to `rows`."""
    # A padding row's effect is standard normal, so that it adds no funnel of its own.
    sds = pt.switch(design[:, 0] > 0, sd, 1.0)
    if centered:
        effect = pm.Normal("effect", 0, sds, shape=rows)
    else:
        effect = pm.Deterministic("effect", sds * pm.Normal("effect_score", 0, 1, shape=rows))
    k, m1, m2, n = (tables[:, column] for column in range(4))
    shared = FisherNoncentralHypergeometric.dist(design @ betas + effect, m1, m2, n)
    pm.Potential("tables_with_effects", pm.logp(shared, k).sum())
