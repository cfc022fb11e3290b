"""Fit a user's data, or one stored replicate again, and report on it."""

import logging
import traceback
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from harness.config.overrides import flatten, show
from harness.config.study import Study, command_line, to_config
from harness.errors import InputError, RunError
from harness.loading import package_digest
from harness.report.fit import Fit, fit_findings, posterior_table, to_tree, write_fit
from harness.runs.folders import OUTPUTS, differences, require_ours
from harness.runs.jobs import Job
from harness.runs.manifest import MANIFEST, Heading, Identified, Manifest, read_json, read_manifest, write_json
from harness.runs.replicate import Replicator
from harness.runs.single import SingleFit, as_in_a_worker, fit_dataset, predictive_check
from harness.runs.store import CellStore, locked, versions, write_text, writing
from harness.runs.stored_jobs import read_job

log = logging.getLogger("harness")


def _report(single: SingleFit, folder: Path, check: pd.DataFrame, read: str, about: Heading) -> Fit:
    with warnings.catch_warnings(action="ignore"):
        table, tree = posterior_table(single), to_tree(single)
    fit = Fit(folder, table, tree, check, fit_findings(single, check, read), single.dataset)
    write_fit(fit, about, lambda: single.model.figures(single.dataset, single.draws, single.truth))
    return fit


def fit_data(study: Study, job: Job) -> Fit:
    folder = Path(study.run.output or OUTPUTS / f"fit-{study.name}-{job.id[:8]}")
    require_ours(folder, "fit.json")
    if (folder / MANIFEST).exists():
        raise InputError(f"output: {folder} holds a study; choose another folder")
    with locked(folder):
        if (folder / "fit.json").exists() and (
            changed := differences(read_json(folder / "fit.json", Identified).identity, job.identity.whole)
        ):
            raise InputError(f"output: {folder} holds another fit ({'; '.join(changed[:12])}); choose another folder")
        log.info("Fitting %s", " to ".join(filter(None, (study.name, job.cell.data.path))))
        try:
            with as_in_a_worker(job):
                replicator = Replicator(job)
                assert replicator.model.real is not None
                single = fit_dataset(replicator, replicator.model.real, 0, {})
                check = predictive_check(job, single.posterior.draws)
        except (Exception, SystemExit) as error:
            raise RunError(f"the fit failed: {type(error).__name__}: {str(error).partition('\n')[0]}") from error
        write_json(folder / "fit.json", Identified(identity=job.identity.whole, versions=versions()))
        write_text(folder / "config.yaml", yaml.safe_dump(to_config(job.cell), sort_keys=False))
        about = Heading(
            name=f"Fit of {study.name}",
            description=job.cell.data.path or "",
            command=study.command,
            versions=versions(),
        )
        return _report(single, folder, check, job.inputs.summary, about)


def _choose_cell(about: Manifest, wanted: dict[str, Any]) -> int:
    cells = [{"cell": index} | entry.labels for index, entry in enumerate(about.cells)]
    if unknown := [key for key in wanted if key not in cells[0]]:
        raise InputError(f"{unknown[0]}: unknown key; choose the cell by {' or '.join(cells[0])}")
    matches = [
        index for index, cell in enumerate(cells) if all(cell[key] == show(value) for key, value in wanted.items())
    ]
    if len(matches) != 1:
        listed = "".join(f"\n  {' '.join(f'{key}={value}' for key, value in cell.items())}" for cell in cells[:30])
        raise InputError(f"cell: {len(matches)} cells match; choose one of{listed}")
    return matches[0]


def _as_array(value: Any) -> Any:
    """A user's data may hold anything, such as lists of unequal lengths."""
    try:
        return np.asarray(value)
    except ValueError:
        return np.array(value, dtype=object)


def replay_replicate(root: Path, settings: dict[str, Any]) -> Fit:
    about, wanted = read_manifest(root), flatten(settings)
    replicate = wanted.pop("replicate", None)
    trust = wanted.pop("trust", False) is True
    index = _choose_cell(about, wanted)
    entry = about.cells[index]
    if not isinstance(replicate, int | np.integer) or not 0 <= replicate < entry.replicates:
        raise InputError(f"replicate: give a number from 0 to {entry.replicates - 1}")
    job, folder = read_job(CellStore(root, entry.id).folder, trust), root / "replays" / f"{entry.id}-{replicate}"
    if job.identity.whole.get("harness code") != package_digest():
        log.warning("The harness has changed since this study ran, so the replay may differ from the stored result")
    with locked(folder):
        try:
            log.info("Fitting replicate %d, whose data and truth go in %s", replicate, folder)
            with as_in_a_worker(job):
                replicator = Replicator(job)
                dataset, truth, _ = replicator.simulate(int(replicate))
                for name, arrays in (("data", dataset), ("truth", truth)):
                    with writing(folder / f"{name}.npz") as temporary:
                        np.savez(temporary, **{key: _as_array(value) for key, value in arrays.items()})
                single = fit_dataset(replicator, dataset, int(replicate), truth)
        except KeyboardInterrupt, RunError:
            raise
        except BaseException as error:  # a panic in the sampler is no Exception
            write_text(folder / "traceback.txt", traceback.format_exc())
            raise RunError(f"replicate {replicate} failed; see {folder}\n{traceback.format_exc()}") from error
        command = command_line({"cell": index, "replicate": replicate}, "replay", str(root))
        described = ", ".join(f"{key}={value}" for key, value in entry.labels.items())
        heading = Heading(
            name=f"{about.name}, replicate {replicate}", description=described, command=command, versions=versions()
        )
        return _report(single, folder, pd.DataFrame(), "", heading)
