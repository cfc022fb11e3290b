"""Tables for people, and CSV files that are safe in a spreadsheet."""

import textwrap
from pathlib import Path
from typing import Any

import pandas as pd

from harness.report.answer import headline_curves
from harness.report.numbers import number, with_error
from harness.report.results import Finding, Results
from harness.runs.store import write_text

_MARKS = {"answer": "==>   ", "good": "[ok]  ", "bad": "[!!]  ", "note": "[--]  "}
_SCREEN_ROWS = 12
_SCREEN_FINDINGS = 8
BRIEF = ("bias", "rmse", "coverage_89", "width_89", "power")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in ("=", "+", "-", "@") else value

    safe = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(as_text))
    write_text(path, safe.rename(columns=as_text).to_csv(index=False, lineterminator="\n"))


def readable(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).map(number)


def measures_table(results: Results, rows: pd.DataFrame, measures: tuple[str, ...]) -> pd.DataFrame:
    table = readable(rows[[*results.varying, "quantity", *(["truth"] if rows["truth"].notna().any() else []), "n"]])
    for name in measures:
        if rows[name].notna().any():
            table[name] = list(map(with_error, rows[name], rows[f"{name}_mcse"], strict=True))
    if rows["rank_p"].notna().any():
        table["rank_p"] = rows["rank_p"].map(number)
        if (rows["reading"] != "").any():
            table["reading"] = rows["reading"]
    return table


def findings_text(findings: list[Finding]) -> str:
    lines = []
    for tone, text, command in findings[:_SCREEN_FINDINGS]:
        lines += textwrap.wrap(
            text, 110, initial_indent=_MARKS[tone], subsequent_indent=" " * 6, break_on_hyphens=False
        )
        lines += [f"        {command}"] if command else []
    more = len(findings) - _SCREEN_FINDINGS
    return "\n".join(lines + ([f"      The report has {more} more findings."] if more > 0 else []))


def study_text(results: Results) -> str:
    """As much of the summary as leaves the findings room on one screen: all of it, or its headline rows, or none."""
    recovers = results.recovers(results.summary)
    rows = results.summary[(recovers | results.summary["rank_p"].notna()) & (results.summary["n"] > 0)]
    if len(rows) > _SCREEN_ROWS:
        rows = rows[
            rows["quantity"].isin([name for curve in headline_curves(results) for name in curve.rows["quantity"]])
        ]
    counts = "{n:,} fits finished, {n_failed:,} failed and {n_flagged:,} were flagged.".format(
        **results.cells[["n", "n_failed", "n_flagged"]].sum()
    )
    if not 0 < len(rows) <= _SCREEN_ROWS:
        return counts
    table = measures_table(results, rows, BRIEF if recovers.any() else ("bias", "coverage_89", "contraction"))
    return f"{table.drop(columns='n').to_string(index=False)}\n{counts}"
