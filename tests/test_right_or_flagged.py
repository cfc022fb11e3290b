"""A fit is right, or it is flagged."""

import hard_models
import numpy as np
import pymc as pm
import pytest
from conftest import ROOT, replicator
from fitting import agree, fits, unguarded
from hard_models import EFFECTS, ERRORS, TIMES
from scipy import stats

import harness
from harness.fitters.pymc.density import Density
from harness.fitters.pymc.importance import ImportanceSampler
from harness.fitters.pymc.modes import survey, valid_start
from harness.fitters.pymc.target import Target

ENGINES = ["auto", "nuts"]


def runner(name, engine):
    return replicator(**{"model.function": f"{ROOT}/tests/hard_models.py:{name}"}, mode="sbc", engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_noisy_wave_has_the_posterior_of_a_dense_grid(engine):
    study, grid = runner("sinusoid", engine), np.arange(0.02, 30, 0.004)
    waves = np.stack([np.sin(grid[:, None] * TIMES), np.cos(grid[:, None] * TIMES)], axis=1) / 0.3
    precision, flagged = waves @ waves.mT + np.eye(2), 0
    for replicate in range(30):
        dataset = study.simulate(replicate).dataset
        shift = waves @ dataset["y"] / 0.3
        fit = (shift * np.linalg.solve(precision, shift[..., None])[..., 0]).sum(axis=1)
        log_mass = (fit - np.linalg.slogdet(precision)[1]) / 2 + stats.lognorm.logpdf(grid, 0.7, scale=np.exp(0.5))
        below = np.exp(np.logaddexp.accumulate(log_mass) - np.logaddexp.reduce(log_mass))
        posterior = study.fit(replicate, dataset)
        flagged += bool(posterior.flags)
        found = np.searchsorted(np.sort(posterior.draws["frequency"]), grid + 0.002) / len(posterior.draws["a"])
        # Kolmogorov's distance of 400 independent draws passes 0.125 once in 100,000 fits.
        assert posterior.flags or np.abs(found - below).max() < 0.125
    assert flagged <= 4


@pytest.mark.parametrize("engine", ENGINES)
def test_both_labellings_of_a_mixture_get_their_weight(engine):
    found = fits(hard_models.mixture(), engine, 12)
    assert not any(fit.flags for fit in found)
    # The likelihood is the same for both, so each draw's chance of being swapped follows from the prior of mu.
    gaps = [fit.draws["mu"][:, 0] - fit.draws["mu"][:, 1] for fit in found]
    assert agree([np.mean(gap > 0) - np.mean(1 / (1 + np.exp(2 * np.abs(gap) / 9))) for gap in gaps], 0)


@pytest.mark.parametrize("engine", ENGINES)
def test_four_modes_get_their_weights(engine):
    found = fits(hard_models.squares(), engine, 12)
    x = np.arange(-3, 3, 0.001)
    mass = stats.norm.pdf(x, 0.5, 1.5) * stats.norm.pdf(4, x**2, 0.2) ** 5
    assert not any(fit.flags for fit in found)
    assert agree([(fit.draws["x"] < 0).mean(axis=0) for fit in found], mass[x < 0].sum() / mass.sum())


def test_the_turns_of_an_angle_are_one_mode():
    angles = np.random.default_rng(0).vonmises(2.3, 4, 20)
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("heading", 0, 0.1), pm.Gamma("kappa", 3, 1), observed=angles)
    target = Target.of(Density(model, unguarded))
    found = [survey(target, np.random.default_rng(seed), False) for seed in range(10)]
    assert all(len(each.peaks) == 1 and each.is_complete for each in found)


def test_draws_that_lack_a_mode_are_noticed():
    model, rng = hard_models.squares(), np.random.default_rng(0)
    found, draws = survey(Target.of(Density(model, unguarded)), rng, False), fits(model)[0].draws
    assert len(found.peaks) == 4 and not found.misses_a_mode(draws, rng)
    assert found.misses_a_mode({"x": draws["x"][draws["x"].max(axis=1) > 0]}, rng)


def test_too_many_modes_to_weigh_are_flagged():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=8) ** 2, 0.05, observed=np.ones(8))
    assert "modes" in fits(model, retries=0)[0].flags


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["sinusoid", "squares", "pulse"])
def test_hardly_any_fit_is_far_from_the_truth_and_unflagged(name, engine):
    study, wrong = runner(name, engine), 0
    for replicate in range(300):
        dataset, truth, _ = study.simulate(replicate)
        fit = study.fit(replicate, dataset)
        distances = [np.abs(draws.mean(axis=0) - truth[key]) / draws.std(axis=0) for key, draws in fit.draws.items()]
        wrong += not fit.flags and max(distance.max() for distance in distances) > 8
    assert wrong <= 3


@pytest.mark.parametrize("form", ["centred", "non-centred"])
def test_eight_schools_reach_the_neck_of_their_funnel(form):
    tau = np.arange(0.01, 40, 0.02)
    mass = [stats.multivariate_normal.pdf(EFFECTS, cov=np.diag(ERRORS**2 + each**2) + 25) for each in tau]
    mass = mass * stats.norm.pdf(tau, 0, 5)
    found = fits(hard_models.schools(form), "nuts", 40)
    assert not any(fit.flags for fit in found)
    assert agree([np.mean(fit.draws["tau"] < 0.5) for fit in found], mass[tau < 0.5].sum() / mass.sum())


def test_a_funnel_that_cannot_be_undone_is_flagged():
    assert all("divergences" in fit.flags for fit in fits(hard_models.schools("disguised"), "nuts", 3))


@pytest.mark.parametrize("name", ["autoregression", "n_mixture"])
def test_every_replicate_fits_and_the_model_passes(name, no_figures):
    results = harness.sbc(getattr(hard_models, name), engine="auto", replicates=150, level=0.001, n_jobs=1)
    assert results.calibrated and results.cells["n_failed"][0] == 0


def test_any_error_in_importance_sampling_falls_back_on_nuts(monkeypatch):
    monkeypatch.setattr(ImportanceSampler, "sample", lambda *arguments: [][0])
    (fit,) = fits(hard_models.squares())
    assert (fit.engine, fit.flags) == ("nuts", ())


def test_a_start_is_found_where_no_draw_of_the_prior_suits_the_data():
    counts = np.random.default_rng(0).poisson(40, (30, 2))
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("animals", 3, shape=30, initval=np.ones(30, int))[:, None], 0.5, observed=counts)
        pm.Uniform("lengths", 0, pm.HalfNormal("longest"), observed=[1.0, 90.0])
    start = valid_start(Target.of(Density(model, unguarded)), np.random.default_rng(0))
    assert np.exp(start[0]) > 90 and (start[1:] >= counts.max(axis=1)).all()


def test_impossible_data_are_named_as_such():
    with pm.Model() as model:
        pm.Binomial("y", 3, pm.Beta("p", 1, 1), observed=[4])
    with pytest.raises(ValueError, match="under which these data are possible"):
        fits(model)
