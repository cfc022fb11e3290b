from pathlib import Path

import numpy as np
import pytest
import surveys
from conftest import data_file
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import InputError

PAIRS = "k,m1,m2,N,x\n3,5,6,20,0.25\n0,0,0,0,-1.5\n7,9,8,12,2\n"
COUNTS = "species,a,b,c\nwrén,2,0,1\nowl,0,3,0\n"


def load(text, model, encoding="utf-8", path="data.csv", **data):
    if text is not None:
        Path(path).write_bytes(text.encode(encoding))
    return surveys.load(model, path, **data)


def pairs(text, **options):
    return load(text, "syntopy_route", predictors=["x"], **options)


def survey(text, **options):
    return load(text, "occupancy_known", **options)


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


@settings(max_examples=25)
@given(
    separator=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Survey of 2020\n", "Survey,,,\n,,,\n"]),
    tail=st.sampled_from(["", "\n\n", ",,,\n"]),
    upper=st.booleans(),
    pad=st.booleans(),
)
def test_files_as_people_save_them(separator, newline, encoding, title, tail, upper, pad):
    for clean, read in ((PAIRS, pairs), (COUNTS, lambda text, **options: survey(text, visits=3, **options))):
        header, body = clean.split("\n", 1)
        text = f"{title}{header.upper() if upper else header}\n{body}{tail}".replace(",", separator + " " * pad)
        text = text.replace(".", ",") if separator == ";" else text
        assert same(read(text.replace("\n", newline), encoding=encoding), read(clean))


def test_every_layout_gives_the_same_survey():
    expected = survey(COUNTS, visits=3)
    records = [
        ("wrén", "a", "110"),
        ("wrén", "b", "000"),
        ("wrén", "c", "001"),
        ("owl", "a", "000"),
        ("owl", "b", "111"),
    ]
    wide = "species,site,v1,v2,v3,v4\n" + "".join(
        f"{name},{site},{','.join(seen)},NA\n" for name, site, seen in records
    )
    long = [(f"{name},{site},{visit}", seen) for name, site, history in records for visit, seen in enumerate(history)]
    Path("visits.csv").write_text("site,visits\nc,3\na,3\nb,3\n")
    assert same(expected, survey(COUNTS.removeprefix("species,"), visits="visits.csv", rows="species"))
    assert same(expected, survey(",species,a,b,c,note\n1,wrén,2,0,1,shy\n2,owl,0,3,0,\n", visits=3))
    assert same(expected, survey(wide, visit_columns="v*"))
    long += [(f"owl,c,{visit}", "0") for visit in range(3)]
    every_visit = "bird,site,visit,seen\n" + "".join(f"{key},{seen}\n" for key, seen in long)
    assert same(expected, survey(every_visit, columns={"species": "bird", "visit": "visit", "detected": "seen"}))
    found = survey(
        "species,site,visit\n" + "".join(f"{key}\n" for key, seen in long if seen == "1"),
        visits=3,
        columns={"visit": "visit"},
    )
    assert np.array_equal(found["counts"][:, [0, 2, 1]], expected["counts"])


def test_a_presence_matrix_becomes_pair_tables():
    dataset = load("species,a,b,c,d\nx,1,1,0,0\ny,1,0,1,NA\nz,1,1,1,0\n", "syntopy_route", layout="presence")
    assert dataset["routes"].tolist() == [[1, 2, 2, 3], [2, 2, 3, 4], [2, 2, 3, 3]]


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: pairs(PAIRS.replace("3,5", "6,5")), r"row 1 \(line 2\), column k: '6' exceeds m1"),
        (lambda: pairs(PAIRS.replace("7,9", "2,9")), "row 3 .*column k.*below"),
        (lambda: pairs(PAIRS.replace("-1.5", "")), "row 2 .*column x: expected a number"),
        (lambda: pairs(PAIRS.replace(",x", ",y")), "no column 'x'"),
        (lambda: pairs(PAIRS.replace(",20,", ',"1,200",')), "thousands"),
        (lambda: pairs(PAIRS + "1,2,3,4,5,6\n"), "line 5 has 6 fields"),
        (lambda: pairs("pair,k,m1,m2,N,x\na,3,5,6,20,1\nTotal,3,5,6,20,1\n"), "'Total' is not a pair"),
        (lambda: pairs("k,m1,m2,N,x\n"), "no rows"),
        (lambda: pairs(""), "no rows"),
        (lambda: survey(COUNTS), "data.visits"),
        (lambda: survey(COUNTS, visits=2), "row 2 .*column b: the count '3' exceeds"),
        (lambda: survey(COUNTS.replace("2", "1.5"), visits=3), "row 1 .*column a: expected a whole number"),
        (lambda: survey(COUNTS + "Owl,0,0,0\n", visits=3), "row 3 .*column species.*listed twice"),
        (lambda: survey("a,b,c\n1,0,2\n0,1,1\n", visits=3), "data.columns.species"),
        (lambda: survey("wren,0,0,1\nowl,0,1,1\n", visits=3), "first row must name the sites"),
    ],
)
def test_bad_files_name_the_cause(read, message):
    with pytest.raises(InputError, match=message):
        read()


