"""The manual's commands and code, run as they stand but with fewer replicates."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from conftest import DATA, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUNNABLE = re.compile(r"```(sh|python|diff)\n(.*?)```", re.DOTALL)
EXTRAS = re.compile(r"\.stan|numpyro|growth\.py|engine=(laplace|pathfinder)")


def commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if "python -m harness" in line:
            words = shlex.split(line.partition("python -m harness")[2], comments=True)
            if words[0] not in ("fit", "report", "replay", "list"):
                count = 50 if words[0] in ("gate", "plan") else 10
                words = [word for word in words if not word.startswith("replicates=")] + [f"replicates={count}"]
            words = [re.sub(r"^replicate=\d+", "replicate=0", word) for word in words]
            yield words, int("exits 1" in line)


def cases():
    for page in PAGES:
        blocks = RUNNABLE.findall(page.read_text())
        if plain := [block for block in blocks if not EXTRAS.search(block[1])]:
            yield pytest.param(plain, id=page.name)
        if extras := [block for block in blocks if block not in plain]:
            yield pytest.param(extras, id=f"{page.name}-extras", marks=pytest.mark.extras)


@pytest.mark.parametrize("blocks", list(cases()))
def test_the_examples_run(blocks, cli, no_figures, monkeypatch):
    """A `console` block needs more than this machine, and a `py` block is a fragment."""
    for source in (*(ROOT / "docs/examples").glob("*.*"), *DATA.glob("*.csv")):
        shutil.copy(source, source.name)
    monkeypatch.syspath_prepend(Path.cwd())
    names = {}
    for language, block in blocks:
        if language == "python":
            exec(re.sub(r"replicates=\d+", "replicates=50", block), names)
        elif language == "diff":
            name, old, new = (line.lstrip("-+ ") for line in block.splitlines())
            assert old in Path(name).read_text()
            Path(name).write_text(Path(name).read_text().replace(old, new))
        else:
            for words, expected in commands(block):
                status, output = cli(*words)
                assert status == expected, f"{words}\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
