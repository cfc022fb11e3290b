"""Pickle a user's code for workers that may lack the user's files."""

import contextlib
import functools
import importlib
import inspect
import io
import pickle
import sys
from annotationlib import Format, get_annotations
from pathlib import Path
from typing import Any

import cloudpickle

from harness.errors import InputError
from harness.loading import files_digest, is_users_file, is_users_module
from harness.user_code import Shipment
from harness.user_code.fingerprint import Fingerprint, Registration, places_of, registrations

_Cached: Any = type(functools.cache(len))


def _unpack(value: Any, registered: list[Registration]) -> Any:
    """Stored results name this function, so it cannot move."""
    for module, name, cls, function in registered:
        getattr(importlib.import_module(module), name).register(cls, function)
    return value


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, functools.partial) and value.func is _unpack:
            return _unpack, value.args
        # A cached function pickles by its name, which workers may be unable to import.
        if isinstance(value, _Cached) and is_users_file(inspect.getfile(inspect.unwrap(value))):
            return functools.lru_cache(**value.cache_parameters()), (value.__wrapped__,)
        if type(value).__name__ == "FromFunctionOp":  # so does an Op made by `wrap_py`
            return object.__new__, (type(value),), vars(value)
        if inspect.isfunction(value) and value.__annotate__:
            try:
                get_annotations(value)
            except NameError:  # they name what is imported for a type checker alone, which cloudpickle cannot take
                value.__annotations__ = get_annotations(value, format=Format.STRING)
        return super().reducer_override(value)


def _dumps(value: Any, held: set[str]) -> bytes:
    """The pickle holds these modules, and only names any other that can be imported."""
    stream = io.BytesIO()
    with contextlib.ExitStack() as undo:
        for name in held - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        _Pickler(stream).dump(value)
    return stream.getvalue()


def ship(value: Any, reference: str, code: list[Any] | None = None) -> Shipment:
    """`reference` says where the value was found. `code` is what runs when it is used, if that is not itself."""
    first, second = Fingerprint(), Fingerprint()
    digest, registered = first.hash(code or value), registrations(first.classes)
    digest = second.hash((digest, [function for *_, function in registered]))
    unpacking, from_disk = functools.partial(_unpack, value, registered), first.imported_late | second.imported_late
    modules = {
        name for name, module in list(sys.modules.items()) if is_users_module(module) and module.__name__ == name
    }
    try:
        package = _dumps(unpacking, modules)
    except TypeError, pickle.PicklingError:  # a module that holds an open file, say, can still be imported
        try:
            package, from_disk = _dumps(unpacking, set()), from_disk | modules - {"__main__"}
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"{reference} refers to something that cannot be sent to a worker: {error}") from error
    # Workers run files as they are now, whatever this process holds. Any neighbour of one may be imported by it.
    places = [place for name in sorted(from_disk) for place in places_of(name)]
    files = [file for place in places for file in place.parent.glob("*.py")]
    named = (
        places_of(reference.rpartition(":")[0])
        if ".py:" not in reference and not reference.startswith("harness.")
        else []
    )
    installed = [place for place in named if not is_users_file(str(place))]
    files += [file for place in places + installed for file in [place, *place.rglob("*.py")] if Path.is_file(file)]
    return Shipment(package, digest + files_digest(files), tuple(str(place.parent) for place in places))
