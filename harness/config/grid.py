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


def override_axes(axes: Axes, overrides: Settings, sweeps: Axes) -> tuple[Axes, Settings]:
    """Pin the axes that are overridden and add the sweeps. Also returns the overrides still to apply."""
    axes, overrides, sweeps = dict(axes), dict(overrides), dict(sweeps)
    for name, steps in list(axes.items()):
        is_named = not all(step.settings and all(within(key, name) for key in step.settings) for step in steps)
        if not is_named:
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


def combinations(axes: Axes) -> Iterator[tuple[dict[str, Any], list[Settings]]]:
    """Each cell's labels, and the settings of each of its steps."""
    for steps in itertools.product(*axes.values()):
        yield ({name: step.label for name, step in zip(axes, steps, strict=True)}, [step.settings for step in steps])
