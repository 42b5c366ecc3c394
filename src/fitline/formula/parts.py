"""Other formulas made from a plan's text, "y ~ terms | absorbed | endogenous ~ instruments"."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from fitline.formula.names import quote
from fitline.formula.plan import Plan
from fitline.formula.syntax import parse
from fitline.formula.tokens import tokenize


def first_stage_text(plan: Plan, response: str) -> str:
    _, exogenous, *absorbed, _, instruments = _split(plan.text, "~|")
    return f"{response} ~ " + " | ".join([f"{exogenous} + {instruments}".removeprefix("1 + "), *absorbed])


def absorbing_text(plan: Plan, columns: Sequence[str]) -> str:
    """With the factor of these columns absorbed, in place of its term."""
    response, right, *later = _split(plan.text, "~|")
    terms = [term for term in _split(right, "+") if term != "0" and not _is_factor_of(term, columns)]
    absorbed = " + ".join([":".join(map(quote, columns)), *later[: bool(plan.absorbed)]])
    instrumented = [" ~ ".join(own)] if (own := later[bool(plan.absorbed) :]) else []
    return f"{response} ~ " + " | ".join([" + ".join(terms) or "1", absorbed, *instrumented])


def _is_factor_of(term: str, columns: Collection[str]) -> bool:
    return set(parse(f"~ {term}").mentioned) == set(columns)


def _split(text: str, signs: str) -> list[str]:
    """At the signs outside all brackets."""
    depth, cuts = 0, [-1]
    for token in tokenize(text):
        depth += (token.kind == "(") - (token.kind == ")")
        if not depth and token.kind in (*signs, "end"):
            cuts.append(token.at)
    return [text[start + 1 : stop].strip() for start, stop in pairwise(cuts)]
