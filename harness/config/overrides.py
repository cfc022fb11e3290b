"""Settings as dotted keys, from Hydra's command-line grammar or from nested mappings."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from harness.config.files import GROUPS, group_options
from harness.errors import InputError

Settings = dict[str, Any]
MAX_CELLS = 10_000


class _Groups:
    """What Hydra's parser needs of a config loader, to expand a glob."""

    def get_group_options(self, group_name: str, **_: Any) -> list[str]:
        return sorted(group_options(group_name))


def parse(arguments: Iterable[str], multirun: bool = False) -> Settings:
    """Sweeps go under `grid`, and a deleted key keeps its `~`."""
    parser = OverridesParser.create(cast(Any, _Groups()))
    settings: Settings = {}
    sweeps: Settings = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        key = key.lstrip("+")
        if not key.lstrip("~") or not (equals or key.startswith("~")):
            raise InputError(f"{argument}: expected key=value")
        if key in settings or key in sweeps:
            raise InputError(f"{key}: given twice")
        try:
            (override,) = parser.parse_overrides([f"{key if key in GROUPS else 'key'}={text}"])
            if not override.is_sweep_override():
                settings[key] = override.value()
            elif not multirun:
                raise InputError(f"{key}: add -m to sweep over {text}, or write a list as [{text}]")
            else:
                sweeps[key] = [
                    parser.parse_override(f"key={item}").value()
                    for item in islice(override.sweep_string_iterator(), MAX_CELLS + 1)
                ]
                if not sweeps[key]:
                    raise InputError(f"{key}: {text} matches nothing")
        except HydraException as error:
            if text[:1] in "[{'\"" or "," in text:
                raise InputError(f"{key}: cannot read {text}: {str(error).splitlines()[0]}") from error
            settings[key] = text  # such as a file name with brackets or accents
    return settings | ({"grid": sweeps} if sweeps else {})


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Settings:
    """A prior that names its distribution stays whole, since it replaces the old one."""
    flat: Settings = {}
    for name, value in settings.items():
        key = f"{prefix}{name}"
        is_prior = (
            key.removeprefix("simulate_with.").startswith("priors.") and isinstance(value, Mapping) and "dist" in value
        )
        if isinstance(value, Mapping) and value and not is_prior:
            flat |= flatten(value, f"{key}.")
        elif value != {}:
            group = key.removesuffix(".name")
            flat[group if group in GROUPS else key] = value
    return flat


def within(key: str, prefix: str) -> bool:
    return key == prefix or key.startswith(f"{prefix}.")


def assign(config: dict[str, Any], layer: Settings) -> None:
    """Set dotted keys in a nested config. A new distribution drops the old one's parameters."""
    for key in sorted(layer, key=lambda key: (not key.startswith("~"), key.count("."), not key.endswith(".dist"))):
        *parents, leaf = key.removeprefix("~").split(".")
        node = config
        for parent in parents:
            node = node.setdefault(parent, {})
            if not isinstance(node, dict):
                raise InputError(f"{key}: unknown key")
        if key.startswith("~"):
            if leaf not in node:
                raise InputError(f"{key}: cannot be deleted, since it is not set")
            del node[leaf]
            continue
        if leaf == "dist" and node.get("dist") != layer[key]:
            node.clear()
        node[leaf] = dict(layer[key]) if isinstance(layer[key], Mapping) else layer[key]


def show(value: Any) -> Any:
    """A config value as one cell of a table."""
    if isinstance(value, Mapping):
        inner = ", ".join(f"{key}={item}" for key, item in value.items() if key != "dist")
        return f"{value.get('dist', '')}({inner})"
    return str(value) if isinstance(value, list) else value
