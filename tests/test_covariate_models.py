"""The models with covariates: their likelihood, their simulator, and whole fits."""

import json

import numpy as np
import pytest
from conftest import DATA, data_file, replicator
from scipy.special import expit, log_expit, logsumexp
from scipy.stats import multivariate_normal, norm, sem

import harness
from harness.config.overrides import parse
from harness.families.occupancy.community.centring import coefficients_of, community_density, nothing_known
from harness.families.occupancy.community.redraw import glide_species, redraw_species
from harness.families.occupancy.community.summaries import summarise
from harness.families.occupancy.community.top_level import TopPriors, log_density
from harness.families.occupancy.site_likelihood import LOG_CHANCE, PRESENT, Rounds, by_site, by_species
from harness.runs.single import fit_dataset

REFERENCE = json.loads((DATA / "reference_covariates.json").read_text())
FORMULAS = {"model.occurrence": "x", "model.detection": "w"}
FOREST = {"data.path": str(DATA / "forest.csv"), "data.visit_columns": "v*"}
FOREST |= {"model.occurrence": "forest", "model.detection": "wind"}


def small(model="occupancy_known", **changes):
    sizes = {"design.sites": 11, "design.visits": [3, 1, 4], "truth.richness": 5, "truth.mu_detection": 0}
    runner = replicator(model=model, **FORMULAS | sizes | {"truth.mu_occurrence": -1} | changes)
    return runner, runner.simulate(0).dataset


def plainly(data, history, coefficients):
    """Each site's log-likelihood and chance of presence, a visit at a time."""
    occurrence = coefficients[0] + coefficients[1] * data["site.x"]
    detection = coefficients[2] + coefficients[3] * data["visit.w"]
    terms = np.where(history < 0, 0, log_expit(np.where(history > 0, detection, -detection)))
    present = log_expit(occurrence) + np.bincount(data["site"], terms)
    whole = np.where(np.bincount(data["site"], history > 0), present, np.logaddexp(present, log_expit(-occurrence)))
    return whole, np.exp(present - whole)


@pytest.mark.parametrize(("spread", "visits"), [(1, [3, 1, 4]), (60, [3, 1, 4]), (2, [1000, 2])])
def test_the_likelihood_is_right_with_gaps_far_tails_and_many_visits(spread, visits):
    (runner, data), rng = small(**{"design.visits": visits}), np.random.default_rng(0)
    data["history"][(data["history"] == 0) & (rng.random(data["history"].shape) < 0.2)] = -1
    rounds, places = Rounds.of(runner.cell.regression(None), data, False)
    for species, history in enumerate(data["history"]):
        points = spread * rng.standard_normal((10, 4))
        expected = np.array([plainly(data, history, point) for point in points])
        for which in (LOG_CHANCE, PRESENT):
            found = by_site(points, species, tuple(rounds), places, which)
            np.testing.assert_allclose(found, expected[:, which], rtol=1e-9, atol=1e-9)
        whole = by_species(np.repeat(points[:, None], species + 1, axis=1), tuple(rounds), False)[0][:, species]
        np.testing.assert_allclose(whole, expected[:, LOG_CHANCE].sum(axis=1), rtol=1e-9, atol=1e-9)


def test_the_scores_are_an_exact_change_of_variables_with_the_right_gradient():
    (runner, data), rng, slots = small("occupancy_augmented"), np.random.default_rng(1), 7
    rounds, listed = Rounds.of(runner.cell.regression(None), data, True)[0], len(data["counts"])
    centring = summarise(rounds, slots, rng)
    mean, root, omega, scores = rng.normal(size=4), np.diag(rng.random(4) + 0.2), 0.6, rng.normal(size=4 * slots)
    root[2, 0] = 0.4
    theta = np.r_[mean, root.diagonal(), root[2, 0], omega, scores][None]
    value, gradient = community_density(theta, (*rounds, *centring), True)
    steps = 1e-5 * np.eye(theta.size)
    up, down = (community_density(theta + step, (*rounds, *centring), False)[0][:, 0] for step in (steps, -steps))
    np.testing.assert_allclose(gradient[0, 0], (up - down) / 2e-5, atol=1e-5)

    coefficients = coefficients_of(theta, 2, *centring)[0]
    jacobian = (coefficients_of(theta + steps[10:], 2, *centring) - coefficients).reshape(len(scores), -1) / 1e-5
    histories = np.pad(data["history"], ((0, slots - listed), (0, 0)))
    own = np.log(omega) + [plainly(data, *pair)[0].sum() for pair in zip(histories, coefficients, strict=True)]
    expected = own[:listed].sum() + np.logaddexp(own[listed:], np.log1p(-omega)).sum()
    expected += multivariate_normal(mean, root @ root.T).logpdf(coefficients).sum() + np.linalg.slogdet(jacobian)[1]
    assert 0 < listed < slots and value[0, 0] + norm.logpdf(scores).sum() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("tries", [(30, 0), (0, 30), (0, 0)], ids=["slides", "fresh draws", "glides"])
