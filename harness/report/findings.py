"""What a study's results say, in plain words."""

from typing import Literal

import numpy as np
import pandas as pd

from harness.core.records import Misfit
from harness.report.answer import answer, headline_curves, matches
from harness.report.diagnosis import diagnose
from harness.report.numbers import clear_at, number
from harness.report.results import Finding, Results
from harness.scoring.calibration import detectable

_LISTED = 2


def _span(shares: pd.Series) -> str:
    return " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares.min(), shares.max())))


def _listing(results: Results, rows: pd.DataFrame, details: list[str]) -> str:
    items = [
        f"{name}{f' ({results.name_of(cell)})' if len(results.cells) > 1 else ''} {detail}"
        for cell, name, detail in zip(rows["cell"][:_LISTED], rows["quantity"], details, strict=False)
    ]
    more = f"; and {len(rows) - _LISTED} more" if len(rows) > _LISTED else ""
    return f"{'; '.join(items)}{more}."


def misfit(found: Misfit, source: str) -> Finding:
    text = f"The model does not reproduce {source}'s {found.statistic}: it is {number(found.observed)}, where the model"
    return Finding("bad", f"{text} expects {number(found.expected)}. {found.remedy}".strip())


def fit_problems(results: Results) -> list[Finding]:
    cells, problems = results.cells, results.problems
    misfits = [one for entry in results.about.cells for one in entry.pilot_misfits]
    found = [misfit(one, "the pilot") for one in {one.statistic: one for one in misfits}.values()]
    total = cells["replicates"].sum()
    for row in cells[cells["n"] == 0].itertuples():
        if row.n_failed:
            reason = problems[problems["cell"] == row.cell]["reason"].iloc[0]
            found.append(
                Finding("bad", f"Every fit tried in {results.name_of(row.cell)} failed, so it stopped: {reason}")
            )
    if missing := total - cells["n"].sum() - cells["n_failed"].sum():
        found.append(Finding("bad", f"The study is incomplete: {missing:,} of {total:,} fits were not run."))
    for kinds, what, consequence in (
        (("error", "killed", "timeout"), "failed", "They are left out of the measures, which may flatter the model."),
        (("flagged",), "were flagged by the sampler's diagnostics", "They stay in every measure."),
        (("advisory",), "carry advice", ""),
    ):
        rows = problems[problems["kind"].isin(kinds)] if len(problems) else problems
        counts = cells[{"error": "n_failed", "flagged": "n_flagged", "advisory": "n_advised"}[kinds[0]]]
        if len(rows):
            top = rows.loc[rows["count"].idxmax()]
            tone: Literal["bad", "note"] = (
                "bad" if consequence and (counts > 0.02 * cells["replicates"]).any() else "note"
            )
            where = f", most in {results.name_of(top['cell'])}" if len(cells) > 1 else ""
            text = f"{counts.sum():,} of {total:,} fits {what}{where} ({top['reason']})."
            found.append(Finding(tone, f"{text} {consequence}".strip()))
    if (cells["acceptance"] < 1).any():
        text = f"A rule on the data alone redrew some datasets; as few as {cells['acceptance'].min():.2%} were kept."
        found.append(Finding("note", text))
    for fact, note in {fact: note for entry in results.about.cells for fact, note in entry.notes.items()}.items():
        if fact in cells and cells[fact].notna().any():
            found.append(Finding("note", note.replace("{}", _span(cells[fact]))))
    return found


def _calibration(results: Results) -> list[Finding]:
    tested, level = results.summary.dropna(subset="rank_p"), results.about.level
    if results.calibration is None:
        return []
    if results.verdict == "inconclusive":
        return [Finding("answer", f"Calibration is INCONCLUSIVE: {results.calibration.doubt}")]
    if results.verdict == "failed":
        wrong = tested[tested["rank_p_adjusted"] <= level].sort_values("rank_p")
        text = f"Calibration FAILED in {len(wrong)} of {len(tested)} tests: "
        text += "the model, its simulator or the sampler has a fault."
        return [Finding("answer", text), *diagnose(results)]
    fewest = int(tested.groupby("cell")["n"].max().min())
    shift, narrowing = detectable(fewest, level / len(tested))
    reach = f"A posterior shifted by {shift:.2f} sd, or {narrowing:.0%} too narrow, would be caught 4 times in 5."
    text = f"Calibration passed: the truth falls where the posterior says it should, in all {len(tested)} tests"
    flagged = (results.cells["n_flagged"] > 0.02 * results.cells["n"]).any()
    caveat = " Many fits were flagged, though, so single fits of this model cannot be trusted." if flagged else ""
    return [Finding("answer", f"{text} (at {level:.2g}, family-wise). {reach}{caveat}")]


