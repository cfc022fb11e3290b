"""What the cells of a survey say: present, absent or not surveyed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.families.surveys.settings import SurveyData
from harness.families.surveys.sheets import NUMBER, Sheet
from harness.families.surveys.words import GAPS, NO, NOT_AVAILABLE, TICKS, YES, counted


@dataclass(frozen=True)
class Marks:
    """A block of cells, each classed once."""

    amounts: np.ndarray
    """The number in the cell; 1 for a tick or a yes, 0 for a no, and NaN for anything else."""
    gap: np.ndarray
    """A blank, a dash or a dot, which some use for absent and others for not surveyed."""
    empty: np.ndarray
    missing: np.ndarray
    """`NA` and the like."""
    declared: np.ndarray
    """One of `data.unsurveyed`."""
    worded: np.ndarray
    """A tick, a yes or a no."""

    @property
    def unreadable(self) -> np.ndarray:
        return np.isnan(self.amounts) & ~self.gap & ~self.missing & ~self.declared


def classify(sheet: Sheet, columns: Sequence[int], data: SurveyData) -> Marks:
    codes, texts = sheet.distinct(columns)
    spelled = texts.str.normalize("NFKC").str.lower().str.replace("−", "-")
    # A comma may be a decimal mark or group thousands: either way the amount is above 0.
    digits = spelled.str.replace(r" ?%$|^'", "", regex=True).str.replace(r"(\d)[ '](\d{3})", r"\1\2", regex=True)
    digits = digits.where(digits.str.fullmatch(NUMBER), "").str.replace(",", ".")
    amounts = pd.to_numeric(digits, errors="coerce").to_numpy(dtype=float, copy=True)
    yes, no = spelled.isin((*YES, *TICKS)).to_numpy(), spelled.isin(NO).to_numpy()
    declared = spelled.isin([mark.lower() for mark in data.unsurveyed or ()]).to_numpy()
    amounts[yes], amounts[no], amounts[declared | np.isinf(amounts)] = 1, 0, np.nan
    gap, missing = (spelled.isin(words).to_numpy() & ~declared for words in (GAPS, NOT_AVAILABLE))
    return Marks(*(kind[codes] for kind in (amounts, gap, (spelled == "").to_numpy(), missing, declared, yes | no)))


def read_amounts(
    sheet: Sheet, columns: Sequence[int], data: SurveyData, zeros_settle: bool
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The amount in each cell, with NaN for not surveyed, and a note of how gaps were read.

    With `zeros_settle`, a block that writes its absences as 0 is taken to mean "not surveyed" by its gaps.
    """
    marks = classify(sheet, columns, data)
    problem = "expected a number from 0, found {}. If that means not surveyed, list it in data.unsurveyed"
    problem += "" if zeros_settle else "; if its row or column is a trait or a covariate, list that in data.drop"
    sheet.refuse(marks.unreadable | (marks.amounts < 0), columns, problem)
    has_zeros = (marks.amounts == 0).any()
    # R's pivots leave NA for an absence, so in a block with no other way to say "absent" it is in doubt too.
    doubtful = marks.gap if marks.gap.any() or (has_zeros and data.gaps != "absent") else marks.missing
    if not doubtful.any():
        return marks.amounts, ()
    if data.gaps is None and not (zeros_settle and has_zeros):
        problem = "{} may mean absent or not surveyed; set data.gaps=absent or data.gaps=unsurveyed"
        if len(np.unique(sheet.codes[:, columns][doubtful])) > 1:
            problem += ". If the file's marks differ in meaning, list those for not surveyed: 'data.unsurveyed=[-]'"
        sheet.refuse(doubtful, columns, problem)
    meaning = "absent" if data.gaps == "absent" else "not surveyed"
    note = f"Read {counted(int(doubtful.sum()), 'cell')} with no number as {meaning} (data.gaps)"
    return np.where(doubtful & (data.gaps == "absent"), 0, marks.amounts), (note,)
