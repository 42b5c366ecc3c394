"""Any function of the coefficients, with its interval by the delta method."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.distributions import critical_t, t_p
from fitline.estimators.result import Result
from fitline.formula.binding import bind_phrase
from fitline.formula.derivative import value_and_gradient
from fitline.formula.limits import check_length
from fitline.formula.names import NUMBER, QUOTED_NAME, NameIndex, enclose
from fitline.formula.syntax import parse_phrase
from fitline.kernels.vector import Array


def answers(result: Result, values: Array, loadings: Array | None, level: float) -> dict[str, Array]:
    """The columns that every table of answers ends with. `loadings` has a column for each value."""
    stderr = np.full(len(values), np.nan)
    if result.covariance is not None and loadings is not None:
        stderr = np.where(np.isnan(values), np.nan, result.covariance.stderr(loadings))
    reach = critical_t(level, result.df_tests) * stderr
    with np.errstate(all="ignore"):
        p = t_p(values / stderr, result.df_tests)
    return {"estimate": values, "stderr": stderr, "lower": values - reach, "upper": values + reach, "p": p}


def by_part(result: Result, scale: str, answer: Callable[[Result], dict[str, Any]]) -> dict[str, Any]:
    """A table of answers. Those for several classes or quantiles are stacked, with a first column to say which."""
    tables = {label: answer(part) for label, part in result.parts(scale).items()}
    if not tables:
        return answer(result)
    names = list(next(iter(tables.values())))
    labels = [label for label, table in tables.items() for _ in table["estimate"]]
    stacked = {name: [cell for table in tables.values() for cell in table[name]] for name in names}
    return {result.PART + "_" * (result.PART in names): labels} | stacked


def estimate(result: Result, texts: str | Sequence[str], level: float) -> dict[str, Any]:
    names, coef = result.names, result.coef
    asked = [texts] if isinstance(texts, str) else texts
    if not isinstance(asked, Sequence) or not asked or not all(isinstance(text, str) for text in asked):
        raise FitlineError(
            'estimate takes an expression in the coefficients, such as "a + b", or a list of them.'
        )
    values, loadings = np.empty(len(asked)), []
    for place, text in enumerate(asked):
        quoted = _with_names_quoted(text, names)
        for name in parse_phrase(quoted).mentioned:
            if name != "pi":
                NameIndex(names, "coefficient").match(name)
        expression = bind_phrase(quoted, names, lambda _: "number")
        used = [names.index(name) for name in expression.columns]
        if not used or expression.is_condition:
            raise FitlineError(
                f"{text!r} is no quantity in the coefficients. To test an equation, use test()."
            )
        value, slopes = value_and_gradient(
            expression, lambda name: coef[names.index(name)], expression.columns
        )
        values[place] = np.nan if np.isnan(coef[used]).any() else value
        if result.covariance is not None:
            loadings.append(result.loadings[:, used] @ np.array(slopes))
    return {"name": list(asked), **answers(result, values, np.array(loadings).T if loadings else None, level)}


def _with_names_quoted(text: str, names: Sequence[str]) -> str:
    """Names hold signs, as x^2 and age[18-25] do, so the longest name that fits is taken first."""
    check_length(text)
    known = [name for name in names if name and name in text and not re.fullmatch(NUMBER, name)]
    choices = "|".join(map(re.escape, sorted(known, key=len, reverse=True))) or "(?!)"
    pattern = rf"{QUOTED_NAME}|(?<![^\s(+\-*/^,])(?P<name>{choices})(?=\s*(?:[-+*/^),]|\Z))"
    return re.sub(pattern, lambda found: enclose(found[0], "`") if found["name"] else found[0], text)
