"""Patterns in arrays of addresses."""

import numpy as np

from harness.toolkit.jit import kernel

BLOCK_BITS = 32
"""Until a program is linked, an address is a block's number and an offset. Block 0 stands for plain numbers."""


@kernel
def is_run(addresses: np.ndarray) -> bool:
    misses = 0
    for i in range(len(addresses)):
        misses += addresses[i] != addresses[0] + i
    return misses == 0


@kernel
def blocks_of(addresses: np.ndarray, count: int) -> np.ndarray:
    seen = np.zeros(count, np.bool_)
    for address in addresses:
        seen[address >> BLOCK_BITS] = True
    return np.flatnonzero(seen)


@kernel
def distinct(keys: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The first column of each kind and each column's kind; or two empty arrays if there are over `most` kinds."""
    bits = int(np.log2(most + 1)) + 2
    table = np.full(1 << bits, -1, np.int32)
    firsts, kinds, count = np.empty(most, np.int64), np.empty(keys.shape[1], np.int64), 0
    for column in range(keys.shape[1]):
        mixed = np.uint64(0)
        for row in range(len(keys)):
            mixed = (mixed ^ (mixed >> np.uint64(29)) ^ np.uint64(keys[row, column])) * np.uint64(0x9E3779B97F4A7C15)
        place = np.int64(mixed >> np.uint64(64 - bits))
        while table[place] >= 0:
            same = True
            for row in range(len(keys)):
                same &= keys[row, firsts[table[place]]] == keys[row, column]
            if same:
                break
            place = (place + 1) & (len(table) - 1)
        if table[place] < 0:
            if count == most:
                return firsts[:0], kinds[:0]
            table[place], firsts[count] = count, column
            count += 1
        kinds[column] = table[place]
    return firsts[:count], kinds


@kernel
def runs_of(addresses: np.ndarray, most: int) -> np.ndarray:
    """Each run of equal or consecutive addresses, as its first, length and stride. Empty if there are over `most`."""
    runs, count, start = np.empty(3 * most, np.int64), 0, 0
    while start < len(addresses):
        if count == most:
            return runs[:0]
        stride, end = int(start + 1 < len(addresses) and addresses[start + 1] != addresses[start]), start + 1
        while end < len(addresses) and addresses[end] == addresses[end - 1] + stride:
            end += 1
        runs[3 * count], runs[3 * count + 1], runs[3 * count + 2] = addresses[start], end - start, stride
        count, start = count + 1, end
    return runs[: 3 * count]
