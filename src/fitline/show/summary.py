"""A fit's summary: its equation, its table of terms, its statistics and its notes."""

from __future__ import annotations

import math

import numpy as np

from fitline.estimators.result import Result, Statistic
from fitline.show.digits import digits_for
from fitline.show.text import aligned, number, p_value, printable, wrapped

TERMS_IN_EQUATION = 8
TERMS_IN_TABLE = 100


def summary_text(fit: Result, most_terms: int | None = TERMS_IN_TABLE, level: float = 0.95) -> str:
    header, *rows = term_table(fit, level)
    shown = rows[:most_terms]
    table = aligned([header, *shown])
    if len(shown) < len(rows):
        table.append(f"... and {len(rows) - len(shown):,} more terms; print() and table() have them all")
    blocks = [
        list(map(printable, equations(fit))),
        table,
        ["   ".join(map(stated, line)) for line in statistics(fit)],
    ]
    blocks += [aligned(table, n_left=int(not table[1][0].isdigit())) for table in other_tables(fit)]
    if notes := fit.notes:
        blocks.append([line for note in notes for line in wrapped(note, "- ", "  ")])
    return "\n\n".join("\n".join(block) for block in blocks)


def stated(statistic: tuple[str, str]) -> str:
    name, value = statistic
    return f"{name} < {value[1:]}" if value.startswith("<") else f"{name} = {value}"


def equations(fit: Result) -> list[str]:
    """One for each class or quantile that has coefficients."""
    parts = list(fit.parts("link").values())[fit.inverse_link is not None :]  # a baseline class has none
    return [equation(own) for own in parts or [fit]]


def equation(fit: Result) -> str:
    """The fitted equation, with enough digits that working it out by hand gives the fitted values."""
    if fit.parts():
        return "; ".join(equations(fit))
    left, digits = fit.labels.predictor, fit.shown_digits
    if right := fit.right_side(lambda value: number(value, digits)):
        return f"{left} = {right}"
    names, coefs = fit.names, fit.shown_coef.tolist()
    terms = [(names[place], coefs[place]) for place in fit.shown_terms if not math.isnan(coefs[place])]
    right = ""
    for place, (name, coef) in enumerate(terms[:TERMS_IN_EQUATION]):
        sign = (" - " if coef < 0 else " + ") if place else "-" * (coef < 0)
        is_intercept = place == 0 and fit.design.plan.intercept
        right += sign + number(abs(coef), digits) + ("" if is_intercept else f" {name}")
    more = f" + ... ({len(terms) - TERMS_IN_EQUATION:,} more terms)" if len(terms) > TERMS_IN_EQUATION else ""
    return f"{left} = {' + '.join(filter(None, [right + more, *fit.unlisted_terms])) or 0}"


def term_table(fit: Result, level: float = 0.95) -> list[list[str]]:
    """The header and a row for each term."""
    digits = fit.shown_digits
    columns = {"term": fit.names, "coef": [number(coef, digits) for coef in fit.shown_coef]}
    if fit.covariance is not None:
        stderr, ratios, (lower, upper) = fit.stderr, fit.t, fit.conf_int(level).T
        if fit.is_exact:  # all that the errors measure is rounding
            stderr = 0.0 * stderr
            ratios, lower, upper = ratios * np.inf, fit.shown_coef + stderr, fit.shown_coef + stderr
        # Each term's digits are enough to tell its interval's ends apart.
        own = [digits_for(*row, least=digits) for row in zip(fit.shown_coef, lower, upper, strict=True)]
        columns["coef"] = list(map(number, fit.shown_coef, own))
        columns["stderr"] = list(map(number, stderr))
        columns["z" if math.isinf(fit.covariance.df) else "t"] = [number(t, 3) for t in ratios]
        columns["p"] = list(map(p_value, 0.0 * fit.p if fit.is_exact else fit.p))
        columns[f"{100 * level:g}% from"], columns["to"] = (
            list(map(number, ends, own)) for ends in (lower, upper)
        )
    if ratio := fit.labels.ratio:
        with np.errstate(over="ignore"):
            columns[ratio] = list(map(number, np.exp(fit.coef)))
    return [list(columns), *([cells[place] for cells in columns.values()] for place in fit.shown_terms)]


def statistics(fit: Result) -> list[list[tuple[str, str]]]:
    """Lines of (name, value)."""
    return [[(one.label, _value(one)) for one in line] for line in fit.summary_statistics()]


def _value(statistic: Statistic) -> str:
    _, value, style = statistic
    if isinstance(style, int):
        return number(value, style)
    return {"count": "{:,}".format, "p": p_value, "share": _near_one}[style](value)


def other_tables(fit: Result) -> list[list[list[str]]]:
    """The model's own tables, as text."""
    return [
        [[number(cell, 6) if isinstance(cell, float) else str(cell) for cell in row] for row in table]
        for table in fit.summary_tables()
    ]


def _near_one(value: float) -> str:
    """With digits enough to tell 0.99999 from 1."""
    gap = 1 - abs(value)
    return number(value, min(2 - math.floor(math.log10(gap)), 15) if 0 < gap < 0.01 else 4)
