"""What a fit says, in words for a reader who is not a statistician."""

from __future__ import annotations

import math

import numpy as np

from fitline.estimators.result import Result
from fitline.line.straight import is_line
from fitline.show.text import number


def in_words(fit: Result, level: float) -> str:
    effect = _ratio(fit, level) if fit.labels.ratio else _effect(fit, level)
    return f"{effect} {_closeness(fit)} {_ranking(fit)}".strip().replace("  ", " ")


def _step(fit: Result) -> str:
    x = fit.design.variables[0]
    return f"for each day later in {x.text}" if fit.design.is_date(x) else f"for each unit more of {x.text}"


def _doubt(level: float, lower: float, upper: float, neutral: float, digits: int = 4) -> str:
    if math.isnan(lower):
        return "."
    unclear = " The data cannot tell that from no relation at all." * (lower <= neutral <= upper)
    return f" ({100 * level:g}% interval: {number(lower, digits)} to {number(upper, digits)}).{unclear}"


def _reading(fit: Result, what: str) -> str:
    """How to read the coefficients of anything but a line."""
    plan = fit.design.plan
    if not plan.predictor_columns:
        return f"With no predictors, the fit gives every row the same {what}."
    if any(sum(power for _, power in term.powers) + len(term.factors) > 1 for term in plan.terms) or len(
        plan.variables
    ) > len(plan.predictor_columns):
        return (
            "The model has powers or products, so no coefficient can be read alone: the terms act together."
        )
    levels = " For a category, it is the difference from the baseline." * bool(
        plan.factors and plan.intercept
    )
    return (
        f"Each coefficient is the change in {what} per unit of its term, with the others held fixed.{levels}"
    )


def _effect(fit: Result, level: float) -> str:
    y = fit.design.response.text
    if fit.right_side(number):
        return f"The curve gives the expected {y}."
    if not is_line(fit.design):
        return _reading(fit, f"expected {y}")
    if not fit.slope:
        return f"On average, {y} is the same whatever the value of {fit.design.variables[0].text}."
    lower, upper = sorted((fit.conf_int(level)[-1] * np.sign(fit.slope)).tolist())
    direction = (
        ("days earlier", "days later") if fit.design.is_date(fit.design.response) else ("lower", "higher")
    )
    change = f"{number(abs(fit.slope))} {direction[fit.slope > 0]}"
    return f"On average, {y} is {change} {_step(fit)}{_doubt(level, lower, upper, 0)}"


def _closeness(fit: Result) -> str:
    r2, sigma = (fit.statistics().get(name, math.nan) for name in ("r2", "sigma"))
    if not (sigma > 0 and r2 >= 0 and fit.design.plan.intercept) or fit.is_exact:
        return ""
    share = "over 99.9%" if r2 > 0.999 else f"{r2:.1%}"
    miss = f", and typically misses by {number(sigma, 3)}" * (fit.design.weights is None)
    return f"The fit accounts for {share} of the variation in {fit.design.response.text}{miss}."


def _ratio(fit: Result, level: float) -> str:
    if not is_line(fit.design):
        return _reading(fit, fit.labels.predictor)
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp([fit.slope, *fit.conf_int(level)[-1]]).tolist()
    digits = min(3 - int(math.log10(abs(fit.slope))), 15) if 0 < abs(fit.slope) < 0.01 else 4
    doubt = _doubt(level, lower, upper, 1, digits)
    return f"{fit.labels.multiplied} multiplied by {number(ratio, digits)} {_step(fit)}{doubt}"


def _ranking(fit: Result) -> str:
    if math.isnan(auc := fit.statistics().get("auc", math.nan)):
        return ""
    return f"Given one row of each outcome, the fit ranks them the right way round {auc:.0%} of the time."
