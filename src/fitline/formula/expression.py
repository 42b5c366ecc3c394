"""Arithmetic on columns: its canonical spelling and its value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from fitline.errors import FormulaError
from fitline.formula.messages import Mistake, shown
from fitline.formula.names import NameIndex, quote
from fitline.formula.syntax import FUNCTIONS, Call, Chain, Name, Negation, Node, Number, Power, String

Step = str | float | np.ufunc  # push a column, push a number, or apply a function to the top of the stack

_OPERATORS: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


@dataclass(frozen=True)
class Expression:
    """One number per row, worked out from the data's columns."""

    source: str  # as a formula spells it, which tells log(x) from a column named `log(x)`
    text: str = field(compare=False)
    columns: tuple[str, ...] = field(compare=False)
    column: str | None = field(compare=False)
    steps: tuple[Step, ...] = field(compare=False, repr=False)

    @staticmethod
    def of_column(name: str) -> Expression:
        return Expression(quote(name), name, (name,), name, (name,))

    def evaluate(self, lookup: Callable[[str], NDArray[np.float64]]) -> NDArray[np.float64]:
        """The values, with NaN or infinity wherever the arithmetic gives them."""
        stack: list[NDArray[np.float64]] = []
        for step in self.steps:
            if isinstance(step, np.ufunc):
                with np.errstate(all="ignore"):
                    stack[-step.nin :] = [_apply(step, stack[-step.nin :])]
            else:
                stack.append(np.asarray(lookup(step) if isinstance(step, str) else step, dtype=np.float64))
        return stack[0]


def _apply(function: np.ufunc, operands: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    values: NDArray[np.float64] = function(*operands)
    if function is np.power:  # NaN^0 and 1^NaN are 1, which would hide a missing value
        return np.where(np.isnan(operands[0]) | np.isnan(operands[1]), np.nan, values)
    return values


def expression_of(node: Node, names: NameIndex) -> Expression:
    """The arithmetic in `node`, on the data's own column names."""
    node = without_identity(node)
    if isinstance(node, Name):
        return Expression.of_column(column_of(node, names))
    compiler = _Compiler(names)
    source = compiler.write(node)
    if not isinstance(node, Call):
        source = f"I({source})"
    columns = tuple(dict.fromkeys(step for step in compiler.steps if isinstance(step, str)))
    if not columns:
        raise Mistake("This is a constant: it uses no column.", node.at)
    return Expression(source, source, columns, None, tuple(compiler.steps))


def column_of(node: Name, names: NameIndex) -> str:
    try:
        return names.match(node.name)
    except FormulaError as error:
        raise Mistake(str(error), node.at) from None


def without_identity(node: Node) -> Node:
    while isinstance(node, Call) and node.function == "I":
        node = _only_argument(node)
    return node


def misplaced_string(node: String) -> Mistake:
    return Mistake(f"Names go in backticks, not quotation marks: {shown(quote(node.text))}.", node.at)


def _only_argument(call: Call) -> Node:
    if len(call.arguments) != 1 or call.options:
        raise Mistake(f"{call.function}() takes one argument.", call.at)
    return call.arguments[0]


class _Rank(IntEnum):
    """How tightly a piece of arithmetic holds together."""

    SUM = 1
    NEGATION = 2
    PRODUCT = 3
    POWER = 4
    OPERAND = 5


class _Compiler:
    """Spells a tree canonically and lists its steps in postfix order."""

    def __init__(self, names: NameIndex) -> None:
        self._names = names
        self.steps: list[Step] = []

    def write(self, node: Node, at_least: int = _Rank.SUM) -> str:
        text, rank = self._ranked(node)
        return text if rank >= at_least else f"({text})"

    def _ranked(self, node: Node) -> tuple[str, _Rank]:
        step: Step
        match node:
            case Name():
                step = column_of(node, self._names)
                text, rank = quote(step), _Rank.OPERAND
            case Number():
                step, text, rank = node.value, repr(node.value).removesuffix(".0"), _Rank.OPERAND
            case Negation():
                step, text, rank = np.negative, "-" + self.write(node.operand, _Rank.PRODUCT), _Rank.NEGATION
            case Power():
                text = f"{self.write(node.base, _Rank.OPERAND)}^{self.write(node.exponent, _Rank.OPERAND)}"
                step, rank = np.power, _Rank.POWER
            case Chain():
                return self._chain(node)
            case Call(function="I"):
                return self._ranked(_only_argument(node))
            case Call(function=function) if function in FUNCTIONS:
                text = f"{function}({self.write(_only_argument(node))})"
                step, rank = getattr(np, function), _Rank.OPERAND
            case Call():
                raise Mistake(f"{node.function}() can only be a term, to the right of '~'.", node.at)
            case String():
                raise misplaced_string(node)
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
