"""Loads the samplers' kernels before the first fit, so that compiling them is guarded and off the clock."""

import numpy as np

from harness.fitters.convergence import convergence
from harness.fitters.pymc.climb import climb
from harness.fitters.pymc.engine import Compiling
from harness.fitters.pymc.metric import diagonal
from harness.fitters.pymc.moves import Counts, Jumps, iterate
from harness.fitters.pymc.tape.builder import Builder
from harness.fitters.pymc.tape.linked import Linked
from harness.fitters.pymc.tape.machine import Code


def _slope() -> Linked:
    """A program with the outputs of a gradient."""
    builder = Builder(1)
    return Linked(builder, [builder.apply(Code.NEGATE, builder.inputs), np.array(-1.0)])


def load_survey(compiling: Compiling) -> None:
    with compiling("survey"):
        slope = _slope()
        slope.flat(np.zeros((1, 1)))
        climb(slope, np.zeros(1), diagonal(np.ones(1)))


def load_chains(compiling: Compiling) -> None:
    with compiling("chains"):
        slope, rng = _slope(), np.random.default_rng(0)
        jumps = Jumps(np.zeros((0, 1)), np.zeros((0, 1, 1)), np.zeros((0, 1, 1)), np.zeros(0), np.zeros(0))
        kernels = slope.program, diagonal(np.ones(1)), jumps, Counts(slope.program, np.zeros((0, 4)))
        iterate(*kernels, np.zeros(1), 0.0, np.zeros(0), 0.85, 1, rng, np.zeros((0, 5)))
        convergence(rng.random((2, 8, 1)))
