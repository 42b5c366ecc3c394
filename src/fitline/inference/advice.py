"""What to do about a failed check, leaving out whatever the fit has already done."""

from __future__ import annotations

from fitline.moments.design import Design

FOR_AUTOCORRELATION = (
    'If the rows are in time order, use cov="HAC" (--cov HAC); if they come in groups, cluster= (--cluster); '
    "if they are sorted by a predictor, suspect a curve."
)
FOR_ANOTHER_SHAPE = "Try a curve of another shape, or with one more parameter."


def _choices(*options: tuple[str, bool]) -> str:
    *first, last = (text for text, is_open in options if is_open)
    return f"{', '.join(first)} or {last}" if first else last


def for_curvature(design: Design) -> str:
    plan = design.plan
    has_powers = any(power > 1 for term in plan.terms for _, power in term.powers)
    has_interaction = any(len(term.powers) + len(term.factors) > 1 for term in plan.terms)
    is_transformed = any(variable.column is None for variable in design.variables)
    options = _choices(
        ("a higher power" if has_powers else "a squared term", bool(plan.variables)),
        ("an interaction", len(plan.predictor_columns) > 1 and not has_interaction),
        ("an intercept", not plan.intercept and not plan.factors),
        ("a different transform" if is_transformed else "a transform such as log()", True),
    )
    return f"Try {options}."


def for_variance(design: Design) -> str:
    """For a fit with classical standard errors."""
    if design.weights is not None:
        return 'This is after weighting, so the weights do not match it. Use cov="HC3" (--cov HC3).'
    options = _choices(
        ('cov="HC3" (--cov HC3)', True),
        ("weights", True),
        ("a transform of the response", design.response.column is not None),
    )
    return f"Use {options}."


def for_normality(design: Design, *, is_binary: bool, has_outlier: bool) -> str:
    harm = "Prediction intervals will be off."
    if is_binary:
        return f"{harm} The response has two values, which fit_logistic (--logistic) is made for."
    if has_outlier:
        return f"{harm} Look at the far-off values first."
    return harm if design.response.column is None else f"{harm} A transform of the response may help."
