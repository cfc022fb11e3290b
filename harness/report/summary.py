"""Summarise a study's folder, one cell at a time."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.report.verdict import Calibration, judge
from harness.runs.manifest import Manifest, read_manifest, stored_cells
from harness.runs.store import CellStore
from harness.scoring.calibration import holm, is_ranked, reading, why_untestable
from harness.scoring.measures import PAIRED, SCORE_OF, all_measures, paired_difference
from harness.scoring.uniformity import rank_p_value

if TYPE_CHECKING:
    import xarray as xr

_PLOTTED = 400  # replicates kept per cell for the figures that show each one


def by_quantity(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The finished replicates' scores, with quantities in the model's order."""
    names = rows["quantity"]
    return {str(name): rows[(names == name).to_numpy()] for name in names.unique() if name}


def _calibrates(cells: pd.DataFrame) -> pd.Series:
    """An estimator has no ranks, so is judged on recovery wherever its truths come from."""
    return (cells["mode"] != "recovery") & ~cells["engines"].str.startswith("estimator")


@dataclass
class Results:
    """A study's results. `summary`, `cells`, `problems` and `paired` are also written as CSV."""

    folder: Path
    about: Manifest
    summary: pd.DataFrame
    """A row per cell and quantity."""
    cells: pd.DataFrame
    """A row per cell: counts of fits, their cost, and facts about the datasets."""
    problems: pd.DataFrame
    """A row per cell and kind of failure or flag, with a replicate to replay."""
    paired: pd.DataFrame
    """Differences between cells that were fitted to the same datasets."""
    calibration: Calibration | None
    """None if no cell tests calibration."""
    rank_samples: dict[tuple[int, str], np.ndarray] = field(repr=False)
    score_samples: dict[tuple[int, str], pd.DataFrame] = field(repr=False)

    @property
    def verdict(self) -> str | None:
        """`passed`, `failed` or `inconclusive`, family-wise; None if no cell tests calibration."""
        return self.calibration.verdict if self.calibration else None

    @property
    def calibrated(self) -> bool | None:
        """True only if calibration passed; None if no cell tests it."""
        return self.verdict == "passed" if self.calibration else None

    @property
    def finished(self) -> bool:
        """Whether every replicate ran, and every cell has a result."""
        cells = self.cells
        return bool(((cells["n"] + cells["n_failed"] == cells["replicates"]) & (cells["n"] > 0)).all())

    def recovers(self, rows: pd.DataFrame) -> pd.Series:
        """Which rows of a table belong to cells that do not test calibration."""
        return rows["cell"].isin(self.cells["cell"][~_calibrates(self.cells)])

    def name_of(self, cell: int) -> str:
        labels = self.about.cells[cell].labels
        named = [f"{axis}={labels[axis]}".removeprefix("model=") for axis in self.varying if axis in labels]
        return ", ".join(named) or self.about.cells[cell].model

    @cached_property
    def varying(self) -> list[str]:
        """The axes with more than one value."""
        return [axis for axis in self.about.axes if axis in self.cells and self.cells[axis].nunique(False) > 1]

    def replicates(self, cell: int | None = None) -> pd.DataFrame:
        """A row per replicate and quantity, for one cell or for all."""
        frames = [
            CellStore(self.folder, entry.id).read(entry.replicates).assign(cell=index, **entry.labels)
            for index, entry in enumerate(self.about.cells)
            if cell in (None, index)
        ]
        return pd.concat(frames, ignore_index=True)

    def ranks(self, cell: int = 0) -> "xr.DataTree":
        """Ranks jittered into (0, 1), in the group `prior_sbc` that `arviz.plot_ecdf_pit` reads."""
        import xarray as xr

        rng = np.random.default_rng(0)
        ranks = {name: values for (index, name), values in self.rank_samples.items() if index == cell}
        if not ranks:
            raise InputError(f"cell {cell} has no calibration ranks")
        # An element that some datasets lack has fewer ranks, and ArviZ wants equal lengths.
        count = max(map(len, ranks.values()))
        jittered = {
            name.replace("/", "_"): (("chain", "draw"), (values + rng.uniform(1e-9, 1, count))[None] / 100)
            for name, values in ranks.items()
            if len(values) == count
        }
        return xr.DataTree.from_dict({"prior_sbc": xr.Dataset(jittered, {"chain": [0], "draw": np.arange(count)})})


def _cell_row(fits: pd.DataFrame) -> dict[str, Any]:
    ok = fits[fits["status"] == "ok"]
    return {
        "n": len(ok),
        "n_failed": len(fits) - len(ok),
        "n_flagged": int((ok["flags"] != "").sum()),
        "n_advised": int((ok["advice"] != "").sum()),
        "engines": ", ".join(f"{name} {count}" for name, count in Counter(ok["engine"]).most_common()),
        "seconds_per_fit": ok["seconds"].mean(),
        "acceptance": len(ok) / ok["datasets_drawn"].sum() if len(ok) else np.nan,
        **{name.removeprefix("data_"): ok[name].mean() for name in ok.columns if name.startswith("data_")},
    }


