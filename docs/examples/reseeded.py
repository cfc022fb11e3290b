import numpy as np

from harness.families.syntopy.family import Syntopy


class Reseeded(Syntopy):
    def draw_tables(self, margins, log_odds, rng):
        seed = rng.integers(2**32)
        draw = super().draw_tables
        # The bug: the generator starts afresh for every pair.
        rows = [draw(margins[[i]], log_odds[[i]], np.random.default_rng(seed)) for i in range(len(margins))]
        return np.concatenate(rows)
