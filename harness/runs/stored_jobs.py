"""Store a job beside its results, and read it back without running code that came from elsewhere."""

import json
import logging
import pickle
import platform
import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from harness.config.files import read_yaml
from harness.config.study import Point, from_config, to_config
from harness.core.records import Arrays, Identity, Inputs, short_hash
from harness.core.schema import Cell
from harness.errors import InputError
from harness.runs import format_1
from harness.runs.jobs import Job, make_jobs
from harness.runs.manifest import CellEntry, CellFile, Damaged, read_json, write_json
from harness.runs.store import write_text, writing
from harness.runs.user_cache import recall, remember
from harness.user_code.packing import Shipment

log = logging.getLogger("harness")
SOURCE = "simulate_with"
_OURS = re.compile(
    r"harness\.families\.[\w.]+\.(schema:\w+Cell|family:assemble)|harness\.fitters\.settings:\w+Settings"
)


def entry_of(job: Job) -> CellEntry:
    cell = job.cell
    return CellEntry(
        id=job.id,
        labels=job.labels,
        model=cell.model.name,
        mode=cell.mode,
        replicates=cell.replicates,
        datasets=short_hash(job.identity.datasets),
        data=job.inputs.description if cell.uses_pilot or cell.data.path else "",
        pilot_misfits=job.simulating.inputs.misfits,
        notes=cell.notes,
        draws_itself=cell.has_own_data and not (job.source or cell.model.simulator or cell.model.prior),
    )


def _references(config: dict[str, Any]) -> list[str]:
    """The code that a config names."""
    roles = ("family", "function", "prior", "simulator", "keep", "fitter", "quantities")
    named = [config["schema"], config["engine"]["schema"], *map(config["model"].get, roles)]
    return [str(reference) for reference in named if reference is not None]


def _code_key(references: list[str], package: bytes) -> bytes:
    return json.dumps(references).encode() + package


def write_job(folder: Path, job: Job) -> None:
    config, inputs = to_config(job.cell), job.inputs
    if job.source:
        write_job(folder / SOURCE, job.source)
    write_text(folder / "config.yaml", yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False))
    parts = {"data": inputs.dataset or {}, "pilot": inputs.pilot or {}}
    if arrays := {f"{part}:{name}": value for part, own in parts.items() for name, value in own.items()}:
        with writing(folder / "inputs.npz") as temporary:
            np.savez(temporary, allow_pickle=False, **arrays)
    package = pickle.dumps(dict(inputs.code)) if inputs.code else b""
    if package:
        with writing(folder / "code.pkl") as temporary:
            temporary.write_bytes(package)
    if package or not all(map(_OURS.fullmatch, _references(config))):
        remember(_code_key(_references(config), package), "stored here")
    described = CellFile(**dict(entry_of(job)), identity=job.identity.whole, versions=job.versions)
    write_json(folder / "cell.json", described)


def read_arrays(folder: Path) -> Inputs:
    """The real data and the pilot's draws, with the pilot's misfits."""
    described, parts = read_json(folder / "cell.json", CellFile), dict[str, Arrays]()
    try:
        if "data contents" in described.identity:
            with (folder / "inputs.npz").open("rb") as file:
                for key, value in np.load(file).items():
                    parts.setdefault(key.partition(":")[0], {})[key.partition(":")[2]] = value
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise Damaged(f"{folder / 'inputs.npz'} is damaged or missing; run the study again") from error
    return Inputs(parts.get("data"), described.data, pilot=parts.get("pilot"), misfits=described.pilot_misfits)


def _code_from_files(folder: Path, cell: Cell, python: str) -> Mapping[str, Shipment]:
    cause = f"{folder} holds code that Python {python} compiled, so your files are read in its place"
    try:
        (job,) = make_jobs([Point({}, cell)], simulates=False)
    except InputError as error:
        raise InputError(f"{cause}. Replay from the folder in which the study ran, since {error}") from error
    log.warning("%s. The replay is of that study only if they have not been edited since", cause)
    return job.inputs.code


def read_job(folder: Path, trust: bool) -> Job:
    described, config = read_json(folder / "cell.json", CellFile), read_yaml(folder / "config.yaml")
    is_old, code_file = (folder / "inputs.pkl").exists(), folder / "code.pkl"
    try:
        if is_old:
            config, (inputs, package) = format_1.config(config), format_1.read_inputs(folder / "inputs.pkl")
        else:
            inputs, package = read_arrays(folder), code_file.read_bytes() if code_file.exists() else b""
        references = _references(config)
    except (KeyError, TypeError, AttributeError, OSError) as error:
        raise Damaged(f"{folder} is damaged ({type(error).__name__}: {error}); run the study again") from error
    has_code = package or not all(map(_OURS.fullmatch, references))
    if has_code and not (trust or recall(_code_key(references, package))):
        raise InputError(
            f"trust: replaying {folder} runs code that it holds, and your harness has no record of storing that code. "
            "If you trust whoever made the folder, add trust=true"
        )
    python = described.versions.get("python", "").rpartition(".")[0]
    # Bytecode runs only under the Python that compiled it. A graph with none of the user's functions holds no bytecode.
    if b"CodeType" in package and python != platform.python_version().rpartition(".")[0]:
        inputs = replace(inputs, code=_code_from_files(folder, from_config(config), python))
    elif package:
        try:
            inputs = format_1.with_code(inputs, package) if is_old else replace(inputs, code=pickle.loads(package))
        except (pickle.UnpicklingError, EOFError) as error:
            raise Damaged(f"the code in {folder} is damaged; run the study again") from error
    source = read_job(folder / SOURCE, trust) if (folder / SOURCE).is_dir() else None
    return Job(described.labels, from_config(config), inputs, Identity({}, described.identity), source)
