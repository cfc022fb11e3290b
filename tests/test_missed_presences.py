"""`syntopy_occupancy`: syntopy from repeat visits."""

import itertools
from decimal import Decimal, localcontext
from pathlib import Path

import numpy as np
import pytest
from conftest import replicator

import harness
from harness.errors import InputError
from harness.families.syntopy.datasets import visit_dataset
from harness.families.syntopy.occupancy import likelihood
from harness.families.syntopy.occupancy.model import pair_log_likelihood

MODEL = {"model": "syntopy_occupancy"}
FILES = {
    "data.path": "survey.csv",
    "data.visit_columns": "v*",
    "data.pairs_path": "pairs.csv",
    "data.predictors": ["x"],
}
SURVEY = """species,site,v1,v2
owl,A,1,1\nowl,B,0,1\nowl,C,0,0\nowl,D,1,NA\nowl,E,1,0
wren,A,1,0\nwren,B,0,0\nwren,C,1,1\nwren,D,0,NA\nwren,E,NA,NA
tit,A,0,0\ntit,B,0,0\ntit,C,0,0\ntit,D,1,NA\ntit,E,1,NA
"""


def enumerated(histories, psi, p, log_odds):
    """The log chance of each site's two histories, summed over its four states in 80 digits."""
    with localcontext(prec=80):
        (a, b), p, odds = map(Decimal, psi), [*map(Decimal, p)], Decimal(log_odds).exp()
        middle = 1 + (a + b) * (odds - 1)
        both = (middle - (middle**2 - 4 * odds * (odds - 1) * a * b).sqrt()) / (2 * (odds - 1)) if log_odds else a * b
        states, total = {(1, 1): both, (1, 0): a - both, (0, 1): b - both, (0, 0): 1 - a - b + both}, 0
        for site in histories:
            chances = dict(states)
            for state, species in itertools.product(states, range(2)):
                for found in site[species]:
                    chances[state] *= state[species] * p[species] if found else 1 - state[species] * p[species]
            total += sum(chances.values()).ln()
        return float(total)


@pytest.mark.parametrize("log_odds", [0, 1e-8, -1e-8, 25, -25, 1.3])
def test_the_likelihood_is_the_sum_over_four_states(log_odds):
    rng = np.random.default_rng(0)
    for case, psi in enumerate([(0.3, 0.3), (0.25, 0.75), (0.999, 0.001), (0.9, 0.8), *rng.random((12, 2))]):
        p = rng.random(2) if case % 3 else np.full(2, 1 - 1e-6)
        histories = [[(rng.random(rng.integers(1, 5)) < 0.3).tolist() for _ in range(2)] for _ in range(20)]
        visits, hits = (np.array([[*map(count, site)] for site in histories]) for count in (len, sum))
        dataset = visit_dataset(visits[None], np.eye(4, dtype=int)[None, (hits == 0) @ [2, 1]], hits.sum(0)[None])
        arguments = np.reshape(psi, (2, 1)), p.reshape(2, 1), np.array([log_odds], float)
        expected = pytest.approx(enumerated(histories, psi, p, log_odds), abs=1e-9, rel=0)
        assert likelihood.log_likelihood(dataset, *(value[None] for value in arguments)).item() == expected
        if case in (3, 4):
            graph = pair_log_likelihood(
                *arguments, likelihood.site_groups(dataset), *likelihood.hits_and_misses(dataset)
            )
            assert graph.eval(mode="FAST_COMPILE").item() == expected


def write_files(pairs="sp1,sp2,x\nOwl,wren,0.5\ntit,owl,-1\n"):
    Path("survey.csv").write_text(SURVEY)
    Path("pairs.csv").write_text(pairs)


def test_a_pair_has_the_sites_where_both_were_looked_for():
    write_files()
    real = replicator(**MODEL, **FILES).model.real
    assert real["routes"].tolist() == [[1, 3, 2, 4], [2, 2, 4, 5]] and real["detections"].tolist() == [[4, 3], [2, 5]]
    assert real["visits"][1].tolist() == [[1, 1], [1, 2], [2, 2]]
    assert real["cells"][1].tolist() == [[1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 2, 1]]
    assert real["design"].tolist() == [[1, 0.5], [1, -1]]
    assert replicator(**FILES).cell.has_species_effect


