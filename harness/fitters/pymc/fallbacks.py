"""Each way of fitting hands over to a slower, more general one if it fails."""

import contextlib
import logging
from collections.abc import Iterator

log = logging.getLogger("harness")


class RangeTooShort(Exception):
    """The posterior of a count reaches the end of the range that it is summed over."""


class ImpossibleData(ValueError):
    """No engine could start."""


@contextlib.contextmanager
def or_else(what_happens: str) -> Iterator[None]:
    """Carry on after the block if it raises, unless the error would stop the next method too."""
    try:
        yield
    except RangeTooShort, ImpossibleData, MemoryError:
        raise
    except Exception:
        log.debug(what_happens, exc_info=True)
