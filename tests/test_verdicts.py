"""A verdict needs evidence, and a predictive check sees what it should."""

import numpy as np
import pytest
from conftest import DATA, TOYS, toy

import harness

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.mark.parametrize(
    ("fitter", "replicates", "verdict", "words"),
    [
        ("exact", 200, "passed", "Calibration passed"),
        ("exact", 10, "inconclusive", "run at least replicates="),
        ("biased", 200, "failed", "Calibration FAILED"),
        ("often_fails", 200, "inconclusive", "enough to hide a fault"),
        ("broken", 200, "inconclusive", "enough to hide a fault"),
        ("biased_and_often_fails", 400, "failed", "Calibration FAILED"),
    ],
)
def test_verdicts(fitter, replicates, verdict, words):
    results = harness.run(
        None, *toy(**{"model.fitter": f"{TOYS}:{fitter}"}), mode="sbc", replicates=replicates, level=0.001
    )
    assert (results.verdict, results.calibrated) == (verdict, verdict == "passed")
    assert words in (results.folder / "report.html").read_text()


def test_failures_that_depend_on_the_truth_do_not_condemn_a_model():
    def simulate(parameters, rng, built_in):
        data, truth = built_in(parameters, rng)
        if truth["beta_0"] > data["y"].mean() + 0.08:
            raise ValueError("no good")
        return data, truth

    results = harness.run(None, *toy(), simulator=simulate, mode="sbc", replicates=600)
    assert results.verdict == "inconclusive" and "could be the cause" in results.calibration.doubt


def check_of(name, visits):
    data = {"path": DATA / "files" / name, "visits": visits, "rows": "species"}
    return harness.fit(model="occupancy_known", data=data).check.set_index("statistic")


def test_uneven_detection_is_a_misfit():
    row = check_of("uneven_detection.csv", 6).loc["detection_dispersion"]
    assert row["misfit"] and "Detection varies between sites" in row["remedy"]


def test_a_site_without_visits_changes_no_statistic():
    check = check_of("unvisited_site.csv", 4)
    assert check.equals(check_of("visited_sites.csv", 4))
    assert np.round(check["observed"]["site_richness_dispersion"], 2) == 0.44
