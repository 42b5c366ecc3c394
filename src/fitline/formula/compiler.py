"""From a syntax tree to an expression: its canonical spelling, and its steps."""

from __future__ import annotations

import datetime as dt
import math
import re
from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np

from fitline.errors import FormulaError
from fitline.formula.expression import Expression, Step
from fitline.formula.messages import Mistake, shown
from fitline.formula.names import NUMBER, NameIndex, enclose, quote
from fitline.formula.operations import CALENDAR, Compare, Connective, DatePart, HasLevel, Not, Unlearned
from fitline.formula.shapes import SHAPES
from fitline.formula.tree import (
    Call,
    Chain,
    Comparison,
    Denial,
    Listing,
    Logic,
    Name,
    Negation,
    Node,
    Number,
    Power,
    String,
)

FUNCTIONS: dict[str, np.ufunc] = {
    name: getattr(np, name) for name in ("log", "log10", "log2", "log1p", "exp", "sqrt", "abs", "sin", "cos")
} | {"tan": np.tan, "atan": np.arctan}
CONSTANTS = {"pi": math.pi, "True": 1.0, "TRUE": 1.0, "true": 1.0, "False": 0.0, "FALSE": 0.0, "false": 0.0}

_OPERATORS: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9:.]+)?")
_SIGNED_NUMBER = re.compile(rf"[-+]?{NUMBER}")


class Scope(NameIndex):
    """What the words of a formula refer to.

    `kinds` is needed only for columns that are compared or taken as dates. `learned` has the statistics of
    transforms such as scale(x), by their spelling.
    """

    def __init__(
        self,
        names: Sequence[str],
        kinds: Mapping[str, str] | None = None,
        learned: Mapping[str, tuple[float, ...]] | None = None,
    ) -> None:
        super().__init__(names)
        self.kinds, self._learned = kinds or {}, learned or {}

    def learned(self, wanted: Unlearned) -> tuple[float, ...] | None:
        found = self._learned.get(wanted.source)
        if found is not None and len(found) != len(wanted.statistics or wanted.probabilities):
            raise FormulaError(f"What was saved of {shown(wanted.source)} does not suit it.")
        return found


def expression_of(node: Node, scope: Scope) -> Expression:
    """The arithmetic in `node`, on the data's own column names."""
    node = without_identity(node)
    if isinstance(node, Name):
        return Expression.of_column(column_of(node, scope))
    compiler = _Compiler(scope)
    source = compiler.write(node)
    source = source if isinstance(node, Call) else f"I({source})"
    expression = Expression.of_steps(source, compiler.steps, compiler.is_local)
    if not expression.columns:
        raise Mistake("This is a constant: it uses no column.", node.at)
    return expression


def constant_of(node: Node) -> tuple[str, float]:
    """The spelling and the value of a number, a quoted date, or arithmetic on them."""
    compiler = _Compiler(Scope(()))
    try:
        source = compiler.write(node)
        return source, float(Expression.of_steps(source, compiler.steps).evaluate(np.asarray))
    except (Mistake, FormulaError):
        raise Mistake("A number or a date in quotes is needed here.", node.at) from None


def column_of(node: Name, names: NameIndex) -> str:
    try:
        return names.match(node.name)
    except FormulaError as error:
        raise Mistake(str(error), node.at) from None


def is_constant(node: Name, names: NameIndex) -> bool:
    """A column of the same name comes first."""
    return node.name in CONSTANTS and not node.is_quoted and node.name not in names.names


def without_identity(node: Node) -> Node:
    while isinstance(node, Call) and node.function == "I":
        node = only_argument(node)
    return node


def misplaced_string(node: String) -> Mistake:
    return Mistake(f"Names go in backticks, not quotation marks: {shown(quote(node.text))}.", node.at)


def only_argument(call: Call) -> Node:
    if call.options and call.function == "I":
        raise Mistake("To compare, write '=='.", call.options[0][1].at)
    if len(call.arguments) != 1 or call.options:
        raise Mistake(f"{call.function}() takes one argument.", call.at)
    return call.arguments[0]


