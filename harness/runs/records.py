"""The outcome of one replicate, and the long table that outcomes are stored in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from harness.core.records import Advice
from harness.scoring.scores import ROW, SCORES, blank

TRANSIENT = ("killed", "timeout")
"""Statuses that are tried again; `ok` and `error` are final."""
_TYPES = {"replicate": pa.int64(), "datasets_drawn": pa.int64(), "attempts": pa.int64(), "seconds": pa.float64()}
_TYPES |= dict.fromkeys(("status", "reason", "traceback", "engine"), pa.string())


@dataclass(frozen=True)
class Record:
    replicate: int
    status: str
    reason: str = ""
    traceback: str = ""
    engine: str = ""
    flags: tuple[str, ...] = ()
    advice: tuple[Advice, ...] = ()
    attempts: int = 0
    datasets_drawn: int = 0
    seconds: float = 0.0
    facts: Mapping[str, float] = field(default_factory=dict)
    scores: Mapping[str, np.ndarray] = field(default_factory=lambda: {"": blank(1)})
    """A row for each quantity. A failed replicate has one, without a name."""

    def __getstate__(self) -> dict[str, Any]:
        """Bytes pickle several times faster than arrays with fields, and every record crosses a pipe."""
        return vars(self) | {"scores": {name: row.tobytes() for name, row in self.scores.items()}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, scores={name: np.frombuffer(row, ROW) for name, row in state["scores"].items()})


def to_table(records: list[Record]) -> pa.Table:
    rows = np.repeat(np.arange(len(records)), [len(record.scores) for record in records])
    columns = {name: pa.array([getattr(record, name) for record in records], kind) for name, kind in _TYPES.items()}
    columns["flags"] = pa.array([", ".join(record.flags) for record in records])
    columns["advice"] = pa.array(["\n".join(map(str, record.advice)) for record in records])
    for fact in sorted({name for record in records for name in record.facts}):
        columns[f"data_{fact}"] = pa.array([float(record.facts.get(fact, np.nan)) for record in records])
    columns = {name: column.take(rows) for name, column in columns.items()}
    columns["quantity"] = pa.array([name for record in records for name in record.scores])
    scores = np.frombuffer(b"".join(row.data for record in records for row in record.scores.values()), ROW)
    return pa.table(columns | {name: scores[name] for name in SCORES})