def _problem_rows(fits: pd.DataFrame) -> list[dict[str, Any]]:
    found: dict[tuple[str, str], dict[str, Any]] = {}
    troubled = fits[(fits["status"] != "ok") | (fits["flags"] != "") | (fits["advice"] != "")]
    for replicate, status, reason, flags, advice in troubled[
        ["replicate", "status", "reason", "flags", "advice"]
    ].itertuples(index=False):
        kinds = [(status, reason)] if status != "ok" else [("flagged", flags)] * bool(flags)
        for kind, text in kinds + [("advisory", line) for line in advice.splitlines()]:
            key = kind, text.partition(":")[0] if kind == "advisory" else text
            found.setdefault(key, {"kind": kind, "count": 0, "first_replicate": replicate, "reason": text})[
                "count"
            ] += 1
    return sorted(found.values(), key=lambda row: -row["count"])[:20]


def _paired_rows(quantities: dict[str, pd.DataFrame], reference: dict[str, pd.DataFrame]) -> list[dict[str, Any]]:
    rows = []
    for name in [name for name in quantities if name in reference]:
        for measure in PAIRED:
            difference, error, count = paired_difference(measure, quantities[name], reference[name])
            if count:
                rows.append({"quantity": name, "measure": measure, "difference": difference, "mcse": error, "n": count})
    return rows


def _manifest(folder: Path, everything: bool) -> Manifest:
    about = read_manifest(folder)
    if not everything:
        return about
    cells = []
    for entry in stored_cells(folder).values():
        stored = CellStore(folder, entry.id).read(10**9, ["replicate"])["replicate"]
        count = max(entry.replicates, int(np.max(stored.to_numpy(), initial=-1)) + 1)
        cells.append(entry.model_copy(update={"replicates": count}))
    axes = list(dict.fromkeys(key for entry in cells for key in entry.labels))
    return about.model_copy(update={"cells": cells, "axes": axes})


def read_results(folder: Path, everything: bool = False) -> Results:
    """The cells of the folder's latest command or, with `everything`, all that it has stored."""
    about = _manifest(folder, everything)
    summary, cells, problems, paired = ([], [], [], [])
    ranks, samples = {}, {}
    references: dict[str, tuple[int, dict[str, pd.DataFrame]]] = {}
    sharing = Counter(entry.datasets for entry in about.cells)
    for index, entry in enumerate(about.cells):
        rows = CellStore(folder, entry.id).read(entry.replicates)
        fits, labels = rows.drop_duplicates("replicate"), {"cell": index} | entry.labels
        counts = _cell_row(fits)
        cells.append(labels | {"mode": entry.mode, "replicates": entry.replicates} | counts)
        problems += [labels | row for row in _problem_rows(fits)]
        quantities = by_quantity(rows)
        del rows
        for name, scores in list(quantities.items()):
            truth = scores["truth"]
            row = {"quantity": name, "truth": truth.iloc[0] if truth.min() == truth.max() else np.nan}
            row |= {"n": len(scores), "n_failed": counts["n_failed"], "n_flagged": counts["n_flagged"]}
            if untestable := why_untestable(scores):
                summary.append(labels | row | {"reading": untestable})
                del quantities[name]
                continue
            row |= all_measures(scores) | {"rank_p": np.nan, "elements": scores["elements"].mean()}
            samples[index, name] = scores.head(_PLOTTED).copy()
            if entry.mode != "recovery" and is_ranked(scores):
                ranks[index, name] = scores["rank"].dropna().to_numpy()
                row["rank_p"] = rank_p_value(ranks[index, name])
                row["kindest_p"] = rank_p_value(ranks[index, name], missing=counts["n_failed"])
            summary.append(labels | row)
        if not counts["n"]:
            summary.append(labels | {"quantity": "", "n": 0, "n_failed": counts["n_failed"], "n_flagged": 0})
        elif entry.datasets in references:
            first, reference = references[entry.datasets]
            paired += [labels | {"reference_cell": first} | row for row in _paired_rows(quantities, reference)]
        elif sharing[entry.datasets] > 1:
            kept = ["replicate", *(SCORE_OF[measure] for measure in PAIRED)]
            references[entry.datasets] = index, {name: scores[kept] for name, scores in quantities.items()}

    keys = list(dict.fromkeys(["cell", *(key for entry in about.cells for key in entry.labels)]))
    counted = ["quantity", "truth", "n", "n_failed", "n_flagged"]
    measured = list(all_measures(CellStore(folder, "").read(0)))
    table = pd.DataFrame(summary, columns=[*keys, *counted, *measured, "elements", "rank_p", "kindest_p", "reading"])
    table["rank_p_adjusted"] = holm(table["rank_p"].to_numpy(dtype=float))
    readings = table.pop("reading").astype("str").fillna("")
    table["reading"] = [
        reading(ranks[row.cell, row.quantity]) if row.rank_p_adjusted <= about.level else text
        for row, text in zip(table[["cell", "quantity", "rank_p_adjusted"]].itertuples(), readings, strict=True)
    ]
    tests = table.assign(kindest_p=holm(table.pop("kindest_p").to_numpy(dtype=float))).dropna(subset="rank_p")
    counted_cells = pd.DataFrame(cells)
    calibrating = counted_cells[_calibrates(counted_cells)]
    calibration = judge(calibrating, tests, about.level) if len(calibrating) else None
    return Results(
        folder, about, table, counted_cells, pd.DataFrame(problems), pd.DataFrame(paired), calibration, ranks, samples
    )
