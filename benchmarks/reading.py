"""The time and memory of reading a million records of 300 species at 2,000 sites.

python benchmarks/reading.py [RECORDS]
"""

import resource
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.families.surveys.layouts import read_survey
from harness.families.surveys.settings import SurveyData

SPECIES, SITES, VISITS = 300, 2000, 12


def write_files(folder: Path, records: int) -> dict[str, dict[str, Any]]:
    """The keys that read each file."""
    rng = np.random.default_rng(0)
    species = np.array([f"Genus species{i}" for i in range(SPECIES)])[rng.integers(SPECIES, size=records)]
    places = np.array([f"Station {i}" for i in range(SITES)])
    site, second = places[rng.integers(SITES, size=records)], rng.integers(VISITS * 7 * 86_400, size=records)
    long = {"site": site, "visit": second // (7 * 86_400), "species": species, "count": rng.integers(1, 9, records)}
    pd.DataFrame(long).to_csv(folder / "long.csv", index=False)
    stamps = np.datetime_as_string(np.datetime64("2024-03-01T00:00:00") + second, timezone="UTC")
    timed = {"site": site, "timestamp": stamps, "species": species, "confidence": rng.random(records).round(4)}
    pd.DataFrame(timed).to_csv(folder / "timed.csv", index=False)
    pd.DataFrame({"site": places, "start": "2024-03-01", "end": "2024-05-23"}).to_csv(
        folder / "spells.csv", index=False
    )
    with zipfile.ZipFile(folder / "huge.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * 250_000_000)
    return {
        "long.csv": {"visits": VISITS, "columns": {"visit": "visit", "detected": "count"}},
        "timed.csv": {"window": "7d", "deployments": "spells.csv", "threshold": 0.2},
        "huge.xlsx": {"visits": VISITS},
    }


def measure(path: Path, keys: dict[str, Any]) -> str:
    start = time.process_time()
    try:
        outcome = read_survey(SurveyData(path=str(path), **keys)).describe().partition("\n")[0]
    except InputError as error:
        outcome = f"Refused: {str(error).removeprefix(f'{path} ')}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return f"{path.name:10} {time.process_time() - start:5.2f} CPU s {peak:5.2f} GB  {outcome}"


if __name__ == "__main__":
    # A fresh process for each step, so that each peak of memory is that step's own.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as scratch:
        files = pool.submit(write_files, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1_000_000).result()
        for name, keys in files.items():
            print(pool.submit(measure, Path(scratch) / name, keys).result())
