"""A fit's time limit does not count compiling."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager

paused: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext
"""Enter `clock.paused()` around one-off work. A worker process puts its own here."""
