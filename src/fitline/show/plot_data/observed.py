"""The rows as a plot shows them, gathered in one pass and bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fitline.errors import DataError
from fitline.estimators.linear import LinearResult, require_least_squares
from fitline.estimators.result import Result
from fitline.formula.inverse import inverse_of
from fitline.inference.scales import Scale
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.projection import Combination, Projection
from fitline.moments.rows import Rows, as_floats
from fitline.show.plot_data.binned_scatter import BinnedMeans, BinnedScatter, merged
from fitline.show.plot_data.curves import Curves
from fitline.show.plot_data.predictors import NOTHING_TO_PLOT

ROWS_AT_A_TIME = 1 << 17
MOST_ERROR_BARS = 1000
MOST_IN_A_COLUMN = 100  # more rows than this are spread sideways at each level
GOLDEN = (5**0.5 - 1) / 2

Pairs = Sequence[tuple[Array, Array]]


def scatters_of(rows: Rows, pairs: Pairs) -> list[BinnedScatter]:
    """A scatter for each pair of values, of the rows that a fit would use."""
    mask = rows.used()
    used = slice(None) if mask.all() else mask
    counts = None if rows.counts is None else rows.counts[used]
    return [BinnedScatter.of(x[used], y[used], counts) for x, y in pairs]


def require_points(scatter: BinnedScatter) -> None:
    if scatter.is_empty:
        raise DataError(NOTHING_TO_PLOT)


@dataclass(frozen=True)
class Observed:
    """Positions across are as `Curves.stretched` gives them."""

    scatter: BinnedScatter
    set_aside: BinnedScatter | None = None
    shares: tuple[BinnedMeans, ...] = ()  # of events, for each part
    error_bars: Array | None = None  # rows of x, lower and upper

    def join(self, later: Observed) -> Observed:
        bars = [own.error_bars for own in (self, later) if own.error_bars is not None]
        return Observed(
            self.scatter.merge(later.scatter),
            self.set_aside and later.set_aside and self.set_aside.merge(later.set_aside),
            tuple(map(BinnedMeans.merge, self.shares, later.shares)),
            _few_bars(np.hstack(bars)) if len(bars) == 2 else None,
        )


def _few_bars(bars: Array) -> Array | None:
    return bars if bars.shape[1] <= MOST_ERROR_BARS else None


def observed(panels: Sequence[Curves], fitted: FittedRows) -> list[Observed]:
    """For curves of one fit, on one scale."""
    found = fitted.fold(
        lambda rows: list(map(_Look(panels[0], rows), panels)),
        lambda earlier, later: list(map(Observed.join, earlier, later)),
        ROWS_AT_A_TIME,
    )
    if not panels[0].is_partial:
        require_points(found[0].scatter)
    return found


class _Look:
    """Works out once what the panels need of some rows."""

    def __init__(self, curves: Curves, rows: Rows) -> None:
        fit, part, mask = curves.fit, curves.parts[0], rows.used()
        self._rows, self._used = rows, slice(None) if mask.all() else mask
        self._y, self._is_set_aside = as_floats(rows.variables[-1]), fit.is_set_aside(rows)
        self._has_shares = part.is_binary and fit.design.trials is None
        undoes = Scale(part, curves.scale).undoes_transform
        self._back: Callable[[Array], Array] = (undoes and inverse_of(fit.design.response)) or np.asarray
        self._residuals = None
        if curves.is_partial or (fit.parts() and part.is_binary):
            self._residuals = np.atleast_2d(fit.residuals(rows))
            if part.inverse_link is not None and not part.is_binary:
                self._residuals = self._residuals / part.link_slope(part.linear_predictor(rows))

    def _response(self, curves: Curves, place: int, x: Array, groups: Array | None) -> Array:
        """What each row's response would have been with the other predictors held: its partial residual.

        Under a log link the residual is carried over as a ratio, and for a probability as a difference.
        """
        if self._residuals is None:
            return self._y
        part = curves.parts[place]
        predictor = curves.predictor(part, x, 0 if groups is None else groups)
        slope = 1.0 if part.is_binary else part.link_slope(predictor)
        return Scale(part).value(predictor) + slope * self._residuals[place]  # type: ignore[no-any-return]

    @np.errstate(all="ignore")
    def __call__(self, curves: Curves) -> Observed:
        rows, used = self._rows, self._used
        x, groups = (
            curves.axis.positions(rows.batch),
            curves.groups.positions(rows.batch) if curves.groups else None,
        )
        count = len(curves.parts)
        places = range(count) if self._has_shares else [count // 2]
        responses = [self._response(curves, place, x, groups)[used] for place in places]
        x, y = curves.stretched(x[used]), responses[0]
        counts, groups = (None if own is None else own[used] for own in (rows.counts, groups))
        if self._has_shares:
            shares = tuple(BinnedMeans.of(x, own, counts, groups) for own in responses)
            return Observed(BinnedScatter.of(x, y, counts, groups), shares=shares)
        if curves.axis.levels and max(curves.fit.data.tally.n_rows, len(x)) > MOST_IN_A_COLUMN:
            x = x + 0.36 * (np.arange(len(x)) * GOLDEN % 1 - 0.5)
        shown, set_aside, bars = self._back(y), None, None
        if self._is_set_aside is not None:
            far = self._is_set_aside[used]
            set_aside = BinnedScatter.of(x[far], shown[far])
        if rows.design.has_sigma and rows.weights is not None and len(x) <= MOST_ERROR_BARS:
            sigma = rows.weights[used] ** -0.5
            bars = np.array([x, self._back(y - sigma), self._back(y + sigma)])
        return Observed(BinnedScatter.of(x, shown, counts, groups), set_aside, (), bars)


def has_added_variables(fit: Result) -> bool:
    """The theorem behind them holds only for plain least squares."""
    return isinstance(fit, LinearResult) and not fit.ridge


def added_variables(fit: Result, fitted: FittedRows, columns: Sequence[int]) -> list[BinnedScatter]:
    """For each column, it and the response, less what the other columns explain of them.

    The slope of that scatter is the column's coefficient (Frisch and Waugh 1933).
    """
    solution, chosen = require_least_squares(fit, "An added-variable plot").solution, list(columns)
    loadings = solution.loadings[:, chosen]
    shares = matrices.widened((loadings / (loadings**2).sum(axis=0)).T / solution.lengths)
    own_parts = Combination(
        matrices.product(shares, solution.directions), np.ldexp(1.0, solution.exponents[chosen])
    )
    project, slopes = Projection(solution, projection.residual(solution), own_parts), fit.coef[chosen]

    def look(rows: Rows) -> list[BinnedScatter]:
        residuals, *parts = project(rows)
        return scatters_of(
            rows, [(part, residuals + slope * part) for part, slope in zip(parts, slopes, strict=True)]
        )

    scatters = fitted.fold(look, merged, ROWS_AT_A_TIME)
    require_points(scatters[0])
    return scatters


def against_fitted(fit: Result, fitted: FittedRows) -> Observed:
    """The response against the linear predictor, which for a logistic fit is the log odds."""

    def look(rows: Rows) -> Observed:
        x, y, used = fit.linear_predictor(rows), as_floats(rows.variables[-1]), rows.used()
        (scatter,) = scatters_of(rows, [(x, y)])
        if not fit.is_binary or fit.design.trials is not None:
            return Observed(scatter)
        return Observed(scatter, shares=(BinnedMeans.of(x[used], y[used], rows.counted(1.0 * used)[used]),))

    found = fitted.fold(look, Observed.join, ROWS_AT_A_TIME)
    require_points(found.scatter)
    return found