def _recovery(results: Results) -> list[Finding]:
    rows = results.summary[results.recovers(results.summary) & (results.summary["n"] > 1)].dropna(subset="bias")
    headlined = [name for curve in headline_curves(results) for name in curve.rows["quantity"]]
    rows = rows[rows["quantity"].isin(headlined) | ~matches(rows["quantity"], results.about.nuisance)]
    if rows.empty:
        return []
    bar, found = clear_at(len(rows), results.about.level), []
    covered = rows.dropna(subset="coverage_89")
    error = np.where(covered["elements"] == 1, np.sqrt(0.89 * 0.11 / covered["n"]), covered["coverage_89_mcse"])
    gap = covered["coverage_89"] - 0.89
    for tone, chosen, text in (
        ("bad", gap < -np.maximum(bar * error, 0.01), "The 89% intervals miss the truth too often: "),
        ("note", gap > np.maximum(bar * error, 0.01), "The 89% intervals are wider than they need be: "),
    ):
        off = covered[chosen].sort_values("coverage_89", ascending=tone == "bad")
        if len(off):
            details = [f"is covered {share:.0%} of the time" for share in off["coverage_89"]]
            found.append(Finding("bad" if tone == "bad" else "note", text + _listing(results, off, details)))
    if len(covered) and not any(finding.tone == "bad" for finding in found):
        span = _span(covered["coverage_89"])
        found.insert(
            0, Finding("good", f"No 89% interval clearly misses the truth too often: they held it {span} of the time.")
        )

    inside = rows[rows["coverage_89"].notna() | rows["upper_89"].isna()]
    inside = inside.assign(size=inside["bias"].abs() / inside["empirical_se"])
    biased = inside[(inside["bias"].abs() > bar * inside["bias_mcse"]) & (inside["size"] > 0.2)]
    if len(biased):
        biased = biased.sort_values("size", ascending=False)
        details = [f"is too {'high' if row.bias > 0 else 'low'} by {abs(row.bias):.2g}" for row in biased.itertuples()]
        found.append(Finding("bad", "Estimates are biased: " + _listing(results, biased, details)))
    elif len(inside):
        pooled = ", taking a vector's elements on average" if (inside["elements"] > 1).any() else ""
        found.append(Finding("good", f"No estimate is clearly biased by more than a fifth of its own scatter{pooled}."))

    edge = rows[rows["coverage_89"].isna() & rows["upper_89"].notna()]
    if len(edge):
        details = [f"has a mean upper 89% limit of {limit:.2g}" for limit in edge["upper_89"]]
        text = "Where the truth is on a boundary no interval can cover it, so coverage does not apply: "
        found.append(Finding("note", text + _listing(results, edge, details)))
    effects = rows[rows["power"].notna() & rows["truth"].notna() & (rows["truth"] != 0)]
    weak = effects[effects["power"] < 0.8].sort_values("power")
    if len(weak):
        details = [f"is told from zero {power:.0%} of the time" for power in weak["power"]]
        found.append(Finding("note", "Power is under 80% in places: " + _listing(results, weak, details)))
    elif len(effects):
        found.append(
            Finding("good", f"Every true effect is told from zero; the lowest power is {effects['power'].min():.0%}.")
        )
    return found


def _comparison(results: Results) -> list[Finding]:
    """Cells with the same datasets can be told apart far more finely than the answer's separate errors allow."""
    names = [name for curve in headline_curves(results) for name in curve.rows["quantity"]]
    rows = results.paired
    if rows.empty or (rows := rows[(rows["measure"] == "rmse") & rows["quantity"].isin(names)]).empty:
        return []
    clear = rows[rows["difference"].abs() > clear_at(len(rows), results.about.level) * rows["mcse"]]
    if clear.empty:
        return [Finding("note", "Fitted to the same datasets, no two settings have clearly different errors (RMSE).")]
    rmse = results.summary.set_index(["cell", "quantity"])["rmse"]
    changes = clear["difference"] / rmse[list(zip(clear["reference_cell"], clear["quantity"], strict=True))].to_numpy()
    row, change = clear.loc[changes.abs().idxmax()], changes[changes.abs().idxmax()]
    text = (
        f"Fitted to the same datasets, settings differ most in {row['quantity']}. Its typical error is "
        f"{abs(change):.0%} {'higher' if change > 0 else 'lower'} with {results.name_of(row['cell'])} "
        f"than with {results.name_of(row['reference_cell'])}."
    )
    return [Finding("note", text)]


def _untestable(results: Results) -> list[Finding]:
    rows = results.summary[results.summary["reading"].str.startswith("not testable")]
    return [Finding("note", _listing(results, rows, [f"is {text}" for text in rows["reading"]]))] if len(rows) else []


def _missing_headline(results: Results) -> list[Finding]:
    wanted, names = results.about.headline.quantities or [], results.summary["quantity"]
    if not wanted or matches(names, wanted).any() or not results.recovers(results.summary).any() or (names == "").all():
        return []
    return [Finding("note", f"No quantity is named {' or '.join(wanted)}, so the answer is about others.")]


def study_findings(results: Results) -> list[Finding]:
    """Problems that undermine the answer, then the answer, then other problems, then the rest."""
    fits = fit_problems(results)
    lead = [*(finding for finding in fits if finding.tone == "bad"), *_calibration(results)]
    lead += [Finding("answer", text)] if (text := answer(results)) else []
    rest = [*_recovery(results), *_comparison(results), *_untestable(results), *_missing_headline(results)]
    rest += [finding for finding in fits if finding.tone != "bad"]
    return lead + sorted(rest, key=lambda finding: finding.tone != "bad")
