"""Find and read config groups and study files, ours and the user's."""

import difflib
import os
from collections.abc import Iterable
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from harness.errors import InputError
from harness.loading import names_file, names_stan

GROUPS = ("model", "engine", "backend")
_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent  # a wheel, or a checkout
CONF, STUDIES = _ROOT / "conf", _ROOT / "studies"


def suggest(name: str, known: Iterable[str]) -> str:
    known = sorted(known)
    close = difflib.get_close_matches(name, known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"


def group_options(group: str) -> dict[str, Path]:
    return {path.stem: path for root in (CONF, Path("conf")) for path in sorted((root / group).glob("*.yaml"))}


def study_files() -> dict[str, Path]:
    """By name. A file in the working folder, or in its `studies/`, comes before one of ours."""
    roots = (STUDIES, Path("studies"), Path())
    return {path.stem: path for root in roots for kind in ("*.yml", "*.yaml") for path in sorted(root.glob(kind))}


def find_study(name: str) -> Path:
    for path in (Path(name), Path(f"{name}.yaml"), Path(f"{name}.yml")):
        if path.suffix in (".yaml", ".yml") and path.is_file():
            return path
    known = study_files()
    if name not in known:
        raise InputError(f"study: no study named {name!r}; {suggest(name, known)}")
    return known[name]


def read_yaml(path: Path) -> dict[str, Any]:
    """A study or gate file, with the files that it names found from its own folder."""
    try:
        content = OmegaConf.to_container(OmegaConf.load(path))
    except (yaml.YAMLError, OmegaConfBaseException, OSError, UnicodeError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected keys with values")

    def anchor(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {str(name): anchor(str(name), item) for name, item in value.items()}
        if isinstance(value, list):
            return [anchor(key, item) for item in value]
        if isinstance(value, str) and (
            names_file(value) or names_stan(value) or key.endswith(("path", "visits", "study"))
        ):
            file = value.rpartition(":")[0] if names_file(value) else value
            if not Path(file).is_absolute() and (path.parent / file).is_file():
                return os.path.relpath(path.parent / file) + value.removeprefix(file)
        return value

    return anchor("", content)


def defaults(choices: dict[str, str]) -> dict[str, Any]:
    """Hydra's composition of `conf/`, and of a `conf/` in the working folder, for these group choices."""
    for group, name in choices.items():
        options = group_options(group)
        if name not in options:
            raise InputError(f"{group}: no {group} named {name!r}; {suggest(name, options)}")
        ours = CONF / group / f"{name}.yaml"
        if ours.exists() and ours.read_bytes() != options[name].read_bytes():
            raise InputError(f"{options[name]}: has the name of a built-in {group}, which would hide it; rename it")
    return deepcopy(_compose(tuple(sorted(choices.items())), Path("conf").resolve()))


@cache
def _compose(choices: tuple[tuple[str, str], ...], own_conf: Path) -> Any:
    overrides = [f"{group}={name}" for group, name in choices]
    if own_conf.is_dir():
        overrides.append(f"hydra.searchpath=['file://{own_conf}']")
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            return OmegaConf.to_container(compose("config", overrides))
    except (HydraException, yaml.YAMLError) as error:
        raise InputError(f"conf: {' '.join(str(error).split())}") from error
