"""Text to terms, and terms to a plan of design columns. A formula is data: nothing here runs it."""

from fitline.formula.binding import bind, plan_of_columns
from fitline.formula.expression import Expression
from fitline.formula.hypothesis import parse_hypothesis
from fitline.formula.names import match_name, quote
from fitline.formula.plan import Factor, Plan, Term
from fitline.formula.syntax import Formula, parse

__all__ = [
    "Expression",
    "Factor",
    "Formula",
    "Plan",
    "Term",
    "bind",
    "match_name",
    "parse",
    "parse_hypothesis",
    "plan_of_columns",
    "quote",
]
