"""Compose a study: Hydra's defaults, then the study file, the grid and the overrides."""

import logging
import shlex
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ValidationError

from harness.config.files import GROUPS, defaults, find_study, read_yaml, suggest
from harness.config.grid import Axes, combinations, is_named, override_axes, read_axes
from harness.config.hydra_keys import without_hydra_keys
from harness.config.overrides import Settings, assign, flatten, show, within
from harness.core.schema import SIMULATING, Cell, RunSettings
from harness.errors import InputError
from harness.loading import locate

SOURCE_KEYS = ("model", "priors", "data")
"""The sections that `simulate_with` can set."""
_SOURCE = "simulate_with."
_SHARED_WITH_SOURCE = {f"model.{key}" for key in ("function", "pilot", "observed", "quantities", *SIMULATING)}
setup_globals()  # Hydra's resolvers, such as ${now:%Y-%m-%d}


@dataclass(frozen=True)
class Point:
    """A cell, with its place in the grid: a label for each axis and each key that an axis sets."""

    labels: dict[str, Any]
    cell: Cell
    source: Cell | None = None
    """The cell whose simulator makes the datasets, if `simulate_with` sets one."""


@dataclass(frozen=True)
class Study:
    name: str
    points: list[Point]
    axes: list[str]
    pinned: dict[str, Any]
    """The axes that an override holds at one value."""
    run: RunSettings
    command: str


def validate[M: BaseModel](schema: type[M], config: dict[str, Any], section_name: str = "") -> M:
    """Check a config, naming the first key at fault."""
    try:
        return schema.model_validate(config)
    except ValidationError as error:
        first = error.errors()[0]
        node, path = config, []
        for part in first["loc"]:
            if isinstance(node, dict) and (part in node or first["type"] == "missing"):
                parent, node = node, node.get(str(part), {})
                path.append(str(part))
        key = ".".join(path)
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if first["type"] == "extra_forbidden":
            key = next(iter(flatten({key: node})), key)
            section: Any = schema
            for name in path[:-1]:
                section = section.model_fields[name].annotation if name in section.model_fields else section
            known = {
                *getattr(section, "model_fields", parent),
                *(() if path[:-1] or section_name else RunSettings.model_fields),
            }
            problem = f"unknown key; {suggest(path[-1], known - {path[-1]})}"
        elif first["type"] == "missing":
            problem = "needs a value"
        elif path:
            problem += f", got {show(first['input'])!r}"
        key = ".".join(filter(None, (section_name, key)))
        raise InputError(f"{key}: {problem}" if key else problem) from None


def from_config(config: dict[str, Any]) -> Cell:
    """A cell's `schema`, and its engine's, name the classes that know their keys."""
    config, engine = dict(config), dict(config.get("engine") or {})
    config["engine"] = validate(locate(engine.pop("schema", ""), "engine.schema"), engine, "engine")
    return validate(locate(config.pop("schema", ""), "schema"), config)


def to_config(cell: Cell) -> dict[str, Any]:
    config = cell.model_dump(mode="json")
    for section, settings in ((config, cell), (config["engine"], cell.engine)):
        section["schema"] = f"{type(settings).__module__}:{type(settings).__name__}"
    return config


def _resolve(layers: list[Settings]) -> tuple[Cell, RunSettings]:
    explicit = {key: value for layer in layers for key, value in layer.items()}
    choices = {group: str(explicit[group]) for group in GROUPS if group in explicit}
    is_plain = {"model.simulator", "model.fitter"} <= explicit.keys() and "model.family" not in explicit
    if "model.function" in explicit or is_plain:
        choices.setdefault("model", "own")
    config = defaults(choices)
    schema, default_priors = locate(config["schema"], "schema"), deepcopy(config["priors"])
    if explicit.get("data.path") is not None:
        # The pilot stands in for the default sizes and truths.
        config["design"] |= dict.fromkeys(schema.sizes)
        config["truth"] = {}
    for layer in layers:
        assign(config, {key: value for key, value in layer.items() if key not in GROUPS})
    if "${" in repr(config):
        try:
            config = OmegaConf.to_container(OmegaConf.create(config), resolve=True)  # type: ignore[assignment]
        except OmegaConfBaseException as error:
            raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    run = validate(RunSettings, {key: config.pop(key) for key in RunSettings.model_fields if key in config})
    if run.n_jobs == 0:
        raise InputError("n_jobs: should be at least 1, or -1 for a worker per core")
    if run.backend.address and run.backend.name != "dask":
        raise InputError("backend.address: needs backend=dask")
    cell = from_config(config)
    if cell.mode == "posterior_sbc" and not cell.uses_pilot:
        raise InputError("data.path: mode=posterior_sbc needs a real dataset")
    cell.check_priors(default_priors)
    return cell, run


