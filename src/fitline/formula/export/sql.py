"""The tree as one SQL expression, in the words that DuckDB and SQLite share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from fitline.errors import FitlineError
from fitline.formula.export.tree import Tree
from fitline.formula.export.writer import Rank, Writer, Written
from fitline.formula.messages import shown
from fitline.formula.names import enclose
from fitline.formula.operations import COMPARISONS


def to_sql(tree: Tree) -> str:
    """
    >>> to_sql(("+", 1.5, ("*", -2.0, ("number", "x"))))
    '1.5e0 - 2e0 * CAST("x" AS DOUBLE)'
    """
    return _Sql().write(tree, Rank.SUM)


def select_list(trees: dict[str, Tree]) -> str:
    return ",\n".join(" AS ".join([to_sql(tree), _quoted(name, '"')]) for name, tree in trees.items())


def _normal() -> str:
    """Neither engine has erfc, so this is the midpoint rule on its integral (Hunter and Regan 1972), to 1e-15."""
    nodes, z = [(k + 0.5) / 2 for k in range(12)], "probit_z"
    terms = " + ".join(f"{math.exp(-t * t) / (2 * math.pi):.17e} / ({t * t:e} + {z} * {z})" for t in nodes)
    pole = f"CASE WHEN {z} < 6 THEN 1 / (1 + EXP({4 * math.pi!r}e0 * {z})) ELSE 0 END"
    return f"(SELECT {z} * EXP(-{z} * {z}) * ({terms}) + {pole} FROM (SELECT -({{}}) / SQRT(2e0) AS {z}) AS probit)"


class _Sql(Writer):
    LANGUAGE, LONGEST, SPACE, MISSING = "SQL", 10_000_000, " ", "NULL"
    TEMPLATES: ClassVar[dict[str, str]] = {
        name: name.upper() + "({})"
        for name in ("log10", "log2", "exp", "sqrt", "abs", "sin", "cos", "tan", "atan")
    } | {"log": "LN({})", "log1p": "LN(1 + ({}))", "^": "POWER({}, {})", "normal": _normal()}

    def __init__(self) -> None:
        super().__init__()
        self._names: dict[str, str] = {}

    def number(self, value: float) -> str:
        """Without an exponent it would be a decimal or an integer, whose arithmetic differs."""
        text = repr(float(value)).removesuffix(".0")
        return text if "e" in text else text + "e0"

    def as_number(self, condition: str) -> str:
        return f"CASE ({condition}) WHEN TRUE THEN 1e0 WHEN FALSE THEN 0e0 END"

    def other(self, name: str, operands: Sequence[Any]) -> Written:
        if name in COMPARISONS:
            sign = {"==": "=", "!=": "<>"}.get(name, name)
            return f" {sign} ".join(map(self.compared, operands)), Rank.CONDITION
        if name in ("and", "or"):
            return f" {name.upper()} ".join(f"({self._condition(part)})" for part in operands), Rank.CONDITION
        if name == "not":
            return f"NOT ({self._condition(operands[0])})", Rank.CONDITION
        if name == "case":
            pairs = zip(map(self._condition, operands[::2]), map(self.write, operands[1::2]), strict=True)
            return "CASE" + "".join(
                f" WHEN {when} THEN {then}" for when, then in pairs
            ) + " END", Rank.OPERAND
        text = self._lookup(*operands) if name == "lookup" else self._cell(name, self._column(operands[0]))
        return text, Rank.OPERAND

    def _condition(self, tree: Tree) -> str:
        before, self.is_compared = self.is_compared, True
        text, rank = self.ranked(tree)
        self.is_compared = before
        return text if rank == Rank.CONDITION else f"{text} <> 0"

    def _lookup(self, subject: Any, keys: Sequence[Any], values: Sequence[Tree], otherwise: Tree) -> str:
        text = self.write(subject)
        literals = (_quoted(key, "'") if isinstance(key, str) else self.write(key) for key in keys)
        branches = "".join(
            f" WHEN {key} THEN {self.write(value)}" for key, value in zip(literals, values, strict=True)
        )
        if otherwise is None:
            return f"CASE {text}{branches} END"
        return f"CASE WHEN {text} IS NOT NULL THEN CASE {text}{branches} ELSE {self.write(otherwise)} END END"

    def _column(self, name: str) -> str:
        if (first := self._names.setdefault(name.lower(), name)) != name:
            raise FitlineError(
                f"SQL cannot tell the columns {shown(first)} and {shown(name)} apart. Rename one."
            )
        return _quoted(name, '"')

    def _cell(self, kind: str, column: str) -> str:
        number, text = f"CAST({column} AS DOUBLE)", f"CAST({column} AS TEXT)"
        match kind:
            case "label":
                return text
            case "number":  # to DuckDB, NaN is greater than every number
                return f"CASE WHEN ABS({number}) < 1e308 THEN {number} END" if self.is_compared else number
            case "boolean":
                true, false = "IN ('true', '1', '1.0') THEN 1e0", "IN ('false', '0', '0.0') THEN 0e0"
                return f"CASE WHEN LOWER({text}) {true} WHEN LOWER({text}) {false} END"
        return f"CASE WHEN {text} LIKE '____-__-__%' THEN {_of_date(kind, text)} END"


def _of_date(part: str, text: str) -> str:
    """The engines share no date functions, but both write a date as 2020-01-31 14:30:00."""

    def digits(start: int, length: int = 2) -> str:
        padded = text if start < 12 else f"{text} || ' 00:00'"
        return f"CAST(SUBSTR({padded}, {start}, {length}) AS DOUBLE)"

    year, month, hour = digits(1, 4), digits(6), digits(12)
    # Years that start in March have their leap day last (Meeus, Astronomical Algorithms, chapter 7).
    march_year = f"FLOOR({year} + ({month} - 2.5e0) / 12)"
    days = (
        f"FLOOR(365.25e0 * {march_year}) + FLOOR(-0.75e0 * FLOOR({march_year} / 100))"
        f" + FLOOR(30.6e0 * (CAST({month} + 9 AS INTEGER) % 12) + 0.5e0) + {digits(9)} - 719469"
    )
    tail = f"SUBSTR({text}, 18)"
    seconds = f"CAST('0' || REPLACE({tail}, LTRIM({tail}, '0123456789.'), '') AS DOUBLE)"
    return {
        "year": year,
        "quarter": f"FLOOR(({month} + 2) / 3)",
        "month": month,
        "hour": hour,
        "weekday": f"CAST({days} + 7000003 AS INTEGER) % 7 + 1e0",
        "date": f"(({days}) * 86400 + {hour} * 3600 + {digits(15)} * 60 + {seconds}) / 86400",
    }[part]


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise FitlineError(f"SQL cannot hold the null character in {shown(text)}. Rename it.")
    return enclose(text, mark)
