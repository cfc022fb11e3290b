"""The command line."""

import argparse
import io
import logging
import os
import signal
import sys
from importlib import metadata
from typing import Any

from harness.errors import InputError, RunError

HELP = """\
Simulation-based calibration and recovery studies, for any simulator and any fitter.

  python -m harness study=NAME [key=value ...]    run or resume a study
  python -m harness -m study=NAME key=a,b ...     sweep keys, into one summary
  python -m harness fit model=NAME data.path=CSV  fit real data; dry_run=true shows what was read
  python -m harness fit -m ... model.occurrence=1,elevation    compare formulas by PSIS-LOO
  python -m harness gate [study=NAME]             pass or fail, for CI; update=true writes the baseline
  python -m harness plan model=NAME target.key=design.num_pairs target.quantity=beta_prod
                    target.measure=power target.value=0.8      the smallest design that meets a target
  python -m harness plan ... cost.site=100 cost.visit=20 [cost.budget=9000]    sites against visits
  python -m harness report DIR [all=true]         summarise stored results again
  python -m harness replay DIR cell=0 replicate=7 rebuild one replicate
  python -m harness list                          the studies, models, engines and backends

Keys: study, mode, model, engine, backend, design.*, truth.*, priors.*, data.*, replicates, seed,
simulate_with.*, n_jobs, output, dry_run. Add --cfg job to print them all with their values, and run
nothing. Overrides follow Hydra: ~key deletes a key, and -m takes lists, range(...) and glob(...).

Exit status: 0 done or passed; 1 a gate failed or a study could not finish; 2 bad config or input.
"""


def _list() -> int:
    from harness.config.files import GROUPS, STUDIES, group_options, read_yaml, study_files

    print("Studies:")
    for name, path in sorted(study_files().items()):
        try:
            content = read_yaml(path)
        except InputError:
            continue  # the working folder may hold any YAML
        if path.parent == STUDIES or content.keys() & {"model", "model.function", "grid", "checks"}:
            print(f"  {name:26} {content.get('description', '')}")
    for group in GROUPS:
        print(f"{group.capitalize()}s: {', '.join(group_options(group))}")
    return 0


def _conclude(outcome: Any, findings: list[Any], table: str = "") -> None:
    from harness.report.tables import findings_text

    page = outcome.folder / "report.html"
    print(*filter(None, (table, findings_text(findings), f"Report: {page}" if page.exists() else "")), sep="\n\n")


def _show_results(results: Any) -> None:
    from harness.report.tables import study_text

    _conclude(results, results.findings, study_text(results))


def _show_fit(fit: Any) -> int:
    from harness.core.records import Reading

    if isinstance(fit, Reading):
        print(fit)
        return 0
    from harness.report.tables import readable

    if "quantity" not in fit.table:  # a comparison of fits
        _conclude(fit, fit.findings, readable(fit.table).to_string(index=False))
        return 0
    scalars = fit.table if len(fit.table) <= 30 else fit.table[~fit.table["quantity"].str.endswith("]")]
    rest = f"\n({len(fit.table) - len(scalars)} more rows in posterior.csv)" if len(scalars) < len(fit.table) else ""
    _conclude(fit, fit.findings, readable(scalars).to_string(index=False) + rest)
    return 0


def _print_config(settings: dict[str, Any], package: str | None) -> int:
    import yaml

    from harness.config.study import compose_study

    study = compose_study(settings)
    configs = [point.cell.model_dump(mode="json") | study.run.model_dump() for point in study.points]
    for part in package.split(".") if package else ():
        if not all(isinstance(config, dict) and part in config for config in configs):
            raise InputError(f"--package: no section {package}")
        configs = [config[part] for config in configs]
    print(yaml.safe_dump_all(configs, sort_keys=False))
    return 0


