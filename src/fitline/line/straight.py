"""A straight line in one predictor: its figures, the line of x on y, and the error of any other line."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from fitline.errors import FitlineError
from fitline.estimators import least_squares
from fitline.estimators.linear import LinearResult
from fitline.estimators.result import Result
from fitline.estimators.summary_figures import finite
from fitline.inference.robust import Sandwich
from fitline.moments.design import Design
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.textbook import Figures, as_float, raw_sums, swapped, with_formula


def is_line(design: Design) -> bool:
    """Whether the model is one numeric predictor times a slope, with or without an intercept."""
    plan = design.plan
    return not plan.factors and [term.powers for term in plan.terms[plan.intercept :]] == [((0, 1),)]


def plain_line(fit: Result) -> LinearResult | None:
    """The fit, if it is the least-squares line with an intercept, for which the textbook's identities hold."""
    if isinstance(fit, LinearResult) and is_line(fit.design) and fit.design.plan.intercept and not fit.ridge:
        return fit
    return None


def require_line(fit: Result, what: str, *, intercept: bool = True) -> LinearResult:
    if not isinstance(fit, LinearResult) or fit.ridge:
        kind = "has a ridge penalty" if isinstance(fit, LinearResult) else f"is a {fit.kind} one"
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
    return fit


def figures_of(fit: Result) -> Figures:
    return Figures.of(raw_sums(fit.data))


def reversed_design(design: Design) -> Design:
    origin = "" if design.plan.intercept else "0 + "
    return with_formula(design, f"{design.variables[0].source} ~ {origin}{design.response.source}")


def reverse(fit: LinearResult, rows: FittedRows | None) -> LinearResult:
    """The fit of x on y, with the same weights and the same kind of standard errors."""
    design, robust = reversed_design(fit.design), fit.robust
    if design.has_sigma:
        raise FitlineError(
            f"sigma= gives the errors of {fit.design.response.text!r}, so they do not hold for the reverse fit. "
            "To read x back from a measurement, use calibrate."
        )
    source = None if rows is None else rows.source
    if rows and rows.checked and robust:
        rows.fold(lambda _: None, lambda *_: None)  # refuses rows that have changed
    if source is None and (robust or not is_line(design)):
        cause = "robust errors" if robust else f"the terms of {design.plan.text!r}"
        raise FitlineError(f"The reverse fit needs the rows, for {cause}. Pass them as data=.")
    if is_line(design):
        solution = least_squares.solve(swapped(fit.solution.moments, design), source)
    else:  # a power or product is summed differently as a predictor
        assert source is not None
        solution = least_squares.least_squares(source, design)
    result = LinearResult(solution, held=source, named=fit.named)
    return Sandwich(robust.label, robust.lags).applied(result, source) if robust and source else result


@dataclass(frozen=True)
class ErrorSplit:
    """A line's mean squared error, as the sum of three parts that cannot be negative."""

    slope: float
    intercept: float
    total: float
    floor: float  # sy² (1 - r²), which no line beats
    from_slope: float  # (slope sx - r sy)²
    from_intercept: float  # (mean y - intercept - slope mean x)²


def split_error(fit: LinearResult, slope: float, intercept: float) -> ErrorSplit:
    b, a = Fraction(finite("slope", slope)), Fraction(finite("intercept", intercept))
    line = figures_of(fit)
    floor, mean_weight = as_float(exact_sse(fit) / fit.n), line.total / fit.n
    from_slope = as_float(mean_weight * (b - line.cov / line.var_x) ** 2 * line.var_x)
    from_intercept = as_float(mean_weight * (line.mean_y - a - b * line.mean_x) ** 2)
    return ErrorSplit(
        float(b), float(a), floor + from_slope + from_intercept, floor, from_slope, from_intercept
    )


def exact_sse(fit: LinearResult) -> Fraction:
    """`fit.sse`, even where that is beyond the range of a float."""
    return Fraction(fit.solution.scaled_sse) * Fraction(4) ** fit.solution.residual_exponent