def test_redrawing_species_leaves_their_posterior_alone(tries):
    """Each species starts at its truth, which is a draw from its posterior, so it must still follow the community."""
    mean, sd, count = np.array([0, 0.5, -1, -0.5]), np.array([1.5, 1, 1, 0.5]), 4000
    names = ["occurrence", "occurrence_x", "detection", "detection_w"]
    truth = {
        f"truth.{part}_{name}": value
        for part, own in (("mu", mean), ("sd", sd))
        for name, value in zip(names, own.tolist(), strict=True)
    }
    runner, _ = small(**truth | {"truth.richness": count, "truth.rho": 0})
    (data, true, _), rng = runner.simulate(0), np.random.default_rng(0)
    rounds = Rounds.of(runner.cell.regression(None), data, False)[0]
    centring, before = summarise(rounds, count, rng), (true["coefficients"] - mean) / sd
    theta, known = np.r_[mean, sd, 0, 1, np.zeros(4 * count)], nothing_known(count, 4)
    redraw_species(theta, (*rounds, *centring), np.zeros((count, 2), int), true["coefficients"].copy(), known, rng)
    np.testing.assert_allclose(coefficients_of(theta[None], 2, *centring)[0], true["coefficients"], atol=1e-9)
    redraw_species(theta, (*rounds, *centring), np.tile(tries, (count, 1)), true["coefficients"].copy(), known, rng)
    for _ in range(0 if any(tries) else 5):
        glide_species(theta, (*rounds, *centring), known, np.full(count, 0.9), np.empty(count), rng)
    moved, is_kept = coefficients_of(theta[None], 2, *centring), ~np.isnan(known[:, 0])
    afresh = np.column_stack([part[0] for part in by_species(moved, tuple(rounds), True)])
    np.testing.assert_allclose(known[is_kept], afresh[is_kept], atol=1e-8)
    after = (moved[0] - mean) / sd
    assert np.mean(abs(after - before)[:, 0] > 1e-6) > 0.5
    for change in (after - before, after**2 - before**2):
        assert (abs(change.mean(axis=0)) < 4 * sem(change)).all()


def test_the_top_level_has_the_right_gradient():
    (runner, data), rng = small("occupancy_augmented"), np.random.default_rng(1)
    rounds = Rounds.of(runner.cell.regression(None), data, True)[0]
    data = (*rounds, *summarise(rounds, 7, rng))
    priors = TopPriors(rng.normal(size=4), rng.random(4), rng.random((4, 3)), 2.5, (1.5, 3.0))
    point, theta, slope = rng.uniform(0.4, 1.1, 10), rng.normal(size=38), np.empty(10)
    steps = 1e-5 * np.eye(10)
    points = np.vstack([point + steps, point - steps, point])
    heights = [log_density(priors, data, each, theta, nothing_known(7, 4), slope) for each in points]
    up, down = heights[:10], heights[10:20]
    np.testing.assert_allclose(slope, np.subtract(up, down) / 2e-5, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["occupancy_known", "occupancy_augmented"])
def test_a_communitys_own_chains_agree_with_nuts_under_other_priors(model):
    priors = {
        "sd_occurrence": {"dist": "Gamma", "alpha": 3, "beta": 2},
        "sd_detection": {"dist": "HalfNormal", "sigma": 0.7},
        "mu_detection_w": {"dist": "Normal", "mu": 1, "sigma": 0.3},
        "rho": {"dist": "Uniform", "lower": -1, "upper": 1},
    }
    if model == "occupancy_augmented":
        priors["omega"] = {"dist": "Beta", "alpha": 2, "beta": 3}
    sizes = {"model.M": 12} if "omega" in priors else {}
    fits = []
    for engine in ("auto", "nuts"):
        runner, data = small(model, priors=priors, engine=engine, **sizes, **{"engine.target_ess": 4000})
        fits.append(runner.fit(0, data))
    assert [fit.engine for fit in fits] == ["gibbs", "nuts"]
    for name in fits[0].ess:
        own, other = (fit.draws[name] for fit in fits)
        for share in (0.1, 0.5, 0.9):
            below = np.mean(own < np.quantile(other, share))
            assert abs(below - share) < 4 * np.sqrt(2 * share * (1 - share) / 4000), name


