"""The Python calls behind each command.

Each takes overrides as mappings with dotted keys, as `key=value` strings, or as keywords. Imports
wait until the config has been checked, so that a mistake is reported at once.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.config.overrides import Settings, flatten, parse, within
from harness.config.study import command_line, compose_study
from harness.core.schema import FITTING, SIMULATING
from harness.errors import InputError
from harness.loading import refer

if TYPE_CHECKING:
    import pandas as pd

    from harness.budget import Allocation
    from harness.comparing import Comparison
    from harness.config.study import Study
    from harness.core.records import Reading
    from harness.gate.verdict import Verdict
    from harness.planning import Answer
    from harness.report.fit import Fit
    from harness.report.results import Results

Overrides = Mapping[str, Any] | str
_NOT_FOR_FIT = (
    "truth",
    "simulate_with",
    "mode",
    "replicates",
    "n_jobs",
    "backend",
    "level",
    "engine.timeout",
    "engine.pilot_ess",
)


def _is_code(value: Any) -> bool:
    """A function, or a model of PyMC or Bambi."""
    return callable(value) or hasattr(value, "free_RVs") or hasattr(value, "formula")


def _plain(key: str, value: Any) -> Any:
    """A Python value as the config would hold it."""
    if isinstance(value, Mapping):
        return {name: _plain(f"{key}.{name}".lstrip("."), item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(f"{key}.{index}", item) for index, item in enumerate(value)]
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return refer(value, key) if _is_code(value) else value


def _merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> Settings:
    """Sections given twice keep the keys of both, but a prior that names its distribution stays whole."""
    merged = dict(first)
    for key, value in second.items():
        old = merged.get(key)
        both = isinstance(old, Mapping) and isinstance(value, Mapping) and "dist" not in value
        merged[key] = _merged(old, value) if both else value  # type: ignore[arg-type]
    return merged


def _settings(overrides: tuple[Overrides, ...], keywords: Settings) -> Settings:
    merged: Settings = parse([item for item in overrides if isinstance(item, str)], multirun=True)
    for mapping in (*(item for item in overrides if not isinstance(item, str)), keywords):
        merged = _merged(merged, {key: value for key, value in mapping.items() if key != "study" or value is not None})
    if _is_code(merged.get("model")):
        merged["model.function"] = merged.pop("model")
    for role in (*SIMULATING, *FITTING):
        if role in merged:
            merged[f"model.{role}"] = merged.pop(role)
    return _plain("", merged)


def run_composed(study: "Study") -> "Results":
    from harness.runs.folders import choose_folder
    from harness.runs.jobs import make_jobs
    from harness.runs.store import locked
    from harness.runs.study import run_study

    jobs = make_jobs(study.points)
    folder = choose_folder(study, jobs)
    with locked(folder):
        run_study(study, jobs, folder)
        return _summarise_and_write(folder, everything=False)


def estimate_composed(study: "Study") -> "pd.DataFrame":
    from harness.runs.folders import choose_folder
    from harness.runs.jobs import make_jobs
    from harness.runs.study import estimate_time

    jobs = make_jobs(study.points)
    return estimate_time(study, jobs, choose_folder(study, jobs))


def _summarise_and_write(folder: Path, everything: bool) -> "Results":
    from harness.report.study import write_report
    from harness.report.summary import read_results

    results = read_results(folder, everything)
    write_report(results)
    return results


def run(study: str | Path | None = None, /, *overrides: Overrides, **keywords: Any) -> "Results":
    """Run or resume a study. `grid={key: values}` sweeps; `model` may be a `pm.Model` or a function."""
    composed = compose_study(_settings(({"study": study}, *overrides), keywords))
    if composed.run.dry_run:
        raise InputError("dry_run: in Python, call harness.estimate")
    return run_composed(composed)


def sbc(model: Any = None, /, *overrides: Overrides, **keywords: Any) -> "Results":
    """Calibrate a model. `prior`, `simulator`, `fitter`, `quantities` and `keep` take functions."""
    return run(None, {"mode": "sbc"} | ({} if model is None else {"model": model}), *overrides, **keywords)


def estimate(study: str | Path | None = None, /, *overrides: Overrides, **keywords: Any) -> "pd.DataFrame":
    """A study's cells, with the fits left to do and their likely time. Nothing is stored."""
    return estimate_composed(compose_study(_settings(({"study": study}, *overrides), keywords)))


def fit(*overrides: Overrides, **keywords: Any) -> "Fit | Reading | Comparison":
    """Fit one model to real data, with a posterior predictive check. `dry_run=True` only reads the data.

    With a `grid` of formulas, fit each and compare them by PSIS-LOO.
    """
    settings = _settings(overrides, keywords)
    study = compose_study(settings)
    cell, own = study.points[0].cell, study.points[0].cell.has_own_data
    for key in flatten(settings):
        if any(within(key, prefix) for prefix in (*_NOT_FOR_FIT, *(() if own else ("design",)))):
            raise InputError(f"{key}: has no effect on fit")
    if not own and cell.data.path is None:
        raise InputError("data.path: fit needs a data file")
    if len(study.points) > 1:
        from harness.comparing import compare_fits

        return compare_fits(replace(study, command=command_line(settings, "fit")))
    if study.run.dry_run:
        from harness.core.records import Reading

        inputs = cell.as_observed().load_inputs()
        return Reading(inputs.summary, inputs.dataset or {})
    from harness.runs.jobs import make_jobs

    (job,) = make_jobs([replace(study.points[0], cell=cell.as_observed())], simulates=False)
    if job.inputs.dataset is None:
        raise InputError("model.function: fit needs a model that holds real data")
    from harness.fitting import fit_data

    return fit_data(replace(study, command=command_line(settings, "fit")), job)


def run_gate(study: str | Path | None = None, /, *overrides: Overrides, **keywords: Any) -> "Verdict":
    """Run a gate: by default `gate.yaml`, the user's or else ours."""
    from harness.gate.plan import plan_gate

    planned = plan_gate(_settings(({"study": study}, *overrides), keywords))
    from harness.gate.run import carry_out

    return carry_out(planned)


def plan(study: str | Path | None = None, /, *overrides: Overrides, **keywords: Any) -> "Answer | Allocation":
    """Find the smallest size that meets `target`; or, given `cost`, the best sites and visits."""
    settings = _settings(({"study": study}, *overrides), keywords)
    if any(within(key, "cost") for key in settings):
        from harness.budget import allocate

        return allocate(settings, run_composed)
    from harness.planning import find_size

    return find_size(settings)


def summarise(folder: str | Path, all: bool = False) -> "Results":
    """Summarise stored results again. `all` takes in the cells of earlier commands too."""
    from harness.runs.manifest import read_manifest
    from harness.runs.store import locked

    read_manifest(Path(folder))
    with locked(Path(folder)):
        return _summarise_and_write(Path(folder), all)


def replay(folder: str | Path, /, *overrides: Overrides, **keywords: Any) -> "Fit":
    """Rebuild one replicate, given `replicate` and either `cell` or the cell's swept keys."""
    from harness.fitting import replay_replicate

    return replay_replicate(Path(folder), _settings(overrides, keywords))
