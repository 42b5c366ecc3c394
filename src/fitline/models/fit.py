"""The object that a user holds: a model's `Result`, with all that can be done with it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, Self, TypeAlias, Unpack

import numpy as np

from fitline.errors import FitlineError, Unsupported, checked_flag
from fitline.estimators.result import IntervalKind, Result
from fitline.formula.names import NameIndex
from fitline.inference.prediction import Intervals, Predictions, predict_few
from fitline.inference.scales import Scale, ScaleName
from fitline.kernels.vector import Array
from fitline.models import given_rows, new_rows
from fitline.moments.rows import Rows
from fitline.options import one_of
from fitline.sources import ReadOptions, with_columns

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

    from fitline.inference.findings import Checks
    from fitline.inference.hypotheses import HypothesisTest
    from fitline.inference.scoring import Score
    from fitline.line.validation import DetectionLimit
    from fitline.show.plot_options import Bands, PlotKind, PlotScale

    # A table with a row for each row of the data: pandas if the data was, and otherwise polars.
    Frame: TypeAlias = pl.DataFrame | pd.DataFrame

# What other libraries call things.
_HABITS = {
    "summary": "Print the fit for its summary, or call table() for the terms.",
    "params": "The coefficients are coef, in the order of names; m['x'].coef is one of them.",
    "coef_": "The coefficients are coef, in the order of names.",
    "bse": "The standard errors are stderr.",
    "pvalues": "The p-values are p.",
    "tvalues": "The t statistics are t.",
    "rsquared": "R² is r2.",
    "resid": "Call residuals().",
    "fittedvalues": "Call fitted().",
    "nobs": "The number of observations is n.",
}

# Each method imports what it needs, so that a plain fit does not wait for polars, matplotlib or Jinja.


class Coefficient(NamedTuple):
    """One term's figures. The interval is of 95%."""

    name: str
    coef: float
    stderr: float
    t: float
    p: float
    lower: float
    upper: float


