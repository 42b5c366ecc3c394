"""How terms are written: for people in labels, and for the parser in a plan's text."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise

from fitline.formula.atoms import Category, Monomial, Polynomial, Spline
from fitline.formula.expression import Expression
from fitline.formula.names import enclose

Part = Category | Monomial | Polynomial | Spline
Product = tuple[Part, ...]

CATEGORICAL = ("text", "boolean")


def label_of(part: Part) -> str:
    match part:
        case Category(expression):
            return expression.text
        case Monomial([(expression, power)]):
            return _raised(expression.text, power)
    return _numeric_source(part)


def formula_text(
    response: Expression | None,
    intercept: bool,
    products: Sequence[Product],
    kinds: Mapping[str, str],
    offsets: Sequence[Expression] = (),
) -> str:
    """A formula of just `products`, which gives them again in this order and with the same names."""
    right = terms_text(intercept, products, kinds, offsets)
    return f"{response.source} ~ {right}" if response else f"~ {right}"


def terms_text(
    intercept: bool, products: Sequence[Product], kinds: Mapping[str, str], offsets: Sequence[Expression] = ()
) -> str:
    products = _best_order(products)
    pieces = [":".join(_source(part, kinds) for part in parts) for parts in products]
    if not intercept:
        pieces.insert(0, "0")
    right = " + ".join([*pieces, *(f"offset({offset.source})" for offset in offsets)]) or "1"
    if not _keeps_names(products):
        # Taking terms away from nothing changes no model, but counts as their first mention.
        right = f"-({' + '.join(_source(part, kinds) for part in _naming_order(products))}) + {right}"
    return right


def _keeps_names(products: Sequence[Product]) -> bool:
    """An interaction is named a:b or b:a by which of the two is mentioned first anywhere in the formula."""
    mentioned = dict.fromkeys(part for parts in products for part in parts)
    rank = {part: position for position, part in enumerate(mentioned)}
    return all(rank[a] < rank[b] for parts in products for a, b in pairwise(parts))


def _best_order(products: Sequence[Product]) -> Sequence[Product]:
    """As they are, or with the interactions first if that is what keeps their names: x:g + g."""
    if _keeps_names(products):
        return products
    interactions_first = sorted(products, key=len, reverse=True)
    return interactions_first if _keeps_names(interactions_first) else products


def _naming_order(products: Sequence[Product]) -> Iterable[Part]:
    order: TopologicalSorter[Part] = TopologicalSorter()
    for parts in products:
        for earlier, later in pairwise(parts):
            order.add(later, earlier)
    return order.static_order()


def _source(part: Part, kinds: Mapping[str, str]) -> str:
    match part:
        case Category(expression, None):
            return expression.source if _is_category(expression, kinds) else f"C({expression.source})"
        case Category(expression, str(base)):
            return "C({}, base={})".format(expression.source, enclose(base, '"'))
        case Monomial([(expression, _)]) if _is_category(expression, kinds) and not expression.is_condition:
            return f"I({_numeric_source(part)})"
    assert not isinstance(part, Category)
    return _numeric_source(part)


def _is_category(expression: Expression, kinds: Mapping[str, str]) -> bool:
    """Whether it is one when written as a term by itself."""
    if expression.column is not None:
        return kinds[expression.column] in CATEGORICAL
    return bool(expression.levels) or expression.source.startswith("cut(")


def _numeric_source(part: Monomial | Polynomial | Spline) -> str:
    if isinstance(part, Spline):
        return part.source
    if isinstance(part, Polynomial):
        return f"poly({part.expression.source}, {part.degree})"
    powers = [_raised(variable.source, power) for variable, power in part.powers]
    return powers[0] if len(powers) == 1 else f"I({' * '.join(powers)})"


def _raised(text: str, power: int) -> str:
    return text if power == 1 else f"{text}^{power}"
