"""Raising a plan of plain terms to a polynomial."""

from collections.abc import Callable

from fitline.errors import FormulaError
from fitline.formula.atoms import Category, Polynomial
from fitline.formula.binding import bind, check_degree
from fitline.formula.plan import Plan, Term
from fitline.formula.spelling import Part, formula_text
from fitline.formula.syntax import parse


def with_degree(plan: Plan, degree: int, kind: Callable[[str], str]) -> Plan:
    """The plan with each numeric predictor's powers up to `degree`."""
    check_degree(degree)
    if degree == 1:
        return plan
    if plan.has_parts:
        raise FormulaError("degree= cannot be used with '|'. Write poly(x, 3) in the formula.")
    has_spline = any(variable.source.startswith("ns(") for variable in plan.variables)
    if (
        has_spline
        or not plan.variables
        or any(sum(p for _, p in term.powers) + len(term.factors) > 1 for term in plan.terms)
    ):
        raise FormulaError("degree= needs plain numeric terms. Otherwise write poly(x, 3) in the formula.")
    products = [(_raised(plan, term, int(degree)),) for term in plan.terms[plan.intercept :]]
    kinds = {name: kind(name) for name in plan.predictor_columns}
    text = formula_text(plan.response, plan.intercept, products, kinds, [plan.offset] if plan.offset else [])
    return bind(parse(text), plan.columns, kind, learned=plan.learned)


def _raised(plan: Plan, term: Term, degree: int) -> Part:
    if term.powers:
        return Polynomial(plan.variables[term.powers[0][0]], degree)
    factor = plan.factors[term.factors[0][0]]
    return Category(factor.expression, factor.base)
