"""What a piece of compiled Python refers to."""

import contextlib
import dis
import importlib.util
from collections.abc import Iterator
from itertools import takewhile
from types import CodeType


def _bodies(code: CodeType) -> Iterator[list[dis.Instruction]]:
    yield [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bodies(constant)


def globals_read(code: CodeType) -> Iterator[list[str]]:
    """Each global's name, and the attributes that follow it: `np.random.normal` gives three names."""
    for steps in _bodies(code):
        for index, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                attributes = takewhile(lambda later: later.opname == "LOAD_ATTR", steps[index + 1 : index + 9])
                yield [step.argval, *(attribute.argval for attribute in attributes)]


def imports_made(code: CodeType, package: str | None) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each import statement's module, by its full name, and the names taken from it."""
    for steps in _bodies(code):
        for level, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with contextlib.suppress(ImportError):  # a relative import outside a package
                    yield importlib.util.resolve_name("." * level.argval + step.argval, package), taken.argval or ()
