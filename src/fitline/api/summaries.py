"""A line from a textbook's summary figures, with no rows."""

from __future__ import annotations

from typing import cast

from fitline.errors import FitlineError
from fitline.estimators.summary_figures import line_from
from fitline.models.kinds import fit_of
from fitline.models.linear import LinearFit


def from_summary(
    *, mean_x: float, mean_y: float, sd_x: float, sd_y: float, r: float, n: int | None = None, ddof: int = 1
) -> LinearFit:
    """The fit of any rows with these figures. Only its errors need `n`. The sds divide by `n - ddof`.

    >>> from_summary(n=20, mean_x=10, mean_y=50, sd_x=2, sd_y=8, r=0.5).coef
    array([30.,  2.])
    """
    if ddof not in (0, 1):
        raise FitlineError(f"ddof must be 1 (the sds divide by n - 1) or 0 (by n), not {ddof!r}.")
    figures = {"mean_x": mean_x, "mean_y": mean_y, "sd_x": sd_x, "sd_y": sd_y, "r": r}
    return cast(LinearFit, fit_of(line_from(figures if n is None else figures | {"n": n, "ddof": ddof})))


def from_sums(
    *, n: int, sum_x: float, sum_y: float, sum_xx: float, sum_xy: float, sum_yy: float | None = None
) -> LinearFit:
    """The fit of any rows with these plain sums: `sum_xx` is that of x². Only its errors need `sum_yy`.

    >>> from_sums(n=4, sum_x=10, sum_y=25, sum_xx=30, sum_xy=74, sum_yy=183).slope
    2.3
    """
    figures = {"n": n, "sum_x": sum_x, "sum_y": sum_y, "sum_xx": sum_xx, "sum_xy": sum_xy}
    return cast(LinearFit, fit_of(line_from(figures if sum_yy is None else figures | {"sum_yy": sum_yy})))
