import numpy as np

from harness.families.syntopy.simulate import draw_tables


def simulate(parameters, rng, built_in):
    """The shipped simulator's pairs, with their tables drawn again."""
    data, truth = built_in(parameters, rng)
    margins, log_odds, seed = data["routes"][:, 1:], truth["log_odds"], rng.integers(2**32)
    # The bug: the generator starts afresh for every pair.
    rows = [draw_tables(margins[[i]], log_odds[[i]], np.random.default_rng(seed)) for i in range(len(margins))]
    return data | {"routes": np.concatenate(rows)}, truth
