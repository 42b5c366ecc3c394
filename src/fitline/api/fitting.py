"""Fitting one model, and comparing two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from fitline.api.model_frame import model_frame
from fitline.api.short import short_fit
from fitline.api.verbs import checked, with_options
from fitline.errors import DataError, FitlineError, warn
from fitline.estimators.glm.logistic import logistic
from fitline.estimators.linear import linear
from fitline.estimators.result import Result
from fitline.inference import comparison
from fitline.inference.hypotheses import HypothesisTest
from fitline.inference.robust import Sandwich
from fitline.models.fit import Fit
from fitline.models.kinds import LogisticFit, fit_of
from fitline.models.linear import LinearFit
from fitline.moments.design import Design
from fitline.moments.levels import listed
from fitline.options import FitOptions
from fitline.sources import Labels, Source

if TYPE_CHECKING:
    import polars as pl

R = TypeVar("R", bound=Result)

# The short path is taken only if no other option is given, so it cannot ignore a new one.
SHORT_PATH_OPTIONS = frozenset({"weights", "cov", "lags"})
_NO_OPTIONS = checked("fit", {})


@with_options
def fit(x: Any, y: Any = None, *, data: Any = None, **options: Any) -> LinearFit:
    """Fit by least squares: `fit(x, y)` with arrays, or `fit(formula, data)` with a table or a file.

    >>> fit([1, 2, 3, 4], [3, 5, 7, 10]).slope
    2.3
    >>> fit("y ~ 0 + x", {"x": [1, 2], "y": [2, 4]}).names
    ['x']
    """
    asked = checked("fit", options) if options else _NO_OPTIONS
    is_short = data is None and not asked.reading and SHORT_PATH_OPTIONS.issuperset(asked.given)
    if is_short and (short := short_fit(x, y, asked.weights)) is not None:
        if asked.cov is not None and short.source is not None:
            short = Sandwich(asked.cov, asked.lags).applied(short, short.source)
        return LinearFit(short)
    if asked.ridge:
        return cast(LinearFit, _ridge_fit(linear, "gaussian", x, y, data, asked))
    source, design = model_frame(x, y, data, asked, takes=["parts"])
    if design.plan.has_parts:
        if design.has_sigma:
            raise FitlineError(
                "sigma= cannot be combined with '|' in the formula. Use weights=, or add C(group)."
            )
        from fitline.inference.panel import panel

        return cast(LinearFit, fit_of(fitted(panel, source, design, asked)))
    return LinearFit(fitted(linear, source, design, asked))


@with_options
def fit_logistic(x: Any, y: Any = None, *, data: Any = None, **options: Any) -> LogisticFit:
    """Fit the probability that the response is True, 1, or the later of its two labels.

    >>> fit_logistic([0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1]).predict(1).round(4)
    array([0.6667])

    There is no penalty unless `ridge` (scikit-learn's 1/C) or `firth` asks for one, and without one separated
    outcomes are refused. `positive` names another event. With `trials`, the response is a number of successes or a
    proportion. Three classes or more get a multinomial fit.
    """
    asked = checked("fit_logistic", options)
    if asked.ridge:
        return cast(LogisticFit, _ridge_fit(logistic, "binomial", x, y, data, asked))
    return cast(
        LogisticFit, fit_of(fitted(logistic, *model_frame(x, y, data, asked, takes=["offset"]), asked))
    )


@overload
def compare(small: Fit, large: Fit) -> HypothesisTest: ...  # type: ignore[overload-overlap]
@overload
def compare(*fits: Fit | Sequence[Fit]) -> pl.DataFrame: ...
def compare(*fits: Any, **named: Fit) -> Any:
    """Test what each fit adds to the one before: by F, by likelihood ratio, or by Wald if its errors are robust.

    Two fits, the smaller first, give one test. More, or a list of them, give a table with a row for each fit.
    """
    is_list = len(fits) == 1 and isinstance(fits[0], list | tuple)
    given = (
        [*fits[0]] if is_list else [*fits, *(named.pop(key) for key in ("small", "large") if key in named)]
    )
    if named or len(given) < 2 or not all(isinstance(fit, Fit) for fit in given):
        raise FitlineError("compare takes two fits or more, the smaller first.")
    if len(given) == 2 and not is_list:
        return comparison.compare(given[0].result, given[1].result)
    from fitline.show.frames import whole_frame

    return whole_frame(comparison.compare_each([fit.result for fit in given]))


def _ridge_fit(
    usual: Callable[[Source, Design, FitOptions], Result],
    family: str,
    x: Any,
    y: Any,
    data: Any,
    asked: FitOptions,
) -> Fit:
    from fitline.api import wide

    if not wide.ROW_OPTIONS.issuperset(asked.given):
        return fit_of(fitted(usual, *model_frame(x, y, data, asked), asked))
    return fit_of(
        wide.ridge_of_plain_arrays(x, y, data, asked, family)
        or fitted(wide.ridge_estimator(usual, family), *model_frame(x, y, data, asked, takes=["wide"]), asked)
    )


def fitted(
    estimator: Callable[[Source, Design, FitOptions], R], source: Source, design: Design, options: FitOptions
) -> R:
    """What every verb does around its estimator: keep the data, give the warnings, and add any robust errors."""
    sandwich = Sandwich.asked(options, design, source)
    try:
        result = estimator(source, design, options)
    except DataError:
        _refuse_two_labels(source, design, estimator)
        raise
    result.held, result.named = source if source.rereadable else None, source.named
    if sandwich and not result.robust:
        result = sandwich.applied(result, source)
    if warnings := " ".join(result.warnings()):
        warn(warnings)
    return result


def _refuse_two_labels(source: Source, design: Design, estimator: object) -> None:
    """Two labels in the response ask for another model, not for a cell to be corrected."""
    name = design.response.column
    if estimator is not linear or name is None or design.kind_of[name] != "text" or not source.rereadable:
        return
    column = next(source.batches({name: "label"})).columns[name]
    if isinstance(column, Labels) and len(column.levels) == 2:
        raise DataError(
            f"{name!r} holds the labels {listed(column.levels)}, not numbers. To fit the probability of one of them, "
            "use fit_logistic (--logistic)."
        ) from None
