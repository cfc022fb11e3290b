"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import logging
import math
import sys
import time

from tqdm import tqdm

log = logging.getLogger("harness")
_LOG_EVERY = 10.0


class Progress:
    def __init__(self, total: int) -> None:
        self._total, self._done, self._started, self._logged = total, 0, time.monotonic(), -_LOG_EVERY
        self._bar = None
        if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
            self._bar = tqdm(total=total, bar_format="{percentage:3.0f}%|{bar}| {desc}", desc="starting workers")
        else:
            log.info("0/%d fits, starting workers", total)

    def advance(self, count: int, seconds_left: float) -> None:
        self._done += count
        elapsed = time.monotonic() - self._started
        text = f"{self._done}/{self._total} fits in {tqdm.format_interval(elapsed)}"
        if self._done < self._total and not math.isnan(seconds_left):
            text += f", about {tqdm.format_interval(seconds_left)} left"
        if self._bar is not None:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(count)
        elif elapsed - self._logged >= _LOG_EVERY or self._done == self._total:
            self._logged = elapsed
            log.info("%s", text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
