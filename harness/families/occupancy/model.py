"""The PyMC model of a community, with a known list of species or augmented with empty slots."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from harness.families.occupancy.schema import COMMUNITY
from harness.families.occupancy.species_effects import community_log_likelihood
from harness.fitters.pymc.kernel_op import KernelOp


def observe_with_integrated_effects(parameters: dict[str, Any], data: dict[str, Any]) -> None:
    theta = pt.stack([parameters[name] for name in COMMUNITY])
    histories = (data[name] for name in ("statistics", "copies", "visits", "effort"))
    value = KernelOp(community_log_likelihood, outputs=2).apply(theta, *histories)
    pm.Potential("listed_species", value[0])
    if "omega" in parameters:
        # All empty slots are alike, so M only multiplies one term.
        omega, detected = parameters["omega"], data["copies"].sum()
        chance = pm.Deterministic("detection_chance", pt.exp(value[1]))
        pm.Potential("real_slots", pt.switch(detected > 0, detected * pt.log(omega), 0.0))
        pm.Potential("empty_slots", (data["slots"] - detected) * pt.log1p(-omega * chance))


def observe_with_explicit_effects(parameters: dict[str, Any], data: dict[str, Any], rows: int, centered: bool) -> None:
    """`statistics` has a row per species or slot, then rows of padding, which `listed` marks with 0."""
    # A padding row's effects are standard normal, so that it adds no funnel of its own.
    mu_a, mu_b, sd_a, sd_b, rho = (
        pt.switch(data["listed"] > 0, parameters[name], neutral)
        for name, neutral in zip(COMMUNITY, (0.0, 0.0, 1.0, 1.0, 0.0), strict=True)
    )
    residual_sd = sd_a * pt.sqrt(1 - rho**2)
    if centered:
        b = pm.Normal("logit_psi", mu_b, sd_b, shape=rows)
        a = pm.Normal("logit_p", mu_a + rho * sd_a * (b - mu_b) / sd_b, residual_sd, shape=rows)
    else:
        scores = pm.Normal("species_scores", 0, 1, shape=(2, rows))
        b = pm.Deterministic("logit_psi", mu_b + sd_b * scores[0])
        a = pm.Deterministic("logit_p", mu_a + rho * sd_a * scores[0] + residual_sd * scores[1])

    statistics = data["statistics"]
    log_psi, log_p, log_miss = -pt.softplus(-b), -pt.softplus(-a), -pt.softplus(a)
    log_empty = log_psi[:, None] + log_miss[:, None] * data["visits"]
    log_empty = pt.logaddexp(-pt.softplus(b)[:, None], log_empty)
    log_history = statistics[:, 0] * log_psi + statistics[:, 1] * log_p + statistics[:, 2] * log_miss
    log_history += (statistics[:, 3:] * log_empty).sum(axis=1)
    if "omega" in parameters:
        omega = parameters["omega"]
        chance = pm.Deterministic("detection_chance", -pt.expm1(log_history))
        detected = statistics[:, 0] > 0
        log_history = pt.switch(detected, pt.log(omega) + log_history, pt.log1p(-omega * chance))
    pm.Potential("listed_species", log_history.sum())
