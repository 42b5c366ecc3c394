"""Raising a plan of plain terms to a polynomial."""

from collections.abc import Callable

from fitline.errors import FormulaError
from fitline.formula.binding import bind, check_degree
from fitline.formula.plan import Plan
from fitline.formula.syntax import parse


def with_degree(plan: Plan, degree: int, kind: Callable[[str], str]) -> Plan:
    """The plan with each numeric predictor's powers up to `degree`."""
    check_degree(degree)
    if degree == 1:
        return plan
    if not plan.variables or any(
        sum(p for _, p in term.powers) + len(term.factors) > 1 for term in plan.terms
    ):
        raise FormulaError("degree= needs plain numeric terms. Otherwise write poly(x, 3) in the formula.")
    plain = "".join(f" - {variable.source}" for variable in plan.variables)
    powers = "".join(f" + poly({variable.source}, {degree})" for variable in plan.variables)
    return bind(parse(plan.text + plain + powers), plan.columns, kind)
