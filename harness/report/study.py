"""Write a study's tables, figures and page."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from harness.report.answer import headline_curves
from harness.report.findings import study_findings
from harness.report.headline_figure import headline_figures
from harness.report.numbers import with_error
from harness.report.page import MOST_ROWS, Figures, Table, write_page
from harness.report.rank_figures import rank_figures
from harness.report.recovery_figures import recovery_figures, replicate_figure
from harness.report.results import Finding, Results
from harness.report.tables import measures_table, write_csv
from harness.runs.store import writing
from harness.scoring.measures import MEASURES

_FIGURES = (
    "headline",
    "measures",
    "power",
    "heat_map",
    "replicates",
    "rank_ecdf",
    "rank_histograms",
    "coverage_curves",
)
_MEASURES_EXPLAINED = (
    "Each dataset was simulated from a known truth, then fitted. Bias is the average error, and rmse its typical size. "
    "Coverage is how often an interval held the truth, and should match its number. Empirical_se is the scatter of "
    "the errors, and model_se what the model claims it is. Power is how often the 89% interval excluded zero, and "
    "sign_error how many of those had the wrong sign. Contraction is the share of prior variance that the data "
    "removed. A small rank_p is evidence against calibration. After ± is the Monte Carlo standard error, which more "
    "replicates shrink."
)
_ENGINES = {
    "importance": "adaptive importance sampling",
    "nuts": "NUTS (Hoffman & Gelman 2014)",
    "gibbs": "Markov chains written for the model, which update its parameters in blocks",
    "pymc": "PyMC's default samplers",
    "numpyro": "NumPyro's NUTS",
    "stan": "Stan's NUTS",
    "advi": "mean-field ADVI (Kucukelbir et al. 2017)",
    "laplace": "a Laplace approximation",
    "pathfinder": "Pathfinder (Zhang et al. 2022)",
}


def _methods(results: Results) -> str:
    """With the engines that made the fits, which the config does not settle."""
    used = " ".join(results.cells["engines"]).split()
    if results.about.methods and (engines := [words for name, words in _ENGINES.items() if name in used]):
        return f"{results.about.methods} Posteriors were computed by {' or by '.join(engines)}."
    return results.about.methods


def _tables(results: Results) -> list[Table]:
    hidden = [key for key in results.about.cells[0].labels if key not in results.varying]
    cells, problems, paired = (
        t.drop(columns=hidden, errors="ignore") for t in (results.cells, results.problems, results.paired)
    )
    if len(paired):
        shown = paired.head(MOST_ROWS)
        paired["difference"] = pd.Series(map(with_error, shown["difference"], shown["mcse"], strict=True), dtype=str)
        del paired["mcse"]
    measures = measures_table(results, results.summary.head(MOST_ROWS), MEASURES)
    replay = "To see one, run: python -m harness replay FOLDER cell=CELL replicate=NUMBER."
    return [
        ("Measures", _MEASURES_EXPLAINED, measures.reindex(results.summary.index)),
        ("Paired differences", "Each cell minus the reference cell, on the same datasets.", paired),
        (
            "Fits",
            "A cell is one combination of the swept keys. Acceptance is the share of datasets kept.",
            cells,
        ),
        ("Failures and flags", f"Failed fits have no scores; flagged ones are scored. {replay}", problems),
    ]


def study_figures(results: Results) -> Iterator[tuple[str, tuple[str, Any]]]:
    rows = results.summary[(results.summary["n"] > 1) & results.summary["elements"].notna()]
    tested, recovered = rows[rows["rank_p"].notna()], rows[results.recovers(rows)]
    if len(tested):
        yield from rank_figures(results, tested)
    if len(recovered):
        yield from headline_figures(results, headline_curves(results)).items()
        yield from recovery_figures(results, recovered)
    if len(rows):
        yield from replicate_figure(results, recovered if len(recovered) else tested)


def write_report(
    results: Results,
    findings: Sequence[Finding] | None = None,
    tables: Sequence[Table] = (),
    figures: Callable[[], Figures] | None = None,
) -> None:
    """`findings` and `figures` replace the study's own, and `tables` go before its own."""
    folder = results.folder
    # What an earlier command left here must not pass for part of this report.
    stale = [f"{name}.{kind}" for name in _FIGURES for kind in ("png", "pdf")] + ["problems.csv", "paired.csv"]
    for path in [*(folder / name for name in stale), *folder.glob("ranks/cell-*.nc")]:
        path.unlink(missing_ok=True)
    for name in ("summary", "cells", "problems", "paired"):
        if len(table := getattr(results, name)):
            write_csv(folder / f"{name}.csv", table)
    for cell in sorted({cell for cell, _ in results.rank_samples}):
        with writing(folder / "ranks" / f"cell-{cell}.nc") as temporary:
            results.ranks(cell).to_netcdf(temporary, engine="h5netcdf")
    results.findings = study_findings(results) if findings is None else list(findings)
    write_page(
        folder,
        results.about.model_copy(update={"methods": _methods(results)}),
        results.findings,
        [*tables, *_tables(results)],
        figures or (lambda: study_figures(results)),
    )