def _point(labels: dict[str, Any], layers: list[Settings]) -> tuple[Point, RunSettings]:
    """The model that simulates shares the design and truth, but none of the fitted model's options or priors."""
    chosen = {
        key.removeprefix(_SOURCE): value for layer in layers for key, value in layer.items() if key.startswith(_SOURCE)
    }
    if not chosen:
        cell, run = _resolve(layers)
        return Point(labels, cell), run
    for key in chosen:
        if not any(within(key, section) for section in SOURCE_KEYS):
            raise InputError(f"{_SOURCE}{key}: unknown key; simulate_with takes those under {', '.join(SOURCE_KEYS)}")

    def without(*prefixes: str, but: Collection[str] = ()) -> list[Settings]:
        dropped = [
            {key for key in layer if key.lstrip("~").startswith(prefixes) and key not in but} for layer in layers
        ]
        return [
            {key: layer[key] for key in layer if key not in own} for layer, own in zip(layers, dropped, strict=True)
        ]

    source, _ = _resolve([*without(_SOURCE, "model.", "priors.", but=_SHARED_WITH_SOURCE), chosen])
    cell, run = _resolve(without(_SOURCE, "truth."))
    if cell.mode == "posterior_sbc" or not cell.can_fit(source):
        raise InputError(
            f"simulate_with: {cell.model.name} cannot be fitted to datasets of {source.model.name} in mode={cell.mode}"
        )
    for key in chosen:
        if reason := _why_idle(key, [source]):
            raise InputError(f"{_SOURCE}{key}: has no effect, because {reason}")
    return Point(labels, cell.model_copy(update={"truth": {}}), source), run


def _why_idle(key: str, cells: list[Cell]) -> str | None:
    """The reason that a key does nothing in any of the cells."""
    reason = None
    for cell in reversed(cells):
        reason = next((why for prefix, why in cell.idle_keys().items() if within(key, prefix)), None)
        if reason is None:
            break
    return reason


def _points(below: list[Settings], axes: Axes, overrides: Settings) -> tuple[list[Point], RunSettings]:
    points = []
    for labels, layers in combinations(axes, overrides):
        point, run = _point(labels, [*below, *layers])
        values = point.cell.model_dump()
        for key in dict.fromkeys(key for axis in axes.values() for step in axis for key in step.settings):
            if not any(within(key, axis) for axis in axes):
                labels[key] = show(_look_up(values, f"{key}.name" if key in GROUPS else key))
        points.append(point)
    return points, run


def _word(value: Any) -> str:
    """A value in Hydra's override grammar."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_word(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_word, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return repr(value) if isinstance(value, str) and set(value) & set(",=[]{}()'") else str(value)


def command_line(settings: Mapping[str, Any], *verbs: str) -> str:
    """The command that has these settings."""
    grid = settings.get("grid") or {}
    words = [key if key[0] == "~" else f"{key}={_word(value)}" for key, value in settings.items() if key != "grid"]
    words += [f"{key}={','.join(map(_word, values))}" for key, values in grid.items()]
    return shlex.join(["python", "-m", "harness", *verbs, *(["-m"] if grid else []), *words])


def compose_study(settings: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> Study:
    """`settings` are the user's overrides, with `study` and `grid`. `base` goes between them and the file."""
    given = without_hydra_keys(dict(settings), "grid" in settings)
    below = dict(base or {})
    name = given.pop("study", None) or below.pop("study", None)
    path = find_study(str(name)) if name is not None else None
    file = without_hydra_keys(read_yaml(path), "grid" in settings) if path else {}
    if "checks" in file:
        raise InputError(f"study: {path} configures a gate; run `python -m harness gate study={name}`")
    below_sweeps, sweeps = read_axes(below.pop("grid", {})), read_axes(given.pop("grid", None) or {})
    if "study" in sweeps:
        raise InputError("study: cannot be swept; run each study on its own")
    overrides = flatten(given)
    axes, below = override_axes(read_axes(file.pop("grid", {})), flatten(below), below_sweeps)
    axes, remaining = override_axes(axes, overrides, sweeps)
    for key in {key for steps in axes.values() for step in steps for key in step.settings}:
        if key.partition(".")[0] in RunSettings.model_fields:
            raise InputError(f"{key}: cannot be swept, since it changes no result")

    layers = [flatten(file), below]
    points, run = _points(layers, axes, remaining)
    cells = [cell for point in points for cell in (point.cell, point.source) if cell]
    # An override may make a key of `base` idle, and that is no mistake in `base`.
    reshaped = {key.partition(".")[0] for key in overrides} - {"seed", "replicates", *RunSettings.model_fields}
    for key in (*overrides, *sweeps, *(() if reshaped else (*below, *below_sweeps))):
        if reason := _why_idle(key, cells):
            raise InputError(f"{key}: has no effect, because {reason}")
    keyed = [axis for axis, steps in axes.items() if not is_named(axis, steps)]
    if idle := {axis: reason for axis in keyed if (reason := _why_idle(axis, cells))}:
        for axis, reason in idle.items():
            logging.getLogger("harness").info("%s is not swept, because %s", axis, reason)
        axes = {name: steps for name, steps in axes.items() if name not in idle}
        points, run = _points(layers, axes, remaining)
    pinned = {key: show(value) for key, value in overrides.items() if any(key in p.labels for p in points)}
    title = path.stem if path else points[0].cell.model.name
    return Study(title, points, list(axes), pinned, run, command_line(settings))


def _look_up(config: Any, key: str) -> Any:
    for part in key.split("."):
        config = config.get(part) if isinstance(config, dict) else None
    return config