def test_too_small_an_m_is_refused(cli):
    Path("data.csv").write_text(COUNTS, encoding="utf-8")
    status, output = cli("fit", "model=occupancy_augmented", "data.path=data.csv", "data.visits=3", "model.M=1")
    assert status == 2 and "model.M: 1 is below the 2 species" in output


def test_real_surveys_load_unedited():
    birds = survey(None, path=str(data_file("prbirds.csv")), visit_columns="*-?", columns={"site": "STATION ID"})
    assert birds["counts"].shape == (50, 128) and np.ptp(birds["visits"], axis=0).any()
    finches = load(None, "syntopy_route", path=str(data_file("finches.csv")), layout="presence")
    assert len(finches["routes"]) == 78


@pytest.mark.parametrize(
    ("text", "options", "named"),
    [
        ("species,site,visit,Abundance\nowl,a,1,2\nowl,a,2,0\n", {"columns": {"visit": "visit"}}, "detected=Abundance"),
        ("species,a,b,Grand Total\nowl,1,1,2\nwren,0,1,1\n", {}, "data.drop=.*Grand Total"),
    ],
)
def test_columns_that_would_be_misread_are_questioned(text, options, named):
    with pytest.raises(InputError, match=named):
        survey(text, visits=3, **options)


def test_records_can_be_declared_all_detections():
    text = "species,site,visit,count\nowl,a,1,2\nowl,a,2,0\n"
    assert survey(text, visits=3, columns={"visit": "visit", "detected": "always"})["counts"].tolist() == [[2]]


def test_a_pattern_does_not_take_a_covariate_for_a_visit():
    with pytest.raises(InputError, match="veg_height"):
        survey("species,site,v1,v2,veg_height\nowl,a,1,0,3\n", visit_columns="v*")


ROUTES = "pair_id,k,m1,m2,N,x\n1,3,5,6,20,0.5\n2,2,5,6,20,0.5\n3,1,5,6,20,0.7\n"
STOPS = "pair_id,k_stops,m1_stops,m2_stops,S_total,x\n2,1,2,3,9,0.5\n1,0,2,3,9,0.5\n2,2,2,3,9,0.5\n4,1,1,1,9,0.7\n"


def joint(routes, stops, **options):
    Path("stops.csv").write_text(stops)
    return load(routes, "syntopy_joint", stops_path="stops.csv", predictors=["x"], **options)


def test_stop_tables_go_to_the_pair_that_they_name():
    dataset = joint(ROUTES, STOPS)
    assert dataset["stop_pair"].tolist() == [0, 1, 1, 3] and dataset["stops"][:, 0].tolist() == [0, 1, 2, 1]
    assert dataset["routes"][:, 0].tolist() == [3, 2, 1, 0]
    renamed = (text.replace("pair_id", "duo") for text in (ROUTES, STOPS))
    assert same(dataset, joint(*renamed, columns={"pair": "duo"}))
    assert len(load(None, "syntopy_stop", path=data_file("stops.csv"), predictors=[])["design"]) == 85


def test_without_a_pair_column_distinct_predictors_join_the_files():
    routes, stops = (data_file(name).read_text() for name in ("routes.csv", "stops.csv"))
    assert same(
        joint(routes.replace("prod", "x"), stops.replace("prod", "x")),
        joint(routes.replace("prod", "x"), stops.replace("prod", "x"), columns={"pair": "none"}),
    )


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: joint(ROUTES.replace("pair_id", "a"), STOPS.replace("pair_id", "a")), "line 3 .*data.columns.pair"),
        (lambda: joint("k,m1,m2,N,x\n3,5,6,20,0.5\n", STOPS), "stops.csv.*line 3 .*data.columns.pair"),
        (
            lambda: joint(ROUTES, STOPS.replace("2,2,2,3,9,0.5", "2,2,2,3,9,0.6")),
            "row 3 .*earlier row of the same pair",
        ),
        (lambda: joint(ROUTES, STOPS.replace("1,0,2,3,9,0.5", "1,0,2,3,9,0.6")), "row 2 .*the pair's row in data.csv"),
        (lambda: joint(ROUTES.replace("\n3,", "\n2,"), STOPS), "the pair '2' is listed twice"),
        (lambda: load(STOPS.replace("pair_id", "a"), "syntopy_stop", predictors=[]), "data.columns.pair"),
    ],
)
def test_pairs_never_merge_in_silence(read, message):
    with pytest.raises(InputError, match=message):
        read()
