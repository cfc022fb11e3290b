"""A cell made ready to run anywhere, and the identity that its results are filed under."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import joblib

from harness.config.overrides import flatten
from harness.config.study import Point
from harness.core.schema import Cell
from harness.errors import InputError
from harness.loading import locate, names_file
from harness.runs.store import versions
from harness.user_code import Imports, Shipment, ship

_PACKAGE = Path(__file__).parents[1]
_NO_PART_IN_RESULTS = ("report", "gate", "config", "cli.py", "api.py", "planning.py", "fitting.py", "__main__.py")


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]


@cache
def package_digest() -> str:
    """Of the harness's own code that a replicate runs."""
    files = [f for f in sorted(_PACKAGE.rglob("*.py")) if f.relative_to(_PACKAGE).parts[0] not in _NO_PART_IN_RESULTS]
    return short_hash([file.read_text(encoding="utf-8") for file in files])


@cache
def _libraries() -> str:
    """Those whose upgrade can change a replicate."""
    return ", ".join(f"{name} {versions()[name]}" for name in ("pymc", "pytensor", "nutpie", "numba", "numpy"))


def portable(settings: dict[str, Any]) -> dict[str, Any]:
    """Flat settings without the folders of the files that they name; digests stand for the contents."""
    return {
        key: Path(value).name if isinstance(value, str) and (key.startswith("data.") or names_file(value)) else value
        for key, value in flatten(settings).items()
    }


@dataclass(frozen=True)
class Job:
    labels: dict[str, Any]
    cell: Cell
    inputs: dict[str, Any]
    identity: dict[str, Any]
    """Everything that determines a replicate, as flat keys."""

    @cached_property
    def id(self) -> str:
        return short_hash(self.identity)

    @property
    def imports(self) -> Imports:
        return self.inputs.get("imports", [])

    def plugin(self, role: str) -> Any:
        """The class of the `family` or of the `sampler`."""
        if role in self.inputs:
            return cloudpickle.loads(self.inputs[role])
        return locate(*_plugins(self.cell)[role])


def _plugins(cell: Cell) -> dict[str, tuple[str, str]]:
    return {"family": (cell.model.family, "model.family"), "sampler": (cell.engine.sampler, "engine.sampler")}


def make_jobs(points: list[Point], simulates: bool = True) -> list[Job]:
    """Read every cell's data and code, so that bad input is refused before any fit."""
    jobs, loaded, shipped = [], {}, dict[str, Shipment]()
    for point in points:
        cell = point.cell
        key = short_hash(
            cell.model_dump(include={"model", "data"} | (set() if cell.data.path else {"design", "truth"}))
        )
        if key not in loaded:
            loaded[key] = cell.load_inputs()
        inputs = dict(loaded[key])
        if simulates and "cannot_simulate" in inputs:
            raise InputError(inputs["cannot_simulate"])
        code = [inputs.get("code")]
        for role, (reference, name) in _plugins(cell).items():
            if reference.startswith("harness."):
                continue
            if reference not in shipped:
                plugin = locate(reference, name)
                shipped[reference] = ship(plugin, [reference], [plugin], whole=False)
            inputs[role] = shipped[reference].package
            inputs["imports"] = inputs.get("imports", []) + shipped[reference].imports
            code.append(shipped[reference].code)
        identity = portable(cell.model_dump(exclude={"replicates": True, "engine": {"timeout"}}))
        identity["harness code"], identity["libraries"] = package_digest(), _libraries()
        if any(code):
            identity["model code"] = short_hash(code)
        if "dataset" in inputs:
            identity["data contents"] = joblib.hash((inputs["dataset"], inputs.get("digest")))[:12]
        jobs.append(Job(point.labels, cell, inputs, identity))
    return jobs
