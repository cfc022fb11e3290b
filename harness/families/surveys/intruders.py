"""Rows and columns of a matrix that are neither species nor sites: traits, covariates, totals and headings."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from harness.families.surveys.marks import Marks
from harness.families.surveys.words import (
    MEASURES,
    SEASON_COLUMNS,
    SITE_COLUMNS,
    SPECIES_COLUMNS,
    TOTALS,
    split_words,
    squeezed,
    tokens,
)

_FILLERS = split_words("max min avg species spp site plot soil water tree herb shrub layer asl")
# A site may well be called Pond or Lake.
_OTHER_COLUMNS = {*TOTALS, *SPECIES_COLUMNS, *SITE_COLUMNS, *SEASON_COLUMNS, "visit", "rep", "replicate"} - {
    "pond",
    "lake",
}


def _by_name(labels: Sequence[str]) -> np.ndarray:
    parts = [tokens(label) for label in labels]
    # "Area 1" and "Area B" are sites where others are named likewise.
    series = Counter(words[0] for words in parts if len(words) == 2 and (words[1].isdigit() or len(words[1]) == 1))
    odd = [
        squeezed(label) in _OTHER_COLUMNS
        or (label.casefold() in ("x", "y") and sum(map(len, labels)) > 2 * len(labels))
        or (
            any(word in MEASURES for word in words)
            and all(word in MEASURES or word in _FILLERS or len(word) < 3 for word in words)
            and series[words[0]] < 2
        )
        for label, words in zip(labels, parts, strict=True)
    ]
    return np.array(odd, dtype=bool)


def _out_of_series(labels: Sequence[str]) -> np.ndarray:
    """Words at either end of a numbered series, as `body_mm` before T1, T2, T3."""
    stems = [re.sub(r"\d+", "#", label.casefold()) for label in labels]
    stem, size = Counter(stems).most_common(1)[0]
    numbered = np.array(["#" in each for each in stems])
    if "#" not in stem or size < max(2, len(labels) / 2):
        return np.zeros(len(labels), bool)
    return ~numbered & ((np.cumsum(numbered) == 0) | (np.cumsum(numbered[::-1])[::-1] == 0))


def _by_values(amounts: np.ndarray) -> np.ndarray:
    """Rows with no absence, on another scale than the rows that have some."""
    known = np.nan_to_num(amounts)
    full, odd = (
        (known != 0).all(axis=1),
        (known < 0).any(axis=1) & (known > 0).any(axis=1) & (known % 1 > 0).any(axis=1),
    )
    if amounts.shape[1] < 3 or not (usual := known[~full]).any():
        return odd
    odd |= full & (known.min(axis=1) > 2 * usual.max())
    odd |= full & ((known % 1 > 0).mean(axis=1) > 0.5) & ~(usual % 1).any()
    odd |= full & (known.max(axis=1) > 1) & (usual.max() == 1)
    odd |= (np.diff(known) == 1).all(axis=1) & (amounts.shape[1] > 4)  # row numbers
    if len(known) > 3 and amounts.shape[1] > 3:
        odd |= np.isclose(2 * known, known.sum(axis=0)).all(axis=1) & (known.any(axis=1).sum() > 3)
    return odd


def suspects(labels: Sequence[str], marks: Marks, axis: int, by_values: bool) -> np.ndarray:
    """Which rows (axis 0) or columns (axis 1) to ask about."""
    amounts, empty, worded = (block.T if axis else block for block in (marks.amounts, marks.empty, marks.worded))
    odd = _by_name(labels) | _out_of_series(labels)
    if axis == 0 or (amounts == 0).any():
        odd |= empty.all(axis=1)  # a heading or a footnote
    if worded.any(axis=1).mean() < 0.5 and worded.shape[1] > 1:
        odd |= worded.all(axis=1)  # a trait of yes and no, among numbers
    return odd | _by_values(amounts) if by_values else odd
