"""What every fit can do."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

from fitline.errors import FitlineError
from fitline.inference import diagnostics, hypotheses
from fitline.inference.estimates import Estimates
from fitline.inference.fitted_rows import FittedRows
from fitline.inference.hypotheses import HypothesisTest
from fitline.inference.prediction import IntervalKind, Intervals, Predictions
from fitline.kernels.vector import Array
from fitline.models import new_rows
from fitline.moments.summary import Moments
from fitline.sources import ReadOptions, Source, with_columns

if TYPE_CHECKING:
    import polars as pl


class Fit(Estimates):
    """A fit never changes and copies no rows, but it keeps its input alive so that it can read them again."""

    MODEL: ClassVar[str]  # its name in a saved file

    source: Source | None
    named: bool  # whether the predictors' names came from the user

    @property
    def data_moments(self) -> Moments:
        """The summary of the rows as they were given."""
        return self.solution.moments

    def predict(self, new: Any, **options: Unpack[ReadOptions]) -> Array:
        """One value for each row of `new`: a table, matched by name, or an array, matched by position."""
        if not options and (values := self._predictions.of_few(new)) is not None:
            return values
        source = new_rows.predictors_of(self.design, self.named, new, **options)
        return self._predictions.of(source)[0]  # type: ignore[no-any-return]

    @cached_property
    def _predictions(self) -> Predictions:
        return Predictions(self)

    def predict_interval(
        self,
        new: Any,
        *,
        kind: IntervalKind | None = None,
        level: float = 0.95,
        weights: Any = None,
        **options: Unpack[ReadOptions],
    ) -> Any:
        """A table of `fit`, `lower`, `upper` and `extrapolated`, with a row for each row of `new`.

        `kind` is "prediction", for a new observation, or "confidence", for the mean. The default is the first,
        but a logistic fit has only the second. A weighted fit's prediction interval needs the new rows'
        `weights`, as values or as a column's name.
        """
        source = new_rows.predictors_of(self.design, self.named, new, **options)
        if weights is not None and not isinstance(weights, str):
            source, weights = with_columns(source, {"(weights)": weights}), "(weights)"
        intervals = Intervals(self, kind or self.INTERVAL_KINDS[0], level, weights)
        return source.table(intervals.named(intervals.of(source)), per_row=True)

    def test(self, hypothesis: str) -> HypothesisTest:
        """A Wald test of linear equations in the coefficients, such as "a = b, c = 0"."""
        return hypotheses.test(self, hypothesis)

    def vif(self) -> pl.DataFrame:
        """How many times larger each term's variance is for the other terms being there."""
        import polars as pl

        return pl.DataFrame(diagnostics.vif(self))

    def rows(self, data: Any = None, *, weighted: bool = True) -> FittedRows:
        """The rows to set against this fit: its own, or `data`, which is a table or the pair (x, y)."""
        if data is not None:
            source = new_rows.rows_of(self.design, self.named, data)
            if weighted:
                new_rows.require_per_row_options(self.design, source)
            return FittedRows(source, self.data_moments, checked=False, weighted=weighted)
        if self.source is None:
            raise FitlineError(
                "This fit does not have its rows: it was loaded, merged, updated or detached, or its data was a "
                "stream. Pass them as data=."
            )
        return FittedRows(self.source, self.data_moments, checked=True)

    def detach(self) -> Self:
        """The same fit, without its hold on the data."""
        detached = object.__new__(type(self))
        detached.__dict__.update(self.__dict__, source=None, _arrays=None)
        return detached

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, which holds no rows and no code."""
        from fitline.models.saving import save

        save(self, path, self.source.paths if self.source else ())

    def __reduce__(self) -> tuple[Any, ...]:
        from fitline.models.saving import from_document, to_document

        return from_document, (to_document(self),)

    def __repr__(self) -> str:
        from fitline.show.summary import summary_text

        return summary_text(self)
