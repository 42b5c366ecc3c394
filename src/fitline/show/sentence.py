"""What a fit says, in words for a reader who is not a statistician."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitline.estimators.result import Result
from fitline.formula import Expression, Term
from fitline.show.digits import time_unit, with_interval
from fitline.show.text import number

MOST_SPOKEN = 3
BASES = {np.log: math.e, np.log2: 2.0, np.log10: 10.0}


class _Step(NamedTuple):
    """A change in a predictor that a reader can picture."""

    column: int
    size: float  # in the term's own units
    words: str
    is_time: bool = False


def in_words(fit: Result, level: float) -> str:
    return " ".join(filter(None, [*_effects(fit, level), _closeness(fit), _ranking(fit)]))


def _effects(fit: Result, level: float) -> Iterator[str]:
    plan = fit.design.plan
    if not plan.predictor_columns:
        yield f"With no predictors, the fit gives every row the same {fit.labels.mean}."
    elif fit.parts():
        yield f"The fit gives the {fit.labels.mean}, with a set of coefficients for each {fit.PART}."
    elif not fit.IS_LINEAR_IN_TERMS:
        yield f"The curve gives the expected {fit.labels.mean}."
        for place, (lower, upper) in list(enumerate(fit.conf_int(level).tolist()))[: 2 * MOST_SPOKEN]:
            value, *ends = with_interval(fit.coef[place], lower, upper)
            yield f"Its parameter {fit.names[place]} is {value}{'' if math.isnan(lower) else _interval(level, *ends)}."
    else:
        yield from _terms(fit, level)


def _terms(fit: Result, level: float) -> Iterator[str]:
    plan = fit.design.plan
    steps = [step for column in fit.shown_terms if (step := _step(fit, column))]
    count = len(fit.shown_terms) - plan.intercept
    is_alone = count == 1 and not plan.absorbed
    steps = sorted(steps, key=lambda step: -np.nan_to_num(abs(fit.t[step.column])))[:MOST_SPOKEN]
    lead = "On average, " if is_alone else "With the others held fixed, "
    for place, step in enumerate(steps):
        words = _change(fit, step, level)
        if is_alone and fit.labels.ratio:
            yield words[0].upper() + words[1:]
        else:
            yield ("Likewise, " if place else lead) + words
    if len(steps) == count:
        return
    if plan.absorbed and any(term.factors and len(term.name_parts) > 1 for term in plan.terms):
        yield "A product with a category has a coefficient for each level, measured from any baseline."
    elif not plan.variables and len(plan.terms) == 2 and plan.intercept and len(plan.factors) == 1:
        name, baseline = plan.factors[0].name, fit.levels[0][0]
        yield f"Each coefficient is the difference in {fit.labels.predictor} from where {name} is {baseline}."
    elif any(_is_joint(fit, term) for term in plan.terms if term.powers or term.factors):
        which = "some coefficients cannot" if steps else "no coefficient can"
        yield f"The model has powers or products, so {which} be read alone: those terms act together."
    else:
        yield (
            f"Each coefficient is the change in {fit.labels.predictor} per unit of its term, with the others held "
            "fixed."
            + " For a category, it is the difference from the baseline."
            * bool(plan.factors and plan.intercept)
        )


def _columns(fit: Result, term: Term) -> set[str]:
    """A season counts as a thing apart from its date."""
    plan = fit.design.plan
    factors = (plan.factors[place] for place, _ in term.factors)
    numeric = {name for place, _ in term.powers for name in plan.variables[place].columns}
    return numeric | {
        name for own in factors for name in ([own.key] if own.expression.is_local else own.expression.columns)
    }


def _is_joint(fit: Result, term: Term) -> bool:
    """Whether it is a power or a product, or cannot change unless another term does."""
    plan, own = fit.design.plan, _columns(fit, term)
    others = [_columns(fit, other) for other in plan.terms if other != term]
    is_shared = any(own & other for other in (*others, set(plan.offset.columns if plan.offset else ())))
    return is_shared or sum(power for _, power in term.powers) + len(term.factors) > 1


def _step(fit: Result, column: int) -> _Step | None:
    term, design = fit.terms[column], fit.design
    if not (term.powers or term.factors) or not math.isfinite(fit.coef[column]):
        return None
    if len(design.plan.terms) > 100 or _is_joint(fit, term):
        return None
    if term.factors:
        place, has_baseline = term.factors[0]
        if len(levels := fit.levels[place]) != 2 or not has_baseline:
            return None
        return _Step(
            column,
            1.0,
            f"where {design.plan.factors[place].name} is {levels[1]} than where it is {levels[0]}",
        )
    variable = design.plan.variables[place := term.powers[0][0]]
    span = float(np.ptp(fit.data.ranges()[:, place])) if fit.data.has_ranges else 1.0
    if design.is_date(variable):
        unit, days = time_unit(span)
        return _Step(column, days, unit, is_time=True)
    if base := _log_base(variable):
        share, words = (2.0, "doubling of") if span * math.log(base) > math.log(8) else (1.1, "10% more")
        return _Step(column, math.log(share, base), f"for each {words} {variable.columns[0]}")
    if variable.is_condition or design.kind_of.get(variable.column or "") == "boolean":
        return _Step(column, 1.0, f"where {variable.text} is true")
    # One unit says little of a predictor that spans thousands, or a small fraction.
    size = 1.0 if 0.99 < span < 200 or not 0 < span < math.inf else 10.0 ** math.floor(math.log10(span / 2))
    return _Step(column, size, f"for each {'unit' if size == 1 else f'{size:,.15g}'} more of {variable.text}")


def _log_base(expression: Expression) -> float | None:
    """If it is the log of a column, and no more."""
    return BASES.get(expression.steps[-1]) if len(expression.steps) == 2 else None  # type: ignore[call-overload]


def _change(fit: Result, step: _Step, level: float) -> str:
    response, labels = fit.design.response, fit.labels
    change = step.size * np.array([fit.shown_coef[step.column], *fit.conf_int(level)[step.column]])
    subject, base = labels.predictor, None
    if labels.ratio:
        first, *rest, verb = labels.multiplied.split()
        subject, base = " ".join([first.lower(), *rest]), math.e
    else:
        verb = "is"
        if labels.predictor == response.text and (base := _log_base(response)):
            subject = response.columns[0]
    if not change[0]:
        variable = fit.terms[step.column].label
        return f"{subject} {verb} the same whatever the value of {variable}."
    is_up, unit = change[0] > 0, " days" * fit.design.is_date(response)
    doubt = " The data cannot tell that from no relation at all." * bool(change[1] <= 0 <= change[2])
    with np.errstate(over="ignore"):
        ratios = np.exp(change * math.log(base or 1))
    if base and not 0.5 < ratios[0] < 2:
        value, *ends = with_interval(*ratios.tolist())
        when = "for each " + step.words.split()[1] if step.is_time else step.words
        words = f"{verb} multiplied by {value} {when.replace(' than where', ' rather than where')}"
    else:
        sizes = (100 * np.expm1(change * math.log(base)) if base else change) * (1 if is_up else -1)
        value, *ends = with_interval(
            sizes[0], min(sizes[1:]), max(sizes[1:]), least=3 if base else 4, of_width=1 if base else 2
        )
        if base:
            value, ends = f"about {value}%", [f"{end}%" for end in ends]
        if step.is_time:
            words = f"{'rise' if is_up else 'fall'}{'s' * (verb == 'is')} by {value}{unit} {step.words}"
        else:
            direction = (("lower", "higher"), ("earlier", "later"))[bool(unit)][int(is_up)]
            words = f"{verb} {value}{unit} {direction} {step.words}"
    return f"{subject} {words}{'' if math.isnan(change[1]) else _interval(level, *ends)}.{doubt}"


def _interval(level: float, lower: str, upper: str) -> str:
    return f" ({100 * level:g}% interval: {lower} to {upper})"


def _closeness(fit: Result) -> str:
    r2, sigma = (fit.statistics().get(name, math.nan) for name in ("r2", "sigma"))
    design = fit.design
    if design.plan.n_endogenous:  # its R² is the second stage's, not that of its predictions
        return ""
    if not (sigma > 0 and r2 >= 0 and (design.plan.intercept or design.plan.absorbed)) or fit.is_exact:
        return ""
    share, size = "over 99.9%" if r2 > 0.999 else f"{r2:.1%}", number(sigma, 3)
    if (base := _log_base(design.response)) and (spread := sigma * math.log(base)) < 100:
        size = f"a factor of {number(math.exp(spread), 3)}" if spread > 0.2 else f"{number(100 * spread, 2)}%"
    miss = f", and typically misses by {size}" * (design.weights is None)
    subject = "With its absorbed effects, the fit" if design.plan.absorbed else "The fit"
    return f"{subject} accounts for {share} of the variation in {design.response.text}{miss}."


def _ranking(fit: Result) -> str:
    if math.isnan(auc := fit.statistics().get("auc", math.nan)):
        return ""
    return f"Given one row of each outcome, the fit ranks them the right way round {auc:.0%} of the time."
