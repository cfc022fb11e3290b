"""A study's results, as Python calls return them."""

from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.report.verdict import Calibration
from harness.runs.manifest import Manifest
from harness.runs.store import CellStore

if TYPE_CHECKING:
    import xarray as xr


class Finding(NamedTuple):
    tone: Literal["answer", "good", "bad", "note"]
    text: str
    command: str = ""
    """One to run next."""


def findings_html(findings: list[Finding], folder: Path) -> str:
    """For a notebook. The dollar sign is escaped too, since a notebook would typeset what follows it."""
    lines = [f"<li>{escape(text)} <code>{escape(command)}</code></li>" for _, text, command in findings]
    page = f"<ul>{''.join(lines)}</ul><p>The whole report is {escape(str(folder / 'report.html'))}</p>"
    return page.replace("$", "<span>$</span>")


def calibrates(cells: pd.DataFrame) -> pd.Series:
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
    findings: list[Finding] = field(default_factory=list)
    """What the report says, in its order."""

    def _repr_html_(self) -> str:
        return findings_html(self.findings, self.folder)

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
        return rows["cell"].isin(self.cells["cell"][~calibrates(self.cells)])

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

    def ranks(self, cell: int = 0) -> "xr.DataTree":  # noqa: UP037, as for api.py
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