def test_a_tiny_posterior_agrees_with_weighted_prior_draws():
    write_files()
    priors = {"priors.beta.mu": 1, "priors.rate.alpha": 1.5, "priors.detection.beta": 3}
    model, rng = replicator(**MODEL, **FILES, **priors, **{"engine.target_ess": 5000}), np.random.default_rng(0)
    real, count = model.model.real, 200_000
    betas, psi, p = rng.normal(1, 3, (count, 2)), rng.beta(1.5, 2, (count, 2, 2)), rng.beta(2, 3, (count, 2, 2))
    weight = np.exp(likelihood.log_likelihood(real, psi, p, betas @ real["design"].T).sum(axis=1))
    draws = model.fit(0, real).draws
    for own, prior in zip(
        (draws["beta_0"], draws["beta_x"], draws["psi_1"][:, 1], draws["p_2"][:, 0]),
        (*betas.T, psi[:, 0, 1], p[:, 1, 0]),
        strict=True,
    ):
        mean, sd = np.average(prior, weights=weight), np.sqrt(np.cov(prior, aweights=weight))
        assert abs(own.mean() - mean) < 0.1 * sd and abs(own.std() / sd - 1) < 0.1


@pytest.mark.parametrize(
    ("pairs", "settings", "message"),
    [
        ("sp1,sp2,x\nowl,emu,1\n", {}, "row 1.*'emu' is not among"),
        ("sp1,sp2,x\nowl,tit,1\ntit,owl,1\n", {}, "row 2.*listed twice"),
        ("a,b,x\nowl,tit,1\n", {}, "data.columns.pair"),
        ("", {"data.pairs_path": None}, "data.pairs_path"),
        ("", {"data.columns.species": ["sp1", "sp2"]}, "go in data.columns.pair"),
        ("", {"model.pair_effect": True}, "syntopy_route alone"),
        ("", {"priors.rate": {"dist": "Uniform"}}, "needs dist Beta"),
    ],
)
def test_bad_input_is_refused(pairs, settings, message):
    write_files(pairs)
    with pytest.raises(InputError, match=message):
        replicator(**MODEL, **FILES | settings)


@pytest.mark.parametrize(("visits", "said"), [(1, ["detection is not identified"]), (2, [])])
def test_one_visit_is_said_not_to_identify_detection(visits, said):
    record = replicator(**MODEL, **{"design.visits": visits, "design.num_pairs": 5}).run(0)
    assert [advice.label for advice in record.advice] == said


def test_with_perfect_detection_and_many_sites_it_agrees_with_the_route_model():
    design = {"design.detection": 1, "design.sites": 2000, "design.num_pairs": 30, "engine.target_ess": 4000}
    own, naive = replicator(**MODEL, **design), replicator(**design, **{"simulate_with.model": MODEL["model"]})
    ours, theirs = (model.fit(0, model.simulate(0).dataset).draws for model in (own, naive))
    for name in own.cell.betas:
        sd = theirs[name].std()
        assert abs(ours[name].mean() - theirs[name].mean()) < 0.2 * sd and abs(ours[name].std() / sd - 1) < 0.1


@pytest.mark.slow
def test_it_is_calibrated_at_a_tiny_design(no_figures):
    design = {"design.num_pairs": 5, "design.sites": 10}
    assert harness.run(None, MODEL, design, mode="sbc", replicates=200, level=0.001).calibrated


def test_a_survey_is_fitted_checked_and_used_as_a_pilot(no_figures):
    write_files()
    fit = harness.fit(MODEL, FILES)
    assert "p_2[tit & Owl]" in set(fit.table["quantity"]) and len(fit.check) == 3 and not fit.check["misfit"].any()
    assert harness.run(None, MODEL, FILES, mode="posterior_sbc", replicates=150, level=0.001).calibrated
    model = replicator(**MODEL, **FILES, **{"design.num_pairs": 4, "design.sites": 50, "design.visits": 6})
    draw = {name: value[0] for name, value in model.fit(0, model.model.real).draws.items()}
    dataset, truth = model.simulator.simulate(draw, np.random.default_rng(0))
    assert dataset["routes"][:, 3].tolist() == [50] * 4 and (dataset["visits"] == 6).all()
    assert truth["p_1"].tolist() == 2 * draw["p_1"].tolist()


@pytest.mark.slow
def test_its_chains_agree_with_nuts():
    settings = MODEL | {"design.num_pairs": 20, "design.visits": 2, "engine.target_ess": 4000}
    models = replicator(**settings), replicator(**settings, engine="nuts")
    ours, theirs = (model.fit(0, model.simulate(0).dataset).draws for model in models)
    for name in models[0].cell.betas:
        sd = theirs[name].std()
        assert abs(ours[name].mean() - theirs[name].mean()) < 0.1 * sd and abs(ours[name].std() / sd - 1) < 0.1
