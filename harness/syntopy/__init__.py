"""Syntopy: do sister species meet at the same sites?"""

from typing import Any

__all__ = ["FisherNoncentralHypergeometric"]


def __getattr__(name: str) -> Any:
    # Imported on demand: checking a config must not wait for PyMC.
    if name not in __all__:
        raise AttributeError(name)
    from harness.syntopy.distribution import FisherNoncentralHypergeometric

    return FisherNoncentralHypergeometric
