"""Survey files that were once misread or refused, and others of their kinds."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from conftest import DATA, ROOT
from surveys import cells, read

import harness
from harness import InputError
from harness.config.overrides import parse
from harness.config.study import compose_study
from harness.families.surveys.layouts import read_survey
from harness.families.surveys.settings import SurveyData

P = "model=syntopy_route data.layout=presence"
OCC = "model=occupancy_known"
L = f"{OCC} data.columns.visit=visit"
EXAMPLES = ROOT / "docs" / "examples"


def case(name, words):
    cell = compose_study(parse([*shlex.split(words), f"data.path={DATA / 'files' / name}"])).points[0].cell
    cell.load_inputs()
    survey = read_survey(cell.data, needs_visits=P not in words)
    return len(survey.species), len(survey.sites), survey.visits.max(axis=0).sum(), survey.counts.sum()


@pytest.mark.parametrize(
    ("name", "words", "species_sites_visits_detections"),
    [
        ("sites_in_rows_plot.csv", P, (3, 5, 5, 9)),
        ("sites_in_rows_blank_corner.csv", P, (3, 5, 5, 9)),
        ("one_species_history.csv", f"{OCC} data.visit_columns=*", (1, 3, 11, 3)),
        ("trait_column.csv", f"{P} data.drop=[body_mm]", (3, 4, 4, 6)),
        ("covariate_row.csv", f"{P} data.drop=altitude", (3, 4, 4, 6)),
        ("none_placeholder.csv", f"{L} data.visits=2", (2, 3, 6, 3)),
        ("none_placeholder.csv", L, (2, 3, 6, 3)),
        ("blank_triggers.csv", f"{L} data.visits=2", (2, 3, 6, 3)),
        ("one_zero_count.csv", f"{L} data.columns.detected=count data.visits=listed", (2, 2, 6, 5)),
        ("one_zero_count.csv", f"{L} data.columns.detected=count data.visits=3", (2, 2, 6, 5)),
        ("dash_means_absent.csv", f"{P} data.gaps=absent", (3, 5, 5, 8)),
        ("blank_means_zero.csv", f"{P} data.gaps=absent", (3, 4, 4, 7)),
        ("flag_column.csv", f"{L} data.visits=2", (2, 2, 4, 4)),
        ("repeated_records.csv", f"{L} data.visits=2", (2, 2, 4, 4)),
        ("count_x.csv", f"{L} data.visits=2 data.columns.detected=count", (2, 2, 4, 4)),
        ("percent_cover.csv", P, (3, 4, 4, 7)),
        ("one_species_wide.csv", f"{OCC} data.visit_columns=y.*", (1, 3, 8, 3)),
        ("matrix.xlsx", f"{OCC} data.visits=2", (3, 3, 6, 7)),
        ("unvisited_site.csv", f"{OCC} data.visits=4", (8, 11, 40, 124)),
        ("uneven_detection.csv", f"{OCC} data.visits=6", (40, 100, 600, 3570)),
    ],
)
def test_cases_that_are_read(name, words, species_sites_visits_detections):
    assert case(name, words) == species_sites_visits_detections


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("one_species_history.csv", f"{OCC} data.visits=4", "StationA.*o1.*data.visit_columns"),
        ("stray_quote.tsv", f"{L} data.visits=2", "line 2: a quotation mark"),
        ("trait_column.csv", P, r"data.drop=\[body_mm\]"),
        ("covariate_row.csv", P, r"data.drop=\[Altitude\]"),
        ("one_zero_count.csv", f"{L} data.columns.detected=count", "data.visits"),
        ("dash_means_absent.csv", P, "data.gaps=absent"),
        ("blank_means_zero.csv", P, "data.gaps=absent"),
        ("two_header_rows.csv", P, "two header rows, on lines 1 and 2"),
        ("percent_cover.csv", f"{OCC} data.visits=50", "whole number"),
        ("percent_cover.csv", f"{P} data.drop=P9", "no row or column named 'P9'"),
        ("percent_cover.csv", f"{P} data.threshold=1", "data.threshold: has no effect"),
        ("matrix.xlsx", f"{OCC} data.visits=2 data.sheet=Birds", "no sheet 'Birds'; it has Sheet"),
        ("count_x.csv", f"{OCC} data.visits=2", "not a matrix.*data.columns.visit"),
        ("count_x.csv", f"{OCC} data.window=7", "data.window: .*unit"),
    ],
)
def test_cases_that_are_asked_about(name, words, message):
    with pytest.raises(InputError, match=message):
        case(name, words)


BY_VISIT = {"columns": {"visit": "visit"}, "visits": 2}
PRESENCE = {"needs_visits": False}


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (",Oakwood,Heath\nwren,1,0\nowl,0,1\n", PRESENCE, "wren, owl.*Oakwood, Heath.*data.rows"),
        ("Species,Poa annua,Carex nigra\n1,1,0\n2,0,1\n", PRESENCE, "data.rows"),
        ("Plot,1,2,3\nPoa annua,1,0,1\nCarex nigra,0,1,1\n", PRESENCE, "data.rows"),
        (",1,2,3\nOakwood,1,0,1\nHeath,0,1,1\n", {"visits": 3}, "data.visit_columns"),
        ("site,ch\nA,101\nB,0\nC,1100\n", {"visit_columns": "ch"}, "'101' is not a history of 4.*leading zeros"),
        ("site,y.1,y.2,grazed,shrubs\nA,1,0,1,2\nB,0,1,0,1\n", {"visits": 2}, r"y\.1, y\.2 look.*data.visit_columns"),
        ("species,Oak,Fen\nwren,1,NA\nowl,NA,2\n", PRESENCE, "data.gaps"),
        ("species,Oak,Fen,Bog,SLA\na,1,0,1,12.5\nb,0,1,1,3.1\nc,0,0,1,7.7\n", PRESENCE, r"drop=\[SLA\]"),
        ("species,Oak,Fen,Bog,native\na,1,0,1,Y\nb,0,1,1,N\n", PRESENCE, r"drop=\[native\]"),
        ("species,Oak,Fen\nHerbs,,\na,1,0\nb,0,1\n", PRESENCE, r"drop=\[Herbs\]"),
        ("species,Oak,Fen\nsoil,clay,peat\na,1,0\nb,0,1\n", PRESENCE, "two header rows"),
        ("species,Oak,Fen\nwren,x,0\n", {"visits": 3}, "on how many visits"),
        ("0,1,1\n1,0,0\n", {"visit_columns": "*"}, "data.header=false"),
        ("#REF!,1,1\n1,0,0\n0,0,0\n", {"visit_columns": "*", "header": False}, "#REF!"),
        ("site,transect,owl,wren\nA,1,0,1\nB,1,1,0\n", PRESENCE, r"drop=\[transect\]"),
        ("species,site,v1,v2\nowl,A,0,0\nowl,B,0,1\n", PRESENCE, "data.visit_columns"),
        ("Site,May,June,July\nA,1,0,1\nB,0,0,1\n", {"visits": 3}, "data.visit_columns"),
        ("site,y1,y2,rain1,rain2\nA,0,1,1,0\nB,1,0,0,1\n", {"visit_columns": "*"}, "'rain1'"),
        ("id,y1,y2\nfen,0,1\nfen,1,1\nbog,1,0\n", {"visit_columns": "y*"}, "names repeat"),
        ("site,visit,species,seen\nA,1,owl,x\nA,2,owl,\n", BY_VISIT, "data.columns.detected=seen"),
        ("site,visit,species\nA,1,owl,shy\nA,2,owl,loud\n", BY_VISIT, "line 2 has 4 fields"),
        (
            "site,visit,species,result\n" + "".join(f"{site},1,{bird},ND\n" for site in "ABC" for bird in "xyz"),
            BY_VISIT,
            "data.columns.detected",
        ),
        ('site,visit,species,note\nA,1,owl,"loud\nA,2,wren\n', BY_VISIT, "line 2: a quotation mark"),
        ("site,date,species\nA,9999-01-01,owl\n", {"window": "7d", "visits": "span"}, "expected a date"),
        ("site,y1,y2,day1,day2\nA,0,1,150,161\nB,1,0,152,166\n", {"visit_columns": "*"}, "'day1'"),
        ("bird,wood,v1\nowl,a,0\nowl,b,1\ntit,a,1\ntit,b,1\n", {"visit_columns": "v1"}, "data.columns.species"),
        ("site,year,visit,species\nA,2019,1,owl\nA,2020,1,owl\n", BY_VISIT, "another year"),
        ("site,visit,bird\nA,1,owl\nA,2,wren\n", BY_VISIT, "data.columns.species"),
        ('site,visit,species,note\nA,1,owl,"loud\nA,2,wren,\n', BY_VISIT, "line 2: a quotation mark"),
        (
            "site,visit,species,n\nA,1,owl,2\nA,2,owl,\n",
            BY_VISIT | {"columns": {"visit": "visit", "detected": "n"}},
            "always",
        ),
        ("site,date,species\nA,01/02/2024,owl\n", {"window": "7d", "visits": "span"}, "data.dates"),
        ("site,date,species\nA,2024-01-02,owl\n", {"window": "7d"}, "data.deployments"),
    ],
)
def test_doubts_name_the_key_that_settles_them(text, keys, message):
    with pytest.raises(InputError, match=message):
        read(text, **keys)


@pytest.mark.parametrize(
    ("cells", "visits", "counts"),
    [("0101 00-0 11.1", [4, 3, 3], [2, 0, 3]), ("1.0 0.0 1.0", [1, 1, 1], [1, 0, 1]), ("10 0 1", [1, 1, 1], [1, 0, 1])],
)
def test_one_column_may_hold_whole_histories(cells, visits, counts):
    survey = read("site,ch\nA,{}\nB,{}\nC,{}\n".format(*cells.split()), visit_columns="ch")
    assert (survey.visits.tolist(), survey.counts.tolist()) == ([visits], [counts])


def test_a_remark_may_run_over_lines():
    assert read('site,visit,species,note\nA,1,owl,"loud,\nthen quiet"\nA,2,wren,\n', **BY_VISIT).counts.sum() == 2


def test_spellings_of_a_name_are_one_species():
    survey = read("site,visit,species\nA,1,Pica\xa0pica\nA,2,pica_pica.\n", **BY_VISIT)
    assert cells(survey) == {("Pica pica", "A"): (2, 2)} and "Merged spellings" in survey.describe()


def test_marks_can_differ_in_meaning():
    survey = read("species,Oak,Fen,Bog\nPoa,+,,-\n", needs_visits=False, gaps="absent", unsurveyed=["-"])
    assert list(cells(survey).values()) == [(1, 1), (0, 1), (0, 0)]


def test_the_sheet_is_named_and_another_can_hold_the_visits():
    book = openpyxl.Workbook()
    book.active.append(["About this survey"])
    for name, rows in (
        ("Birds", [["species", "A", "B"], ["owl", 0, "#N/A"]]),
        ("Effort", [["site", "visits"], ["B", 1], ["A", 3]]),
    ):
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    survey = read_survey(SurveyData(path="book.xlsx", sheet="birds", visits="Effort"))
    assert survey.visits.tolist() == [[3, 0]] and "the sheet 'Birds'" in survey.describe()
    with pytest.raises(InputError, match=r"other sheets \(data.sheet\) are Birds"):
        read_survey(SurveyData(path="book.xlsx", visits=3))


@pytest.mark.parametrize("content", [b" " * 2000, b'<dimension ref="A1:XFD1048576"/>'], ids=["large", "far corner"])
def test_a_workbook_past_a_limit_is_not_unpacked(content, monkeypatch):
    monkeypatch.setattr("harness.families.surveys.grids.MAX_BYTES", 1000)
    with zipfile.ZipFile("big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", content)
    with pytest.raises(InputError, match="over the limit"):
        read_survey(SurveyData(path="big.xlsx", visits=3))


def test_windows_follow_each_station_and_its_problems():
    Path("cameras.csv").write_text(
        "Station,Camera,Setup_date,Retrieval_date,Problem1_from,Problem1_to\n"
        "A,1,02/04/2009,23/04/2009,09/04/2009,15/04/2009\n"
        "B,1,03/04/2009,16/04/2009,04/04/2009,16/04/2009\n"
        "B,2,03/04/2009,14/04/2009,,\n"
        "C,1,03/04/2009,09/04/2009,,\n"
    )
    records = [
        "A,2009-04-08 23:59",
        "A,2009-04-16 00:00",
        "A,2009-04-23 10:00",
        "B,2009-04-10 01:00",
        "B,2009-01-01 00:00",
    ]
    text = "Station,DateTimeOriginal,Species\n" + "".join(f"{record},PBE\n" for record in records)
    survey = read(text, window="7d", deployments="cameras.csv")
    assert survey.visits.tolist() == [[2, 2, 1]] and survey.history(0).tolist() == [1, 1, 0, 1, 0]
    assert np.allclose(survey.log.effort, [1, 1, 1, 5 / 7, 1]) and survey.log.order.tolist() == [0, 1, 0, 1, 0]
    assert re.search("1 window watched for under 50%.*1 record.*1 record from outside", survey.describe(), re.DOTALL)
    assert read(text, window="7d", deployments="cameras.csv", min_effort=0).counts.tolist() == [[3, 1, 0]]


def test_camtrap_dp_joins_deployments_at_a_location_across_time_zones():
    Path("deployments.csv").write_text(
        "deploymentID,locationID,deploymentStart,deploymentEnd,habitat\n"
        "d1,Ridge,2024-05-01T10:00:00+02:00,2024-05-02T10:00:00+02:00,heath\n"
        "d2,Ridge,2024-05-04T10:00:00+02:00,2024-05-05T10:00:00+02:00,heath\n"
    )
    survey = read(
        "deploymentID,eventStart,observationType,scientificName,count,classificationProbability\n"
        "d1,2024-05-01T08:30:00Z,animal,Meles meles,1,\nd2,2024-05-04T09:00:00Z,human,Homo sapiens,1,1\n"
        "d2,2024-05-04T10:00:00Z,animal,Meles meles,1,0.4\nd2,2024-05-05T08:00:00Z,blank,,,\n",
        window="1d",
        deployments="deployments.csv",
        threshold=0.5,
    )
    assert cells(survey) == {("Meles meles", "Ridge"): (1, 2)} and survey.site_values("habitat").tolist() == ["heath"]


def test_birdnet_takes_site_and_time_from_the_recordings():
    keys = {"path": str(EXAMPLES / "birdnet.csv"), "window": "1d", "deployments": "recorders.csv", "threshold": 0.7}
    with pytest.raises(InputError, match=r"folder \(Ridge, Brook\)"):
        read_survey(SurveyData(**keys))
    survey = read_survey(SurveyData(**keys, columns={"site": "folder"}))
    assert survey.species == ("Turdus merula",) and survey.history(0).tolist() == [0, 1, 0, 0, 0, 1, 0]


def test_ebird_merges_a_group_and_never_reads_a_quote():
    shared = "LOCALITY ID\tOBSERVATION DATE\tSAMPLING EVENT IDENTIFIER\tALL SPECIES REPORTED\tGROUP IDENTIFIER\tNOTES"
    lists = ['L1\t2024-05-09\tS1\t1\tG1\t"Wet', "L1\t2024-05-09\tS2\t1\tG1\t", "L1\t2024-05-02\tS3\t1\t\t"]
    Path("events.txt").write_text("\n".join([shared, *lists]))
    text = f"SCIENTIFIC NAME\tOBSERVATION COUNT\t{shared}\nPica pica\tX\t{lists[0]}\nPica pica\t2\t{lists[1]}\n"
    assert read(text, visits="events.txt").history(0).tolist() == [0, 1]
    with pytest.raises(InputError, match="sampling-event file"):
        read(text)


def test_other_columns_are_kept_by_site_and_by_visit():
    wide = read("site,elev,y1,y2,wind1,wind2\nA,3,1,0,0.1,0.2\nB,NA,NA,1,NA,0.4\n", visit_columns="y*")
    Path("log.csv").write_text("site,visit,wind,elev\nA,10,0.2,3\nA,9,0.1,3\nB,10,0.4,\n")
    long = read("site,visit,species\nB,10,owl\nA,9,owl\n", columns={"visit": "visit"}, visits="log.csv")
    for survey in (wide, long):
        assert survey.visit_values("wind").tolist() == [0.1, 0.2, 0.4] and survey.history(0).tolist() == [1, 0, 1]
        assert np.array_equal(survey.site_values("elev"), [3, np.nan], equal_nan=True)
        assert survey.site_values("rain") is None and not survey.counts.flags.writeable
    with pytest.raises(InputError, match="differs from an earlier row of the same site"):
        long.site_values("wind")


def test_the_manual_shows_its_example_files_as_they_are():
    shown = re.findall(r"`([\w.]+)`:\n\n```text\n(.*?)```", (ROOT / "docs/own-data.md").read_text(), re.DOTALL)
    assert len(shown) >= 12 and all((EXAMPLES / name).read_text() == text for name, text in shown)


def test_a_dry_run_only_reads_and_the_report_opens_with_the_same(no_figures):
    words = ["model=syntopy_route", "data.layout=presence", f"data.path={DATA / 'files/sites_in_rows_plot.csv'}"]
    script = "import sys, harness.cli; harness.cli.main(sys.argv[1:]); sys.exit('pymc' in sys.modules)"
    command = [sys.executable, "-c", script, "fit", *words, "dry_run=true"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0 and not list(Path().iterdir())
    assert done.stdout.startswith("Read 3 species at 5 sites, with 9 presences.\nSpecies: Poa annua, Bellis")
    assert done.stdout.strip() == str(harness.fit(*words, dry_run=True)) == harness.fit(*words).findings[0].text
