"""What a fit with a single predictor can also do, and any least-squares fit's worked steps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from fitline.inference.linear import LinearResults
from fitline.models import new_rows
from fitline.models.display import new_points, own_rows
from fitline.models.fit import Fit
from fitline.sources import ReadOptions, with_columns

if TYPE_CHECKING:
    from fitline.models.linear import LinearFit
    from fitline.show.lines import Deming, LineError
    from fitline.show.steps.document import Explanation

# Each verb imports what it needs, so that a plain fit does not wait for it.


class LineVerbs(Fit, LinearResults):
    def reverse(self, *, data: Any = None) -> LinearFit:
        """The fit of x on y, for guessing x in the population that was sampled. It is not this line inverted."""
        from fitline.line import straight
        from fitline.models.linear import LinearFit

        straight.require_line(self, "The reverse fit", intercept=False)
        rows = own_rows(self, data)
        source = None if rows is None else rows.source
        if rows and rows.checked and self.chosen_covariance:
            rows.fold(lambda _: None, lambda *_: None)  # refuses rows that have changed
        solution, covariance = straight.reverse(self, source)
        return LinearFit(solution, source, self.named, covariance)

    def calibrate(
        self,
        y0: Any,
        *,
        level: float = 0.95,
        replicates: float = 1,
        weights: Any = None,
        **options: Unpack[ReadOptions],
    ) -> Any:
        """A table of `x`, `lower`, `upper` and `extrapolated`: where the line reaches each reading.

        The interval is Fieller's. Readings and answers are in their columns' own units, whatever the transforms.
        `y0` holds values of the response's column, or is a table with that column. Each is the mean of
        `replicates` measurements; `math.inf` says that it has no noise. A weighted fit needs the readings'
        `weights`, as values or as a column's name.
        """
        from fitline.line import straight
        from fitline.line.calibration import Calibration

        column = weights if weights is None or isinstance(weights, str) else "(weights)"
        calibration = Calibration(self, level, replicates, column)
        source = new_rows.predictors_of(straight.reversed_design(self.design), self.named, y0, **options)
        if column is not weights:
            source = with_columns(source, {"(weights)": weights})
        return source.table(calibration.of(source), per_row=True)

    def deming(self, ratio: float = 1.0, *, level: float = 0.95, data: Any = None) -> Deming:
        """The line that allows for error in both columns; `ratio` is var(y error) / var(x error)."""
        from fitline.line import deming, straight
        from fitline.show.lines import Deming

        straight.require_line(self, "Deming regression")
        return Deming(**vars(deming.deming(self, ratio, level, own_rows(self, data))))

    def mse_of(self, slope: float, intercept: float) -> LineError:
        """Any line's mean squared error: its `total` is the `floor`, plus `from_slope`, plus `from_intercept`."""
        from fitline.line import straight
        from fitline.show.lines import LineError

        straight.require_line(self, "The split of a line's error")
        return LineError(**vars(straight.split_error(self, slope, intercept)))

    def explain(self, *, at: Any = None, exact: bool = False, data: Any = None) -> Explanation:
        """The derivation, worked on this fit's numbers: print it, or ask for `.markdown()` or `.latex()`.

        `at` adds a prediction there, given as to `predict`. `exact` works a small table in fractions.
        """
        from fitline.show.steps import explain

        return explain(self, own_rows(self, data), new_points(self, at), exact)
