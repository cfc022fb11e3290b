"""Where to look when calibration fails."""

import shlex
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from harness.report.numbers import number
from harness.report.results import Finding, Results
from harness.scoring import data_use
from harness.scoring.calibration import normal_scores
from harness.scoring.uniformity import rank_p_value

_TOGETHER = 0.3  # the correlation of ranks from which two quantities fail together
_LIKELIHOOD = "log_likelihood"
_MOST_CELLS = 2


def _severity(ranks: pd.Series) -> float:
    """The divergence of the ranks' normal scores from a standard normal. P-values underflow, so cannot order faults."""
    scores = normal_scores(ranks.to_numpy())
    return float(np.mean(scores**2) - np.log(scores.var() + 1e-9) - 1) / 2


def _names(names: list[str]) -> str:
    """The elements of a vector are counted, not listed."""
    counts = pd.Series([name.partition("[")[0] for name in names]).value_counts(sort=False)
    first = {name.partition("[")[0]: name for name in reversed(names)}
    said = [first[str(base)] if count == 1 else f"{count} elements of {base}" for base, count in counts.items()]
    return ", ".join(said[:5]) + (f" and {len(said) - 5} more" if len(said) > 5 else "")


def _groups(ranks: pd.DataFrame, readings: dict[str, str]) -> str:
    """`ranks` has a column for each failing quantity, the worst first."""
    bases = np.array([name.partition("[")[0] for name in ranks])
    linked = (ranks.corr().abs() > _TOGETHER).to_numpy() | (bases[:, None] == bases)
    count, membership = connected_components(linked)
    sentences = []
    for group in range(min(count, 3)):
        worst, *others = ranks.columns[membership == group]
        together = f", and {_names(others)} {'fails' if len(others) == 1 else 'fail'} with it" if others else ""
        sentences.append(f"The posterior of {worst} is {readings[worst]}{together}.")
    return " ".join(sentences) + (f" {count - 3} more groups of quantities fail." if count > 3 else "")


def _where(ranks: pd.Series, features: pd.DataFrame) -> str:
    """Split the datasets into thirds by each feature. These are all functions of the data, under which a right
    posterior's ranks stay uniform; split by the truth, even its ranks would not."""
    scores = pd.Series(normal_scores(ranks.to_numpy()), ranks.index)
    best: tuple[float, str, pd.Series] | None = None
    for name, values in features.reindex(ranks.index).dropna(axis=1).items():
        thirds = pd.qcut(values, 3, labels=False, duplicates="drop") if values.nunique() > 3 else values
        if thirds.nunique() > 1:
            for moment in (scores, scores**2):
                explained = moment.groupby(thirds).transform("mean").var() / max(moment.var(), 1e-9)
                p_value = float(chdtrc(thirds.nunique() - 1, len(moment) * explained))
                best = (p_value, str(name), thirds) if best is None or p_value < best[0] else best
    if best is None or best[0] > 0.01 / (2 * features.shape[1]):
        return f"The ranks of {ranks.name} are about equally wrong in all kinds of dataset."
    _, name, thirds = best
    severities = ranks.groupby(thirds).agg(_severity)
    worst, mildest = (
        features[name][thirds.index[thirds == third]] for third in (severities.idxmax(), severities.idxmin())
    )
    there, elsewhere = (
        f"{number(float(values.min()))} to {number(float(values.max()))}" for values in (worst, mildest)
    )
    mild = "look right" if rank_p_value(ranks[mildest.index].to_numpy()) > 0.01 else "are least wrong"
    return f"The ranks of {ranks.name} are worst where {name} is {there}, and {mild} where it is {elsewhere}."


def _cause(ranks: pd.Series, fits: pd.DataFrame, draws_itself: bool) -> tuple[str, bool]:
    """What the failure points to, and whether the flagged fits explain it."""
    flagged, failed = (fits["flags"] != "").reindex(ranks.index), int((fits["status"] != "ok").sum())
    lost = f"The {failed} fits that failed are too few to explain it. " if failed else ""
    if flagged.mean() > 0.5 or (flagged.any() and rank_p_value(ranks[~flagged].to_numpy()) > 0.01):
        rest = (
            "most fits were flagged"
            if flagged.mean() > 0.5
            else f"without the {flagged.sum()} flagged fits, its ranks look right"
        )
        return f"{lost}This points to the sampler: {rest}. Try a non-centred form, or more tuning.", True
    checked = "its ranks are wrong in the unflagged fits too" if flagged.any() else "no fit was flagged"
    if draws_itself:
        return (
            f"{lost}This points to the sampler or approximation, or to a hand-written logp: {checked}, but the data "
            "came from the model itself, so no simulator can disagree with it."
        ), False
    caveat = "" if fits["has_checks"].any() else " The fitter has no checks of its own, so it may be the cause too."
    return (
        f"{lost}This points to a mismatch of simulator and model, since {checked}. "
        f"Compare how each treats {ranks.name}: its prior, and how it enters the data. "
        f"A simulator that draws a latent value itself must return it, as in (data, truths).{caveat}"
    ), False


def diagnose(results: Results) -> Iterator[Finding]:
    """For the cells that fail worst: what fails together, in which datasets, why, and a replicate to look at."""
    wrong = results.summary[results.summary["rank_p_adjusted"] <= results.about.level]
    for cell in wrong.sort_values("rank_p", kind="stable")["cell"].unique()[:_MOST_CELLS]:
        rows, own = results.replicates(cell), wrong[wrong["cell"] == cell]
        where = f"In {results.name_of(cell)}: " if len(results.cells) > 1 else ""
        if (own["quantity"] == data_use.NAME).all():
            yield Finding("bad", f"{where}Each quantity looks right over all datasets, but {own['reading'].iloc[0]}.")
            continue
        own = own[own["quantity"] != data_use.NAME]
        fits = rows.drop_duplicates("replicate").set_index("replicate").assign(has_checks=rows["ess"].notna().any())
        scored = rows[rows["status"] == "ok"].astype({"quantity": str})
        table = scored.pivot(index="replicate", columns="quantity", values=["rank", "estimate", "z_score"])
        # The log-likelihood feels every fault, so it names none while anything else does.
        names = [name for name in own["quantity"] if name != _LIKELIHOOD] or [_LIKELIHOOD]
        names.sort(key=lambda name: -_severity(table["rank"][name].dropna()))
        ranks, readings = table["rank"][names[0]].dropna(), dict(zip(own["quantity"], own["reading"], strict=True))
        text = _groups(table["rank"][names], readings)
        if names == [_LIKELIHOOD]:
            text += " Only the log-likelihood fails, as when a fit leaves out some data or how parameters go together."
        scalars = [name for name in table["estimate"] if "[" not in name and name != _LIKELIHOOD]
        facts = fits.filter(regex="^data_").rename(columns=lambda name: name.removeprefix("data_"))
        facts = facts.drop(columns=scalars, errors="ignore")  # a fact that is also a quantity is made from the truth
        features = table["estimate"][scalars].add_prefix("the estimate of ").join(facts)
        yield Finding("bad", f"{where}{text} {_where(ranks, features)}")
        cause, is_flagged = _cause(ranks, fits, results.about.cells[cell].draws_itself)
        misses = table["z_score"][names[0]].abs().fillna(0)
        replicate = misses[((fits["flags"] != "") == is_flagged).reindex(misses.index)].idxmax()
        words = ["python", "-m", "harness", "replay", str(results.folder), f"cell={cell}", f"replicate={replicate}"]
        yield Finding("note", f"{cause} To see the replicate that misses {names[0]} furthest, run:", shlex.join(words))