def _study(settings: dict[str, Any]) -> int:
    from harness import api
    from harness.config.study import compose_study

    study = compose_study(settings)
    if study.run.dry_run:
        table = api.estimate_composed(study)
        print(
            f"{table.to_string(index=False)}\n\nAbout {table['seconds'].sum():,.0f} s, compiling and the report aside."
        )
        return 0
    results = api.run_composed(study)
    _show_results(results)
    return 0 if results.finished else 1


def _read_options(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Those of Hydra's flags that apply here, and the other words."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for names in (("--help", "-h"), ("--version",), ("--multirun", "-m"), ("--run", "-r"), ("--resolve",)):
        parser.add_argument(*names, action="store_true")
    parser.add_argument("--cfg", "-c", nargs="?", const="job")
    parser.add_argument("--package", "-p")
    try:
        options, words = parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise InputError(str(error)) from None
    if options.cfg and "=" in options.cfg:  # a bare --cfg, before a key
        options.cfg, words = "job", [*words, options.cfg]
    if options.cfg not in (None, "job", "all"):
        raise InputError(f"--cfg: takes job, not {options.cfg}")
    return options, words


def _dispatch(arguments: list[str]) -> int:
    if arguments[:1] == ["gate"]:
        from harness.gate.withdraw import withdraw_verdict

        given = {key: value for key, _, value in (word.lstrip("+").partition("=") for word in arguments)}
        if given.keys().isdisjoint(["-h", "--help", "--cfg"]):
            withdraw_verdict(given.get("study"), given.get("output") or given.get("hydra.run.dir"))
    options, words = _read_options(arguments)
    if not arguments or options.help:
        print(HELP)
        return 0
    if options.version:
        print(f"sbc-harness {metadata.version('sbc-harness')}, on Hydra {metadata.version('hydra-core')}")
        return 0
    for word in words:
        if word.startswith("-"):
            raise InputError(f"{word}: unknown option; see --help")
    command = words.pop(0) if words and "=" not in words[0] and words[0][0] != "~" else "run"
    if command not in ("run", "fit", "gate", "plan", "report", "replay", "list"):
        raise InputError(f"{command}: unknown command; for a study write study={command}, or see --help")
    if (options.multirun or options.cfg) and command not in ("run", "fit"):
        raise InputError(f"{command}: takes neither -m nor --cfg; see --help")
    if command == "list":
        if words:
            raise InputError(f"{words[0]}: list takes no keys")
        return _list()
    if command in ("report", "replay") and not words:
        raise InputError(f"{command}: give the study's folder")
    folder = words.pop(0) if command in ("report", "replay") else ""

    from harness import api
    from harness.config.overrides import parse

    settings = parse(words, multirun=options.multirun)
    if options.cfg:
        return _print_config(settings, options.package)
    if command == "run":
        return _study(settings)
    if command == "fit":
        return _show_fit(api.fit(settings))
    if command == "replay":
        return _show_fit(api.replay(folder, settings))
    if command == "report":
        if unknown := settings.keys() - {"all"}:
            raise InputError(f"{min(unknown)}: unknown key; report takes only all=true")
        _show_results(api.summarise(folder, bool(settings.get("all"))))
        return 0
    if command == "plan":
        answer = api.plan(None, settings)
        _conclude(answer, answer.findings)
        return 0
    verdict = api.run_gate(None, settings)
    _conclude(verdict, verdict.findings)
    return 0 if verdict.passed else 1


def main(arguments: list[str]) -> int:
    os.environ.setdefault("MPLBACKEND", "agg")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a log file may be ASCII
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # how a cluster says that time is up
    log, handler = logging.getLogger("harness"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        return _dispatch(arguments)
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except SystemExit as error:  # whose status, if 0, would tell CI that a gate had passed
        print(f"error: your code called sys.exit({error.code!r}) before the command had finished", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Finished fits are stored; the same command resumes a study.", file=sys.stderr)
        return 1
    finally:
        log.removeHandler(handler)
