"""Sites against visits: the cheapest survey that meets a target, or the best one for a budget."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import ndtri

from harness.config.files import suggest
from harness.config.overrides import Settings, flatten
from harness.config.study import Study, command_line, compose_study, validate
from harness.core.records import short_hash
from harness.core.schema import Count, Number, Positive, Section
from harness.errors import InputError, RunError
from harness.planning import find_size
from harness.report.findings import fit_problems
from harness.report.numbers import number
from harness.report.page import write_page
from harness.report.results import Finding, Results
from harness.report.tables import write_csv
from harness.runs.folders import OUTPUTS, require_ours
from harness.runs.manifest import Heading
from harness.runs.store import locked, versions
from harness.runs.study import Pilots
from harness.toolkit.style import BLUE, GREY, panels

SITES, VISITS = "design.sites", "design.visits"
Price = Annotated[Number, Field(ge=0)]


class Cost(Section):
    site: Price
    visit: Price
    """Of each visit to one site, the first included."""
    budget: Positive | None = None

    def per_site(self, visits: Any) -> Any:
        return self.site + self.visit * visits


class Goal(Section):
    quantity: str
    measure: Literal["power", "power_95", "width_89", "rmse"]
    value: Positive | None = None
    visits: Annotated[tuple[Count, ...], Field(min_length=2, max_length=50)] = (2, 3, 4, 5, 6, 8)
    min: Count | None = None
    max: Count | None = None


class _Settings(Section):
    cost: Cost
    target: Goal


@dataclass(frozen=True)
class Allocation:
    folder: Path
    sites: int
    visits: int
    cost: float
    table: pd.DataFrame
    """As in designs.csv: a row for each number of visits. `equal` marks those that may be the best."""
    findings: list[Finding]


def _read(settings: Settings) -> tuple[Cost, Goal]:
    sections = {
        name: {key.partition(".")[2]: settings.pop(key) for key in list(settings) if key.startswith(f"{name}.")}
        for name in ("cost", "target")
    }
    for key in {SITES, VISITS, "target.key"} & {*settings, *(f"target.{name}" for name in sections["target"])}:
        raise InputError(f"{key}: with costs, plan chooses both sites and visits; target.visits lists those to try")
    read = validate(_Settings, sections)
    cost, goal = read.cost, read.target
    if (cost.budget is None) == (goal.value is None):
        raise InputError("target.value: give it, for the cheapest design, or cost.budget, for the best; but not both")
    if cost.budget and (goal.min or goal.max):
        raise InputError(f"target.{'min' if goal.min else 'max'}: has no effect, because cost.budget sets the sites")
    if not cost.per_site(1):
        raise InputError("cost.visit: a site and a visit cannot both be free")
    if len(set(goal.visits)) < len(goal.visits):
        raise InputError("target.visits: a value is repeated")
    return cost, goal


def _may_be_best(losses: pd.Series, errors: pd.Series) -> pd.Series:
    """A set that holds the truly best design at least 95% of the time (after Gupta 1965)."""
    best, bar = losses.idxmin(), -ndtri(0.05 / max(losses.count() - 1, 1))
    return losses - losses[best] <= bar * np.hypot(errors, errors[best])


def _for_budget(
    settings: Settings, cost: Cost, goal: Goal, run: Callable[[Study], Results]
) -> tuple[pd.DataFrame, list[Finding]]:
    table = pd.DataFrame({"visits": sorted(goal.visits)})
    table["sites"] = (cost.budget / cost.per_site(table["visits"]) + 1e-9).astype(int)
    if table["sites"].min() < 2:
        raise InputError(f"cost.budget: pays for fewer than two sites with {max(goal.visits)} visits each")
    cases = {f"{sites} × {visits}": {SITES: sites, VISITS: visits} for visits, sites in table.to_numpy().tolist()}
    study = compose_study(settings | {"grid": {"sites × visits": cases}}, {"replicates": 1000})
    if len(study.points) != len(cases) or study.points[0].cell.calibrates:
        raise InputError(f"study: plan needs one recovery cell; pin every axis ({', '.join(study.axes[:-1])})")
    results = run(study)
    if not results.finished:
        raise RunError(f"not every design could be fitted; see {results.folder / 'report.html'}")
    rows = results.summary[results.summary["quantity"] == goal.quantity].set_index("cell")
    if rows.empty:
        known = set(results.summary["quantity"])
        raise InputError(f"target.quantity: no quantity {goal.quantity!r}; {suggest(goal.quantity, known)}")
    if rows[goal.measure].isna().all():
        raise InputError(f"target.measure: {goal.quantity} has no {goal.measure}")
    table["cost"] = table["sites"] * cost.per_site(table["visits"])
    table[goal.measure], table["mcse"] = rows[goal.measure], rows[f"{goal.measure}_mcse"]
    table["loss"], table["error"] = table[goal.measure] * (-1 if "power" in goal.measure else 1), table["mcse"]
    problems = [finding for finding in fit_problems(results) if finding.tone == "bad"]
    return table, [*problems, Finding("note", f"Every measure of these designs is in {results.folder}.")]


def _for_target(settings: Settings, cost: Cost, goal: Goal, output: str | None) -> tuple[pd.DataFrame, list[Finding]]:
    target = goal.model_dump(exclude={"visits"}, exclude_none=True) | {"key": SITES}
    rows, findings, start, pilots = [], [], dict[str, int](), Pilots()
    for visits in sorted(goal.visits):
        place = {"output": str(Path(output) / f"visits-{visits}")} if output else {}
        try:
            answer = find_size(settings | start | place | {VISITS: visits, "target": target}, pilots)
        except RunError as error:
            findings.append(Finding("note", f"With {visits} visits, {error}."))
            continue
        start = {SITES: answer.size}
        rows.append({"visits": visits, "sites": answer.size, "sites_low": answer.low, "sites_high": answer.high})
        findings += [
            Finding("bad", f"With {visits} visits: {one.text}") for one in answer.findings if one.tone == "bad"
        ]
    if not rows:
        raise RunError(f"no number of visits meets the target. {findings[-1].text}")
    table = pd.DataFrame(rows)
    table["cost"] = table["sites"] * cost.per_site(table["visits"])
    # The interval's ends are whole sites, so it may hide up to one.
    table["mcse"] = (table["sites_high"] - table["sites_low"]).clip(1) * cost.per_site(table["visits"]) / (2 * 1.96)
    return table.assign(loss=table["cost"], error=table["mcse"]), findings


def _figure(table: pd.DataFrame, shown: str, label: str) -> tuple[str, Any]:
    figure, (axes,) = panels(1, size=(6, 3.6))
    axes.errorbar(table["visits"], table[shown], 1.96 * table["mcse"], color=GREY, marker="o", markerfacecolor="white")
    axes.plot(table["visits"][table["equal"]], table[shown][table["equal"]], "o", color=BLUE, zorder=3)
    for visits, sites, height in zip(table["visits"], table["sites"], table[shown], strict=True):
        axes.annotate(f"{sites} sites", (visits, height), xytext=(5, 6), textcoords="offset points", fontsize=8)
    axes.set(xlabel="visits to each site", ylabel=label, xticks=table["visits"])
    axes.margins(x=0.12)
    return "Bars are 95% Monte Carlo intervals. Filled points are equal to the best within that error.", figure


def _conclusion(table: pd.DataFrame, best: Any, cost: Cost, goal: Goal, is_doubtful: bool) -> list[Finding]:
    design = f"{best.sites} sites × {best.visits} visits, at a cost of {number(best.cost)}"
    if cost.budget:
        text = f"The best design within the budget is {design}: the {goal.measure} of {goal.quantity} is then"
        value = getattr(best, goal.measure)
        text += f" {value:.0%}." if "power" in goal.measure else f" {number(value)}."
    else:
        text = f"The cheapest design for a {goal.measure} of {goal.value:g} for {goal.quantity} is {design}."
        text += "" if is_doubtful else f" To be safe, plan for {best.sites_high} sites."
    found = [Finding("answer", text + " Do not rely on it, for the reasons above." * is_doubtful)]
    equals = [f"{row.sites} × {row.visits}" for row in table[table["equal"]].itertuples() if row.visits != best.visits]
    rest = f"Within Monte Carlo error, these are as good: {', '.join(equals)}. More replicates may tell them apart."
    found.append(Finding("note", rest if equals else "No other design that was tried is as good."))
    if best.visits == max(goal.visits) or best.visits == min(goal.visits) > 2:
        found.append(Finding("note", "The best design is at an end of target.visits, so try some beyond it."))
    return found


def allocate(given: Mapping[str, Any], run: Callable[[Study], Results]) -> Allocation:
    """`run` carries out a study."""
    settings = flatten(given)
    cost, goal = _read(settings)
    output = settings.pop("output", None)
    study = compose_study(settings | {SITES: 2, VISITS: max(goal.visits)})
    if study.run.dry_run:
        raise InputError("dry_run: has no effect on plan")
    output = str(output or study.run.output or "") or None
    folder = Path(output or OUTPUTS / f"costs-{study.name}-{short_hash(flatten(given))[:8]}")
    require_ours(folder, "designs.csv")
    with locked(folder):
        if cost.budget:
            place = {"output": str(folder / "study")} if output else {}
            table, findings = _for_budget(settings | place, cost, goal, run)
        else:
            table, findings = _for_target(settings, cost, goal, output)
        losses, errors = table.pop("loss"), table.pop("error")
        table["equal"] = _may_be_best(losses, errors)
        (best,) = table.loc[[losses.idxmin()]].itertuples()
        problems, notes = ([finding for finding in findings if finding.tone == tone] for tone in ("bad", "note"))
        findings = [*problems, *_conclusion(table, best, cost, goal, bool(problems)), *notes]
        write_csv(folder / "designs.csv", table)
        shown, label = (goal.measure, f"{goal.measure} of {goal.quantity}") if cost.budget else ("cost", "cost")
        prices = f"A site costs {cost.site:g}, and each visit to it {cost.visit:g}."
        command = command_line(given, "plan")
        about = Heading(name="Sites against visits", description=prices, command=command, versions=versions())
        tables = [("Designs", f"mcse is the Monte Carlo standard error of the {shown}.", table)]
        write_page(folder, about, findings, tables, lambda: [("sites_against_visits", _figure(table, shown, label))])
    return Allocation(folder, int(best.sites), int(best.visits), float(best.cost), table, findings)
