"""The outcome of one replicate, and the long table that outcomes are stored in."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from harness.scoring.scores import SCORES

TRANSIENT = ("killed", "timeout")
"""Statuses that are tried again; `ok` and `error` are final."""
_TEXT = ("status", "reason", "traceback", "engine", "flags", "advice")
_NUMBERS = {"replicate": pa.int64(), "datasets_drawn": pa.int64(), "seconds": pa.float64()}


@dataclass
class Record:
    replicate: int
    status: str
    reason: str = ""
    traceback: str = ""
    engine: str = ""
    flags: str = ""
    advice: str = ""
    datasets_drawn: int = 0
    seconds: float = 0.0
    facts: dict[str, float] = field(default_factory=dict)
    quantities: list[str] = field(default_factory=lambda: [""])
    scores: np.ndarray = field(default_factory=lambda: np.full((1, len(SCORES)), np.nan))


def to_table(records: list[Record]) -> pa.Table:
    """A row per replicate and quantity. A failed replicate has one row, with an empty quantity."""
    rows = np.repeat(np.arange(len(records)), [len(record.quantities) for record in records])
    types = _NUMBERS | dict.fromkeys(_TEXT, pa.string())
    columns = {name: pa.array([getattr(record, name) for record in records], kind) for name, kind in types.items()}
    for fact in sorted({name for record in records for name in record.facts}):
        columns[f"data_{fact}"] = pa.array([float(record.facts.get(fact, np.nan)) for record in records])
    columns = {name: column.take(rows) for name, column in columns.items()}
    columns["quantity"] = pa.array([name for record in records for name in record.quantities])
    scores = np.concatenate([record.scores for record in records]).T.copy()
    return pa.table(columns | dict(zip(SCORES, scores, strict=True)))
