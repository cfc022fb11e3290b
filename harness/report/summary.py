"""Summarise a study's folder, one cell at a time."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.core.records import Arrays
from harness.report.results import Results, calibrates
from harness.report.verdict import judge
from harness.runs.manifest import Manifest, read_manifest, stored_cells
from harness.runs.store import CellStore
from harness.scoring import data_use
from harness.scoring.calibration import holm, is_ranked, reading, why_untestable
from harness.scoring.measures import MEASURES, PAIRED, SCORE_OF, all_measures, paired_differences
from harness.scoring.scores import SCORES
from harness.scoring.uniformity import rank_p_value

Row = dict[str, Any]
"""Of a table that is being built."""


def by_quantity(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The finished replicates' scores, with quantities in the model's order."""
    names = rows["quantity"]
    return {str(name): rows[(names == name).to_numpy()] for name in names.unique() if name}


def _cell_row(fits: Arrays) -> Row:
    ok = {name: column[fits["status"] == "ok"] for name, column in fits.items()}
    count, facts = len(ok["status"]), {name: ok[name][~np.isnan(ok[name])] for name in ok if name.startswith("data_")}
    return {
        "n": count,
        "n_failed": len(fits["status"]) - count,
        "n_flagged": int((ok["flags"] != "").sum()),
        "n_advised": int((ok["advice"] != "").sum()),
        "engines": ", ".join(f"{name} {times}" for name, times in Counter(ok["engine"]).most_common()),
        "seconds_per_fit": ok["seconds"].mean() if count else np.nan,
        "acceptance": count / ok["datasets_drawn"].sum() if count else np.nan,
        **{name.removeprefix("data_"): values.mean() for name, values in facts.items() if len(values)},
    }


def _problem_rows(fits: Arrays) -> list[Row]:
    found: dict[tuple[str, str], Row] = {}
    for index in np.flatnonzero((fits["status"] != "ok") | (fits["flags"] != "") | (fits["advice"] != "")):
        status, flags = fits["status"][index], fits["flags"][index]
        kinds = [(status, fits["reason"][index])] if status != "ok" else [("flagged", flags)] * bool(flags)
        for kind, text in kinds + [("advisory", line) for line in fits["advice"][index].splitlines()]:
            first = {"kind": kind, "count": 0, "first_replicate": fits["replicate"][index], "reason": text}
            found.setdefault((kind, text.partition(":")[0] if kind == "advisory" else text), first)["count"] += 1
    return sorted(found.values(), key=lambda row: -row["count"])[:20]


def _split(rows: Arrays) -> tuple[Arrays, dict[str, Arrays]]:
    """What is known of each fit, and each quantity's scores. Columns are used up, to hold memory down."""
    firsts = np.flatnonzero(np.diff(rows["replicate"], prepend=-1))
    codes, names = pd.factorize(rows.pop("quantity"))
    order = np.argsort(codes, kind="stable")
    places = dict(zip(names, np.split(order, np.bincount(codes).cumsum()[:-1]), strict=False))
    fits = {name: column[firsts] for name, column in rows.items() if name not in SCORES}
    quantities: dict[str, Arrays] = {name: {} for name in names if name}
    for score in [name for name in rows if name == "replicate" or name in SCORES]:
        column = rows.pop(score)
        for name, scores in quantities.items():
            scores[score] = column[places[name]]
    return fits, quantities


def _quantity_row(scores: Arrays, calibrating: bool, failed: int) -> Row:
    truth = scores["truth"]
    row: Row = {"truth": truth[0] if truth.min() == truth.max() else np.nan, "n": len(truth)}
    if untestable := why_untestable(scores):
        return row | {"reading": untestable}
    for name, (value, error) in all_measures(scores).items():
        row[name], row[f"{name}_mcse"] = value, error
    if calibrating and is_ranked(scores):
        row |= {"rank_p": rank_p_value(scores["rank"]), "kindest_p": rank_p_value(scores["rank"], missing=failed)}
    return row | {"elements": scores["elements"].mean()}


def _paired_rows(quantities: dict[str, Arrays], reference: dict[str, Arrays]) -> list[Row]:
    return [
        {"quantity": name, "measure": measure, "difference": difference, "mcse": error, "n": count}
        for name in quantities
        if name in reference
        for measure, difference, error, count in paired_differences(quantities[name], reference[name])
    ]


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
    ranks, misuses = {}, {}
    references: dict[str, tuple[int, dict[str, Arrays]]] = {}
    sharing = Counter(entry.datasets for entry in about.cells)
    for index, entry in enumerate(about.cells):
        fits, quantities = _split(CellStore(folder, entry.id).read_arrays(entry.replicates))
        labels, counts = {"cell": index} | entry.labels, _cell_row(fits)
        cells.append(labels | {"mode": entry.mode, "replicates": entry.replicates} | counts)
        problems += [labels | row for row in _problem_rows(fits)]
        for name, scores in list(quantities.items()):
            row = _quantity_row(scores, entry.mode != "recovery", counts["n_failed"])
            summary.append(
                labels | {"quantity": name, "n_failed": counts["n_failed"], "n_flagged": counts["n_flagged"]} | row
            )
            if "rank_p" in row:
                ranks[index, name] = scores["rank"]
            if "reading" in row:
                del quantities[name]
        ranked = {name: ranks[index, name] for name in quantities if (index, name) in ranks}
        finished = {name: column[fits["status"] == "ok"] for name, column in fits.items()}
        if use := data_use.data_use(ranked, finished, counts["n_failed"]):
            row = {key: counts[key] for key in ("n", "n_failed", "n_flagged")} | {"quantity": data_use.NAME}
            summary.append(labels | row | {"rank_p": use.p_value, "kindest_p": use.kindest_p})
            misuses[index, data_use.NAME] = use.reading
        if not counts["n"]:
            summary.append(labels | {"quantity": "", "n": 0, "n_failed": counts["n_failed"], "n_flagged": 0})
        elif entry.datasets in references:
            first, reference = references[entry.datasets]
            paired += [labels | {"reference_cell": first} | row for row in _paired_rows(quantities, reference)]
        elif sharing[entry.datasets] > 1:
            kept = ["replicate", *(SCORE_OF[measure] for measure in PAIRED)]
            references[entry.datasets] = (
                index,
                {name: {key: own[key] for key in kept} for name, own in quantities.items()},
            )

    keys = list(dict.fromkeys(["cell", *(key for entry in about.cells for key in entry.labels)]))
    counted = ["quantity", "truth", "n", "n_failed", "n_flagged"]
    measured = [f"{name}{part}" for name in MEASURES for part in ("", "_mcse")]
    table = pd.DataFrame(summary, columns=[*keys, *counted, *measured, "elements", "rank_p", "kindest_p", "reading"])
    table["rank_p_adjusted"] = holm(table["rank_p"].to_numpy(dtype=float))
    readings = table.pop("reading").astype("str").fillna("")
    places = zip(table["cell"], table["quantity"], strict=True)
    table["reading"] = [
        (misuses.get(key) or reading(ranks[key])) if p_value <= about.level else text
        for key, p_value, text in zip(places, table["rank_p_adjusted"], readings, strict=True)
    ]
    tests = table.assign(kindest_p=holm(table.pop("kindest_p").to_numpy(dtype=float))).dropna(subset="rank_p")
    counted_cells = pd.DataFrame(cells)
    calibrating = counted_cells[calibrates(counted_cells)]
    calibration = judge(calibrating, tests, about.level) if len(calibrating) else None
    return Results(
        folder, about, table, counted_cells, pd.DataFrame(problems), pd.DataFrame(paired), calibration, ranks
    )
