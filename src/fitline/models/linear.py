"""What only a least-squares fit can do: take more rows, merge, show its working, and the line's own verbs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Unpack

from fitline.errors import FitlineError
from fitline.estimators import least_squares
from fitline.estimators.linear import LinearResult
from fitline.models import given_rows, new_rows
from fitline.models.fit import Fit
from fitline.moments import merging
from fitline.moments.learning import require_same_statistics
from fitline.moments.summary import Moments
from fitline.moments.where import selected_again
from fitline.sources import ReadOptions

if TYPE_CHECKING:
    from fitline.show.lines import Deming, LineError
    from fitline.show.steps.document import Explanation


class LinearFit(Fit):
    """A least-squares fit."""

    result: LinearResult

    r: float
    r2: float
    r2_adj: float
    sigma: float
    sse: float
    mse: float
    f: float
    f_p: float

    def reverse(self, *, data: Any = None) -> LinearFit:
        """The fit of x on y, for guessing x in the population that was sampled. It is not this line inverted."""
        from fitline.line import straight

        line = straight.require_line(self.result, "The reverse fit", intercept=False)
        return LinearFit(straight.reverse(line, given_rows.own_rows(line, data)))

    def deming(self, ratio: float = 1.0, *, level: float = 0.95, data: Any = None) -> Deming:
        """The line that allows for error in both columns; `ratio` is var(y error) / var(x error)."""
        from fitline.line import deming, straight
        from fitline.show.lines import Deming

        line = straight.require_line(self.result, "Deming regression")
        return Deming(**vars(deming.deming(line, ratio, level, given_rows.own_rows(line, data))))

    def mse_of(self, slope: float, intercept: float) -> LineError:
        """Any line's mean squared error: its `total` is the `floor`, plus `from_slope`, plus `from_intercept`."""
        from fitline.line import straight
        from fitline.show.lines import LineError

        line = straight.require_line(self.result, "The split of a line's error")
        return LineError(**vars(straight.split_error(line, slope, intercept)))

    def explain(self, *, at: Any = None, exact: bool = False, data: Any = None) -> Explanation:
        """The derivation, worked on this fit's numbers: print it, or ask for `.markdown()` or `.latex()`.

        `at` adds a prediction there, given as to `predict`. `exact` works a small table in fractions.
        """
        from fitline.show.steps import explain

        result = self.result
        return explain(result, given_rows.own_rows(result, data), given_rows.points(result, at), exact)

    def update(
        self,
        more: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        where: Any = None,
        **options: Unpack[ReadOptions],
    ) -> LinearFit:
        """The fit of the rows so far and these too: a table, or predictors and `y`.

        The fit's own condition selects among them, unless `where` gives another; True takes them all.
        """
        result, design = _mergeable(self, "updated"), self.result.design
        if design.has_sigma and (design.weight_rule is None or weights is not None):
            raise FitlineError(
                "update cannot take new standard deviations. Fit the new rows with sigma=, and merge the two fits."
            )
        source = new_rows.rows_of(design, result.named, more, y, **options)
        for option, name, values in (("weights", design.weights, weights), ("counts", design.counts, counts)):
            if name is None and values is not None:
                raise FitlineError(f"The fit has no {option}, so the new rows cannot have any.")
            if option == "weights" and design.weight_rule and values is not None:
                raise FitlineError(f"The fit works out its weights, as {name}, so the new rows take none.")
            if name is not None and values is not None:
                source = new_rows.with_column(source, name, values)
            elif name == f"({option})":
                raise FitlineError(f"The fit has {option}, so the new rows need {option}= too.")
        source = selected_again(source, design, where)
        return _continued(result, least_squares.extended(result.data, source, design))


def merge(fits: Iterable[LinearFit]) -> LinearFit:
    """The fit of all the rows of several fits of one model."""
    if not isinstance(fits, Iterable):
        raise FitlineError("merge takes a list of fits, as in merge([m1, m2]).")
    results = [_mergeable(fit, "merged") for fit in fits]
    if not results:
        raise FitlineError("merge needs at least one fit.")
    first = results[0]
    for result in results:
        if _model_of(result) != _model_of(first):
            raise FitlineError(
                f"Only fits of one model can be merged, not {_model_of(first)} and {_model_of(result)}."
            )
        require_same_statistics(first.design.plan, result.design.plan)
    design = new_rows.pooled_design([result.design for result in results])
    if any(result.design.weight_rule != design.weight_rule for result in results):
        design = replace(design, weights="(sigma)", weight_rule=None)  # no one rule gives a new row's sigma
    return _continued(
        first, reduce(merging.merge, (replace(result.data, design=design) for result in results))
    )


def _mergeable(fit: object, verb: str) -> LinearResult:
    with_sums = getattr(fit, "with_sums", None)  # a wide ridge fit makes its sums only when they are needed
    if with_sums and isinstance(summed := with_sums(), LinearResult):
        return summed
    if not isinstance(fit, LinearFit):
        kind = f"{fit.result.kind} fit" if isinstance(fit, Fit) else type(fit).__name__
        raise FitlineError(f"Only least-squares fits can be {verb}, not a {kind}. Fit all the rows.")
    if fit.result.degree_trials or fit.result.robust:
        reason = 'degree="auto"' if fit.result.degree_trials else "robust errors"
        raise FitlineError(
            f"A fit with {reason} needs all its rows at once, so it cannot be {verb}. Fit again."
        )
    return fit.result


def _continued(result: LinearResult, moments: Moments) -> LinearFit:
    return LinearFit(LinearResult(least_squares.solve(moments, ridge=result.asked_ridge), named=result.named))


def _model_of(result: LinearResult) -> str:
    design = result.design
    parts = [repr(result.formula)]
    parts += [f"{factor.name!r} as categories" for factor in design.plan.factors]
    parts += [f"{name!r} as dates" for name, kind in design.kind_of.items() if kind == "date"]
    if design.has_sigma:
        parts.append("sigma")
    elif design.weights is not None:
        parts.append(f"weights={design.weight_rule.source}" if design.weight_rule else "weights")
    parts += ["counts"] if design.counts is not None else []
    parts += [f"ridge={result.asked_ridge!r}"] if result.ridge else []
    return " with ".join(parts)
