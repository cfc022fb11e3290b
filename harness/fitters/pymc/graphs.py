"""Feed data to PyMC models and draw from their graphs."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.pytensorf import find_rng_nodes

from harness.core.records import Arrays

# Left unset, PyTensor leaves a file in the system's temporary folder for each function that it generates.
pytensor.config.generated_src_dir = pytensor.config.generated_src_dir or str(pytensor.config.base_compiledir / "source")
# Only PyTensor's C backend would use that, and nothing here depends on its speed.
warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")


def interpreted() -> Any:
    """A context in which PyTensor compiles nothing, not even the inside of a loop."""
    return pytensor.config.change_flags(mode="FAST_COMPILE", cxx="")


def set_data(model: pm.Model, data: Arrays) -> None:
    for name, value in data.items():
        variable = model[name]
        variable.set_value(np.asarray(value, dtype=variable.dtype, order="C"), borrow=True)


def forward_sampler(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., list[np.ndarray]]:
    """`draw(rng, *inputs)` for a random graph. It is interpreted: compiling would cost more than it saves."""
    function = pm.compile(list(inputs), list(outputs), mode="FAST_COMPILE", on_unused_input="ignore")
    generators = find_rng_nodes(function.get_shared())

    def draw(rng: np.random.Generator, *values: Any) -> list[np.ndarray]:
        for generator in generators:
            generator.set_value(np.random.default_rng(rng.integers(2**63)), borrow=True)
        return function(*values)

    return draw


def padded(rows: np.ndarray, length: int | None = None) -> np.ndarray:
    """Add rows of zeros, by default up to a power of two, so that few sizes need compiling."""
    length = length or max(8, 1 << (len(rows) - 1).bit_length())
    return np.concatenate([rows, np.zeros((length - len(rows), *rows.shape[1:]), rows.dtype)])
