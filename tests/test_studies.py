"""Statistical results of whole studies."""

import numpy as np
import pytest
from conftest import DATA, data_file, slow

import harness
from harness.runs.single import fit_pilot

pytestmark = pytest.mark.usefixtures("no_figures")
ROUTES = {"model": "syntopy_route", "data.path": DATA / "routes.csv"}


@pytest.mark.slow
def test_the_route_model_recovers_its_betas():
    results = harness.run("syntopy_pairs", model="syntopy_route", replicates=2000, grid={"design.num_pairs": [30, 100]})
    betas = results.summary[results.summary["quantity"].str.startswith("beta")]
    few, many = betas[betas["cell"] == 0], betas[betas["cell"] == 1]
    assert ((many["coverage_89"] - 0.89).abs() < 3.5 * many["coverage_89_mcse"]).all()
    assert many["empirical_se"].round(2).isin([0.07, 0.08]).all() and few["empirical_se"].between(0.135, 0.165).all()


def test_a_boundary_truth_has_no_coverage_and_models_are_paired():
    results = harness.run("syntopy_pairs", "design.num_pairs=30", replicates=50)
    sigma = results.summary.set_index("quantity").loc["sigma_route"]
    assert np.isnan(sigma["coverage_89"]) and sigma["upper_89"] > sigma["bias"] > 0
    widths = results.paired[results.paired["measure"] == "width_89"]
    assert len(widths) == 6 and (widths["difference"] < -4 * widths["mcse"]).all()


@pytest.mark.parametrize("model", ["syntopy_route", slow("occupancy_augmented")])
def test_posterior_sbc_passes_on_real_data(model):
    data = {"data.path": data_file("detectionFreq.NH17.csv"), "data.visits": 11} if "occ" in model else ROUTES
    results = harness.run(None, data, model=model, mode="posterior_sbc", replicates=200, level=0.001)
    assert results.calibrated and results.finished


def test_posterior_sbc_fails_without_the_real_data(tmp_path):
    (tmp_path / "forgetful.py").write_text(
        "def fit(data, rng, built_in):\n    return built_in({name: value[:100] for name, value in data.items()}, rng)"
    )
    results = harness.run(None, ROUTES, "model.fitter=forgetful.py:fit", mode="posterior_sbc", replicates=200)
    assert results.summary.query("reading != ''")["quantity"].tolist()[-1:] == ["log_likelihood"]


def test_a_pilot_gives_the_design_and_the_truths():
    results = harness.run(None, ROUTES, "truth.beta_prod=0.1", grid={"design.num_pairs": [50, 250]}, replicates=200)
    rows = results.replicates(1)
    assert set(rows.query("quantity == 'beta_prod'")["truth"]) == {0.1}
    truths = rows.query("quantity == 'beta_0'")["truth"]
    assert abs(truths.mean() - 0.3581) < 4 * 0.0735 / np.sqrt(200) and truths.nunique() > 100
    assert results.summary.query("quantity == 'log_odds'")["elements"].tolist() == [50, 250]


@pytest.mark.slow
def test_a_design_answer_holds_in_a_fresh_study():
    target = {"key": "design.num_pairs", "quantity": "beta_prod", "measure": "power", "value": 0.8}
    answer = harness.plan(None, "truth.beta_prod=0.15", target=target)
    assert answer.low <= answer.size <= answer.high < 1.3 * answer.low
    fresh = harness.run(None, "truth.beta_prod=0.15", f"design.num_pairs={answer.size}", seed=1, replicates=1000)
    row = fresh.summary.set_index("quantity").loc["beta_prod"]
    assert abs(row["power"] - 0.8) < 3.5 * np.sqrt(2) * row["power_mcse"]  # both studies have that error
    with pytest.raises(harness.RunError, match=r"target\.max is 20"):
        harness.plan(None, "truth.beta_prod=0.15", target=target | {"max": 20}, replicates=100)


def test_a_plan_from_a_pilot_that_the_model_misfits_says_so(monkeypatch):
    fitted = []
    monkeypatch.setattr("harness.runs.study.fit_pilot", lambda job: fitted.append(job) or fit_pilot(job))
    target = {"key": "design.num_pairs", "quantity": "beta_0", "measure": "width_89", "value": 0.3}
    data = {"path": data_file("honeyeater_pairs.csv"), "predictors": []}
    first, *_, last = harness.plan(None, data=data, target=target, replicates=50).findings
    assert first.tone == "bad" and "pair_effect" in first.text and "Do not rely on it" in last.text
    assert len(fitted) == 1
