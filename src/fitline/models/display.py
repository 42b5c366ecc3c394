"""The ways to look at a fit."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fitline.errors import DataError
from fitline.inference.fitted_rows import FittedRows
from fitline.models import new_rows
from fitline.models.fit import Fit
from fitline.moments.merging import merge
from fitline.moments.reading import require_rereadable
from fitline.moments.summary import same_rows, summarise
from fitline.sources import Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

# Each verb imports what it needs, so that a plain fit does not wait for matplotlib or Jinja.


class Displays(Fit):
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

        rows = None if data is None and self.source is None else self.rows(data, weighted=False)
        return plot(self, rows, ax, PlotOptions(residuals, both, deming, new_points(self, at), level))

    def plot_diagnostics(self, axes: Any = None, *, data: Any = None) -> NDArray[Any]:
        """Draw R's four panels: residuals against fitted values, Q-Q, scale-location, and leverage."""
        from fitline.show.diagnostic_plots import plot_diagnostics

        return plot_diagnostics(self, self.rows(data), axes)

    def report(
        self, path: str | os.PathLike[str], *, data: Any = None, at: Any = None, **options: Any
    ) -> None:
        """Write one self-contained HTML file: the equation, tables, plots, checks and worked steps.

        The options are those of `plot`. `level` holds for every interval on the page.
        """
        from fitline.show.plot_options import PlotOptions
        from fitline.show.report import write_report

        write_report(self, own_rows(self, data), path, PlotOptions(at=new_points(self, at), **options))

    def _repr_html_(self) -> str:
        from fitline.show.html import summary_html

        return summary_html(self)


def own_rows(fit: Fit, data: Any) -> FittedRows | None:
    """The very rows that were fitted, if they are at hand."""
    if data is None:
        return None if fit.source is None else fit.rows()
    rows, basis = fit.rows(data), fit.data_moments.basis
    require_rereadable(rows.source, "To check that data= is what was fitted, this")
    found = rows.fold(lambda piece: summarise(piece, basis), merge)
    # Rows that the fit dropped need not be there.
    found = replace(found, tally=found.tally._replace(n_dropped=fit.n_dropped))
    if not same_rows(fit.data_moments, found):
        raise DataError(
            f"data= must hold the very rows that were fitted, but the sums of its {found.tally.n:,} rows differ "
            f"from those of the fit's {fit.n:,}."
        )
    return rows


def new_points(fit: Fit, at: Any) -> Source | None:
    return None if at is None else new_rows.predictors_of(fit.design, fit.named, at)
