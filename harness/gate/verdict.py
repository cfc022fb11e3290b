"""A gate's outcome, for the terminal, for CI systems and for pull requests."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from harness.report.results import Finding, findings_html
from harness.runs.store import write_text
from harness.scoring.gating import Check


@dataclass(frozen=True)
class Verdict:
    folder: Path
    checks: list[Check]
    findings: list[Finding]

    def _repr_html_(self) -> str:
        return findings_html(self.findings, self.folder)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def table(self) -> pd.DataFrame:
        """A row per check, failures first."""
        table = pd.DataFrame(map(asdict, self.checks)).drop(columns="shares_baseline")
        return table.sort_values(["passed", "p_value"], ignore_index=True)


def gate_findings(checks: list[Check], false_alarm_rate: float) -> list[Finding]:
    failed = sorted((check for check in checks if not check.passed), key=lambda check: check.p_value)
    retested = sum(check.retested for check in checks)
    scope = f"{len(checks)} checks ({retested} retested). Sound code fails at most {false_alarm_rate:.2%} of runs."
    if not failed:
        return [Finding("answer", f"The gate PASSED all {scope}")]
    lines = [
        f"{check.cell}: {check.quantity} {check.measure}: {check.detail}; p = {check.p_value:.1g}" for check in failed
    ]
    return [Finding("answer", f"The gate FAILED {len(failed)} of {scope}"), *(Finding("bad", line) for line in lines)]


def _printable(text: str) -> str:
    """XML cannot hold a control character, even as an entity."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def write_verdict(verdict: Verdict) -> None:
    suites = ElementTree.Element("testsuites")
    for cell in dict.fromkeys(check.cell for check in verdict.checks):
        own = [check for check in verdict.checks if check.cell == cell]
        failures = sum(not check.passed for check in own)
        suite = ElementTree.SubElement(suites, "testsuite", name=cell, tests=str(len(own)), failures=str(failures))
        for check in own:
            case = ElementTree.SubElement(suite, "testcase", classname=cell, name=f"{check.quantity} {check.measure}")
            if not check.passed:
                ElementTree.SubElement(case, "failure", message=f"{check.detail}; p = {check.p_value:.2g}")
    for element in suites.iter():
        element.attrib = {key: _printable(value) for key, value in element.attrib.items()}
    ElementTree.indent(suites)
    write_text(verdict.folder / "junit.xml", ElementTree.tostring(suites, "unicode", xml_declaration=True))
    first, *rest = (
        re.sub(r"([\\`*_\[\]<>|#&~$@])", r"\\\1", _printable(" ".join(finding[1:]).strip()))
        for finding in verdict.findings
    )
    write_text(
        verdict.folder / "gate.md", f"## Calibration gate\n\n{first}\n\n" + "".join(f"- {line}\n" for line in rest)
    )
