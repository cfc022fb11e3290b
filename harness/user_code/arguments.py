"""Call a user's functions."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from harness.errors import InputError


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """An annotation may name what is imported for a type checker alone, so none is evaluated."""
    return inspect.signature(function, annotation_format=Format.STRING).parameters


def accepted(function: Any, arguments: Mapping[str, Any], by_name_only: bool = False) -> dict[str, Any]:
    parameters = _parameters(function) if callable(function) else {}
    takes_any = not by_name_only and any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name: value for name, value in arguments.items() if takes_any or name in parameters}


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in _parameters(function).items()}


def with_arguments(function: Callable[..., Any], arguments: Mapping[str, Any], **if_named: Any) -> Callable[..., Any]:
    return partial(function, **accepted(function, arguments) | accepted(function, if_named, by_name_only=True))


def simulating(function: Callable[..., Any]) -> Callable[..., Any]:
    """A user's simulator returns its data, or its data and further truths. It cannot alter the parameters."""

    def simulate(parameters: dict[str, Any], rng: Any) -> tuple[Any, dict[str, Any]]:
        made = function(deepcopy(parameters), rng)
        dataset, truth = made if isinstance(made, tuple) else (made, {})
        if not isinstance(dataset, dict):
            raise InputError(f"model.simulator should return a dict of data, not {dataset!r:.40}")
        return dataset, parameters | truth

    return simulate
