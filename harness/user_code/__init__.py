"""A user's code, made ready for workers, with a digest that changes when its results could."""

import pickle
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Shipment:
    package: bytes
    digest: str
    folders: tuple[str, ...] = ()
    """Where a worker finds the modules that it must import from its own disk."""

    def open(self) -> Any:
        return pickle.loads(self.package)
