"""The route model with an effect per species."""

from pathlib import Path

import numpy as np
import pytest
from conftest import data_file, replicator

import harness
from harness.errors import InputError
from harness.families.syntopy.fisher import log_pmf
from harness.families.syntopy.species import envelope

TABLE = "a,b,k,m1,m2,N\nPica pica,owl,3,5,6,20\nowl,wren,1,4,6,20\nWren,pica_pica,2,4,5,20\n"
NAMED = {"data.path": "pairs.csv", "data.predictors": [], "data.columns.species": ["a", "b"]}


def honeyeaters(**settings):
    data = {"data.path": str(data_file("honeyeater_pairs.csv")), "data.predictors": ["zSympatry"]}
    return replicator(**data, **{"data.columns.species": ["sp1", "sp2"], "model.pair_effect": True}, **settings)


def assert_agrees(draws, expected):
    for name, (mean, sd) in expected.items():
        assert abs(draws[name].mean() - mean) < 0.1 * sd and abs(draws[name].std() / sd - 1) < 0.1, name


@pytest.mark.parametrize("engine", ["auto", pytest.param("nuts", marks=pytest.mark.slow)])
def test_the_honeyeaters_agree_with_the_reference(engine):
    model = honeyeaters(engine=engine, **{"engine.target_ess": 2500})
    posterior = model.fit(0, model.model.real)
    expected = {"beta_0": (0.4464, 0.1393), "beta_zSympatry": (0.3098, 0.1085)}
    assert_agrees(posterior.draws, expected | {"sigma_species": (0.31, 0.1127), "sigma_pair": (0.7632, 0.1062)})
    assert not posterior.flags


def test_a_tiny_posterior_agrees_with_weighted_prior_draws():
    Path("pairs.csv").write_text(TABLE + "owl,tit,0,9,9,20\ntit,wren,4,4,8,20\n")
    priors = {"priors.sigma_species": {"dist": "Gamma", "alpha": 2, "beta": 3}, "priors.beta.mu": 1}
    model, rng = replicator(**NAMED, **priors, **{"engine.target_ess": 4000}), np.random.default_rng(0)
    real, grid = model.model.real, np.linspace(-30, 30, 3001)
    prior = {"beta_0": rng.normal(1, 3, 1_000_000), "sigma_species": rng.gamma(2, 1 / 3, 1_000_000)}
    effects = prior["sigma_species"] * rng.standard_normal((4, 1_000_000))
    log_weight = sum(
        np.interp(prior["beta_0"] + effects[pair].sum(axis=0), grid, [log_pmf(*table, x)[0] for x in grid])
        for table, pair in zip(real["routes"], real["species"], strict=True)
    )
    weight, prior["owl"] = np.exp(log_weight) / np.exp(log_weight).sum(), effects[1]
    expected = {name: (weight @ x, np.sqrt(weight @ x**2 - (weight @ x) ** 2)) for name, x in prior.items()}
    draws = model.fit(0, real).draws
    assert_agrees(draws | {"owl": draws["species_effect"][:, 1]}, expected)


@pytest.mark.parametrize("seed", range(5))
def test_the_sparse_factor_solves_as_a_dense_one(seed):
    rng = np.random.default_rng(seed)
    pairs = np.array([rng.choice(12, 2, replace=False) for _ in range(3 + 5 * seed)])
    place, matrix = envelope.arrange(pairs, 12, 2)
    columns = np.hstack([np.eye(12)[place[pairs]].sum(axis=1), rng.normal(size=(len(pairs), 2))])
    dense = columns.T @ columns + np.eye(14)
    matrix.values[:] = np.concatenate([dense[i, matrix.first[i] : i + 1] for i in range(14)])
    assert envelope.factorise(matrix) == pytest.approx(np.linalg.slogdet(dense)[1] / 2)
    solved = (vector := rng.normal(size=14)).copy()
    envelope.solve_lower(matrix, solved)
    envelope.solve_upper(matrix, solved)
    assert dense @ solved == pytest.approx(vector)


def test_calibration_ranks_the_species_effects(no_figures):
    settings = {"design.num_pairs": 5, "design.num_species": 4, "model.pair_effect": True}
    results = harness.run(None, settings, mode="sbc", replicates=150, level=0.001)
    assert results.calibrated and {"sigma_species", "species_effect[2]"} <= set(results.summary["quantity"])


def test_a_species_is_one_however_it_is_spelled_and_in_either_column():
    Path("pairs.csv").write_text(TABLE)
    real = replicator(**NAMED).model.real
    assert real["species"].tolist() == [[0, 1], [1, 2], [2, 0]] and real["names"][2] == "wren & Pica pica"
    for row, message in (("owl,Owl", "row 4.*paired with itself"), ("owl,", "row 4.*expected a species")):
        Path("pairs.csv").write_text(f"{TABLE}{row},1,2,3,9\n")
        with pytest.raises(InputError, match=message):
            replicator(**NAMED)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.species_effect": True}, "needs design.num_species"),
        ({"truth.sigma_species": 0.4}, "no effect.*design.num_species"),
        (NAMED | {"data.columns.species": "a"}, "two columns"),
        (NAMED | {"model": "syntopy_stop"}, "syntopy_route alone"),
        (NAMED | {"design.num_species": 9}, "come from data.path"),
    ],
)
def test_keys_that_cannot_work_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        replicator(**settings)


def test_a_larger_pilot_has_new_species_but_posterior_sbc_the_real_ones():
    Path("pairs.csv").write_text(TABLE)
    truth = {"beta_0": 0.0, "sigma_species": 1.0, "species_effect": np.array([1.0, 2.0, 4.0])}
    rng, larger = np.random.default_rng(0), NAMED | {"design.num_pairs": 9}
    dataset, _ = replicator(**larger).simulator.simulate(truth, rng)
    assert np.bincount(dataset["species"].ravel()).tolist() == [2] * 9
    simulator = replicator(**larger, mode="posterior_sbc").simulator
    dataset, drawn = simulator.simulate(truth, rng)
    assert drawn["log_odds"].tolist() == [3, 6, 5] * 3 and simulator.join(dataset)["species"].shape == (12, 2)


def test_a_matrix_has_species_effects_and_intervals_that_allow_for_its_sites():
    rng = np.random.default_rng(0)
    held = rng.random((15, 40)) < np.where(np.arange(40) % 2, 0.75, 0.2)
    lines = [f"bird {i}," + ",".join(map(str, row.astype(int))) for i, row in enumerate(held)]
    Path("matrix.csv").write_text("\n".join(["species," + ",".join(f"plot{j}" for j in range(40)), *lines]))
    fit = harness.fit(data={"path": "matrix.csv", "layout": "presence"})
    table = fit.table.set_index("quantity")
    assert "species_effect[bird 3]" in table.index and list(fit.folder.rglob("species_effects.*"))

    def pooled(held):
        first, second = np.triu_indices(15, 1)
        a, b = held[first], held[second]
        return np.log(((a & b).sum(1) * (~a & ~b).sum(1)).sum() / ((a & ~b).sum(1) * (~a & b).sum(1)).sum())

    # Mantel and Haenszel's estimate, over resampled sites.
    resampled = np.std([pooled(held[:, rng.integers(40, size=40)]) for _ in range(1000)])
    assert 0.8 < table.loc["beta_0", "sd"] / resampled < 1.4
