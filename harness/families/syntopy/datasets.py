"""What the files and the simulators both make of their arrays."""

import numpy as np

from harness.core.records import Arrays


def visit_dataset(visits: np.ndarray, cells: np.ndarray, detections: np.ndarray) -> Arrays:
    """Repeat visits, with the tables of what was detected, which are all that the route model reads.

    A pair's sites are grouped by how often each species was looked for. `visits` is (pair, group, species), and
    `detections` (pair, species). `cells` counts, for each pair and group, the sites at which both species, only the
    first, only the second and neither were detected.
    """
    both, first, second, neither = cells.sum(axis=1).T
    return {
        "routes": np.column_stack([both, both + first, both + second, both + first + second + neither]),
        "stops": np.empty((0, 4), np.int64),
        "stop_pair": np.empty(0, np.int64),
        "visits": visits,
        "cells": cells,
        "detections": detections,
    }


def coords(dataset: Arrays) -> dict[str, list[str]]:
    return {dim: list(dataset[key]) for dim, key in (("pair", "names"), ("species", "species_names")) if key in dataset}
