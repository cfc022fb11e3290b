"""Studies of plain functions, classical estimators, and rivals on the same data."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from conftest import DATA, ROOT, TOYS, replicator
from scipy import stats

import harness
from harness.core.records import short_hash
from harness.families.occupancy.estimators import chao2, jackknife
from harness.families.syntopy.estimators import least_squares
from harness.loading import refer
from harness.scoring.data_use import data_use

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(autouse=True)
def _examples(_in_scratch_folder):
    for source in ROOT.glob("docs/examples/conjugate.*"):
        shutil.copy(source, source.name)


def test_three_functions_need_no_pymc_and_resume_replay_and_gate(cli):
    code = Path("conjugate.py").read_text()
    Path("conjugate.py").write_text(
        code.replace("    counts = data", "    assert 'pymc' not in sys.modules\n    counts = data").replace(
            "import numpy", "import sys, numpy"
        )
    )
    script = "import harness, sys; print(harness.run('conjugate', level=0.001).verdict, 'pymc' in sys.modules)"
    ran = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r}); {script}"], capture_output=True, text=True
    )
    assert ran.stdout.split() == ["passed", "False"], ran.stderr
    Path("conjugate.py").write_text(code)
    cli("study=conjugate", "replicates=60", "output=out")
    assert "10 of 70 fits to do" in cli("study=conjugate", "replicates=70", "output=out")[1]
    estimate = harness.summarise("out").replicates()["estimate"][5]
    assert harness.replay("out", replicate=5).table["mean"][0] == pytest.approx(estimate)
    assert cli("gate", "study=conjugate")[0] == 0
    Path("conjugate.py").write_text(code.replace("2 + counts.sum()", "4 + counts.sum()"))
    assert cli("gate", "study=conjugate")[0] == 1


@pytest.mark.parametrize("used", [0, 5])
def test_a_fitter_that_leaves_out_data_fails_though_its_ranks_are_uniform(used):
    def fit(data, rng):
        return {"rate": rng.gamma(2 + data["counts"][:used].sum(), 1 / (1 + used), 400)}

    results = harness.run("conjugate", fitter=fit, level=0.001)
    assert results.summary.query("reading != ''")["quantity"].tolist() == ["use of the data"]
    assert results.verdict == "failed" and "go with the mean of counts" in results.findings[1].text
    assert not harness.run_gate("conjugate", fitter=fit).passed


def test_the_test_of_the_data_use_keeps_its_level():
    rng, trials = np.random.default_rng(0), 4000
    columns = {"data_the mean of y": rng.lognormal(size=60), "data_the sd of y": rng.poisson(1, 60)}
    p_values = np.array([data_use({"a": rng.integers(100, size=60)}, columns, 0).p_value for _ in range(trials)])
    assert abs((p_values < 0.05).mean() - 0.05) < 4 * np.sqrt(0.05 * 0.95 / trials)


@pytest.mark.parametrize("count", [20, 57, 99, 3000])
def test_any_number_of_draws_is_calibrated(count):
    def fit(data, rng):
        return {"rate": rng.gamma(2 + data["counts"].sum(), 1 / 11, count)}

    results = harness.run("conjugate", fitter=fit, replicates=2000, level=0.001)
    assert results.calibrated and set(results.replicates()["rank"]) == set(range(100))


@pytest.mark.parametrize(
    ("fitted", "reason"),
    [
        ({"rate": np.ones(19)}, "20 or more"),
        ({"rate": np.ones((50, 2))}, r"shape \(50, 2\)"),
        ({"rte": np.ones(50)}, "nothing that has a truth; the truths are rate"),
        ({"rate": {"mean": 1}}, "should have an estimate"),
        (np.ones(50), "should return a dict"),
    ],
)
def test_a_fitters_mistake_is_named(fitted, reason):
    with pytest.raises(ValueError, match=reason):
        replicator(study="conjugate", **{"model.fitter": refer(lambda data, rng: fitted, "fitter")}).run(0)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("mode=recovery truth.rat=1", "truth.rat: unknown key"),
        ("design.plot=3", "design.plot: unknown key"),
        ("model.prior=null", "model.prior: needs"),
        ("engine.chains=4", "has no effect"),
        ("engine=advi", "needs a PyMC model"),
        ("mode=posterior_sbc", "real data"),
    ],
)
def test_mistakes_name_the_key(cli, words, named):
    status, output = cli("study=conjugate", *words.split())
    assert status == 2 and named in output


def test_estimators_are_scored_and_paired():
    def simulate(parameters, rng):
        return {"y": rng.normal(parameters["mu"], 1, 4)}

    def t_interval(data, rng):
        return {"mu": {"estimate": data["y"].mean(), "se": stats.sem(data["y"]), "df": 3}}

    def only_95(data, rng):
        return {"mu": {"estimate": (mean := data["y"].mean()), "lower_95": mean - 0.98, "upper_95": mean + 0.98}}

    def first(data, rng):
        return {"mu": data["y"][0]}

    grid = {"model.fitter": [t_interval, only_95, first]}
    results = harness.run(simulator=simulate, truth={"mu": 1}, grid=grid, replicates=2000)
    rows = results.summary
    assert results.verdict is None and rows["rank_p"].isna().all() and "only_95" in rows["model.fitter"][1]
    assert (abs(rows["rmse"] - [0.5, 0.5, 1]) < 4 * rows["rmse_mcse"]).all()
    assert (abs(rows["coverage_95"] - 0.95) < 4 * rows["coverage_95_mcse"]).tolist() == [True, True, False]
    assert rows["coverage_89"].isna().tolist() == [False, True, True]
    assert abs(rows["power_95"][1] - stats.norm.sf(-0.04)) < 4 * rows["power_95_mcse"][1]
    assert results.paired.query("cell == 1 and measure == 'rmse'")[["difference", "mcse"]].to_numpy().tolist() == [
        [0, 0]
    ]
    assert harness.replay(results.folder, cell=0, replicate=0).table["truth"].tolist() == [1]


def test_richness_estimators_by_hand():
    counts = np.array([[1, 0, 0, 0], [2, 0, 0, 0], [0, 1, 0, 0], [0, 1, 1, 0], [1, 1, 1, 3], [0, 0, 0, 0]])
    data = {"counts": counts, "effort": np.full(4, 3)}
    chao, jack = chao2(data, None)["richness"], jackknife(data, None)["richness"]
    assert chao["estimate"] == 5 + 0.75 * 9 / 2 and chao["se"] ** 2 == pytest.approx(3.375 + 15.1875 + 11.390625)
    assert 5 < chao["lower_95"] < chao["lower_89"] < chao["estimate"] < chao["upper_89"]
    # The jackknife's pseudo-values, by leaving each site out.
    pseudo = [4 * 5 - 3 * np.delete(counts, site, axis=1).any(axis=1).sum() for site in range(4)]
    assert (jack["estimate"], jack["se"]) == pytest.approx((np.mean(pseudo), stats.sem(pseudo)))


def test_least_squares_agrees_with_scipy():
    one = replicator(data={"path": str(DATA / "routes.csv"), "predictors": ["prod"]})
    k, m1, m2, n = one.model.real["routes"].T
    kept = (m1 * m2 > 0) & (m1 < n) & (m2 < n)
    log_odds = np.log(k + 0.5) + np.log(n - m1 - m2 + k + 0.5) - np.log(m1 - k + 0.5) - np.log(m2 - k + 0.5)
    line = stats.linregress(one.model.real["design"][kept, 1], log_odds[kept])
    found = least_squares(one.model.real, None, one.cell)["beta_prod"]
    assert (found["estimate"], found["se"]) == pytest.approx((line.slope, line.stderr))


def normal(scale=1.0, noise=1.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, scale), noise, observed=np.random.default_rng().random(4))
    return model


@pytest.mark.parametrize(
    ("first", "change", "paired"),
    [
        ({"model.function": refer(normal, "normal"), "truth.mu": 1}, {"model.args.scale": 3}, True),
        ({"model.function": refer(normal, "normal"), "truth.mu": 1}, {"model.args.noise": 3}, False),
        ({"model.function": refer(normal, "normal")}, {"model.args.scale": 3}, False),
        ({"model": "syntopy_route"}, {"model.family": f"{TOYS}:conjugate"}, False),
        ({"model": "syntopy_stop", "mode": "sbc"}, {"engine": "nuts", "model.latent": "centered"}, True),
        ({"model": "syntopy_route", "mode": "sbc"}, {"priors.beta.sigma": 1}, False),
    ],
)
def test_cells_are_paired_exactly_when_their_datasets_are_the_same(first, change, paired):
    cells = replicator(**first), replicator(**first | change)
    names = {short_hash(one.job.identity.datasets) for one in cells}
    datasets = {short_hash({k: v.tolist() for k, v in one.simulate(0).dataset.items()}) for one in cells}
    assert len(names) == len(datasets) == (1 if paired else 2) and cells[0].job.id != cells[1].job.id


def test_a_pilot_simulates_under_one_model_and_fits_others():
    settings = {"data.path": DATA / "routes.csv", "simulate_with.model.pair_effect": True, "truth.sigma_pair": 1}
    grid = {"model.pair_effect": [True, False]}
    results = harness.run(None, settings, {"engine.pilot_ess": 400}, grid=grid, replicates=60)
    rows = results.replicates().query("quantity == 'beta_0'")
    assert rows["truth"][rows["cell"] == 0].tolist() == rows["truth"][rows["cell"] == 1].tolist()
    narrower = results.paired.query("quantity == 'beta_0' and measure == 'width_89'").iloc[0]
    assert narrower["difference"] < -4 * narrower["mcse"]
    assert harness.replay(results.folder, cell=1, replicate=3).table["mean"][0] == pytest.approx(
        rows["estimate"].iloc[63]
    )
    with pytest.raises(harness.InputError, match="cannot be fitted to datasets of syntopy_route"):
        harness.run(None, "simulate_with.model=syntopy_route", model="syntopy_stop")
