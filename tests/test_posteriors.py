"""Whole fits, against reference posteriors and on awkward data."""

import json
import warnings

import numpy as np
import pytest
from conftest import DATA, data_file, replicator, slow

import harness
from harness.config.overrides import parse
from harness.runs.single import fit_dataset

REFERENCE = json.loads((DATA / "reference.json").read_text())
QUICK_CHAINS = [
    *[(case, {"engine": "nuts"}) for case in ("routes", "honeyeaters", "honeyeaters_pair_effect")],
    ("honeyeaters_pair_effect", {"model.latent": "centered"}),
    ("honeyeaters", {"engine": "pymc"}),
]
SLOW_CHAINS = [
    *[(case, {"engine": "nuts"}) for case in ("stops", "nh17_known", "nh17_augmented")],
    *[(case, {"model.latent": "centered"}) for case in ("nh17_known", "nh17_augmented")],
    *[(case, {"model.latent": "noncentered"}) for case in ("stops", "nh17_known")],
]


def fit_real(**settings):
    with warnings.catch_warnings(action="ignore"):
        runner = replicator(**settings)
        return fit_dataset(runner, runner.model.real, 0, {})


def case_settings(case):
    about = REFERENCE[case]
    return {"model": about["model"], "data.path": str(data_file(about["file"]))} | parse(about["options"])


@pytest.mark.parametrize(
    ("case", "changes", "ess"),
    [(case, {}, 10_000) for case in REFERENCE]
    + [(*chains, 400) for chains in QUICK_CHAINS]
    + [pytest.param(*chains, 1600, marks=pytest.mark.slow) for chains in QUICK_CHAINS + SLOW_CHAINS],
    ids=str,
)
def test_reference_posterior(case, changes, ess):
    # 4 Monte Carlo errors of each, down to the documented 0.1 sd.
    mean_tolerance, sd_tolerance = max(4 / ess**0.5, 0.1), max(4 / (2 * ess) ** 0.5, 0.1)
    fit = fit_real(**case_settings(case), **changes, **{"engine.target_ess": ess, "engine.retries": 5})
    assert fit.posterior.flags == ()
    assert changes or fit.posterior.engine == "importance"
    for name, expected in REFERENCE[case]["posterior"].items():
        assert abs(fit.draws[name].mean() - expected["mean"]) < mean_tolerance * expected["sd"], name
        assert abs(fit.draws[name].std() / expected["sd"] - 1) < sd_tolerance, name
    assert any(advice.label == "presses against M" for advice in fit.advice) == (case == "nh17_small_M")


def test_ten_times_the_slots_give_the_same_richness():
    fit = fit_real(**case_settings("nh17_augmented") | {"model.M": 2500, "engine.target_ess": 10_000})
    expected = REFERENCE["nh17_augmented"]["posterior"]["richness"]
    assert abs(fit.draws["richness"].mean() - expected["mean"]) < 0.1 * expected["sd"]


def test_reported_ess_is_honest():
    """Repeated fits of one dataset scatter as their ESS says."""
    with warnings.catch_warnings(action="ignore"):
        runner = replicator(**case_settings("stops"))
        fits = [runner.fit(index, runner.model.real) for index in range(150)]
    expected = REFERENCE["stops"]["posterior"]["sigma_route"]
    scores = np.array(
        [(fit.draws["sigma_route"].mean() - expected["mean"]) * fit.ess["sigma_route"] ** 0.5 for fit in fits]
    )
    assert min(min(fit.ess.values()) for fit in fits) >= 400
    assert abs(np.mean(scores**2) / expected["sd"] ** 2 - 1) < 4 * np.sqrt(2 / len(fits))


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "syntopy_route", "design.num_pairs": 1},
        {"model": "syntopy_joint", "design.num_pairs": 1},
        {"model": "syntopy_route", "design.routes_mean": 0.001, "model.pair_effect": True},
        {"model": "syntopy_stop", "design.routes_mean": 0.001},
        slow({"model": "syntopy_route", "priors.beta": {"dist": "StudentT", "nu": 3, "sigma": 2}}),
        {"model": "occupancy_known", "truth.richness": 0},
        slow({"model": "occupancy_known", "priors.rho": {"dist": "Uniform", "lower": -1, "upper": 1}}),
    ],
    ids=str,
)
def test_awkward_designs_run(settings):
    with warnings.catch_warnings(action="ignore"):
        record = replicator(**settings).run(0)
    assert (record.status, record.flags, record.engine) == ("ok", (), "importance")
    assert all(np.isfinite(row["estimate"]) for row in record.scores.values())


def test_one_visit_gives_detection_and_occurrence_the_same_posterior():
    """They are then interchangeable, and the posterior is a long ridge with a bend in it."""
    with warnings.catch_warnings(action="ignore"):
        runner = replicator(model="occupancy_known", **{"design.visits": 1})
        fits = [runner.fit(index, runner.simulate(0).dataset) for index in range(4)]
    assert {fit.engine for fit in fits} == {"importance"}
    shares = [np.mean(fit.draws["mu_detection"] > fit.draws["mu_occurrence"]) for fit in fits]
    assert abs(np.mean(shares) - 0.5) < 4 * 0.5 / np.sqrt(4 * 400)


def test_no_data_gives_back_the_prior():
    with warnings.catch_warnings(action="ignore"):
        runner = replicator(model="syntopy_stop", **{"design.routes_mean": 0.001, "engine.target_ess": 10_000})
        posterior = runner.fit(0, runner.simulate(0).dataset)
    assert abs(posterior.draws["sigma_route"].mean() - 1) < 4 / np.sqrt(posterior.ess["sigma_route"])
    assert abs(np.mean(posterior.draws["beta_0"] ** 2) / 9 - 1) < 4 * np.sqrt(2 / posterior.ess["beta_0"])


@pytest.mark.parametrize(
    ("rows", "visits"), [("a,0,0,0\nb,0,0,0", 3), ("a,2,0,3", 3), ("a,1,0,1\nb,0,1,0\nc,1,1,1\nd,0,0,1", 1)]
)
@pytest.mark.parametrize("model", ["occupancy_known", "occupancy_augmented"])
def test_thin_surveys_give_a_posterior_and_advice(rows, visits, model, tmp_path, request):
    if visits > 1 or model == "occupancy_known":  # one case is enough to draw
        request.getfixturevalue("no_figures")
    (tmp_path / "thin.csv").write_text(f"species,x,y,z\n{rows}\n")
    fit = harness.fit({"data.path": "thin.csv", "data.visits": visits}, model=model)
    assert np.isfinite(fit.table["mean"]).all()
    assert any(finding.text.startswith("Weakly identified") for finding in fit.findings)
    assert not any("Do not trust" in finding.text for finding in fit.findings)


def test_the_predictive_check_points_to_the_pair_effect(no_figures):
    plain = harness.fit(case_settings("honeyeaters")).check.set_index("statistic").loc["route_dispersion"]
    assert plain["misfit"] and "model.pair_effect=true" in plain["remedy"]
    assert not harness.fit(case_settings("honeyeaters_pair_effect")).check["misfit"].any()


def test_the_joint_model_reads_both_files():
    fit = fit_real(
        model="syntopy_joint", **{"data.path": str(DATA / "routes.csv"), "data.stops_path": str(DATA / "stops.csv")}
    )
    assert (len(fit.dataset["routes"]), len(fit.dataset["stops"])) == (100, 863)
    assert fit.draws["log_odds"].shape[1] == 100
