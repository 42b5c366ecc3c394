"""Matching a formula, or a plain list of predictors, to the columns of a table."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Integral

from fitline.errors import FormulaError
from fitline.formula.assembly import assemble, columns_of
from fitline.formula.atoms import Atom, Column, Polynomial, expressions_in
from fitline.formula.expansion import Expansion, expand
from fitline.formula.expression import Expression, expression_of
from fitline.formula.limits import MAX_DEGREE, MAX_TERMS, too_many_terms
from fitline.formula.messages import Mistake, shown
from fitline.formula.names import NameIndex, quote
from fitline.formula.plan import Plan
from fitline.formula.spelling import CATEGORICAL
from fitline.formula.syntax import Chain, Formula, Node, parse


@dataclass(frozen=True, eq=False)
class _Draft:
    """As much of a plan as the names alone decide. It hashes by identity, which keeps look-ups quick."""

    response: Expression | None
    expansion: Expansion
    predictor_columns: tuple[str, ...]

    @cached_property
    def bare_columns(self) -> tuple[str, ...]:
        used = {atom for product in self.expansion.products for atom in product}
        return columns_of(a.expression for a in self.expansion.atoms if isinstance(a, Column) and a in used)


def bind(
    formula: Formula, names: Sequence[str], kind: Callable[[str], str], *, exclude: Collection[str] = ()
) -> Plan:
    """The plan for a table with these column names.

    `kind(name)` gives "number", "boolean", "date" or "text", and is asked only about the predictors' columns.
    `exclude` is left out of '.'.

    >>> bind(parse("y ~ .^2"), ["y", "a", "b"], lambda name: "number").text
    'y ~ a + b + a:b'
    """
    draft = _draft(formula.text, tuple(names), frozenset(exclude))
    return _cached_plan(draft, tuple(map(kind, draft.predictor_columns)))


def bare_columns(formula: Formula, names: Sequence[str], *, exclude: Collection[str] = ()) -> tuple[str, ...]:
    """The predictors that are only named, so that their data decides whether they are numbers or categories."""
    return _draft(formula.text, tuple(names), frozenset(exclude)).bare_columns


def check_degree(degree: int) -> None:
    if not isinstance(degree, Integral) or not 1 <= degree <= MAX_DEGREE:
        raise FormulaError(
            f"degree must be a whole number from 1 to {MAX_DEGREE}, not {shown(repr(degree))}."
        )


@lru_cache(maxsize=128, typed=True)
def plan_of_columns(
    predictors: tuple[str, ...], kinds: tuple[str, ...], response: str | None, degree: int, intercept: bool
) -> Plan:
    """The plan with powers 1 to `degree` of each numeric predictor, and no cross products."""
    check_degree(degree)
    if len(predictors) > MAX_TERMS:
        raise too_many_terms()
    for name, count in Counter(predictors).items():
        if count > 1:
            raise FormulaError(f"{count} predictors are named {shown(quote(name))}. Give each its own name.")
    atoms: tuple[Atom, ...] = tuple(
        Column(column) if kind in CATEGORICAL else Polynomial(column, int(degree))
        for column, kind in zip(map(Expression.of_column, predictors), kinds, strict=True)
    )
    expansion = Expansion(atoms, tuple((atom,) for atom in atoms), bool(intercept))
    return _plan(
        _Draft(None if response is None else Expression.of_column(response), expansion, predictors), kinds
    )


@lru_cache(maxsize=128)
def _draft(text: str, names: tuple[str, ...], exclude: frozenset[str]) -> _Draft:
    formula, index = parse(text), NameIndex(names)
    try:
        response = None if formula.left is None else _response(formula.left, index)
        taken = exclude.union(response.columns if response else ())
        expansion = expand(formula.right, index, [name for name in names if name not in taken])
    except Mistake as mistake:
        raise mistake.pointing_into(text) from None
    inputs = (expression for atom in expansion.atoms for expression in expressions_in(atom))
    return _Draft(response, expansion, columns_of(inputs))


def _response(node: Node, names: NameIndex) -> Expression:
    response = expression_of(node, names)
    if isinstance(node, Chain) and node.is_sum:
        advice = f"A formula has one response. For arithmetic, write {shown(response.source)}."
        raise Mistake(advice, node.rest[0][0].at)
    return response


def _plan(draft: _Draft, kinds: tuple[str, ...]) -> Plan:
    plan = assemble(draft.response, draft.expansion, dict(zip(draft.predictor_columns, kinds, strict=True)))
    parse(plan.text)  # written out it may pass a limit, and a model saved with it could never be loaded
    return plan


_cached_plan = lru_cache(maxsize=128)(_plan)
