"""A verdict left by an earlier run must not outlive one that fails, however early that fails."""

import contextlib
from pathlib import Path

from harness.runs.user_cache import recall, remember


def default_folder(name: str) -> Path:
    return Path("outputs") / f"{name}-gate".removeprefix("gate-")


def _key(study: str) -> bytes:
    return f"gate {Path.cwd()} {study}".encode(errors="replace")


def note_folder(study: str, folder: Path) -> None:
    """The gate's file may name its folder, and be unreadable next time."""
    remember(_key(study), str(folder.resolve()))


def withdraw_verdict(study: object, output: object) -> None:
    """`study` and `output` are as the command gave them, if it did."""
    name = str(study or "gate")
    for folder in [output] if output else [default_folder(Path(name).stem), recall(_key(name))]:
        if folder and Path(str(folder), "runs").is_dir():
            for file in ("junit.xml", "gate.md", "report.html"):
                with contextlib.suppress(FileNotFoundError):
                    Path(str(folder), file).unlink()
