"""Formulas, and covariates in survey files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.families.occupancy.formulas import expand

WIDE = "site,v1,v2,v3\na,1,0,1\nb,0,0,\nc,0,1,1\nd,0,0,0\ne,1,1,0\n"
SITES = (
    "site,height,soil,burnt,wind1,wind2,wind3\n"
    "e,50,sand,0,2,9,4\nd,10,clay,1,7,1,3\nc,40,Sand,1,5,5,8\nb,20,peat,0,6,2,\na,35,clay,0,1,3,2\n"
)


def read(survey=WIDE, sites=SITES, occurrence="height", detection="wind", **data):
    Path("survey.csv").write_text(survey)
    Path("sites.csv").write_text(sites)
    data = {"path": "survey.csv", "sites_path": "sites.csv", "visit_columns": "v*"} | data
    formulas = {"model.occurrence": occurrence, "model.detection": detection}
    data = {key: value for key, value in data.items() if value is not None}
    return harness.fit(formulas, model="occupancy_single", data=data, dry_run=True)


def test_terms_are_named_as_identifiers():
    levels = {"habitat": ["farm", "old wood", "urban"]}
    assert list(expand("~ day + I(day^2) + a*b + `tree cover`", {})) == ["day", "day_2", "a", "b", "tree_cover", "a_b"]
    assert list(expand("habitat", levels)) == ["habitat_old_wood", "habitat_urban"]
    assert list(expand("x:habitat", levels)) == ["x_habitat_farm", "x_habitat_old_wood", "x_habitat_urban"]
    assert len(expand("x*habitat", levels)) == 5


@pytest.mark.parametrize(
    "formula",
    [
        *("open('made', 'w')", "I(open('made', 'w'))", "{open('made', 'w')}", "C(open('made', 'w'))", "np.log(height)"),
        *("height**2", "height^2", "y ~ height", "(1|soil)", "0 + height", "height +", "I(height", "2:height", "."),
        "*".join("abcdefghijklmnopqrstuvwxyz"),
    ],
)
def test_a_formula_is_data_and_a_doubtful_one_is_refused(formula):
    with pytest.raises(harness.InputError, match=r"^model\.occurrence: "):
        read(occurrence=formula)
    assert not Path("made").exists()


def test_covariates_are_joined_by_site_and_standardised():
    reading = read(occurrence="height + soil", detection="wind + burnt")
    data, wind = reading.dataset, np.array([1, 3, 2, 6, 2, 5, 5, 8, 7, 1, 3, 2, 9, 4])
    np.testing.assert_allclose(data["site.height"], (np.array([35, 20, 40, 10, 50]) - 31) / np.sqrt(255))
    np.testing.assert_allclose(data["visit.wind"], (wind - wind.mean()) / wind.std(ddof=1))
    assert data["site.burnt"].tolist() == [0, 0, 1, 1, 0] and data["levels.soil"].tolist() == ["clay", "peat", "sand"]
    assert "Standardised height over sites, with mean 31 and sd 15.97." in str(reading)


def test_every_layout_gives_the_same_dataset():
    expected = read(detection="wind + height").dataset
    both = pd.read_csv("survey.csv").merge(pd.read_csv("sites.csv"))
    records = pd.wide_to_long(both, ["v", "wind"], "site", "visit").dropna().reset_index().sort_values("site")
    records = records.rename(columns={"v": "count"}).assign(species="survey")
    long = {"visit_columns": None, "columns": {"visit": "visit", "detected": "count"}}
    shuffled = both[["site", "v3", "v1", "v2"]].to_csv(index=False)
    for survey, data in [
        (both.to_csv(index=False, sep=";", decimal=","), {"sites_path": None}),
        (records.to_csv(index=False), long | {"sites_path": None}),
        (records[["species", "site", "visit", "count"]].to_csv(index=False), long),
        (shuffled, {}),
    ]:
        found = read(survey, detection="wind + height", **data).dataset
        visits = [
            sorted(zip(d["site"], d["visit.wind"].round(9), d["history"][0], strict=True)) for d in (found, expected)
        ]
        assert visits[0] == visits[1] and np.allclose(found["site.height"], expected["site.height"])


def test_a_matrix_takes_site_covariates():
    data = read("species,a,b,c,d,e\nwren,2,0,1,0,3\nowl,0,1,0,0,0\n", detection="burnt", **MATRIX).dataset
    assert np.bincount(data["site"], data["history"][0]).tolist() == [2, 0, 1, 0, 3]


MATRIX = {"visit_columns": None, "visits": 3, "species": "Wren"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sites": SITES.replace("c,40", "c,NA")}, "sites.csv: no value of height for the site 'c'"),
        ({"sites": SITES.replace("5,5,8", "5,,8")}, "no value of wind for the visit 'v2' to the site 'c'"),
        ({"sites": SITES.replace("c,40", "c,40m")}, "height mixes numbers with words, such as '40m' for the site 'c'"),
        ({"sites": SITES.replace("c,40", "f,40")}, "no row for the site 'c'"),
        ({"sites": SITES + "f,1,clay,0,1,1,1\n"}, r"line 7\), column site: the site 'f' is not in survey.csv"),
        ({"sites": SITES + "a,1,clay,0,1,1,1\n"}, "the site 'a' is listed twice"),
        ({"sites": SITES.replace("clay", "sand").replace("peat", "sand"), "occurrence": "soil"}, "sand at every site"),
        ({"occurrence": "burnt + I(burnt**2)"}, "the term burnt_2 is collinear with burnt"),
        ({"occurrence": "heigth"}, "no column 'heigth'.*did you mean height"),
        ({"occurrence": "wind"}, "wind is given for each visit"),
        ({"occurrence": "I(soil**2)"}, "soil is a factor"),
        ({"species": "wren"}, "data.species: no 'wren'"),
        (
            {"survey": "species,site,v1,v2,v3\nwren,a,1,0,0\nowl,a,0,0,1\n", "sites_path": None},
            "choose one of wren, owl",
        ),
    ],
)
def test_a_fault_is_refused_with_its_place(changes, message):
    with pytest.raises(harness.InputError, match=message):
        read(**changes)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("truth.mu_occurrence_y=1", "truth.mu_occurrence_y: the formulas have no such term"),
        ("priors.sd_detection_x.lam=2", "priors.sd_detection_x: the formulas have no such term"),
        ("truth.sd_occurrence_x=-1", "must lie between"),
        ("design.covariates.y.share=0.5", "no formula has it"),
        ("design.covariates.x.correlation.y=0.5", "no other covariate"),
        ("simulate_with.model.detection=w", "simulate_with.model.occurrence: needs x"),
    ],
)
def test_a_mistake_in_a_study_is_refused(words, message):
    with pytest.raises(harness.InputError, match=message):
        harness.run(None, "model=occupancy_known", "model.occurrence=x", words)
