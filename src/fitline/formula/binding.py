"""Matching a formula, or a plain list of predictors, to the columns of a table."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Integral

import numpy as np

from fitline.errors import FormulaError
from fitline.formula.assembly import Draft, assemble
from fitline.formula.atoms import Atom, Column, Offset, Polynomial, expressions_in
from fitline.formula.compiler import CONSTANTS, Scope, column_of, expression_of
from fitline.formula.expansion import Expansion, expand
from fitline.formula.expression import Expression
from fitline.formula.limits import MAX_DEGREE, MAX_WIDE_COLUMNS
from fitline.formula.messages import Mistake, shown
from fitline.formula.names import NUMBER, NameIndex, quote
from fitline.formula.plan import Learned, Plan
from fitline.formula.spelling import CATEGORICAL
from fitline.formula.syntax import Formula, parse, parse_phrase
from fitline.formula.tree import Chain, Node

KindOf = Callable[[str], str]


def bind(
    formula: Formula,
    names: Sequence[str],
    kind: KindOf,
    *,
    exclude: Collection[str] = (),
    learned: Learned = (),
) -> Plan:
    """The plan for a table with these column names.

    `kind(name)` gives "number", "boolean", "date" or "text", and is asked only where that bears on the plan.
    `exclude` is left out of '.'.

    >>> bind(parse("y ~ .^2"), ["y", "a", "b"], lambda name: "number").text
    'y ~ a + b + a:b'
    """
    draft = _draft(
        formula.text, tuple(names), frozenset(exclude), _kinds(formula.typed, names, kind), learned
    )
    return _cached_plan(draft, tuple(map(kind, draft.columns)))


def revised(plan: Plan, kind: KindOf, *, intercept: bool = True, exposure: str | None = None) -> Plan:
    """The plan, perhaps without its intercept, and perhaps with offset(log(exposure))."""
    names = (*plan.columns, *([exposure] if exposure else []))
    draft = _draft(plan.text, names, frozenset(), _kinds(parse(plan.text).typed, names, kind), plan.learned)
    first = replace(draft.parts[0], intercept=intercept and draft.parts[0].intercept)
    if exposure is not None:
        offset = Offset(Expression.of_column(exposure).then(f"log({quote(exposure)})", np.log))
        if offset in first.atoms:
            raise FormulaError(
                f"exposure= adds offset({shown(offset.expression.source)}), which the formula has."
            )
        first = replace(first, atoms=(*first.atoms, offset), products=(*first.products, (offset,)))
    draft = replace(draft, parts=(first, *draft.parts[1:]))
    return _plan(draft, tuple(map(kind, draft.columns)))


def bare_columns(
    formula: Formula, names: Sequence[str], kind: KindOf, *, exclude: Collection[str] = ()
) -> tuple[str, ...]:
    """The predictors that are only named, so that their data decides whether they are numbers or categories."""
    kinds = _kinds(formula.typed, names, kind)
    return _draft(formula.text, tuple(names), frozenset(exclude), kinds, ()).bare_columns


def bind_phrase(text: str, names: Sequence[str], kind: KindOf) -> Expression:
    """An option's own expression, such as "1 / conc^2" or "year >= 2000"."""
    phrase = parse_phrase(text)
    try:
        expression = expression_of(phrase.node, Scope(names, dict(_kinds(phrase.mentioned, names, kind))))
    except Mistake as mistake:
        raise mistake.pointing_into(text) from None
    if expression.unlearned:
        raise FormulaError(f"{shown(expression.unlearned[0].source)} can be used only in the formula.")
    return expression


def bind_number(text: str) -> Expression | None:
    """The same value for every row, if the text is one number."""
    return Expression.of_steps(text, [float(text)]) if re.fullmatch(NUMBER, text) else None


def _kinds(typed: Sequence[str], names: Sequence[str], kind: KindOf) -> tuple[tuple[str, str], ...]:
    if not typed:
        return ()
    index = NameIndex(names)
    found = (own for name in typed for own in ([name] if name in index.names else index.alike(name)))
    return tuple((name, kind(name)) for name in found)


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
    if len(predictors) > MAX_WIDE_COLUMNS:
        raise FormulaError(f"x has {len(predictors):,} columns: the limit is {MAX_WIDE_COLUMNS:,}.")
    for name, count in Counter(predictors).items():
        if count > 1:
            raise FormulaError(f"{count} predictors are named {shown(quote(name))}. Give each its own name.")
    atoms: tuple[Atom, ...] = tuple(
        Column(column) if kind in CATEGORICAL else Polynomial(column, int(degree))
        for column, kind in zip(map(Expression.of_column, predictors), kinds, strict=True)
    )
    expansion = Expansion(atoms, tuple((atom,) for atom in atoms), bool(intercept))
    return _plan(Draft(None if response is None else Expression.of_column(response), (expansion,)), kinds)


@lru_cache(maxsize=128)
def _draft(
    text: str,
    names: tuple[str, ...],
    exclude: frozenset[str],
    kinds: tuple[tuple[str, str], ...],
    learned: Learned,
) -> Draft:
    formula, scope = parse(text), Scope(names, dict(kinds), dict(learned))
    try:
        response = None if formula.left is None else _response(formula.left, scope)
        effects = [tuple(dict.fromkeys(column_of(name, scope) for name in own)) for own in formula.absorbed]
        absorbed = tuple({frozenset(own): own for own in effects}.values())
        later = [expand(node, scope, []) for node in formula.instrumented or ()]
        used = (used.columns for part in later for atom in part.atoms for used in expressions_in(atom))
        taken = exclude.union(response.columns if response else (), *absorbed, *used)
        first = expand(formula.right, scope, [name for name in names if name not in taken])
    except Mistake as mistake:
        mistake.message += _curve_advice(formula, scope)
        raise mistake.pointing_into(text) from None
    return Draft(response, (first, *later), absorbed, learned)


def _curve_advice(formula: Formula, scope: Scope) -> str:
    """For a right side that is arithmetic on columns and on other names, which could be parameters."""
    others = [name for name in formula.mentioned if not (scope.alike(name) or name in CONSTANTS)]
    try:
        steps = expression_of(formula.right, Scope([*scope.names, *others])).steps
    except Mistake:
        return ""
    parameters = [name for name in others if name in steps][:5]
    is_curved = any(step in (np.multiply, np.divide, np.power, np.exp) for step in steps)
    if not (parameters and is_curved and any(step in scope.names for step in steps if isinstance(step, str))):
        return ""
    listed = ", ".join(shown(quote(name)) for name in parameters)
    return f" To fit this as a curve, with {listed} to be estimated, use fit_curve (--curve)."


def _response(node: Node, scope: Scope) -> Expression:
    response = expression_of(node, scope)
    if isinstance(node, Chain) and node.is_sum:
        advice = f"A formula has one response. For arithmetic, write {shown(response.source)}."
        raise Mistake(advice, node.rest[0][0].at)
    return response


def _plan(draft: Draft, kinds: tuple[str, ...]) -> Plan:
    plan = assemble(draft, dict(zip(draft.columns, kinds, strict=True)))
    parse(plan.text)  # written out it may pass a limit, and a model saved with it could never be loaded
    return plan


_cached_plan = lru_cache(maxsize=128)(_plan)
