"""The tree as one spreadsheet formula, in functions that Excel has had since 2007 and LibreOffice shares."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, ClassVar, TypeAlias

from fitline.errors import FitlineError
from fitline.formula.export.tree import Tree
from fitline.formula.export.writer import Rank, Writer, Written
from fitline.formula.messages import shown
from fitline.formula.names import NameIndex, enclose
from fitline.formula.operations import COMPARISONS

Cells: TypeAlias = Mapping[str, str] | Iterable[str] | None

# Excel's own limits.
_MOST_ARGUMENTS, _LONGEST_TEXT, _DEEPEST = 255, 255, 64
_CELL = re.compile(r"\$?[A-Z]{1,3}\$?[1-9][0-9]{0,6}", re.IGNORECASE | re.ASCII)
_OF_CELL = {
    "number": "{}",
    "date": "({}-DATE(1970,1,1))",  # whichever year the workbook counts from
    "year": "YEAR({})",
    "quarter": "INT((MONTH({})+2)/3)",
    "month": "MONTH({})",
    "weekday": "WEEKDAY({},2)",
    "hour": "HOUR({})",
}


def to_excel(tree: Tree, cells: Mapping[str, str]) -> str:
    """
    >>> to_excel(("+", 1.5, ("*", -2.0, ("number", "x"))), {"x": "A2"})
    '=IF(COUNT(A2)=1,1.5-2*A2,NA())'
    """
    writer = _Excel(cells)
    text = writer.write(tree)
    # An empty cell counts as 0 in arithmetic.
    if needed := list(writer.needed):
        groups = (needed[start : start + _MOST_ARGUMENTS] for start in range(0, len(needed), _MOST_ARGUMENTS))
        counts = "+".join(f"COUNT({','.join(group)})" for group in groups)
        text = f"IF({counts}={len(needed)},{text},NA())"
    writer.require_short("=" + text)
    brackets = re.findall(r"[()]", re.sub(r'"[^"]*"', "", text))
    if max(accumulate(1 if bracket == "(" else -1 for bracket in brackets), default=0) > _DEEPEST:
        raise FitlineError(
            f"In Excel this model is nested deeper than the limit of {_DEEPEST}. Use fewer knots or breaks."
        )
    return "=" + text


def cells_of(columns: Sequence[str], given: Cells = None) -> dict[str, str]:
    """The cell of each column, from a mapping or from a sheet's header. By default they are A2, B2 and so on."""
    if isinstance(given, str) or not isinstance(given, Iterable | None):
        raise FitlineError('Give the cells as in {"area": "B2"}, or the sheet\'s header as a list of names.')
    if isinstance(given, Mapping):
        cells = {str(name): cell for name, cell in given.items()}
    else:
        header = list(map(str, columns if given is None else given))
        cells = {name: _letters(place) + "2" for place, name in reversed(list(enumerate(header, 1)))}
    names = NameIndex(list(cells), "cell for the column")
    found = {name: cells[names.match(name)] for name in columns}
    for cell in found.values():
        if not (isinstance(cell, str) and _CELL.fullmatch(cell)):
            raise FitlineError(f"{shown(repr(cell))} is not a cell. Write one as B2 or $B$2.")
    return found


def _letters(place: int) -> str:
    return _letters((place - 1) // 26) + chr(ord("A") + (place - 1) % 26) if place else ""


class _Excel(Writer):
    LANGUAGE, LONGEST, SPACE, MISSING = "Excel", 8192, "", "NA()"
    TEMPLATES: ClassVar[dict[str, str]] = {
        name: name.upper() + "({})" for name in ("log10", "exp", "sqrt", "abs", "sin", "cos", "tan", "atan")
    } | {
        "log": "LN({})",
        "log2": "LOG({},2)",
        "log1p": "LN(1+({}))",
        "^": "POWER({},{})",
        "normal": "NORMSDIST({})",
    }

    def __init__(self, cells: Mapping[str, str]) -> None:
        super().__init__()
        self._cells = cells
        self.needed: dict[str, None] = {}

    def number(self, value: float) -> str:
        """Excel reads no more than 15 digits."""
        return f"{value:.15G}"

    def subtracted(self, tree: Tree) -> str:
        """The digits of a centre past the fifteenth matter, since those before them cancel."""
        if isinstance(tree, float) and abs(tree) > 1e4 and (rest := tree - float(self.number(tree))):
            return f"({self.number(tree)}{rest:+.3G})"
        return super().subtracted(tree)

    def as_number(self, condition: str) -> str:
        return f"IF({condition},1,0)"

    def other(self, name: str, operands: Sequence[Any]) -> Written:
        if name in COMPARISONS:
            return {"==": "=", "!=": "<>"}.get(name, name).join(map(self.compared, operands)), Rank.CONDITION
        if name == "not":
            return f"NOT({self.compared(operands[0])})", Rank.CONDITION
        if name in ("and", "or"):
            # Its own AND and OR give an error if any operand is one, even where the others decide.
            parts, is_or = list(map(self.compared, operands)), int(name == "or")
            function, known = name.upper(), ",".join(f"IFERROR({part},{1 - is_or})" for part in parts)
            decided = f"{function}({known})" if is_or else f"NOT({function}({known}))"
            return f"IF({decided},{is_or},IF({function}({','.join(parts)}),1,0))", Rank.OPERAND
        if name == "case":
            pairs = zip(operands[::2], operands[1::2], strict=True)
            opened = [f"IF({self.ranked(when)[0]},{self.write(then)}," for when, then in pairs]
            return "".join(opened) + self.MISSING + ")" * len(opened), Rank.OPERAND
        return self._lookup(*operands) if name == "lookup" else self._cell(name, operands[0]), Rank.OPERAND

    def _lookup(self, subject: Any, keys: Sequence[Any], values: Sequence[Tree], otherwise: Tree) -> str:
        if len(keys) > _MOST_ARGUMENTS - 2:
            raise FitlineError(
                f"An Excel formula can choose among {_MOST_ARGUMENTS - 2} levels, not {len(keys):,}. Use to_sql()."
            )
        if subject[0] == "label":  # MATCH and '=' ignore case, and MATCH takes * as a wildcard
            matches = f"EXACT({self.write(subject)},{{{','.join(map(_quoted, keys))}}})"
        else:
            matches = f"({self.compared(subject)}={{{','.join(map(self.write, keys))}}})"
        places = ",".join(str(place) for place in range(1, len(keys) + 1))
        return (
            f"CHOOSE(1+SUMPRODUCT({matches}*{{{places}}}),{','.join(map(self.write, (otherwise, *values)))})"
        )

    def _cell(self, kind: str, name: str) -> str:
        cell = self._cells[name]
        if kind in ("label", "boolean"):
            return f'IF({cell}="",NA(),{cell}{"+0" * (kind == "boolean")})'
        if self.is_compared:
            return _OF_CELL[kind].format(f"IF(ISNUMBER({cell}),{cell},NA())")
        self.needed[cell] = None
        return _OF_CELL[kind].format(cell)


def _quoted(text: str) -> str:
    if len(text) > _LONGEST_TEXT or re.search(r"[\0-\x08\x0b-\x1f]", text):
        raise FitlineError(
            f"An Excel formula cannot hold the level {shown(text)}. Give it a short, printable name."
        )
    return enclose(text, '"')
