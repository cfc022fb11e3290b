"""Formulas as named terms. formulaic parses them and codes their factors, but no part of one is ever run as code."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

MAX_TERMS = 40
MAX_LENGTH = 1000
_NAME = r"([^\W\d][\w.]*|`[^`]+`)"
_ALLOWED = "a formula takes names, squares such as I(x**2), factors such as C(x), and interactions with : or *"

Levels = Mapping[str, Sequence[str]]
"""Each factor's levels, the reference first."""


class Part(NamedTuple):
    """A power of a covariate, or the indicator of one level of a factor."""

    variable: str
    power: int = 1
    is_factor: bool = False
    level: str = ""


Term = tuple[Part, ...]
"""The product of its parts."""


def _part(text: str, is_name: bool) -> Part:
    if is_name:
        return Part(text)
    if match := re.fullmatch(rf"I\( ?{_NAME} ?(?:\*\*|\^) ?([2-4])\)", text):
        return Part(match[1].strip("`"), int(match[2]))
    if match := re.fullmatch(rf"(?:C|factor)\( ?{_NAME} ?\)", text):
        return Part(match[1].strip("`"), is_factor=True)
    raise ValueError(f"cannot use {text[:60]}: {_ALLOWED}. Make any other transformation in the file")


@cache
def parse(formula: str | None) -> tuple[Term, ...]:
    """The terms besides the intercept, with each factor still whole."""
    text = (formula or "1").strip().removeprefix("~").strip()
    if text == "1":
        return ()
    from formulaic import Formula  # it imports pandas, which is slow
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    try:
        operators = "".join(token.token for token in tokenize(text[:MAX_LENGTH]) if token.kind.value == "operator")
        if set(operators) - set("+-*:") or re.search(r"\*\*|\^", re.sub(r"I\([^()]*\)|`[^`]*`", "", text)):
            raise ValueError(f"{_ALLOWED}, with nothing before a ~")
        # Products multiply the number of terms, so they are bounded before they are expanded.
        if len(text) > MAX_LENGTH or operators.count("*") > 8 or len(re.findall(r"\) *[:*] *\(", text)) > 2:
            raise ValueError(f"is over the limit of {MAX_TERMS} terms and {MAX_LENGTH} characters")
        parsed = [term.factors for term in Formula(text)]
    except (FormulaicError, SyntaxError, RecursionError) as error:
        raise ValueError(f"cannot be read: {str(error).partition('\n')[0]}") from None
    if not parsed or [factor.expr for factor in parsed[0]] != ["1"]:
        raise ValueError("needs its intercept")
    return tuple(tuple(_part(f.expr, f.eval_method.value == "lookup") for f in term) for term in parsed[1:])


def variables(*formulas: str | None) -> list[str]:
    return list(dict.fromkeys(part.variable for formula in formulas for term in parse(formula) for part in term))


def declared_factors(*formulas: str | None) -> set[str]:
    return {part.variable for formula in formulas for term in parse(formula) for part in term if part.is_factor}


def _name(term: Term) -> str:
    words = [word for p in term for word in (p.variable, str(p.power) if p.power > 1 else "", p.level) if word]
    return re.sub(r"\W+", "_", "_".join(words)).strip("_")


def _coded(whole: tuple[Term, ...], levels: Levels) -> list[Term]:
    """With a term for each level that the simpler terms leave free. formulaic sees only names of our own."""
    import pandas as pd
    from formulaic import model_matrix

    parts = list(dict.fromkeys(part for term in whole for part in term))
    frame = {
        f"x{index}": pd.Categorical([0], range(len(levels[part.variable]))) if part.is_factor else [1.0]
        for index, part in enumerate(parts)
    }
    formula = " + ".join(":".join(f"x{parts.index(part)}" for part in term) for term in whole)

    def part_of(index: str, level: str) -> Part:
        part = parts[int(index)]
        return part._replace(level=levels[part.variable][int(level)]) if level else part

    columns = model_matrix(formula, pd.DataFrame(frame), context={}).columns[1:]
    return [tuple(part_of(*found) for found in re.findall(r"x(\d+)(?:\[(?:T\.)?(\d+)])?", name)) for name in columns]


def expand(formula: str | None, levels: Levels) -> dict[str, Term]:
    """Each column of the design matrix but the intercept, by its name."""
    for part in (part for term in parse(formula) for part in term):
        if part.variable in levels and part.power > 1:
            raise ValueError(f"{part.variable} is a factor, so it has no square")
        if part.is_factor and part.variable not in levels:
            raise ValueError(f"{part.variable} has no levels; set design.covariates.{part.variable}.levels")
    whole = tuple(tuple(part._replace(is_factor=part.variable in levels) for part in term) for term in parse(formula))
    least = sum(math.prod(len(levels[part.variable]) - 1 for part in term if part.is_factor) for term in whole)
    if least > MAX_TERMS:
        raise ValueError(f"has {least} terms, counting each level of a factor; the limit is {MAX_TERMS}")
    named: dict[str, Term] = {}
    has_factors = any(part.is_factor for term in whole for part in term)
    for term in _coded(whole, levels) if has_factors else whole:
        if named.setdefault(_name(term), term) != term:
            raise ValueError(f"two of its terms would both be named {_name(term)}; rename a column or a level")
    return named
