"""The command line."""

import io
import logging
import os
import signal
import sys
from typing import Any

from harness.errors import InputError, RunError

HELP = """\
Simulation-based calibration and recovery studies for PyMC models.

  python -m harness study=NAME [key=value ...]    run or resume a study
  python -m harness -m study=NAME key=a,b ...     sweep keys, into one summary
  python -m harness fit model=NAME data.path=CSV  fit real data; dry_run=true shows what was read
  python -m harness gate [study=NAME]             pass or fail, for CI; update=true writes the baseline
  python -m harness plan model=NAME target.key=design.num_pairs target.quantity=beta_prod
                    target.measure=power target.value=0.8      the smallest design that meets a target
  python -m harness report DIR [all=true]         summarise stored results again
  python -m harness replay DIR cell=0 replicate=7 rebuild one replicate
  python -m harness list                          the studies, models, engines and backends

Keys: study, mode, model, engine, backend, design.*, truth.*, priors.*, data.*, replicates, seed,
n_jobs, output, dry_run. Add --cfg to print them all with their values, and run nothing.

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
    from harness.report.findings import study_findings
    from harness.report.tables import study_text

    _conclude(results, study_findings(results), study_text(results))


def _show_fit(fit: Any) -> int:
    from harness.core.records import Reading

    if isinstance(fit, Reading):
        print(fit)
        return 0
    from harness.report.tables import readable

    scalars = fit.table if len(fit.table) <= 30 else fit.table[~fit.table["quantity"].str.endswith("]")]
    rest = f"\n({len(fit.table) - len(scalars)} more rows in posterior.csv)" if len(scalars) < len(fit.table) else ""
    _conclude(fit, fit.findings, readable(scalars).to_string(index=False) + rest)
    return 0


def _study(settings: dict[str, Any], print_config: bool) -> int:
    from harness import api
    from harness.config.study import compose_study

    study = compose_study(settings)
    if print_config:
        import yaml

        configs = [point.cell.model_dump(mode="json") | study.run.model_dump() for point in study.points]
        print(yaml.safe_dump_all(configs, sort_keys=False))
        return 0
    if study.run.dry_run:
        table = api.estimate_composed(study)
        print(
            f"{table.to_string(index=False)}\n\nAbout {table['seconds'].sum():,.0f} s, compiling and the report aside."
        )
        return 0
    results = api.run_composed(study)
    _show_results(results)
    return 0 if results.finished else 1


def _dispatch(arguments: list[str]) -> int:
    options = {word for word in arguments if word.startswith("-")}
    words = [word for word in arguments if word not in options]
    if not arguments or options & {"-h", "--help"}:
        print(HELP)
        return 0
    command = words.pop(0) if words and "=" not in words[0] else "run"
    if command not in ("run", "fit", "gate", "plan", "report", "replay", "list"):
        raise InputError(f"{command}: unknown command; for a study write study={command}, or see --help")
    if command == "gate":
        from harness.gate.withdraw import withdraw_verdict

        given = {key: value for key, _, value in (word.lstrip("+").partition("=") for word in words)}
        withdraw_verdict(given.get("study"), given.get("output"))
    if unknown := options - ({"-m", "--multirun", "--cfg"} if command == "run" else set()):
        raise InputError(f"{min(unknown)}: unknown option here; see --help")
    if command == "list":
        if words:
            raise InputError(f"{words[0]}: list takes no keys")
        return _list()
    if command in ("report", "replay") and not words:
        raise InputError(f"{command}: give the study's folder")
    folder = words.pop(0) if command in ("report", "replay") else ""

    from harness import api
    from harness.config.overrides import parse

    settings = parse(words, multirun=bool(options & {"-m", "--multirun"}))
    if command == "run":
        return _study(settings, "--cfg" in options)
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
