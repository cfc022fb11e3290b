"""Which way a matrix lies. It is read without `data.rows` only where its labels leave no doubt."""

import re
from collections.abc import Sequence
from typing import Literal

from harness.errors import InputError
from harness.families.surveys.sheets import Sheet
from harness.families.surveys.words import (
    PLACES,
    SITE_COLUMNS,
    SPECIES_COLUMNS,
    VISIT_WORDS,
    first_few,
    setting,
    squeezed,
    tokens,
)

Side = Literal["species", "sites", "visits", "numbers", "names", "codes"]
_DATE = r"X?\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*"


def _kind(label: str) -> Side:
    first, *rest = tokens(label) or [""]
    numbered = bool(rest) and all(part.isdigit() for part in rest)
    if re.fullmatch(_DATE, label) or (numbered and first in VISIT_WORDS):
        return "visits"
    if rest and first in PLACES and (rest[-1].isdigit() or len(rest[-1]) < 3):
        return "sites"
    if numbered and first in (*SPECIES_COLUMNS, "asv"):
        return "species"
    if re.fullmatch(r"\d+([.,]0+)?", label) or (numbered and first in ("x", "p", "t", "q")):
        return "numbers"
    return "names" if not numbered and sum(map(str.isalpha, label)) >= 3 else "codes"


def kind_of(labels: Sequence[str]) -> Side:
    """What most of a side's labels look like."""
    if all(re.fullmatch(r"X?(19|20)\d\d", label) for label in labels):
        return "codes"  # years
    kinds = [_kind(label) for label in labels[:500]]
    usual: Side = max(kinds, key=kinds.count)
    return usual if kinds.count(usual) > 0.6 * len(kinds) else "codes"


def _corner_says(corner: str) -> str | None:
    words = {squeezed(corner), *tokens(corner)}
    species, sites = bool(words & set(SPECIES_COLUMNS)), bool(words & set(SITE_COLUMNS))
    return None if species == sites else "species" if species else "sites"


def _settled(corner: str | None, down: Side, across: Side) -> str | None:
    """What the rows are, if some label says so and none says otherwise."""
    votes = {corner} - {None}
    for side, same, other in ((down, "species", "sites"), (across, "sites", "species")):
        votes |= {same} if side == "species" else {other} if side == "sites" else set()
    if (down, across) in (("names", "numbers"), ("numbers", "names")):
        votes.add("species" if down == "names" else "sites")
    if "visits" in (down, across) or (corner is None and "codes" in (down, across)):
        return None
    if votes == {"sites"} and across == "numbers":
        return None  # the numbers are as likely to be one species' visits
    if votes == {"species"} and corner is None and down == "numbers":
        return None
    return votes.pop() if len(votes) == 1 else None


def orient(sheet: Sheet, corner: str, rows: Sequence[str], columns: Sequence[str], may_be_history: bool) -> str:
    """`species` or `sites`, for what the rows are. `may_be_history`: the cells could be one species' visits."""
    down, across, says = kind_of(rows), kind_of(columns), _corner_says(corner)
    visits = [label for label in columns if _kind(label) == "visits"]
    if len(visits) > 1 and across != "visits" and says != "species":
        raise InputError(
            f"{sheet.path}: the columns {first_few(visits)} look like the visits to one species' sites. If so, list "
            "those that hold detections in data.visit_columns, and leave out data.visits. "
            "If the file is a matrix of species and sites, set data.rows=species or data.rows=sites"
        )
    answer = _settled(says, down, across) if rows else None
    if answer and (says == "species" or "species" in (down, across) or not may_be_history):
        return answer
    shown = f"{sheet.path}: its rows are {first_few(rows) or 'unnamed'} and its columns are {first_few(columns)}"
    history = f"set {setting('data.visit_columns', '*')} (or list the visits) and leave out data.visits"
    if across == "visits" and says != "species":
        raise InputError(
            f"{shown}, which look like the visits to one species' sites. If so, {history}. "
            "data.rows is only for a matrix with species on one side and sites on the other"
        )
    ask = "Set data.rows=species if each row is a species, or data.rows=sites if each column is a species"
    if may_be_history or (across != "names" and says != "species"):
        ask += f". If the file is of one species, with a column per visit, instead {history}"
    raise InputError(f"{shown}, which does not show which are the species. {ask}")
