"""A cell made ready to run anywhere, and the identity that its results are filed under."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import joblib

from harness.config.overrides import flatten, within
from harness.config.study import Point
from harness.core.records import Identity, Inputs, short_hash
from harness.core.schema import FITTING, Cell
from harness.errors import InputError
from harness.loading import folders_of, locate, names_file, package_digest, script_imports
from harness.runs.store import versions
from harness.user_code.packing import ship


@dataclass(frozen=True)
class Job:
    labels: dict[str, Any]
    cell: Cell
    inputs: Inputs
    identity: Identity

    @cached_property
    def id(self) -> str:
        return short_hash(self.identity.whole)

    @property
    def folders(self) -> list[str]:
        """Where the user's code may import from."""
        return [folder for shipment in self.inputs.code.values() for folder in shipment.folders]


@cache
def _libraries(names: tuple[str, ...]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions().items() if name in names)


def _identify(cell: Cell, inputs: Inputs) -> Identity:
    flat = flatten(cell.model_dump(exclude={"replicates": True, "engine": {"timeout"}}))
    for key, value in flat.items():
        if isinstance(value, str) and (key.startswith("data.") or names_file(value)):
            flat[key] = Path(value).name  # a digest stands for the contents
    flat["harness code"], flat["libraries"] = package_digest(), _libraries(cell.libraries)
    flat |= {f"model.{role} code": shipment.digest for role, shipment in inputs.code.items()}
    if inputs.dataset is not None:
        flat["data contents"] = joblib.hash((inputs.dataset, None))[:12]  # as baselines record it
    flat |= {f"model.{part} code": digest for part, digest in inputs.digests.items()}

    def shapes_datasets(key: str) -> bool:
        key = key.removesuffix(" code")
        if cell.uses_pilot:  # its fit gives the truths
            return key.removeprefix("model.") not in FITTING
        if key == "data contents":
            return cell.data.path is not None
        return key == "model.forward" or any(
            key == own or (own != "model" and within(key, own)) for own in cell.dataset_keys()
        )

    datasets = {key: value for key, value in flat.items() if shapes_datasets(key)}
    return Identity(datasets, {key: value for key, value in flat.items() if key not in datasets})


def _load(cell: Cell) -> Inputs:
    inputs = cell.load_inputs()
    code = dict(inputs.code)
    for role, reference in cell.model.references().items():
        if role not in code and not reference.startswith("harness."):
            code[role] = ship(locate(reference, f"model.{role}"), reference)
    return replace(inputs, code=code)


def make_jobs(points: list[Point], simulates: bool = True) -> list[Job]:
    """Read every cell's data and code, so that bad input is refused before any fit."""
    jobs, loaded = [], dict[str, Inputs]()
    for folders, group in groupby(points, lambda point: folders_of(point.cell.model.references().values())):
        with script_imports(folders):
            for point in group:
                cell = point.cell
                key = cell.model_dump_json(include=cell.input_keys())
                inputs = loaded[key] = loaded.get(key) or _load(cell)
                if simulates and inputs.cannot_study:
                    raise InputError(inputs.cannot_study)
                jobs.append(Job(point.labels, cell, inputs, _identify(cell, inputs)))
    return jobs
