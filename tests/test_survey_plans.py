"""Formulas compared by cross-validation, and sites against visits."""

import numpy as np
import pytest
from conftest import DATA
from scipy.special import logit

import harness

FOREST = {"data.path": str(DATA / "forest.csv"), "data.visit_columns": "v*"}
SPECIES = {"model": "occupancy_single", "truth.occurrence": 0, "truth.detection": logit(0.4)}
pytestmark = pytest.mark.usefixtures("no_figures")


def test_a_sweep_of_formulas_ends_in_a_table_that_prefers_the_true_one(cli, tmp_path):
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((2, 150))
    seen = (rng.logistic(size=150) < 2 * x)[:, None] & (rng.random((150, 3)) < 0.6)
    np.savetxt("wren.csv", np.c_[1:151, x, noise, seen], "%g", ",", header="site,x,noise,v1,v2,v3", comments="")
    words = "model=occupancy_single data.path=wren.csv data.visit_columns=v* model.occurrence=null,noise,x output=out"
    status, text = cli("fit", "-m", *words.split())
    assert status == 0 and "occurrence=x predicts best." in text
    assert (tmp_path / "out" / "loo.csv").read_text().splitlines()[1].startswith("x,")
    assert cli("fit", "-m", *words.split()[:3], "seed=1,2")[0] == 2


@pytest.mark.slow
@pytest.mark.parametrize("model", [{"model": "occupancy_known"}, {"model": "occupancy_augmented", "model.M": 60}])
def test_the_model_with_no_terms_scores_as_one_whose_slopes_are_held_at_zero(model):
    held = {"priors.mu_occurrence_forest.sigma": 0.001, "priors.sd_occurrence_forest.lam": 1000}
    plain, general = (
        harness.fit(FOREST, model, changes, **{"engine.target_ess": 1600}).draws["log_likelihood"]["by_site"]
        for changes in ({"model.occurrence": "1"}, {"model.occurrence": "forest"} | held)
    )
    gap = plain.mean(("chain", "draw")).to_numpy() - general.mean(("chain", "draw")).to_numpy()
    assert (abs(gap) < 4.5 * np.sqrt(2 / 1600) * plain.std(("chain", "draw")).to_numpy()).all()


def test_the_best_design_for_a_budget_is_that_of_the_fisher_information():
    # At psi 0.5 and p 0.4, four visits are best (MacKenzie & Royle 2005).
    target = {"quantity": "psi", "measure": "width_89", "visits": [2, 4, 10]}
    found = harness.plan(None, SPECIES, cost={"site": 0, "visit": 1, "budget": 2000}, target=target, replicates=40)
    assert (found.sites, found.visits) == (500, 4) and found.table["equal"].tolist() == [False, True, False]
    assert "500 sites × 4 visits" in (found.folder / "report.html").read_text()


@pytest.mark.slow
def test_dear_sites_make_more_visits_cheaper():
    target = {"quantity": "psi", "measure": "width_89", "value": 0.2, "visits": [2, 6]}
    found = harness.plan(None, SPECIES, cost={"site": 100, "visit": 1}, target=target, replicates=30)
    assert found.visits == 6 and found.cost == 106 * found.sites and found.table["equal"].sum() == 1
    expected = 0.5 * (0.5 + 0.6**6 / (1 - 0.6**6 - 2.4 * 0.6**5)) * (2 * 1.598 / 0.2) ** 2
    assert abs(found.sites / expected - 1) < 0.15  # the large-sample figure leaves out the prior


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cost.site=1", "cost.visit: needs a value"),
        ("cost.site=1 cost.visit=1", "target.value: give it"),
        ("cost.site=1 cost.visit=1 cost.budget=9", "fewer than two sites"),
        ("cost.site=1 cost.visit=1 cost.budget=900 design.visits=3", "plan chooses both"),
    ],
)
def test_a_mistake_in_the_costs_is_refused(words, message):
    with pytest.raises(harness.InputError, match=message):
        harness.plan(None, SPECIES, *words.split(), target={"quantity": "psi", "measure": "rmse"})
