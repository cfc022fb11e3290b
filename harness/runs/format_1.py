"""Read a cell's config and inputs as format 1 stored them. Its JSON and Parquet files need no change."""

import io
import pickle
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.core.records import Inputs
from harness.errors import InputError
from harness.loading import locate
from harness.runs.manifest import Damaged
from harness.user_code.packing import ship

_ARRAY_PARTS = {("numpy", "dtype"), ("numpy", "ndarray"), ("numpy._core.numeric", "_frombuffer")}
_ARRAY_PARTS |= {("numpy._core.multiarray", "_reconstruct"), ("numpy._core.multiarray", "scalar")}


def _moved(module: str) -> str:
    module = module.replace("harness.toolkit.kernel_op", "harness.fitters.pymc.kernel_op")
    return re.sub(r"^harness\.(syntopy|occupancy|own)\.", r"harness.families.\1.", module)


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is no part of an array")
        return super().find_class(module, name)


class _Code(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(_moved(module), name)
        if (module, name) == ("harness.toolkit.kernel_op", "_restore"):  # its first argument is a module too
            return lambda kernels, *rest: found(_moved(kernels), *rest)
        return found


def config(old: dict[str, Any]) -> dict[str, Any]:
    model, engine = dict(old["model"]), dict(old["engine"])
    if not (model["family"].startswith("harness.") and engine.pop("sampler").startswith("harness.")):
        raise InputError("this study ran a subclass of Family or Engine; to run it again, see the changelog of 0.3.0")
    model["family"] = f"{_moved(model['family']).partition(':')[0]}:assemble"
    engine["schema"] = "harness.fitters.settings:ChainSettings"
    return old | {"schema": _moved(old["schema"]), "model": model, "engine": engine}


def read_inputs(path: Path) -> tuple[Inputs, bytes]:
    """The arrays, and the user's model if there is one, still packed."""
    try:
        old = _ArraysOnly(io.BytesIO(path.read_bytes())).load()
    except (pickle.UnpicklingError, EOFError, ValueError) as error:
        raise Damaged(f"{path} is damaged ({error}); run the study again") from error
    package = pickle.dumps((old["package"], old["sources"])) if "package" in old else b""
    return Inputs(old.get("dataset"), old.get("description", ""), pilot=old.get("pilot")), package


def with_code(inputs: Inputs, package: bytes) -> Inputs:
    """This runs the stored code."""
    packed, sources = pickle.loads(package)
    model, functions = _Code(io.BytesIO(packed)).load()
    prepared = locate("harness.families.own.pymc.prepare:Prepared", "model")(model, inputs.dataset, sources)
    code = {role: ship(function, role) for role, function in functions.items() if function}
    return replace(inputs, code=code | {"function": ship(prepared, "function", [model])})
