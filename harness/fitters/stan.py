"""Stan programs as fitters and as simulators, through cmdstanpy."""

import logging
import re
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock

from harness.core import clock
from harness.core.records import Arrays, Posterior, Values, short_hash
from harness.core.schema import Cell
from harness.errors import InputError, failure
from harness.fitters.chains import Chains, Run, sample_chains
from harness.fitters.settings import ChainSettings
from harness.loading import names_stan

_MAX_TREEDEPTH = 10
_MOST_SATURATED = 0.01
_LEAST_BFMI = 0.3


@dataclass(frozen=True)
class Program:
    source: str
    """With its includes in place, so that it can be sent whole."""
    cmdstan: str
    inputs: tuple[str, ...]
    parameters: tuple[str, ...]
    generated: tuple[str, ...]
    whole_numbers: tuple[str, ...]


def _source(path: Path, folder: Path) -> str:
    def included(match: re.Match[str]) -> str:
        return _source(folder / match[1], folder)

    return re.sub(r"(?m)^\s*#include\s+[\"<]?([^\s\">]+).*$", included, path.read_text(encoding="utf-8"))


def _stored(source: str, cmdstan: str) -> Path:
    folder = platformdirs.user_cache_path("sbc-harness") / "stan" / short_hash([source, cmdstan])
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "model.stan").exists():
            (folder / "model.stan").write_text(source, encoding="utf-8")
    return folder / "model.stan"


@cache
def _describe(source: str, cmdstan: str) -> dict[str, Any]:
    from cmdstanpy.compilation import src_info

    return src_info(str(_stored(source, cmdstan)), {})


def read_program(path: str, key: str) -> Program:
    try:
        import cmdstanpy

        cmdstan, source = cmdstanpy.cmdstan_path(), _source(Path(path), Path(path).parent)
    except (ImportError, OSError, UnicodeError, RecursionError) as error:
        raise failure(f"{key}: cannot read {path}:", error) from error
    except ValueError as error:
        advice = "run: python -m cmdstanpy.install_cmdstan, or install conda-forge's cmdstan and set CMDSTAN"
        raise InputError(f"{key}: needs CmdStan, which was not found; {advice}") from error
    cmdstan = str(cmdstanpy.cmdstan_version())
    try:
        about = _describe(source, cmdstan)
    except ValueError as error:
        raise InputError(
            f"{key}: {path} is not valid Stan: {str(error).partition('error:')[2].strip() or error}"
        ) from error
    generated = about["generated quantities"]
    whole = tuple(name for name, variable in generated.items() if variable["type"] == "int")
    return Program(source, cmdstan, tuple(about["inputs"]), tuple(about["parameters"]), tuple(generated), whole)


@cache
def _compiled(program: Program) -> Any:
    import cmdstanpy

    logging.getLogger("cmdstanpy").disabled = True
    file = _stored(program.source, program.cmdstan)
    with clock.paused(), FileLock(file.with_name("lock")):
        return cmdstanpy.CmdStanModel(stan_file=file)


def _sample(program: Program, given: Mapping[str, Any], **options: Any) -> tuple[Arrays, Arrays]:
    """The program's variables and the sampler's, each shaped (chain, draw, ...)."""
    if missing := [name for name in program.inputs if name not in given]:
        raise ValueError(f"the Stan program needs the data {', '.join(missing)}; simulate it, or set it in design")
    with tempfile.TemporaryDirectory() as folder:
        data = {name: given[name] for name in program.inputs}
        result = _compiled(program).sample(data, parallel_chains=1, show_progress=False, output_dir=folder, **options)
        table = result.draws().swapaxes(0, 1)
        about = result.metadata
    variables = {name: column.extract_reshape(table) for name, column in about.stan_vars.items()}
    return variables, {name: column.extract_reshape(table) for name, column in about.method_vars.items()}


def _run(program: Program, data: Mapping[str, Any], run: Run) -> Chains:
    draws, sampler = _sample(
        program,
        data,
        chains=run.chains,
        iter_warmup=run.tune,
        iter_sampling=run.draws,
        adapt_delta=run.target_accept,
        max_treedepth=_MAX_TREEDEPTH,
        seed=run.seed,
    )
    energy = sampler["energy__"]
    checks = {
        "treedepth": np.mean(sampler["treedepth__"] >= _MAX_TREEDEPTH) > _MOST_SATURATED,
        "energy": (np.mean(np.diff(energy) ** 2, axis=1) < _LEAST_BFMI * energy.var(axis=1)).any(),
    }
    return Chains(draws, int(sampler["divergent__"].sum()), tuple(flag for flag, raised in checks.items() if raised))


def fit(
    program: Program, settings: ChainSettings, arguments: Mapping[str, Any], dataset: Arrays, rng: np.random.Generator
) -> Posterior:
    run = partial(_run, program, {**arguments, **dataset})
    return sample_chains(run, program.parameters, settings, rng, "stan")


def simulate(
    program: Program, observed: Collection[str], design: Mapping[str, Any], parameters: Values, rng: np.random.Generator
) -> tuple[Arrays, Values]:
    """One draw of the generated quantities. Those that are not `observed` are truths, which no fit sees."""
    options = {"fixed_param": True, "chains": 1, "iter_sampling": 1, "iter_warmup": 0, "adapt_engaged": False}
    drawn, _ = _sample(program, {**design, **parameters}, seed=int(rng.integers(1, 2**31)), sig_figs=17, **options)
    values = {
        name: value[0, 0].astype(int if name in program.whole_numbers else float) for name, value in drawn.items()
    }
    dataset = {name: values.pop(name) for name in observed if name in values}
    return dataset, {**values}


def read_programs(cell: Cell) -> dict[str, Program]:
    """The cell's Stan programs, by role."""
    references = {role: name for role, name in cell.model.references().items() if names_stan(name)}
    for role in references.keys() - {"simulator", "fitter"}:
        raise InputError(f"model.{role}: a Stan program can be model.fitter or model.simulator")
    programs = {role: read_program(name, f"model.{role}") for role, name in references.items()}
    if (fitter := programs.get("fitter")) and not (fitter.parameters and isinstance(cell.engine, ChainSettings)):
        raise InputError("model.fitter: a Stan program needs a parameters block, and engine=nuts")
    if simulator := programs.get("simulator"):
        if simulator.parameters:
            raise InputError("model.simulator: should draw everything in generated quantities, and have no parameters")
        for name in [] if cell.calibrates else cell.truth.keys() - set(simulator.inputs):
            raise InputError(f"truth.{name}: to be fixed, it must be in the data block of {references['simulator']}")
        if cell.model.fitter and not (fitter or cell.model.observed):
            raise InputError("model.observed: list the generated quantities that are data, so that no fit sees a truth")
        for name in set(cell.model.observed or ()) - set(simulator.generated):
            raise InputError(f"model.observed: {references['simulator']} generates no {name}")
    elif cell.model.observed:
        raise InputError("model.observed: has no effect, because model.simulator is no Stan program")
    for role, program in programs.items():
        try:
            _compiled(program)  # now, or else every replicate would try again
        except ValueError as error:
            cause = [line for line in str(error).splitlines() if re.search("error|undefined|not found", line)]
            raise InputError(f"model.{role}: CmdStan cannot compile it: {''.join(cause[:1])[:300]}") from error
    return programs
