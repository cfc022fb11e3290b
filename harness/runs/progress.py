"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import logging
import math
import sys
import time
from collections.abc import Callable

from tqdm import tqdm

log = logging.getLogger("harness")
_LOG_EVERY, _DRAW_EVERY = 10.0, 0.2


class Progress:
    def __init__(self, total: int) -> None:
        self._total, self._done, self._started, self._shown = total, 0, time.monotonic(), -_LOG_EVERY
        self._bar = None
        if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
            self._bar = tqdm(total=total, bar_format="{percentage:3.0f}%|{bar}| {desc}", desc="starting workers")
        else:
            log.info("0/%d fits, starting workers", total)

    def advance(self, count: int, seconds_left: Callable[[], float]) -> None:
        self._done += count
        elapsed, is_over = time.monotonic() - self._started, self._done == self._total
        if not is_over and elapsed - self._shown < (_LOG_EVERY if self._bar is None else _DRAW_EVERY):
            return
        self._shown, left = elapsed, math.nan if is_over else seconds_left()
        text = f"{self._done}/{self._total} fits in {tqdm.format_interval(elapsed)}"
        text += "" if math.isnan(left) else f", about {tqdm.format_interval(left)} left"
        if self._bar is None:
            log.info("%s", text)
        else:
            self._bar.n = self._done
            self._bar.set_description_str(text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
