import os
import re
import shutil
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import pandas as pd
import pytest
import xarray as xr
from conftest import TOYS, toy
from playwright.sync_api import sync_playwright

import harness
from harness.report.tables import write_csv


def test_a_study_writes_the_promised_files(cli):
    status, output = cli("study=syntopy_pairs", "replicates=20", "output=out")
    assert status == 0 and "error (RMSE) of" in output and "Warning" not in output
    promised = "model design.num_pairs quantity truth n n_failed n_flagged bias bias_mcse rmse coverage_50 coverage_89"
    assert {*promised.split(), "coverage_95", "width_89", "rank_p"} <= set(pd.read_csv("out/summary.csv"))
    for name in ("headline", "measures", "power", "replicates"):
        assert Path(f"out/{name}.png").stat().st_size and Path(f"out/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_a_failed_calibration_is_said_in_words_and_arviz_plots_its_ranks():
    results = harness.run(None, *toy(**{"model.fitter": f"{TOYS}:biased"}), mode="sbc", replicates=200)
    assert results.calibrated is False
    assert re.search("Calibration FAILED.*beta_0 is biased high", (results.folder / "report.html").read_text(), re.S)
    with xr.open_datatree(results.folder / "ranks/cell-0.nc") as ranks:
        figure = az.plot_ecdf_pit(ranks, backend="matplotlib").viz["figure"].item()
    assert len(figure.axes) == 2
    plt.close(figure)


def test_formulas_stay_text_in_a_spreadsheet():
    write_csv(Path("out.csv"), pd.DataFrame({"name": ["=1+1", "@x", "wren"], "value": [-1.0, 2, 3]}))
    assert Path("out.csv").read_text().splitlines()[1:] == ["'=1+1,-1.0", "'@x,2.0", "wren,3.0"]


def test_a_report_in_a_browser_offline():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    Path("birds.csv").write_text("species,a,b,c\n<script>document.title='x'</script>,2,0,1\n=1+1,0,3,0\n$a_$,1,1,0\n")
    fit = harness.fit("data.path=birds.csv", "data.visits=3", model="occupancy_augmented")
    assert "psi[=1+1]" in set(pd.read_csv(fit.folder / "posterior.csv")["quantity"])
    with xr.open_datatree(fit.folder / "posterior.nc") as draws:
        assert len(az.summary(draws, var_names="psi", kind="stats")) == 3
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_context(offline=True).new_page()
        page.goto((fit.folder / "report.html").resolve().as_uri())
        assert page.locator("script").count() == 0 and "psi[<script>document.title" in page.text_content("table")
        widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
        assert len(widths) == 6 and min(widths) > 300
        browser.close()