def test_a_sites_pointwise_term_is_its_chance_given_the_other_sites():
    (runner, data), rng = (
        small("occupancy_augmented", **{"model.M": 12, "truth.richness": 12}),
        np.random.default_rng(2),
    )
    listed, coefficients, omega = len(data["counts"]), rng.normal(size=(12, 4)) - 1, 0.6
    histories = np.pad(data["history"], ((0, 12 - listed), (0, 0)))

    def whole(histories):
        real = np.log(omega) + [plainly(data, *pair)[0].sum() for pair in zip(histories, coefficients, strict=True)]
        return logsumexp([real, np.where((histories > 0).any(axis=1), -np.inf, np.log1p(-omega))], axis=0).sum()

    draws = {"coefficients": coefficients[None, :listed], "slots": coefficients[None, listed:]}
    found = runner.model.fitter.pointwise(draws | {"omega": np.array([omega])}, data)["site"][0]
    assert ((data["counts"] > 0).sum(axis=1) == 1).any() and listed < 12
    expected = [whole(histories) - whole(np.where(data["site"] == site, -1, histories)) for site in range(11)]
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case != "ovenbird")) for case in REFERENCE]
)
def test_reference_posterior(case):
    about, ess = REFERENCE[case], 10_000 if case == "ovenbird" else 1600
    settings = {"model": about["model"], "data.path": str(data_file(about["file"])), "engine.target_ess": ess}
    runner = replicator(**settings | parse(about["options"]))
    fit = fit_dataset(runner, runner.model.real, 0, {})
    assert fit.posterior.flags == ()
    for name, expected in about["posterior"].items():
        assert abs(fit.draws[name].mean() - expected["mean"]) < 0.1 * expected["sd"], name
        assert abs(fit.draws[name].std() / expected["sd"] - 1) < 0.1, name


@pytest.mark.slow
def test_nuts_fits_a_large_survey_with_a_covariate_in_both_formulas():
    runner, data = small(**{"model.detection": "x", "design.sites": 120, "truth.mu_detection": -1})
    fit, truth = runner.fit(0, data), runner.simulate(0).truth
    assert fit.engine == "nuts" and fit.diagnostics["minor_ess"] >= 100
    coefficients = fit.draws["coefficients"]
    assert (abs(coefficients.mean(axis=0) - truth["coefficients"]) < 4 * coefficients.std(axis=0)).all()


def test_a_fit_names_its_species_and_sites_and_draws_its_curves():
    fit = harness.fit(FOREST, model="occupancy_augmented", **{"model.M": 60})
    posterior, table = fit.draws["posterior"], fit.table.set_index("quantity")
    for name, expected in REFERENCE["forest_augmented"]["posterior"].items():
        assert abs(table.loc[name, "mean"] - expected["mean"]) < 4 * expected["sd"] / 400**0.5, name
    assert posterior["detection_wind"].dims[2:] == ("species",) and "site_richness[s01]" in table.index
    assert fit.draws["log_likelihood"]["by_site"]["site"][0] == "s01"
    seen = (fit.dataset["counts"] > 0).sum(axis=0)
    assert (posterior["site_richness"] >= seen).all() and (posterior["site_richness"] <= posterior["richness"]).all()
    assert all((fit.folder / f"{name}.png").exists() for name in ("responses", "slopes", "site_richness"))


def test_the_design_gives_distributions_correlations_and_shares():
    kinds = {"x": {"dist": "uniform"}, "burnt": {"share": 0.3}, "w": {"correlation": {"z": 0.6}}}
    kinds["soil"] = {"levels": {"sand": 1, "clay": 3}}
    formulas = {"model.occurrence": "x + z + burnt + soil", "model.detection": "w"}
    runner = replicator(model="occupancy_single", **formulas, design={"sites": 4000, "covariates": kinds})
    data, truth, _ = runner.simulate(0)
    assert data["site.burnt"].sum() == 1200 and (data["site.soil"] == "sand").sum() == 1000
    assert abs(data["site.x"]).max() < 3**0.5 and abs(data["site.x"].std() - 1) < 4 * 0.45 / 4000**0.5
    assert abs(np.corrcoef(data["site.z"][data["site"]], data["visit.w"])[0, 1] - 0.6) < 4 * 0.64 / 4000**0.5
    assert truth["occurrence_soil_sand"] == 0