def _days(node: String) -> float:
    try:
        if _DATE.fullmatch(node.text):
            return (dt.datetime.fromisoformat(node.text) - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1)
    except ValueError:
        pass
    raise Mistake('This is not a date. Write one as "2020-01-31" or "2020-01-31 14:30".', node.at)


class _Rank(IntEnum):
    """How tightly a piece of arithmetic holds together."""

    OR = 0
    AND = 1
    NOT = 2
    COMPARISON = 3
    SUM = 4
    NEGATION = 5
    PRODUCT = 6
    POWER = 7
    OPERAND = 8


class _Compiler:
    """Spells a tree canonically and lists its steps in postfix order."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.steps: list[Step] = []
        self.is_local = False

    def write(self, node: Node, at_least: int = _Rank.OR) -> str:
        text, rank = self._ranked(without_identity(node))
        return text if rank >= at_least else f"({text})"

    def _ranked(self, node: Node) -> tuple[str, _Rank]:
        step: Step
        rank = _Rank.OPERAND
        match node:
            case Name() if is_constant(node, self._scope):
                if alike := self._scope.alike(node.name):
                    advice = f"Type {shown(quote(alike[0]))} for the column, or write the number out."
                    raise Mistake(f"This could be a constant or a column. {advice}", node.at)
                step, text = CONSTANTS[node.name], node.name
            case Name():
                step = column_of(node, self._scope)
                text = quote(step)
            case Number():
                step, text = node.value, repr(node.value).removesuffix(".0")
            case String() if _DATE.fullmatch(node.text):
                step, text, self.is_local = _days(node), enclose(node.text, '"'), True
            case Negation():
                step, text, rank = np.negative, "-" + self.write(node.operand, _Rank.PRODUCT), _Rank.NEGATION
            case Denial():
                step, text, rank = Not(), "not " + self._condition(node.operand, _Rank.NOT), _Rank.NOT
            case Power():
                text = f"{self.write(node.base, _Rank.OPERAND)}^{self.write(node.exponent, _Rank.OPERAND)}"
                step, rank = np.power, _Rank.POWER
            case Chain():
                return self._chain(node)
            case Logic():
                return self._logic(node)
            case Comparison():
                return self._comparison(node), _Rank.COMPARISON
            case Call():
                return self._call(node), rank
            case String():
                raise misplaced_string(node)
            case Listing():
                raise Mistake("A list goes only after 'in', or in cut() or ns().", node.at)
            case _:
                raise Mistake("'.' can only be a term, to the right of '~'.", node.at)
        self.steps.append(step)
        return text, rank

    def _chain(self, chain: Chain) -> tuple[str, _Rank]:
        rank = _Rank.SUM if chain.is_sum else _Rank.PRODUCT
        pieces = [self.write(chain.first, rank + 1)]
        for sign, operand in chain.rest:
            if sign.kind == ":":
                raise Mistake("In arithmetic, multiply with '*'.", sign.at)
            pieces += [sign.kind, self.write(operand, rank + 1)]
            self.steps.append(_OPERATORS[sign.kind])
        return " ".join(pieces), rank

    def _logic(self, logic: Logic) -> tuple[str, _Rank]:
        rank = _Rank.AND if logic.word == "and" else _Rank.OR
        pieces = [self._condition(logic.operands[0], rank + 1)]
        for operand in logic.operands[1:]:
            pieces.append(self._condition(operand, rank + 1))
            self.steps.append(Connective(logic.word))
        return f" {logic.word} ".join(pieces), rank

    def _condition(self, node: Node, at_least: int) -> str:
        # `x == 1 or 2` would be true in every row.
        if not isinstance(without_identity(node), Comparison | Logic | Denial | Name):
            raise Mistake('A whole comparison is needed here, as in: g == "a" or g == "b".', node.at)
        return self.write(node, at_least)

    def _comparison(self, node: Comparison) -> str:
        left, right = without_identity(node.left), without_identity(node.right)
        for own, other in ((left, right), (right, left)):
            if isinstance(other, String) and self._kind(own) == "text":
                return self._level_comparison(own, node.sign, other)
            if (
                isinstance(other, Name)
                and self._is_unknown(other)
                and not self._is_unknown(own)
                and self._kind(own) == "text"
            ):
                level = shown(enclose(other.name, '"'))
                raise Mistake(f"There is no such column. A level goes in quotes: {level}.", other.at)
        text = f"{self._side(left, right)} {node.sign} {self._side(right, left)}"
        self.steps.append(Compare(node.sign))
        return text

    def _level_comparison(self, column: Node, sign: str, level: String) -> str:
        assert isinstance(column, Name)
        name = column_of(column, self._scope)
        if sign not in ("==", "!="):
            raise Mistake(f"{shown(quote(name))} holds text, so compare it with ==, != or in.", column.at)
        self.steps += [HasLevel(name, level.text), *[Not()] * (sign == "!=")]
        return "{} {} {}".format(quote(name), sign, enclose(level.text, '"'))

    def _side(self, node: Node, other: Node) -> str:
        """One side of a comparison. The other side says what quoted text means."""
        if isinstance(node, String):
            self.steps.append(self._quoted_value(node, other))
            return enclose(node.text, '"')
        start = len(self.steps)
        text = self.write(node, _Rank.SUM)
        # Without its quotes, 2020-01-01 is a subtraction.
        is_number = all(isinstance(step, float | np.ufunc) for step in self.steps[start:]) and '"' not in text
        if is_number and self._kind(other) == "date":
            raise Mistake('Compare a date with a date in quotes, as in "2020-01-31", or use year().', node.at)
        return text

    def _quoted_value(self, node: String, other: Node) -> float:
        kind = self._kind(other)
        if kind == "date" or (kind is None and _DATE.fullmatch(node.text)):
            self.is_local = True
            return _days(node)
        if _SIGNED_NUMBER.fullmatch(node.text):
            return float(node.text)
        levels = CALENDAR.get(other.function, {}) if isinstance(other, Call) else {}
        levels = Not().levels if kind == "boolean" else levels
        for value, label in levels.items():
            if str(label).lower() == node.text.lower():
                return float(value)
        known = ", ".join(map(str, levels.values())) or "numbers"
        raise Mistake(f"This text is compared with values that are {known}.", node.at)

    def _is_unknown(self, node: Node) -> bool:
        return isinstance(node, Name) and not self._scope.alike(node.name)

    def _kind(self, node: Node) -> str | None:
        if isinstance(node, Name) and not is_constant(node, self._scope):
            return self._scope.kinds.get(column_of(node, self._scope))
        return None

    def _call(self, call: Call) -> str:
        function, start = call.function, len(self.steps)
        if function in SHAPES:
            raise Mistake(
                f"{function}() is a curve with parameters of its own. Use fit_curve (--curve).", call.at
            )
        if function not in (*FUNCTIONS, *CALENDAR, "center", "scale"):
            raise Mistake(f"{function}() can only be a term, to the right of '~'.", call.at)
        argument = without_identity(only_argument(call))
        inner = self.write(argument)
        source = f"{function}({inner})"
        if function in FUNCTIONS:
            self.steps.append(FUNCTIONS[function])
        elif function in CALENDAR:
            self._require_date(function, argument)
            self.steps.append(DatePart(function))
            self.is_local = True
        else:
            self._standardise(source, Expression.of_steps(inner, self.steps[start:]), call)
        return source

    def _require_date(self, function: str, argument: Node) -> None:
        if self._kind(argument) != "date":
            advice = (
                "If it holds years, use it as it is."
                if function == "year"
                else "For categories, write C(...)."
            )
            raise Mistake(f"{function}() needs a column of dates, and this is not one. {advice}", argument.at)

    def _standardise(self, source: str, argument: Expression, call: Call) -> None:
        if not argument.columns:
            raise Mistake("This is a constant: it uses no column.", call.at)
        wanted = Unlearned(source, argument, ("mean", "sd") if call.function == "scale" else ("mean",))
        match self._scope.learned(wanted):
            case [mean]:
                self.steps += [mean, np.subtract]
            case [mean, sd] if sd > 0:
                self.steps += [mean, np.subtract, sd, np.divide]
            case None:
                self.steps.append(wanted)
            case _:
                raise Mistake(f"{shown(argument.source)} does not vary, so it cannot be scaled.", call.at)