class Fit:
    """A fit never changes and copies no rows, but it keeps its input alive so that it can read them again."""

    result: Result

    # These are the result's. So are the statistics and methods of its own model, such as `r2` and `odds_ratios`.
    formula: str
    names: list[str]
    coef: Array
    stderr: Array
    t: Array
    p: Array
    cov: Array
    intercept: float
    slope: float
    n: int
    n_dropped: int
    df_resid: float
    digits: int
    notes: list[str]

    def __init__(self, result: Result) -> None:
        self.__dict__["result"] = result

    def __getattr__(self, name: str) -> Any:
        result = object.__getattribute__(self, "result")
        if name[0] != "_" and (hasattr(type(result), name) or name in result.__dict__):
            return getattr(result, name)
        raise Unsupported(f"A {result.kind} fit has no {name!r}. {_HABITS.get(name, '')}".strip())

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"A fit cannot be changed, so {name!r} cannot be set.")

    def __dir__(self) -> list[str]:
        own = set(dir(self.result)) - set(dir(Result)) - set(Result.__annotations__)
        return sorted({*super().__dir__(), *Fit.__annotations__, "aic", "bic", "loglik", *own})

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each term: `name`, `coef`, `stderr`, `t`, `p`, and the interval `lower` to `upper`."""
        return _table(self.result.table_columns(level))

    def conf_int(self, level: float = 0.95, *, method: Literal["wald", "profile"] = "wald") -> Array:
        """A row (lower, upper) for each coefficient. A curve also has profile intervals, which may be lopsided."""
        is_profile = one_of("wald", "profile")("method", method) == "profile"
        return self.result.profile_int(level) if is_profile else self.result.conf_int(level)

    def __getitem__(self, name: str) -> Coefficient:
        """One term's row of `table()`, as in `m["educ"].coef`."""
        if not isinstance(name, str):
            raise FitlineError(f'A term is chosen by its name, as in m["x"], not by {name!r}.')
        place = self.result.names.index(NameIndex(self.result.names, "coefficient").match(name))
        _, *columns = self.result.table_columns(0.95).values()
        return Coefficient(self.result.names[place], *(float(column[place]) for column in columns[:6]))

    __iter__ = None

    def predict(
        self,
        new: Any = None,
        *,
        scale: ScaleName = "response",
        unseen: Literal["raise", "nan"] = "raise",
        **options: Unpack[ReadOptions],
    ) -> Array:
        """One value for each row of `new`: a table, matched by name, or an array, matched by position.

        `scale="original"` gives the mean of a transformed response in its column's own units, and "link" gives
        the linear predictor. `unseen="nan"` gives NaN for a level that was not fitted, which is otherwise refused.
        A fit of several classes or quantiles gives a column for each.
        """
        result = self.result
        if new is None:
            raise FitlineError(
                "predict needs the rows to predict for. For the fit's own rows, call fitted()."
            )
        is_plain = not options and scale == "response" and unseen == "raise"
        if is_plain and (values := predict_few(result, new)) is not None:
            return values
        source = new_rows.predictors_of(result.design, result.named, new, **options)
        predictions = Predictions(result, scale, unseen)
        return predictions.own(predictions.of(source)).T

    def predict_interval(
        self,
        new: Any,
        *,
        kind: IntervalKind | None = None,
        level: float = 0.95,
        weights: Any = None,
        scale: ScaleName = "response",
        unseen: Literal["raise", "nan"] = "raise",
        **options: Unpack[ReadOptions],
    ) -> Frame:
        """A table of `fit`, `lower`, `upper` and `extrapolated`, with a row for each row of `new`.

        `kind` is "prediction", for a new observation, or "confidence", for the mean. The default is the first,
        where the model has it. A weighted fit's prediction interval needs the new rows' `weights`, as values or
        as a column's name, unless the fit's were an expression. `scale` and `unseen` are as for `predict`.
        """
        result = self.result
        source = new_rows.predictors_of(result.design, result.named, new, **options)
        if weights is not None and not isinstance(weights, str):
            source, weights = with_columns(source, {"(weights)": weights}), "(weights)"
        intervals = Intervals(result, kind or result.interval_kinds[0], level, weights, scale, unseen)
        return source.table(intervals.named(intervals.of(source)), per_row=True)

    def fitted(self, data: Any = None, *, scale: ScaleName = "response") -> Array:
        """The prediction for each of the fit's own rows; NaN for one that was dropped."""
        predictions = Predictions(self.result, scale)

        def fill(rows: Rows, out: Array, first: int) -> None:
            predictions.fill(rows, out, first)
            out[:, first : first + rows.n_rows][:, ~rows.reweighted(np.ones(rows.n_rows)).used()] = np.nan

        rows = given_rows.rows_of(self.result, data, weighted=False)
        return predictions.own(rows.per_row(len(predictions.COLUMNS), fill, predictions.rows_at_a_time)).T

    def estimate(self, expression: str | Sequence[str], *, level: float = 0.95) -> pl.DataFrame:
        """A function of the coefficients, such as "a + a:g[b]" or "-x / (2 * x^2)", with its interval.

        Give a list for several. One that is not linear gets its error by the delta method.
        """
        from fitline.inference.estimates import estimate

        return _table(estimate(self.result, expression, level))

    def effects(
        self,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        scale: ScaleName = "response",
        level: float = 0.95,
        data: Any = None,
    ) -> pl.DataFrame:
        """Each predictor's average effect: a slope through all its terms, or a level against the baseline.

        Args:
            by: A column, within each of whose values the rows are averaged.
            at: Values to give some predictors in every row, as in {"age": [30, 50]}.
            scale: As for `predict`.
            level: The coverage of the intervals.
            data: Rows to average over in place of the fit's own.
        """
        from fitline.inference.effects import effects
        from fitline.inference.estimates import by_part

        rows = given_rows.rows_of(self.result, data, weighted=False)
        return _table(
            by_part(self.result, scale, lambda own: effects(own, rows, by, at, Scale(own, scale), level))
        )

    def means(
        self,
        factor: str | Sequence[str],
        pairwise: bool = False,
        *,
        at: Mapping[str, Any] | None = None,
        scale: ScaleName = "response",
        level: float = 0.95,
        data: Any = None,
    ) -> pl.DataFrame:
        """The mean at each level of a factor, with other factors weighted equally and numbers at their means.

        Give a list of factors for each of their combinations. `pairwise` gives the differences instead, with
        Tukey's intervals and p-values. The other options are those of `effects`.
        """
        from fitline.inference.estimates import by_part
        from fitline.inference.means import means

        result, pairwise = self.result, checked_flag("pairwise", pairwise)
        rows = partial(given_rows.rows_of, result, data, weighted=False)
        answer = partial(means, fitted=rows, factors=factor, pairwise=pairwise, at=at, level=level)
        return _table(by_part(result, scale, lambda own: answer(own, scale=Scale(own, scale))))

    def score(
        self, test: Any, y: Any = None, *, scale: ScaleName = "response", **options: Unpack[ReadOptions]
    ) -> Score:
        """How well the fit predicts other rows: a table with the response, or predictors and `y`."""
        from fitline.inference.scoring import score

        result = self.result
        source = new_rows.rows_of(result.design, result.named, test, y, **options)
        return score(result, replace(result.rows(source, weighted=False), counted=True), scale)

    def cross_validate(
        self,
        folds: int | Literal["loo"] = 10,
        *,
        seed: int = 0,
        scale: ScaleName = "response",
        data: Any = None,
    ) -> Score:
        """The score of predicting each fold of the rows from the others. "loo" leaves out one row at a time."""
        from fitline.inference.scoring import cross_validate

        rows = given_rows.own_rows(self.result, data) or self.result.rows()
        return cross_validate(self.result, rows, folds, seed, scale)

    def residuals(self, data: Any = None) -> Array:
        """The response less the fitted value, for each row given; NaN for one with a missing value."""
        result, layout = self.result, Predictions(self.result)

        def fill(rows: Rows, out: Array, first: int) -> None:
            residuals = result.residuals(rows, layout.own(out[:, first : first + rows.n_rows]))
            if data is not None and (unknown := result.not_estimable(rows)) is not None:
                residuals[..., unknown] = float("nan")

        rows = given_rows.rows_of(result, data, weighted=False)
        return layout.own(rows.per_row(len(layout.COLUMNS), fill)).T

    def diagnostics(self, data: Any = None) -> Frame:
        """For each row: `fitted`, `residual`, `leverage`, `standardized`, `studentized` and `cooks`."""
        influence, rows = self.result.influence(), given_rows.rows_of(self.result, data)
        values = rows.per_row(len(influence.COLUMNS), influence.fill, influence.rows_at_a_time)
        return rows.source.table(influence.named(values), per_row=True)

    def check(self, data: Any = None) -> Checks:
        """Look for curvature, unequal variance, autocorrelation, non-normal errors, outliers and placeholders."""
        from fitline.inference.checks import check

        return check(self.result, given_rows.own_rows(self.result, data) or self.result.rows())

    def test(self, hypothesis: str) -> HypothesisTest:
        """A Wald test of linear equations in the coefficients, such as "a = b, c = 0", or of a whole term."""
        from fitline.inference.hypotheses import test

        return test(self.result, hypothesis)

    def anova(self, type: Literal[1, 2] = 1) -> pl.DataFrame:
        """A test of each term: after the earlier ones (type 1), or after all that do not contain it (2)."""
        from fitline.inference.anova import anova

        return _table(anova(self.result, type))

    def vif(self) -> pl.DataFrame:
        """How many times larger each term's variance is for the other terms being there."""
        from fitline.inference.diagnostics import vif

        return _table(vif(self.result))

    def calibrate(
        self,
        y0: Any,
        *,
        level: float = 0.95,
        replicates: float = 1,
        weights: Any = None,
        **options: Unpack[ReadOptions],
    ) -> Frame:
        """A table of `x`, `lower`, `upper` and `extrapolated`: where the line or curve reaches each reading.

        The interval holds every x whose prediction band holds the reading. Readings and answers are in their
        columns' own units, whatever the transforms. `y0` holds values of the response's column, or is a table with
        that column; for a logistic fit they are probabilities. Each is the mean of `replicates` measurements;
        `math.inf` says that it has no noise. A weighted fit needs the readings' `weights`, as values or as a column's
        name, unless its own were a formula. A curve's table adds `status`, which says why an x is NaN.
        """
        from fitline.line.calibration import calibration, readings_design

        result = self.result
        column = weights if weights is None or isinstance(weights, str) else "(weights)"
        job = calibration(result, level, replicates, column)
        source = new_rows.predictors_of(readings_design(result), result.named, y0, **options)
        if column is not weights:
            source = with_columns(source, {"(weights)": weights})
        return source.table(job.of(source), per_row=True)

    def lack_of_fit(self, data: Any = None) -> HypothesisTest:
        """Test whether the fit misses the replicates' means by more than their own scatter explains."""
        from fitline.line.validation import lack_of_fit

        return lack_of_fit(self.result, given_rows.own_rows(self.result, data) or self.result.rows())

    def detection_limit(self, sigma: float | Literal["residual", "intercept"] = "residual") -> DetectionLimit:
        """`lod` and `loq`, ICH's 3.3 and 10 sigma over the slope. `sigma` may be the blanks' standard deviation."""
        from fitline.line.validation import detection_limit

        return detection_limit(self.result, sigma)

    def recovery(self, data: Any = None) -> pl.DataFrame:
        """For each standard `x`: its `n` readings' mean x, `found`, and in percent their `recovery` and `cv`."""
        from fitline.line.validation import recovery

        return _table(recovery(self.result, given_rows.rows_of(self.result, data, weighted=False)))

    def plot(
        self,
        ax: Any = None,
        *,
        data: Any = None,
        residuals: bool = False,
        both: bool = False,
        deming: float | None = None,
        at: Any = None,
        level: float = 0.95,
        kind: PlotKind = "auto",
        terms: str | Sequence[str] | None = None,
        scale: PlotScale = "response",
        bands: Bands = "auto",
        colors: str | Sequence[str] | None = None,
        log_x: bool | None = None,
    ) -> Axes | NDArray[Any]:
        """Draw the rows with the line or curve and its bands; for several predictors, each one's effect.

        Args:
            ax: The axes to draw on, or one for each panel.
            data: Rows to draw in place of the fit's own.
            residuals: Join each point to the line.
            both: Add the line of x on y, and the point of means.
            deming: Add Deming's line, for this ratio of var(y error) to var(x error).
            at: Mark the prediction there; given as to `predict`.
            level: The coverage of the bands.
            kind: "effects", "added-variable", "coefficients", or "fitted" for the response against the fit.
            terms: The predictors, or the coefficients, to draw.
            scale: "original" draws a transformed response and its predictor in their columns' own units.
            bands: "confidence", "prediction", "both" or "none".
            colors: A matplotlib colour, or one for each group.
            log_x: Whether the axis across is logarithmic. By default it is for a curve's doses.
        """
        from fitline.show.plot import plot
        from fitline.show.plot_options import PlotOptions

        result = self.result
        rows = (
            None
            if data is None and result.source is None
            else given_rows.rows_of(result, data, weighted=False)
        )
        marks = residuals, both, deming, given_rows.points(result, at)
        return plot(result, rows, ax, PlotOptions(*marks, level, kind, terms, scale, bands, colors, log_x))

    def plot_diagnostics(self, axes: Any = None, *, data: Any = None) -> NDArray[Any]:
        """Draw R's four panels: residuals against fitted values, Q-Q, scale-location, and leverage."""
        from fitline.show.diagnostic_plots import plot_diagnostics

        return plot_diagnostics(self.result, given_rows.rows_of(self.result, data), axes)

    def report(
        self, path: str | os.PathLike[str], *, data: Any = None, at: Any = None, **options: Any
    ) -> None:
        """Write one self-contained HTML file: the equation, tables, plots, checks and worked steps.

        The options are those of `plot`. `level` holds for every interval on the page.
        """
        from fitline.show.plot_options import PlotOptions
        from fitline.show.report import write_report

        result = self.result
        marks = PlotOptions(at=given_rows.points(result, at), **options)
        write_report(result, given_rows.own_rows(result, data), path, marks)

    def to_sql(self) -> str:
        """The prediction as one SQL expression in the predictors' columns. It is NULL where there is none.

        Several classes or quantiles give a list of named expressions, to follow SELECT.
        """
        from fitline.formula.export.sql import select_list, to_sql

        if parts := self.result.parts():
            return select_list({f"fit[{label}]": part.prediction_tree() for label, part in parts.items()})
        return to_sql(self.result.prediction_tree())

    def to_excel(self, cells: Mapping[str, str] | Iterable[str] | None = None) -> str:
        """The prediction as one spreadsheet formula. It is #N/A where there is none.

        `cells` says where each predictor is, as in `{"area": "B2"}`, or lists the sheet's header, for row 2. By
        default the predictors are in A2, B2 and so on, in the formula's order. Several classes or quantiles give
        a formula for each, with tabs between them, to paste along a row.
        """
        from fitline.formula.export.excel import cells_of, to_excel

        result, places = self.result, cells_of(self.result.design.plan.input_columns, cells)
        return "\t".join(
            to_excel(own.prediction_tree(), places) for own in result.parts().values() or [result]
        )

    def update(self, *args: Any, **options: Any) -> Fit:
        raise Unsupported(
            f"A {self.result.kind} fit needs all its rows at once, so it cannot be updated. Fit again."
        )

    def detach(self) -> Self:
        """The same fit, without its hold on the data."""
        return type(self)(self.result.detached())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, which holds no rows and no code."""
        from fitline.models.saving import save

        save(self.result, path, self.result.source.paths if self.result.source else ())

    def __reduce__(self) -> tuple[Any, ...]:
        from fitline.models.saving import to_document

        return _unpickled, (type(self), to_document(self.result))

    def __repr__(self) -> str:
        from fitline.show.summary import summary_text

        return summary_text(self.result)

    def __str__(self) -> str:
        from fitline.show.summary import summary_text

        return summary_text(self.result, most_terms=None)

    def _repr_html_(self) -> str:
        from fitline.show.html import summary_html

        return summary_html(self.result)


def _table(columns: dict[str, Any]) -> pl.DataFrame:
    from fitline.show.frames import whole_frame

    return whole_frame(columns)


def _unpickled(kind: type[Fit], document: dict[str, Any]) -> Fit:
    from fitline.models.saving import from_document

    return kind(from_document(document))


# A property is five times as quick as `__getattr__`, which counts in a small fit.
for _name in Fit.__annotations__.keys() - {"result"}:
    setattr(Fit, _name, property(attrgetter(f"result.{_name}")))
