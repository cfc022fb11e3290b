"""The Python calls behind each command.

Each takes overrides as mappings with dotted keys, as `key=value` strings, or as keywords. Imports
wait until the config has been checked, so that a mistake is reported at once.
"""

import os
from collections.abc import Callable, Mapping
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
Section = Mapping[str, Any] | None
Function = Callable[..., Any] | str | None
Location = str | Path | None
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


def _settings(overrides: tuple[Overrides, ...], keywords: Settings, **named: Any) -> Settings:
    """A named parameter that is None was not given."""
    keywords = {key: value for key, value in named.items() if value is not None} | keywords
    merged: Settings = parse([item for item in overrides if isinstance(item, str)], multirun=True)
    for mapping in (*(item for item in overrides if item and not isinstance(item, str)), keywords):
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


def run(
    study: Location = None,
    /,
    *overrides: Overrides,
    model: Any = None,
    mode: str | None = None,
    design: Section = None,
    truth: Section = None,
    grid: Section = None,
    replicates: int | None = None,
    output: Location = None,
    **keywords: Any,
) -> "Results":
    """Run a study, or resume it, and write its report.

    Args:
        study: The name or path of a study file. Without one, the other arguments are the whole study.
        overrides: Any config keys, as `"key=value"` strings or as mappings with dotted keys.
        model: A shipped model's name; or a PyMC, NumPyro or Bambi model, or a function that builds one.
        mode: `recovery` fixes the truth, `sbc` draws it from the prior, and `posterior_sbc` from a real posterior.
        design: The survey's size and shape, such as `{"num_pairs": 100}`.
        truth: The true values of parameters, by name.
        grid: The keys to sweep, each with a list of values. Every combination is one cell.
        replicates: How many datasets to simulate and fit in each cell.
        output: The study's folder. By default it is under `outputs/`.
        keywords: Any other key, such as `seed`, `priors` or `n_jobs`; or the functions that `sbc` takes.

    Returns:
        The findings and tables. Each measure has a Monte Carlo error, after Morris, White & Crowther (2019).

    Raises:
        InputError: The config, a file or the model cannot be used.
        RunError: The study cannot go on.

    Example:
        >>> results = harness.run(model="syntopy_route", grid={"design.num_pairs": [30, 100]}, replicates=200)
        >>> results.summary[["design.num_pairs", "quantity", "rmse", "coverage_89"]]
    """
    named = {"model": model, "mode": mode, "design": design, "truth": truth, "grid": grid, "replicates": replicates}
    composed = compose_study(_settings(({"study": study}, *overrides), keywords, **named, output=output))
    if composed.run.dry_run:
        raise InputError("dry_run: in Python, call harness.estimate")
    return run_composed(composed)


def sbc(
    model: Any = None,
    /,
    *overrides: Overrides,
    prior: Function = None,
    simulator: Function = None,
    fitter: Function = None,
    quantities: Function = None,
    keep: Function = None,
    replicates: int | None = None,
    **keywords: Any,
) -> "Results":
    """Test whether a model and its sampler are calibrated, by simulation-based calibration (Modrák et al. 2023).

    Args:
        model: As for `run`. It may be left out if `prior`, `simulator` and `fitter` are all given.
        overrides: Any config keys, as for `run`.
        prior: `f(rng)`, which returns a dict with one draw of each parameter.
        simulator: `f(parameters, rng)`, which returns a dict of data; or the path of a Stan program.
        fitter: `f(data, rng)`, which returns a dict of draws or estimates; or the path of a Stan program.
        quantities: `f(parameters, data)`, which returns a dict of further quantities to rank.
        keep: `f(data)`. If it is false, the dataset is drawn again, truth and all.
        replicates: How many datasets to simulate and fit. 1,000 catch a subtle fault.
        keywords: Any other argument of `run`.

    Returns:
        Results whose `verdict` is `passed`, `failed` or `inconclusive`.

    Example:
        >>> harness.sbc("syntopy_route", replicates=200).verdict
    """
    parts = {"prior": prior, "simulator": simulator, "fitter": fitter, "quantities": quantities, "keep": keep}
    given = {role: part for role, part in parts.items() if part is not None}
    first = {"mode": "sbc"} | ({} if model is None else {"model": model})
    return run(None, first, *overrides, given, replicates=replicates, **keywords)


def estimate(study: Location = None, /, *overrides: Overrides, **keywords: Any) -> "pd.DataFrame":
    """Say how long a study would take, from three trial fits of each cell. Nothing is stored.

    Args:
        study: The name or path of a study file.
        overrides: Any config keys, as for `run`.
        keywords: Any other argument of `run`.

    Returns:
        A row for each cell, with the number of fits `to_do` and their likely `seconds`.

    Example:
        >>> harness.estimate(model="syntopy_route", replicates=5000)["seconds"].sum()
    """
    return estimate_composed(compose_study(_settings(({"study": study}, *overrides), keywords)))


