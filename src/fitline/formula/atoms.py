"""The things that ':' multiplies: a column, C(g), poly(x, 3), ns(x, 3), a power or a piece of arithmetic."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from fitline.formula.compiler import Scope, expression_of, is_constant, only_argument, without_identity
from fitline.formula.expression import Expression
from fitline.formula.knots import binned, spline_columns
from fitline.formula.limits import MAX_DEGREE, check_interaction
from fitline.formula.messages import Mistake
from fitline.formula.tree import (
    Call,
    Chain,
    Comparison,
    Denial,
    Logic,
    Name,
    Negation,
    Node,
    Number,
    Power,
    String,
)


@dataclass(frozen=True)
class Column:
    """A bare name. The kind of its data decides whether it is a number or a category."""

    expression: Expression


@dataclass(frozen=True)
class Category:
    expression: Expression
    base: str | None = None


@dataclass(frozen=True)
class Monomial:
    """A product of whole powers. It is kept apart so that powers can be formed after an exact shift."""

    powers: tuple[tuple[Expression, int], ...]


@dataclass(frozen=True)
class Polynomial:
    expression: Expression
    degree: int


@dataclass(frozen=True)
class Spline:
    source: str
    columns: tuple[Expression, ...]


@dataclass(frozen=True)
class Offset:
    expression: Expression


Atom = Column | Category | Monomial | Polynomial | Spline | Offset


def atom_of(node: Node, scope: Scope) -> Atom:
    if isinstance(without_identity(node), Comparison | Logic | Denial):
        return Category(expression_of(node, scope))
    match node:
        case Name():
            return Column(expression_of(node, scope))
        case Call(function="C"):
            return _category(node, scope)
        case Call(function="poly"):
            return _polynomial(node, scope)
        case Call(function="ns"):
            return Spline(*spline_columns(node, scope))
        case Call(function="offset"):
            return Offset(expression_of(only_argument(node), scope))
        case Call(function="cut" | "quarter" | "month" | "weekday" | "hour"):
            return Category(_categories(node, scope))
        case Power(base=Call(function="C" | "poly" as function)):
            raise Mistake(f"{function}() cannot be raised to a power.", node.exponent.at)
        case Power():
            powers = _powers(node.base, scope) or Counter([expression_of(node.base, scope)])
            return _monomial(_raised(powers, degree_of(node.exponent)), node)
    return _monomial(_powers(node, scope) or Counter([expression_of(node, scope)]), node)


def expressions_in(atom: Atom) -> list[Expression]:
    if isinstance(atom, Spline):
        return list(atom.columns)
    return [variable for variable, _ in atom.powers] if isinstance(atom, Monomial) else [atom.expression]


def degree_of(node: Node) -> int:
    if not _is_whole(node):
        raise Mistake("A whole number from 1 up is needed here. For other powers write I(x^0.5).", node.at)
    assert isinstance(node, Number)
    _check_degree(node.value, node)
    return int(node.value)


def _is_whole(node: Node) -> bool:
    return isinstance(node, Number) and node.value >= 1 and node.value.is_integer()


def _check_degree(degree: float, node: Node) -> None:
    if degree > MAX_DEGREE:
        raise Mistake(f"The highest degree allowed is {MAX_DEGREE}.", node.at)


def _monomial(powers: Counter[Expression], node: Node) -> Monomial:
    _check_degree(max(powers.values()), node)
    check_interaction(len(powers))
    return Monomial(tuple(powers.items()))


def _raised(powers: Counter[Expression], degree: int) -> Counter[Expression]:
    return Counter({variable: power * degree for variable, power in powers.items()})


def _powers(node: Node, scope: Scope) -> Counter[Expression] | None:
    """The powers in a product of columns and functions, or None for any other arithmetic."""
    match node := without_identity(node):
        case Name() | Call() if _uses_a_column(node, scope):
            return Counter([expression_of(node, scope)])
        case Power() if _is_whole(exponent := without_identity(node.exponent)):
            base = _powers(node.base, scope)
            return base and _raised(base, degree_of(exponent))
        case Chain() if all(sign.kind == "*" for sign, _ in node.rest):
            product: Counter[Expression] = Counter()
            for operand in (node.first, *(operand for _, operand in node.rest)):
                if not (powers := _powers(operand, scope)):
                    return None
                product.update(powers)
            return product
    return None


def _uses_a_column(node: Node, scope: Scope) -> bool:
    match node:
        case Call(arguments=parts) | Logic(operands=parts):
            pass
        case Chain():
            parts = (node.first, *(operand for _, operand in node.rest))
        case Power(base=left, exponent=right) | Comparison(left=left, right=right):
            parts = (left, right)
        case Negation() | Denial():
            parts = (node.operand,)
        case _:
            return isinstance(node, Name) and not is_constant(node, scope)
    return any(_uses_a_column(part, scope) for part in parts)


def _category(call: Call, scope: Scope) -> Category:
    match call.arguments, call.options:
        case [column], []:
            base = None
        case [column], [("base", String(text=base) | Number(text=base))]:
            pass
        case [column], [("base", Negation(operand=Number(text=magnitude)))]:
            base = "-" + magnitude
        case _:
            raise Mistake('Write C(column), or C(column, base="level").', call.at)
    return Category(_categories(column, scope), base)


def _categories(node: Node, scope: Scope) -> Expression:
    if isinstance(node, Call) and node.function == "cut":
        return binned(node, scope)
    return expression_of(node, scope)


def _polynomial(call: Call, scope: Scope) -> Polynomial:
    # R's raw=TRUE asks for the ordinary powers that poly() always gives.
    options = [
        (keyword, value)
        for keyword, value in call.options
        if not (keyword == "raw" and isinstance(value, String) and value.text in ("TRUE", "True", "T"))
    ]
    match call.arguments, options:
        case ([variable, degree], []) | ([variable], [("degree", degree)]):
            return Polynomial(expression_of(variable, scope), degree_of(degree))
    raise Mistake("Write poly(column, degree), which gives the ordinary powers x, x^2, ...", call.at)
