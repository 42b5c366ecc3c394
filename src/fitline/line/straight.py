"""A straight line in one predictor: its figures, the line of x on y, and the error of any other line."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral, Real

from fitline.errors import FitlineError
from fitline.estimators import least_squares
from fitline.inference.estimates import Covariance, Estimates
from fitline.inference.linear import LinearResults
from fitline.inference.robust import Sandwich
from fitline.moments.design import Design
from fitline.moments.solution import Solution
from fitline.moments.textbook import Figures, as_float, raw_sums, swapped, with_formula
from fitline.sources import Source


def is_line(design: Design) -> bool:
    """Whether the model is one numeric predictor times a slope, with or without an intercept."""
    plan = design.plan
    return not plan.factors and [term.powers for term in plan.terms[plan.intercept :]] == [((0, 1),)]


def is_plain_line(fit: Estimates) -> bool:
    """Whether this is the least-squares line with an intercept, for which the textbook's identities hold."""
    return (
        isinstance(fit, LinearResults) and is_line(fit.design) and fit.design.plan.intercept and not fit.ridge
    )


def require_line(fit: Estimates, what: str, *, intercept: bool = True) -> None:
    if not isinstance(fit, LinearResults) or fit.ridge:
        kind = "has a ridge penalty" if isinstance(fit, LinearResults) else "is logistic"
        raise FitlineError(f"{what} needs a plain least-squares line, but this fit {kind}.")
    if not is_line(fit.design):
        raise FitlineError(
            f"{what} needs a straight line in one predictor, which must be numeric, but this fit is "
            f"{fit.formula!r}."
        )
    if math.isinf(fit.slope):
        raise FitlineError(f"{what} needs a slope within the range of float64. Use other units.")
    if intercept and not fit.design.plan.intercept:
        raise FitlineError(f"{what} needs an intercept, but this fit is {fit.formula!r}.")


def figures_of(fit: Estimates) -> Figures:
    return Figures.of(raw_sums(fit.solution.moments))


def finite(name: str, value: object) -> int | float:
    """A number that the user gave."""
    if isinstance(value, Integral):
        return int(value)
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise FitlineError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def reversed_design(design: Design) -> Design:
    origin = "" if design.plan.intercept else "0 + "
    return with_formula(design, f"{design.variables[0].source} ~ {origin}{design.response.source}")


def reverse(fit: LinearResults, source: Source | None) -> tuple[Solution, Covariance | None]:
    """The fit of x on y, with the same weights and the same kind of standard errors."""
    design, robust = reversed_design(fit.design), fit.chosen_covariance
    if source is None and (robust or not is_line(design)):
        cause = "robust errors" if robust else f"the terms of {design.plan.text!r}"
        raise FitlineError(f"The reverse fit needs the rows, for {cause}. Pass them as data=.")
    if is_line(design):
        solution = least_squares.solve(swapped(fit.solution.moments, design), source)
    else:  # a power or product is summed differently as a predictor
        assert source is not None
        solution = least_squares.least_squares(source, design)
    if robust is None or source is None:
        return solution, None
    return solution, Sandwich(robust.label, robust.lags).covariance(solution, source)


@dataclass(frozen=True)
class ErrorSplit:
    """A line's mean squared error, as the sum of three parts that cannot be negative."""

    slope: float
    intercept: float
    total: float
    floor: float  # sy² (1 - r²), which no line beats
    from_slope: float  # (slope sx - r sy)²
    from_intercept: float  # (mean y - intercept - slope mean x)²


def split_error(fit: LinearResults, slope: float, intercept: float) -> ErrorSplit:
    b, a = Fraction(finite("slope", slope)), Fraction(finite("intercept", intercept))
    line = figures_of(fit)
    floor, mean_weight = as_float(exact_sse(fit) / fit.n), line.total / fit.n
    from_slope = as_float(mean_weight * (b - line.cov / line.var_x) ** 2 * line.var_x)
    from_intercept = as_float(mean_weight * (line.mean_y - a - b * line.mean_x) ** 2)
    return ErrorSplit(
        float(b), float(a), floor + from_slope + from_intercept, floor, from_slope, from_intercept
    )


def exact_sse(fit: LinearResults) -> Fraction:
    """`fit.sse`, even where that is beyond the range of a float."""
    return Fraction(fit.solution.scaled_sse) * Fraction(4) ** fit.solution.residual_exponent
