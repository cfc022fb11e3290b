"""Tables for people, and CSV files that are safe in a spreadsheet."""

import textwrap
from pathlib import Path
from typing import Any

import pandas as pd

from harness.report.findings import Finding
from harness.report.numbers import number, with_error
from harness.report.summary import Results
from harness.runs.store import write_text

_MARKS = {"good": "[ok]  ", "bad": "[!!]  ", "note": "[--]  "}
BRIEF = ("bias", "rmse", "coverage_89", "width_89", "power")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in ("=", "+", "-", "@") else value

    safe = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(as_text))
    write_text(path, safe.rename(columns=as_text).to_csv(index=False, lineterminator="\n"))


def readable(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).map(number)


def measures_table(results: Results, measures: tuple[str, ...]) -> pd.DataFrame:
    rows = results.summary
    table = readable(rows[[*results.varying, "quantity", *(["truth"] if rows["truth"].notna().any() else []), "n"]])
    for name in measures:
        if rows[name].notna().any():
            table[name] = list(map(with_error, rows[name], rows[f"{name}_mcse"]))
    if rows["rank_p"].notna().any():
        table["rank_p"] = rows["rank_p"].map(number)
        if (rows["reading"] != "").any():
            table["reading"] = rows["reading"]
    return table


def findings_text(findings: list[Finding]) -> str:
    return "\n".join(
        textwrap.fill(text, 110, initial_indent=_MARKS[tone], subsequent_indent=" " * 6, break_on_hyphens=False)
        for tone, text in findings
    )


def study_text(results: Results) -> str:
    """A table per cell."""
    calibrating = not results.recovers(results.cells).any()
    table = measures_table(results, ("bias", "coverage_89", "contraction") if calibrating else BRIEF)
    table, blocks = table.drop(columns=[*results.varying, "n"]), []
    shown = results.recovers(results.summary) | results.summary["rank_p"].notna()  # constants are not ranked
    for row in results.cells.itertuples():
        heading = f"{results.name_of(row.cell)}: {row.n} fits, {row.n_failed} failed, {row.n_flagged} flagged"
        own = table[(results.summary["cell"] == row.cell) & shown]
        blocks.append(f"{heading}\n{own.to_string(index=False)}" if row.n else heading)
    return "\n\n".join(blocks)
