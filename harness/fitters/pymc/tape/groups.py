"""Which of a program's inputs meet in the computing of some output."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from harness.fitters.pymc.tape.addresses import BLOCK_BITS
from harness.fitters.pymc.tape.builder import Builder
from harness.fitters.pymc.tape.linked import needed
from harness.fitters.pymc.tape.machine import Code


def input_groups(
    builder: Builder, chosen: np.ndarray, outputs: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """A group for each chosen input, and for each output the group that it depends on, or -1. All are addresses."""
    starts = np.cumsum([0, *builder.sizes])
    table = np.concatenate([np.zeros(0, np.int64), *builder.tables])

    def placed(addresses: np.ndarray) -> np.ndarray:
        return starts[addresses >> BLOCK_BITS] + (addresses & ((1 << BLOCK_BITS) - 1))

    # Each number in memory is labelled with one of the chosen inputs that it depends on.
    labels = np.full(starts[-1], -1)
    labels[placed(chosen)] = np.arange(len(chosen))
    links = [np.zeros((2, 0), int)]
    for step, _ in needed(
        builder.steps, {int(block) for output in outputs for block in np.unique(output >> BLOCK_BITS)}
    ):
        (a, b, c), each = step.operands, np.arange(step.length)
        written = np.concatenate([np.arange(starts[block], starts[block + 1]) for block in step.writes])
        if step.code < Code.GATHER:
            used = [(start, step.singles >> place & 1) for place, start in enumerate(step.operands) if start]
            sources = placed(np.concatenate([start + each * (not single) for start, single in used]))
            targets = np.tile(written, len(used))
        elif step.code == Code.GATHER:
            sources, targets = placed(table[a + each]), written
        elif step.code == Code.RUNS:
            firsts, counts, strides = table[a : a + 3 * b].reshape(b, 3).T
            offsets = each - np.repeat(counts.cumsum() - counts, counts)
            sources, targets = placed(firsts.repeat(counts) + strides.repeat(counts) * offsets), written
        elif step.code == Code.SEGMENTS:
            targets = np.repeat(written, np.diff(table[a + each], prepend=0))
            sources = placed(table[b : b + len(targets)])
        elif step.code == Code.TAKE and labels[placed(a + np.arange(c))].max() < 0:
            sources, targets = placed(b + each), written
        else:  # take all that it writes to depend on all that it reads
            sources = np.concatenate([np.arange(starts[block], starts[block + 1]) for block in step.reads])
            targets = np.full(len(sources), written[0])
            labels[written] = labels[sources].max()
        found = labels[sources]
        found, targets = found[found >= 0], targets[found >= 0]
        np.maximum.at(labels, targets, found)
        links.append(np.array([found, labels[targets]])[:, found != labels[targets]])
    first, second = np.concatenate(links, axis=1)
    pairs = coo_array((np.ones(len(first)), (first, second)), shape=(len(chosen), len(chosen)))
    groups = np.append(connected_components(pairs, directed=False)[1], -1).astype(int)
    return groups[:-1], [groups[labels[placed(output)]] for output in outputs]
