"""The things that ':' multiplies: a column, C(g), poly(x, 3), a power or a piece of arithmetic."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from fitline.formula.expression import Expression, column_of, expression_of, without_identity
from fitline.formula.limits import MAX_DEGREE, check_interaction
from fitline.formula.messages import Mistake
from fitline.formula.names import NameIndex
from fitline.formula.syntax import Call, Chain, Name, Negation, Node, Number, Power, String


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


Atom = Column | Category | Monomial | Polynomial


def atom_of(node: Name | Call | Power, names: NameIndex) -> Atom:
    match node:
        case Name():
            return Column(expression_of(node, names))
        case Call(function="C"):
            return _category(node, names)
        case Call(function="poly"):
            return _polynomial(node, names)
        case Power(base=Call(function="C" | "poly" as function)):
            raise Mistake(f"{function}() cannot be raised to a power.", node.exponent.at)
        case Power():
            powers = _powers(node.base, names) or Counter([expression_of(node.base, names)])
            return _monomial(_raised(powers, degree_of(node.exponent)), node)
    return _monomial(_powers(node, names) or Counter([expression_of(node, names)]), node)


def expressions_in(atom: Atom) -> list[Expression]:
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


def _powers(node: Node, names: NameIndex) -> Counter[Expression] | None:
    """The powers in a product of columns and functions, or None for any other arithmetic."""
    match node := without_identity(node):
        case Name() | Call() if _uses_a_column(node):
            return Counter([expression_of(node, names)])
        case Power() if _is_whole(exponent := without_identity(node.exponent)):
            base = _powers(node.base, names)
            return base and _raised(base, degree_of(exponent))
        case Chain() if all(sign.kind == "*" for sign, _ in node.rest):
            product: Counter[Expression] = Counter()
            for operand in (node.first, *(operand for _, operand in node.rest)):
                if not (powers := _powers(operand, names)):
                    return None
                product.update(powers)
            return product
    return None


def _uses_a_column(node: Node) -> bool:
    match node:
        case Call():
            return any(map(_uses_a_column, node.arguments))
        case Chain():
            return _uses_a_column(node.first) or any(_uses_a_column(operand) for _, operand in node.rest)
        case Power():
            return _uses_a_column(node.base) or _uses_a_column(node.exponent)
        case Negation():
            return _uses_a_column(node.operand)
    return isinstance(node, Name)


def _category(call: Call, names: NameIndex) -> Category:
    match call.arguments, call.options:
        case [Name() as column], []:
            base = None
        case [Name() as column], [("base", String(text=base) | Number(text=base))]:
            pass
        case [Name() as column], [("base", Negation(operand=Number(text=magnitude)))]:
            base = "-" + magnitude
        case _:
            raise Mistake('Write C(column), or C(column, base="level").', call.at)
    return Category(Expression.of_column(column_of(column, names)), base)


def _polynomial(call: Call, names: NameIndex) -> Polynomial:
    # R's raw=TRUE asks for the ordinary powers that poly() always gives.
    options = [
        (keyword, value)
        for keyword, value in call.options
        if not (keyword == "raw" and isinstance(value, String) and value.text in ("TRUE", "True", "T"))
    ]
    match call.arguments, options:
        case ([variable, degree], []) | ([variable], [("degree", degree)]):
            return Polynomial(expression_of(variable, names), degree_of(degree))
    raise Mistake("Write poly(column, degree), which gives the ordinary powers x, x^2, ...", call.at)
