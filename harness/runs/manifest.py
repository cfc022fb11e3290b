"""The JSON files of a folder of results. Each is checked when it is read."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from harness.core.records import Misfit
from harness.core.schema import Headline
from harness.errors import InputError
from harness.runs.store import write_text

FORMAT = 2
MANIFEST = "study.json"
log = logging.getLogger("harness")


class Damaged(InputError):
    pass


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class Heading(Stored):
    """What a report says of itself."""

    name: str
    description: str
    command: str
    versions: dict[str, str]
    methods: str = ""


class CellEntry(Stored):
    """What summaries need to know of a cell."""

    id: Annotated[str, Field(pattern=r"^[0-9a-f]+$")]
    labels: dict[str, JsonValue]
    model: str
    mode: Literal["recovery", "sbc", "posterior_sbc"]
    replicates: Annotated[int, Field(ge=1)]
    datasets: str
    """Equal for cells that were fitted to the same datasets."""
    data: str
    pilot_misfits: tuple[Misfit, ...] = ()
    notes: dict[str, str] = {}
    draws_itself: bool = False
    """Whether the datasets are the fitted model's own forward draws."""


class Identified(Stored):
    identity: dict[str, Any]
    versions: dict[str, str]


class CellFile(CellEntry, Identified):
    pass


class Manifest(Heading):
    level: Annotated[float, Field(gt=0, lt=1)]
    headline: Headline = Headline()
    nuisance: list[str] = []
    units: dict[str, str] = {}
    axes: list[str]
    pinned: dict[str, JsonValue]
    cells: Annotated[list[CellEntry], Field(min_length=1)]


class _Versioned(Stored):
    format: int


def write_json(path: Path, content: Stored) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content.model_dump()}, indent=1) + "\n")


def read_json[S: Stored](path: Path, schema: type[S]) -> S:
    try:
        content = json.loads(path.read_bytes())
        if (version := _Versioned.model_validate(content).format) <= FORMAT:
            return schema.model_validate(content)
    except (ValueError, FileNotFoundError) as error:
        fault = ""
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            fault = f" ({'.'.join(map(str, first['loc']))}: {first['msg'].lower()})"
        raise Damaged(f"{path} is damaged or missing{fault}; restore or delete it, and make it again") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    raise InputError(f"{path} has format {version}, from a later release; upgrade the harness")


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        kind = "a fit, whose report.html is complete" if (folder / "posterior.csv").exists() else "no study"
        raise InputError(f"{folder} holds {kind}")
    return read_json(folder / MANIFEST, Manifest)


def stored_cells(root: Path) -> dict[str, CellFile]:
    found = {}
    for path in sorted(root.glob("cells/*/cell.json")):
        try:
            found[path.parent.name] = read_json(path, CellFile)
        except Damaged:
            log.warning("%s is damaged; running the study writes it again", path)
    return found
