"""The self-contained HTML page, and the figure files beside it."""

import base64
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import pandas as pd

from harness.report.results import Finding
from harness.report.tables import readable
from harness.runs.manifest import Heading
from harness.runs.store import write_text, writing
from harness.toolkit.style import STYLE

Figures = Iterable[tuple[str, tuple[str, Any]]]
"""(file name, (caption, figure))"""
Table = tuple[str, str, pd.DataFrame]
"""(heading, explanation, cells)"""
MOST_ROWS = 200


def _save(folder: Path, name: str, figure: Any) -> str:
    with writing(folder / f"{name}.png") as temporary:
        figure.savefig(temporary, dpi=130)
    figure.set_layout_engine("none")  # the layout is found, and finding it is most of the cost
    with writing(folder / f"{name}.pdf") as temporary:
        figure.savefig(temporary, dpi=200, metadata={"CreationDate": None})
    return base64.b64encode((folder / f"{name}.png").read_bytes()).decode()


def _draw(folder: Path, figures: Callable[[], Figures]) -> list[tuple[str, str, str]]:
    with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # such as of a glyph that the font lacks
        return [(name, caption, _save(folder, name, figure)) for name, (caption, figure) in figures()]


def write_page(
    folder: Path, about: Heading, findings: list[Finding], tables: list[Table], figures: Callable[[], Figures]
) -> None:
    images = _draw(folder, figures)
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    shown = [
        (heading, text, readable(table.head(MOST_ROWS)), len(table)) for heading, text, table in tables if len(table)
    ]
    # The first figure follows the answer, where there is one.
    split = max(
        (index + 1 for index, finding in enumerate(findings) if finding.tone == "answer"), default=len(findings)
    )
    software = ", ".join(f"{name} {version}" for name, version in about.versions.items())
    page = environment.get_template("page.html").render(
        about=about, lead=findings[:split], rest=findings[split:], tables=shown, images=images, software=software
    )
    write_text(folder / "report.html", page)