def fit(
    *overrides: Overrides,
    model: Any = None,
    data: Section = None,
    grid: Section = None,
    dry_run: bool | None = None,
    output: Location = None,
    **keywords: Any,
) -> "Fit | Reading | Comparison":
    """Fit a model to real data, and check it against datasets simulated from its posterior.

    Args:
        overrides: Any config keys, as for `run`.
        model: As for `run`. A model of your own holds its data itself.
        data: For a shipped model, the file's `path` and any keys that say how to read it.
        grid: Formulas to compare, such as `{"model.occurrence": ["1", "forest"]}`.
        dry_run: If true, only read the data.
        output: The folder for the draws and the report.
        keywords: Any other key, such as `priors` or `engine`.

    Returns:
        A `Fit`, with its `table` and `draws`. With `dry_run`, a `Reading` of the file. With a `grid`, a
        `Comparison` of the fits by PSIS-LOO.

    Example:
        >>> harness.fit(model="syntopy_route", data={"path": "routes.csv"}).table
    """
    settings = _settings(overrides, keywords, model=model, data=data, grid=grid, dry_run=dry_run, output=output)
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


def run_gate(
    study: Location = None,
    /,
    *overrides: Overrides,
    baseline: Location = None,
    update: bool | None = None,
    only: str | None = None,
    **keywords: Any,
) -> "Verdict":
    """Run a gate's checks on fresh simulations. Sound code fails it at most once in 1,000 runs.

    Args:
        study: A gate file, or an ordinary study to gate. By default it is `gate.yaml`: yours, or else the shipped one.
        overrides: Any config keys, as for `run`. They apply to every check.
        baseline: The file that recovery cells are compared with.
        update: If true, write the baseline and check nothing.
        only: The name of one check to run.
        keywords: Any other key, such as `false_alarm_rate` or `replicates`.

    Returns:
        Whether the gate `passed`, and a `table` of its checks.

    Example:
        >>> harness.run_gate(only="route_small").passed
    """
    from harness.gate.plan import plan_gate

    named = {"baseline": baseline, "update": update, "only": only}
    planned = plan_gate(_settings(({"study": study}, *overrides), keywords, **named))
    from harness.gate.run import carry_out

    return carry_out(planned)


def plan(
    study: Location = None,
    /,
    *overrides: Overrides,
    target: Section = None,
    cost: Section = None,
    replicates: int | None = None,
    **keywords: Any,
) -> "Answer | Allocation":
    """Find the smallest survey that meets a target, or the best split of effort between sites and visits.

    Args:
        study: A study file with one recovery cell, if the other arguments do not say it all.
        overrides: Any config keys, as for `run`. With `data.path`, the truths and the design come from a pilot.
        target: The `quantity`, its `measure` (`power`, `power_95`, `width_89` or `rmse`), the `value` to reach,
            and the `key` of the size to search over.
        cost: The cost of a `site` and of a `visit`, and perhaps a `budget`. With it, the target needs no `key`.
        replicates: How many datasets to fit at each size near the answer.
        keywords: Any other argument of `run`.

    Returns:
        An `Answer`, whose `size` lies between `low` and `high` with 95% confidence. With `cost`, an `Allocation`
        of `sites` and `visits`.

    Raises:
        RunError: No size up to `target.max` meets the target.

    Example:
        >>> target = {"key": "design.num_pairs", "quantity": "beta_prod", "measure": "power", "value": 0.8}
        >>> harness.plan(model="syntopy_route", truth={"beta_prod": 0.15}, target=target, replicates=200).size
    """
    settings = _settings(({"study": study}, *overrides), keywords, target=target, cost=cost, replicates=replicates)
    if any(within(key, "cost") for key in settings):
        from harness.budget import allocate

        return allocate(settings, run_composed)
    from harness.planning import find_size

    return find_size(settings)


def summarise(folder: str | Path, all: bool = False) -> "Results":
    """Write a study's tables and report again, from its stored results. Nothing is fitted.

    Args:
        folder: The study's folder.
        all: If true, take in every cell that the folder holds, and not only those of the latest command.

    Example:
        >>> harness.summarise(results.folder).findings
    """
    from harness.runs.manifest import read_manifest
    from harness.runs.store import locked

    read_manifest(Path(folder))
    with locked(Path(folder)):
        return _summarise_and_write(Path(folder), all)


def replay(
    folder: str | Path,
    /,
    *overrides: Overrides,
    replicate: int | None = None,
    cell: int | None = None,
    trust: bool | None = None,
    **keywords: Any,
) -> "Fit":
    """Simulate and fit one replicate of a study again, and keep its data, draws and figures.

    Args:
        folder: The study's folder.
        overrides: The swept keys that pick a cell, in place of `cell`.
        replicate: The replicate's number, from 0.
        cell: The cell's number in `summary.csv`. A study of one cell needs none.
        trust: If true, run code that the folder holds although someone else stored it.
        keywords: Swept keys, as for `overrides`.

    Example:
        >>> harness.replay(results.folder, cell=0, replicate=7).table
    """
    from harness.fitting import replay_replicate

    return replay_replicate(Path(folder), _settings(overrides, keywords, replicate=replicate, cell=cell, trust=trust))
