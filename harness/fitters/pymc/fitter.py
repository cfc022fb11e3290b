"""Fit a PyMC model, which a process compiles once for all of its cells and datasets."""

import contextlib
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pymc as pm
import pytensor
from filelock import FileLock

from harness.core import clock
from harness.core.records import Arrays, Posterior, short_hash
from harness.core.schema import EngineSettings
from harness.fitters.pymc.engine import NO_HINTS, Engine, Hints
from harness.loading import locate, package_digest

_ENGINES = {"auto": "auto:Auto", "nuts": "nuts:Nuts", "pymc": "plain_pymc:PlainPymc"}
_ENGINES |= {"advi": "approximate:Advi", "laplace": "approximate:Laplace", "pathfinder": "approximate:Pathfinder"}
_compiled: OrderedDict[Hashable, Engine] = OrderedDict()


class Template(Protocol):
    """A PyMC model for any dataset."""

    one_mode: bool
    """Whether the posterior is known to have one mode, so that an engine need not search for others."""

    def arrays(self, dataset: Arrays) -> Arrays:
        """The values of the model's `pm.Data`."""

    def build(self, dataset: Arrays) -> pm.Model: ...

    def structure(self, dataset: Arrays) -> Hashable:
        """Equal for any two cells and datasets that one compiled model can serve."""


@contextlib.contextmanager
def _compiling(key: Hashable, step: str) -> Iterator[None]:
    # The first compilation fills Numba's disk cache, which concurrent writers can corrupt.
    folder = Path(pytensor.config.base_compiledir) / "numba" / "harness"
    folder.mkdir(parents=True, exist_ok=True)
    done = folder / short_hash([package_digest(), key, step])
    with clock.paused():
        if not done.exists():
            with FileLock(folder / "lock"):
                if not done.exists():
                    yield
                    done.touch()
                    return
        yield


def fit(
    template: Template,
    settings: EngineSettings,
    dataset: Arrays,
    rng: np.random.Generator,
    hints: Hints = NO_HINTS,
) -> Posterior:
    arrays, key = template.arrays(dataset), (settings.name, type(template).__name__, template.structure(dataset))
    if key not in _compiled:
        with clock.paused():
            engine = locate(f"harness.fitters.pymc.{_ENGINES[settings.name]}", "engine")
            _compiled[key] = engine(template.build(dataset), partial(_compiling, key), template.one_mode)
        if len(_compiled) > 32:
            _compiled.popitem(last=False)
    _compiled.move_to_end(key)
    _compiled[key].hints = hints
    return _compiled[key].sample(arrays, settings, rng)
