"""A cell made ready to run anywhere, and the identity that its results are filed under."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher

from harness.config.overrides import flatten, within
from harness.config.study import SOURCE_KEYS, Point
from harness.core.records import Identity, Inputs, short_hash
from harness.core.schema import FITTING, Cell
from harness.errors import InputError
from harness.fitters.stan import read_programs
from harness.loading import folders_of, locate, names_file, names_stan, package_digest, script_imports
from harness.runs.store import versions
from harness.user_code.packing import ship


@dataclass(frozen=True)
class Job:
    labels: dict[str, Any]
    cell: Cell
    inputs: Inputs
    identity: Identity
    source: Job | None = None
    """The job whose simulator makes the datasets, if it is not this one."""

    @property
    def simulating(self) -> Job:
        return self.source or self

    @property
    def versions(self) -> dict[str, str]:
        return versions(*self.inputs.libraries, *self.cell.engine.extras)

    @cached_property
    def id(self) -> str:
        return short_hash(self.identity.whole)

    @property
    def folders(self) -> list[str]:
        """Where the user's code may import from."""
        shipments = [*self.inputs.code.values(), *self.simulating.inputs.code.values()]
        return [folder for shipment in shipments for folder in shipment.folders]


class _DataHasher(NumpyHasher):
    """joblib pickles a dtype by Python's default protocol, and a baseline must outlive a change of that."""

    def save(self, value: Any) -> None:
        if isinstance(value, np.dtype):
            self._hash.update(b"_HASHED_DTYPE" + pickle.dumps(value, protocol=4))
        else:
            super().save(value)


def _libraries(*names: str) -> str:
    for name in set(names) - versions(*names).keys():
        raise InputError(f"engine: needs {name}, which is not installed; run: pip install {name}")
    return ", ".join(f"{name} {versions(*names)[name]}" for name in names)


def _identify(cell: Cell, inputs: Inputs) -> Identity:
    flat = flatten(cell.model_dump(exclude={"replicates": True, "engine": {"timeout"}}))
    for key, value in flat.items():
        if isinstance(value, str) and (key.startswith("data.") or names_file(value) or names_stan(value)):
            flat[key] = Path(value).name  # a digest stands for the contents
    flat["harness code"], flat["libraries"] = package_digest(), _libraries(*inputs.libraries, *cell.engine.extras)
    flat |= {f"model.{role} code": shipment.digest for role, shipment in inputs.code.items()}
    if inputs.dataset is not None:
        flat["data contents"] = _DataHasher().hash((inputs.dataset, None))[:12]  # as baselines record it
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
    programs = read_programs(cell)
    code = {**inputs.code, **{role: ship(program, "") for role, program in programs.items()}}
    for role, reference in cell.model.references().items():
        if role not in code and not (role == "family" and reference.startswith("harness.")):
            function = locate(reference, f"model.{role}")
            if not callable(function):
                raise InputError(f"model.{role}: {reference} is not a function")
            code[role] = ship(function, reference)
    return replace(inputs, code=code, libraries=(*inputs.libraries, *(["cmdstanpy"] if programs else [])))


def _fed_by(job: Job, source: Job) -> Job:
    own = job.identity.whole
    named = {
        f"simulate_with.{key}": value for key, value in source.identity.whole.items() if key.startswith(SOURCE_KEYS)
    }
    shared = {key: value for key, value in source.identity.datasets.items() if key.startswith("truth.")}
    return replace(job, identity=Identity(source.identity.datasets, own | named | shared), source=source)


def _folders(point: Point) -> list[str]:
    return folders_of(name for cell in (point.cell, point.source) if cell for name in cell.model.references().values())


def make_jobs(points: list[Point], simulates: bool = True) -> list[Job]:
    """Read every cell's data and code, so that bad input is refused before any fit."""
    jobs, loaded = [], dict[str, Inputs]()

    def job_of(labels: dict[str, Any], cell: Cell) -> Job:
        key = cell.model_dump_json(include=cell.input_keys())
        inputs = loaded[key] = loaded.get(key) or _load(cell)
        return Job(labels, cell, inputs, _identify(cell, inputs))

    for folders, group in groupby(points, _folders):
        with script_imports(folders):
            for point in group:
                job = job_of(point.labels, point.cell)
                jobs.append(_fed_by(job, job_of({}, point.source)) if point.source else job)
                if simulates and (reason := jobs[-1].simulating.inputs.cannot_study):
                    raise InputError(reason)
    return jobs
