"""Latency, scaling and memory through the command line:  python benchmarks/scaling.py [PART ...]"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil


def timed(*words: str) -> tuple[float, float, float]:
    """Seconds, and the peak GB of the main process and of a worker."""
    started, main, worker = time.perf_counter(), 0, 0
    process = psutil.Popen(
        [sys.executable, "-m", "harness", *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while True:
        try:
            main = max(main, process.memory_info().rss)
            worker = max([worker, *(child.memory_info().rss for child in process.children())])
        except psutil.NoSuchProcess:
            pass
        try:
            process.wait(0.1 if time.perf_counter() - started < 10 else 0.3)
            return time.perf_counter() - started, main / 1e9, worker / 1e9
        except psutil.TimeoutExpired:
            continue


def show(what: str, *words: str) -> float:
    seconds, main, worker = timed(*words)
    print(f"| {what} | {seconds:.1f} s | {main:.2f} GB | {worker:.2f} GB |", flush=True)
    return seconds


def commands(scratch: Path) -> None:
    print("| command | time | main process | worker |\n|---|---|---|---|")
    for words in (["--help"], ["list"], ["study=syntopy_pairs", "typo=1"], ["priors.beta.sigma=-1"]):
        show(f"`{' '.join(words)}`", *words)
    timed("study=syntopy_pairs", "replicates=2", f"output={scratch / 'warm'}")
    show("`study=syntopy_pairs`", "study=syntopy_pairs", f"output={scratch / 'pairs'}")
    show("its `report`", "report", str(scratch / "pairs"))

    grid = {"design.num_pairs": "30,60,100,200", "priors.beta.sigma": "1,3", "truth.beta_prod": "0,0.1,0.3"}
    (scratch / "grid.yaml").write_text("grid:\n" + "".join(f"  {key}: [{values}]\n" for key, values in grid.items()))
    show("24 cells as a study", f"study={scratch / 'grid.yaml'}", "replicates=100", f"output={scratch / 'grid'}")
    show("24 cells as a multirun", "-m", *map("=".join, grid.items()), "replicates=100", f"output={scratch / 'sweep'}")

    large = ["model=syntopy_route", "replicates=50000", f"output={scratch / 'large'}"]
    show("50,000 route replicates", *large)
    show(f"resuming and summarising them ({len(list((scratch / 'large').rglob('*')))} files)", *large)
    for n_jobs in (1, 2):
        words = ["model=syntopy_stop", "replicates=2000", f"n_jobs={n_jobs}", f"output={scratch / str(n_jobs)}"]
        show(f"2,000 stop replicates, `n_jobs={n_jobs}`", *words)


def many_cells(scratch: Path) -> None:
    """The same number of fits in 500 cells and in one. Reports are included."""

    def cpu(*words: str) -> float:
        before = psutil.Process().cpu_times()
        timed(*words, "n_jobs=1", f"output={tempfile.mkdtemp(dir=scratch)}")
        return sum(psutil.Process().cpu_times()[2:4]) - sum(before[2:4])

    sizes, slopes = ",".join(map(str, range(88, 113))), ",".join(str(step / 50) for step in range(20))
    cpu("model=syntopy_route", "replicates=2")  # the quickest model, so that the cost of a cell shows most
    many = cpu("-m", "model=syntopy_route", f"design.num_pairs={sizes}", f"truth.beta_prod={slopes}", "replicates=10")
    one = cpu("model=syntopy_route", "replicates=5000")
    print(f"500 cells of 10 take {many:.1f} CPU seconds, and one of 5,000 takes {one:.1f}: {many / one:.2f}×")


def ten_times(scratch: Path) -> None:
    """The median time per replicate, at the usual size and at ten times it."""
    for words in (
        ["model=syntopy_route", "design.num_pairs=100,1000"],
        ["model=syntopy_stop", "design.num_pairs=100,1000"],
        ["model=occupancy_known", "design.sites=50,500"],
        ["model=occupancy_known", "truth.richness=138,1380"],
        ["model=occupancy_augmented", "design.sites=50,500"],
        ["model=occupancy_augmented", "model.M=250,2500"],
    ):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        timed("-m", *words, "replicates=40", f"output={folder}")
        cells = [pd.concat(map(pd.read_parquet, path.glob("part-*"))) for path in folder.glob("cells/*")]
        low, high = sorted(cell.drop_duplicates("replicate")["seconds"].median() for cell in cells)
        print(f"{' '.join(words)}: {1000 * low:.1f} and {1000 * high:.1f} ms, {high / low:.1f}×", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in (commands, many_cells, ten_times):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(Path(folder))
