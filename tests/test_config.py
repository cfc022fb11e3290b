from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import ROOT, replicator, toy

import harness
from harness.config.overrides import parse
from harness.config.study import compose_study


def cells(*words):
    return compose_study(parse(words, multirun=True)).points


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("study=syntopy_pair", "did you mean syntopy_pairs"),
        ("model=syntopy", "model: no model"),
        ("design.num_pair=3", "design.num_pair: unknown key; did you mean num_pairs"),
        ("+typo=3", "typo: unknown key"),
        ("replicate=3", "did you mean replicates"),
        ("hydra.job.chdir=true", "hydra.job.chdir: is not used"),
        ("-m hydra/launcher=submitit_slurm", "backend=dask"),
        ("-m model=glob(nothing*)", "matches nothing"),
        ("~truth.beta_0", "truth.beta_0: needs a value"),
        ("~truth.nothing", "is not set"),
        ("~replicates", "replicates: needs a value"),
        ("engine=advi engine.chains=3", "engine.chains: unknown key"),
        ("truth.beta_prd=1", "truth.beta_prd"),
        ("truth.sigma_pair=-1", "truth.sigma_pair"),
        ("design.num_pairs=-5", "design.num_pairs"),
        ("design.num_pairs=2.5", "design.num_pairs"),
        ("design.num_pairs=true", "design.num_pairs"),
        ("design.num_pairs=1000000000", "design.num_pairs"),
        ("design.num_pairs=3,4", "add -m"),
        ("-m design.num_pairs=3,-4", "design.num_pairs"),
        ("-m n_jobs=1,2", "n_jobs"),
        ("n_jobs=0", "n_jobs"),
        ("seed=1 seed=2", "seed: given twice"),
        ("priors.beta.sigma=-1", "priors.beta.sigma=-1"),
        ("priors.beta.sigma=0", "priors.beta.sigma=0"),
        ("priors.beta.sd=2", "priors.beta.sd"),
        ("priors.beta.dist=Norml", "priors.beta.dist"),
        ("priors.betas.sigma=2", "priors.betas"),
        ("model=syntopy_stop priors.sigma_route={dist:Normal,mu:9,sigma:1}", "outside the parameter's range"),
        ("model=occupancy_known priors.rho.eta=-1", "priors.rho.eta"),
        ("model=syntopy_stop model.pair_effect=true", "model.pair_effect"),
        ("model=occupancy_known model.M=200", "model.M"),
        ("truth.sigma_route=1", "truth.sigma_route: has no effect"),
        ("model.latent=centered", "model.latent: has no effect"),
        ("mode=sbc truth.beta_0=1", "truth.beta_0: has no effect"),
        ("model=occupancy_known data.visits=3", "data.visits: has no effect"),
        ("mode=posterior_sbc", "data.path"),
        ("fit model=syntopy_route", "data.path"),
        ("fit data.path=x.csv replicates=3", "replicates: has no effect"),
        ("study=gate", "configures a gate"),
        ("report nowhere", "no study"),
        ("syntopy_pairs", "unknown command"),
    ],
)
def test_mistakes_exit_2_with_one_line(cli, words, named):
    status, output = cli(*words.split())
    assert (status, output.count("\n")) == (2, 1)
    assert named in output
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    "path", sorted(set((ROOT / "studies").glob("*.yaml")) - {ROOT / "studies/gate.yaml"}), ids=lambda p: p.stem
)
def test_shipped_studies_have_distinct_cells(path):
    points = cells(f"study={path.stem}")
    assert len({point.cell.model_dump_json() for point in points}) == len(points) > 1


def test_an_override_pins_its_axis():
    assert [point.labels for point in cells("study=syntopy_pairs", "design.num_pairs=7")] == [
        {"model": name, "design.num_pairs": 7} for name in ("syntopy_route", "syntopy_stop")
    ]
    assert len(cells("study=syntopy_pairs", "design.num_pairs=5,6", "truth.beta_prod=range(0,3)")) == 12


def test_named_cases_are_chosen_by_name_or_by_their_keys():
    for word in ("fitted=stop", "model=syntopy_stop"):
        assert {point.labels["fitted"] for point in cells("study=syntopy_overdispersion", word)} == {"stop"}


def test_a_new_distribution_drops_the_old_parameters():
    (point,) = cells("priors.beta.b=2", "priors.beta.mu=1", "priors.beta.dist=Laplace")
    assert point.cell.priors["beta"].model_dump() == {"dist": "Laplace", "mu": 1, "b": 2}


