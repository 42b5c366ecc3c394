"""The object that a user holds: a model's `Result`, with all that can be done with it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypeAlias, Unpack

from fitline.errors import Unsupported
from fitline.estimators.result import IntervalKind, Result
from fitline.inference.prediction import Intervals, Predictions, predict_few
from fitline.kernels.vector import Array
from fitline.models import given_rows, new_rows
from fitline.moments.rows import Rows
from fitline.sources import ReadOptions, with_columns

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

    from fitline.inference.findings import Checks
    from fitline.inference.hypotheses import HypothesisTest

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
        object.__setattr__(self, "result", result)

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
        import polars as pl

        return pl.DataFrame(self.result.table_columns(level))

    def conf_int(self, level: float = 0.95) -> Array:
        """A row (lower, upper) for each coefficient."""
        return self.result.conf_int(level)

    def predict(self, new: Any, **options: Unpack[ReadOptions]) -> Array:
        """One value for each row of `new`: a table, matched by name, or an array, matched by position."""
        result = self.result
        if not options and (values := predict_few(result, new)) is not None:
            return values
        source = new_rows.predictors_of(result.design, result.named, new, **options)
        return Predictions(result).of(source)[0]  # type: ignore[no-any-return]

    def predict_interval(
        self,
        new: Any,
        *,
        kind: IntervalKind | None = None,
        level: float = 0.95,
        weights: Any = None,
        **options: Unpack[ReadOptions],
    ) -> Frame:
        """A table of `fit`, `lower`, `upper` and `extrapolated`, with a row for each row of `new`.

        `kind` is "prediction", for a new observation, or "confidence", for the mean. The default is the first,
        where the model has it. A weighted fit's prediction interval needs the new rows' `weights`, as values or
        as a column's name.
        """
        result = self.result
        source = new_rows.predictors_of(result.design, result.named, new, **options)
        if weights is not None and not isinstance(weights, str):
            source, weights = with_columns(source, {"(weights)": weights}), "(weights)"
        intervals = Intervals(result, kind or result.interval_kinds[0], level, weights)
        return source.table(intervals.named(intervals.of(source)), per_row=True)

    def residuals(self, data: Any = None) -> Array:
        """The response less the fitted value, for each row given; NaN for one with a missing value."""
        result = self.result

        def fill(rows: Rows, out: Array, first: int) -> None:
            residuals = result.residuals(rows, out[0, first : first + rows.n_rows])
            if data is not None and (unknown := result.not_estimable(rows)) is not None:
                residuals[unknown] = float("nan")

        return given_rows.rows_of(result, data, weighted=False).per_row(1, fill)[0]  # type: ignore[no-any-return]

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
        """A Wald test of linear equations in the coefficients, such as "a = b, c = 0"."""
        from fitline.inference.hypotheses import test

        return test(self.result, hypothesis)

    def anova(self, type: Literal[1, 2] = 1) -> pl.DataFrame:
        """A test of each term: after the earlier ones (type 1), or after all that do not contain it (2)."""
        import polars as pl

        from fitline.inference.anova import anova

        return pl.DataFrame(anova(self.result, type))

    def vif(self) -> pl.DataFrame:
        """How many times larger each term's variance is for the other terms being there."""
        import polars as pl

        from fitline.inference.diagnostics import vif

        return pl.DataFrame(vif(self.result))

    def calibrate(
        self,
        y0: Any,
        *,
        level: float = 0.95,
        replicates: float = 1,
        weights: Any = None,
        **options: Unpack[ReadOptions],
    ) -> Frame:
        """A table of `x`, `lower`, `upper` and `extrapolated`: where the line reaches each reading.

        The interval is Fieller's. Readings and answers are in their columns' own units, whatever the transforms.
        `y0` holds values of the response's column, or is a table with that column. Each is the mean of
        `replicates` measurements; `math.inf` says that it has no noise. A weighted fit needs the readings'
        `weights`, as values or as a column's name.
        """
        from fitline.line import straight
        from fitline.line.calibration import Calibration

        result = self.result
        column = weights if weights is None or isinstance(weights, str) else "(weights)"
        calibration = Calibration(
            straight.require_line(result, "Calibration", intercept=False), level, replicates, column
        )
        source = new_rows.predictors_of(straight.reversed_design(result.design), result.named, y0, **options)
        if column is not weights:
            source = with_columns(source, {"(weights)": weights})
        return source.table(calibration.of(source), per_row=True)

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
    ) -> Axes | NDArray[Any]:
        """Draw the rows with the line or curve and its bands; for several predictors, added-variable panels.

        Args:
            ax: The axes to draw on, or one for each panel.
            data: Rows to draw in place of the fit's own.
            residuals: Join each point to the line.
            both: Add the line of x on y, and the point of means.
            deming: Add Deming's line, for this ratio of var(y error) to var(x error).
            at: Mark the prediction there; given as to `predict`.
            level: The coverage of the bands.
        """
        from fitline.show.plot import plot
        from fitline.show.plot_options import PlotOptions

        result = self.result
        rows = (
            None
            if data is None and result.source is None
            else given_rows.rows_of(result, data, weighted=False)
        )
        return plot(
            result, rows, ax, PlotOptions(residuals, both, deming, given_rows.points(result, at), level)
        )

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

    def _repr_html_(self) -> str:
        from fitline.show.html import summary_html

        return summary_html(self.result)


def _unpickled(kind: type[Fit], document: dict[str, Any]) -> Fit:
    from fitline.models.saving import from_document

    return kind(from_document(document))