@pytest.mark.parametrize("formula", [None, "w"])
@pytest.mark.parametrize("fault", ["uneven_detection", "false_positives", "turnover"])
def test_each_fault_gives_the_counts_that_it_should(fault, formula):
    psi, p, size, sites = 0.4, 0.5, {"uneven_detection": 1.5, "false_positives": 0.1, "turnover": 0.3}[fault], 20_000
    truth = {"richness": 2, "mu_occurrence": np.log(psi / (1 - psi)), "mu_detection": 0, "sd_occurrence": 0}
    truth |= {"sd_detection": 0} | ({"sd_detection_w": 0} if formula else {})
    design = {"sites": sites, "visits": 2, fault: size}
    runner = replicator(model="occupancy_known", truth=truth, design=design, **{"model.detection": formula})
    twice = {
        "uneven_detection": psi * np.mean(expit(size * norm.ppf(np.linspace(0, 1, 10_001)[1:-1])) ** 2),
        "false_positives": psi * p**2 + (1 - psi) * size**2,
        "turnover": psi * p**2 * (1 - size + size * psi),
    }[fault]
    mean = 2 * (psi * p + (1 - psi) * size * (fault == "false_positives"))
    counts = runner.simulate(0).dataset["counts"]
    assert abs((counts == 2).mean() - twice) < 4 * np.sqrt(twice * (1 - twice) / counts.size)
    assert abs(counts.mean() - mean) < 4 * counts.std() / counts.size**0.5


@pytest.mark.usefixtures("no_figures")
class TestStudies:
    def test_one_species_is_calibrated_from_the_prior_and_from_a_real_survey(self):
        assert harness.sbc("occupancy_single", FORMULAS, replicates=300, level=0.001).calibrated
        pilot = FOREST | {"model": "occupancy_single", "data.species": "sp01", "mode": "posterior_sbc"}
        assert harness.run(None, pilot, replicates=200, level=0.001).calibrated

    def test_a_community_is_calibrated(self):
        sizes = {"design.sites": 8, "design.visits": 3, "model.M": 6}
        results = harness.sbc("occupancy_augmented", FORMULAS, sizes, replicates=150, level=0.001)
        assert results.calibrated
        assert "computed by Markov chains written for the model" in (results.folder / "report.html").read_text()

    @pytest.mark.slow
    def test_an_omitted_detection_covariate_is_taken_for_habitat(self):
        source = {f"simulate_with.{key}": formula for key, formula in FORMULAS.items()}
        settings = {"model.occurrence": "x", "truth.detection_w": 1.5, "design.covariates.w.correlation.x": 0.8}
        grid = {"model.detection": ["w", "1"]}
        results = harness.run(None, settings, source, model="occupancy_single", grid=grid, replicates=100)
        kept, omitted = results.summary.query("quantity == 'occurrence_x'").itertuples()
        assert omitted.bias - kept.bias > 4 * (omitted.bias_mcse + kept.bias_mcse)


def test_a_pilot_is_resampled_with_each_visits_covariates_beside_its_site():
    runner = replicator(model="occupancy_known", mode="sbc", **FOREST, design={"sites": 100, "visits": 3})
    pilot, data = runner.model.real, runner.simulate(0).dataset
    known = set(zip(pilot["site.forest"][pilot["site"]], pilot["visit.wind"], strict=True))
    assert set(zip(data["site.forest"][data["site"]], data["visit.wind"], strict=True)) <= known
    assert data["history"].shape == (len(pilot["counts"]), 300)


def test_a_slope_has_its_intercepts_prior_unless_it_is_given():
    priors = {"priors.mu_occurrence.mu": 5, "priors.mu_detection_w.sigma": 0.1}
    draws = small(**priors)[0].simulator.prior(2000, np.random.default_rng(0))
    assert abs(draws["mu_occurrence_x"].mean() - 5) < 4 * 2 / 2000**0.5
    assert abs(draws["mu_detection_w"].std() / 0.1 - 1) < 4 / 4000**0.5