@pytest.mark.parametrize(
    "words",
    [
        "study=syntopy_priors priors.beta.dist=StudentT priors.beta.nu=3",
        "priors.beta.sigma=1,3 priors.beta={dist:Normal,mu:0,sigma:5}",
        "priors.beta.sigma=1,3 priors.beta.dist=Normal,StudentT priors.beta.mu=0",
    ],
)
def test_a_new_distribution_keeps_the_swept_parameters(words, monkeypatch):
    monkeypatch.setattr("harness.families.schema._check_prior", lambda *arguments: None)
    points = cells(*words.split())
    assert [p.cell.priors["beta"].parameters["sigma"] for p in points] == [
        p.labels["priors.beta.sigma"] for p in points
    ]


def test_an_axis_without_effect_is_not_swept():
    points = cells("study=syntopy_effects", "mode=sbc")
    assert len({point.cell.design.num_pairs for point in points}) == len(points)


def test_the_later_axis_wins_and_a_named_one_may_share_a_sections_name():
    Path("mine.yaml").write_text(
        "grid:\n  design.num_pairs: [5]\n  data: {usual: {seed: 1}, rich: {design.num_pairs: 50, seed: 1}}\n  seed: [2]"
    )
    assert [(point.cell.design.num_pairs, point.cell.seed) for point in cells("study=mine")] == [(5, 2), (50, 2)]


def test_a_section_given_twice_in_python_keeps_both_parts():
    table = harness.estimate(None, *toy(), "seed=1,2", {"design": {"num_pairs": 3}}, grid={"truth.beta_0": [0, 1]})
    assert len(table) == 4
    with pytest.raises(harness.InputError, match=r"truth\.typo"):
        harness.run(None, {"truth": {"typo": 2}}, truth={"beta_prod": 0})


def test_a_users_file_is_never_hidden_by_ours(cli):
    Path("syntopy_pairs.yaml").write_text("replicates: 7")
    assert [point.cell.replicates for point in cells("study=syntopy_pairs")] == [7]
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/mine.yaml").write_text((ROOT / "conf/model/syntopy_stop.yaml").read_text())
    assert cells("model=mine")[0].cell.model.scale == "stop"
    Path("conf/model/syntopy_stop.yaml").write_text("name: x")
    assert "rename it" in cli("model=syntopy_stop")[1]


def test_datasets_depend_only_on_seed_design_truth_and_number():
    first = replicator(model="syntopy_route").simulate(3).dataset["routes"]
    same = replicator(model="syntopy_stop", engine="nuts", replicates=9, **{"priors.beta.sigma": 1}).simulate(3)
    assert np.array_equal(first, same.dataset["routes"])
    assert not np.array_equal(first, replicator(seed=1).simulate(3).dataset["routes"])
    surveys = [replicator(model="occupancy_augmented", **{"model.M": M}).simulate(0).dataset for M in (130, 500)]
    assert np.array_equal(surveys[0]["counts"], surveys[1]["counts"])


def test_a_dry_run_lists_cells_and_stores_nothing(cli):
    status, output = cli("-m", *toy(), "design.num_pairs=4,8", "dry_run=true")
    assert status == 0 and "to_do" in output and "About" in output
    assert not Path("outputs").exists()


def test_hydras_habits(cli):
    assert "Hydra 1.3" in cli("--version")[1]
    for words in (
        ["--cfg", "job", "seed=7"],
        ["--cfg", "seed=7"],
        ["seed=7", "--cfg"],
        ["-c", "job", "--resolve", "seed=7"],
    ):
        assert yaml.safe_load(cli(*words)[1])["seed"] == 7
    assert yaml.safe_load(cli("--cfg", "job", "-p", "priors.beta")[1])["dist"] == "Normal"
    assert [point.cell.model.scale for point in cells("model=glob(syntopy_*,exclude=*occupancy)")] == [
        "joint",
        "route",
        "stop",
    ]
    assert "richness" not in cells("model=occupancy_augmented", "~truth.richness", "truth.omega=0.5")[0].cell.truth
    assert len(cells("study=syntopy_pairs", "~design.num_pairs")) == 2


def test_hydras_folders_and_launcher_end_in_one_summary(cli, no_figures):
    assert cli(*toy(), "replicates=2", "hydra.run.dir=runs/${now:%Y}-${seed}")[0] == 0
    assert len(list(Path("runs").glob("2*-0/summary.csv"))) == 1
    words = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=1", "hydra.sweep.dir=sweep", "hydra.run.dir=unused"]
    assert cli("-m", *toy(), "replicates=2", "seed=1,2", *words)[0] == 0
    assert harness.summarise("sweep").cells["seed"].tolist() == [1, 2]
