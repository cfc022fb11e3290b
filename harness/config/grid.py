"""A study's grid: its axes, and what overrides do to them."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from harness.config.files import suggest
from harness.config.overrides import MAX_CELLS, Settings, flatten, show, within
from harness.errors import InputError


@dataclass(frozen=True)
class Step:
    """One value of an axis, and the keys that it sets."""

    label: Any
    settings: Settings


Axes = dict[str, list[Step]]


def read_axes(grid: Any) -> Axes:
    """An axis is `key: [values]`, or `name: {case: {key: value}}` to move several keys together."""
    if not isinstance(grid, Mapping):
        raise InputError("grid: expected keys, each with a list of values")
    axes = {}
    for name, values in grid.items():
        if isinstance(values, Mapping) and values and all(isinstance(case, Mapping) for case in values.values()):
            axes[name] = [Step(label, flatten(case)) for label, case in values.items()]
        elif isinstance(values, list | tuple | range) and values:
            axes[name] = [Step(show(value), flatten({name: value})) for value in values]
        else:
            raise InputError(f"grid.{name}: expected a list of values, under the key's full dotted name")
        labels = [step.label for step in axes[name]]
        if len(set(labels)) < len(labels):
            raise InputError(f"{name}: a value is repeated")
    return axes


def is_named(name: str, steps: list[Step]) -> bool:
    """Whether an axis is made of cases, and not of the values of the key that it is named for."""
    return not all(step.settings and all(within(key, name) for key in step.settings) for step in steps)


def override_axes(axes: Axes, overrides: Settings, sweeps: Axes) -> tuple[Axes, Settings]:
    """Pin the axes that are overridden and add the sweeps. Also returns the overrides still to apply."""
    axes, overrides, sweeps = dict(axes), dict(overrides), dict(sweeps)
    for name in list(axes):
        if {f"~{name}", f"~grid.{name}", "~grid"} & overrides.keys():
            del axes[name]
            overrides = {key: value for key, value in overrides.items() if key not in (f"~{name}", f"~grid.{name}")}
    overrides.pop("~grid", None)
    for name, steps in list(axes.items()):
        if not is_named(name, steps):
            if name in overrides:
                value = overrides.pop(name)
                axes[name] = [Step(show(value), {name: value})]
            elif any(within(name, key) for key in [*overrides, *sweeps] if key != name and "." in key):
                del axes[name]
            continue
        if name in overrides or name in sweeps:
            wanted = [overrides.pop(name)] if name in overrides else [step.label for step in sweeps.pop(name)]
            cases = {str(step.label): step for step in steps}
            for label in wanted:
                if str(label) not in cases:
                    raise InputError(f"{name}: no case named {label!r}; {suggest(str(label), cases)}")
            steps = [cases[str(label)] for label in wanted]
        for key, value in overrides.items():
            steps = [step for step in steps if key in step.settings and step.settings[key] == value] or steps
        axes[name] = steps
    axes |= sweeps
    if math.prod(map(len, axes.values())) > MAX_CELLS:
        raise InputError(f"grid: over the limit of {MAX_CELLS:,} cells")
    return axes, overrides


def combinations(axes: Axes, overrides: Settings) -> Iterator[tuple[dict[str, Any], list[Settings]]]:
    """Each cell's labels, and its layers of settings, the overrides among them."""
    named = [name for name, steps in axes.items() if is_named(name, steps)]
    for combination in itertools.product(*axes.values()):
        steps = dict(zip(axes, combination, strict=True))
        cases = [steps[name].settings for name in named]
        setter = {key: name for name, step in steps.items() for key in step.settings}  # the later axis wins
        last = {key: steps[name].settings[key] for key, name in setter.items() if name not in named} | overrides
        # A new distribution drops the old one's parameters, so it must come before any that the grid sets.
        first = {key: value for layer in (*cases, last) for key, value in layer.items() if key.endswith(".dist")}
        yield {name: step.label for name, step in steps.items()}, [first, *cases, last]
