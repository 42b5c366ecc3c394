"""Ridge with more columns than rows, for least squares and logistic regression.

The slopes lie in the span of the rows, so the fit is made on the rows' coordinates in that span, and has no more
unknowns than rows (Hastie and Tibshirani 2004).
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from fitline.errors import DataError
from fitline.estimators.blas import single_threaded_blas
from fitline.estimators.glm.irls import TOLERANCE, Start, Trial, irls
from fitline.estimators.glm.model import Model
from fitline.estimators.least_squares import least_squares
from fitline.estimators.linear import LinearResult
from fitline.estimators.result import Result, Statistic, read_only
from fitline.estimators.ridge import Penalty, Spectrum, Standardized, penalty_note, unwrapped
from fitline.estimators.wide.gathering import Gathered, gathered
from fitline.estimators.wide.result import FAMILIES, PenalisedResult, loss, null_fit
from fitline.estimators.wide.spread import Spread
from fitline.fields import Fields
from fitline.formula.limits import MAX_TERMS
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.sources import Source

# The rows' products with each other give the span quickly, unless their condition number passes this.
MOST_CONDITION = 1e6
MOST_UNKNOWNS = 10_000
LEAST_WORK = 8_000_000  # products, to repay waking a thread


class RidgeFit(NamedTuple):
    intercept: float
    slopes: Array
    penalty: float
    fitted: Array  # the linear predictor of each row
    df: float  # the trace of the hat matrix
    chosen: str  # how the penalty was chosen, if it was


def ridge_of_rows(
    x: Array,
    y: Array,
    weights: Array,
    penalty: float | str,
    *,
    family: str = "gaussian",
    intercept: bool = True,
    standardize: bool = False,
    n: float | None = None,
) -> RidgeFit:
    """Minimise the weighted SSE, or the deviance, plus `penalty` times the sum of the squared slopes.

    The arrays are finite float64, and the weights are above zero. `n` is the number of observations, for "auto".
    """
    if min(x.shape) > MOST_UNKNOWNS:
        raise DataError(
            f"Ridge takes over {MOST_UNKNOWNS:,} columns or over {MOST_UNKNOWNS:,} rows, but not both."
        )
    origin, scales = (x[0] if intercept else np.zeros(x.shape[1])), None
    if standardize:
        means = origin + np.average(x - origin, axis=0, weights=weights)
        peaks = np.maximum(np.abs(x - means).max(axis=0), np.finfo(float).tiny)
        deviations = peaks * np.sqrt(np.average(((x - means) / peaks) ** 2, axis=0, weights=weights))
        scales = Spread.of(np.append(means, 0.0), np.append(deviations, 0.0), intercept=intercept).scales(
            True
        )
        scales[scales == 0] = math.inf
        x = (x - origin) / scales
    coordinates, to_slopes = _span(x, intercept)
    chosen = ""
    if isinstance(penalty, str):
        spectrum = _spectrum(coordinates, y, weights, intercept, n or len(y), x.shape[1])
        penalty, chosen = spectrum.chosen_penalty(), spectrum.method
    problem, model = _Problem(coordinates, penalty, intercept), FAMILIES[family]
    if model is None:
        coef, factor = problem.solve(weights, y)
    else:
        start = np.append(null_fit(family, y, weights, intercept), np.zeros(coordinates.shape[1]))
        coef, factor = irls(_Reweighted(problem, model, y, weights), Start(start))[0].fit
    slopes = to_slopes(coef[1:]) if scales is None else to_slopes(coef[1:]) / scales
    df = (
        intercept + len(factor) - float(((math.sqrt(penalty) * lapack.dtrtri(factor, lower=1)[0]) ** 2).sum())
    )
    return RidgeFit(float(coef[0] - origin @ slopes), slopes, penalty, problem.fitted(coef), df, chosen)


def _span(x: Array, intercept: bool) -> tuple[Array, Callable[[Array], Array]]:
    """The rows' coordinates along orthonormal directions, and the way back. An intercept makes the first row zero."""
    first = int(intercept)
    if len(x) > x.shape[1] or len(x) == first:
        return x - first * x[0], lambda coef: coef

    @np.errstate(all="ignore")
    def multiply(start: int, stop: int) -> Array:
        return x[:, start:stop] @ x[:, start:stop].T

    products = fold_range(
        x.shape[1], multiply, operator.iadd, fewest=LEAST_WORK // len(x) ** 2 + 1, most=x.shape[1]
    )
    if not np.isfinite(size := products.trace()):
        raise DataError("The values are too large to square in float64. Use larger units.")
    if intercept:
        products = products[1:, 1:] - products[0, 1:] - (products[1:, :1] - products[0, 0])
    lower, failed = lapack.dpotrf(products.T, lower=1)
    if not failed and lapack.dpocon(lower, size, uplo="L")[0] * MOST_CONDITION > 1:

        def from_rows(coef: Array) -> Array:
            shares = lapack.dtrtrs(lower, coef, lower=1, trans=1)[0]
            return (np.append(-shares.sum(), shares) if intercept else shares) @ x  # type: ignore[no-any-return]

        return np.vstack([np.zeros((first, len(lower))), lower]), from_rows
    # With the largest columns first, and pivoting, each keeps its digits whatever its units (Cox and Higham 1998).
    rows = x - first * x[0]
    order = np.argsort(-np.abs(rows).max(axis=0), kind="stable")
    directions, upper, pivots = linalg.qr(rows[first:, order].T, mode="economic", pivoting=True)
    coordinates = np.zeros((len(x), len(upper)))
    coordinates[first + pivots] = upper.T
    return coordinates, lambda coef: (directions @ coef)[np.argsort(order)]


class _Problem(NamedTuple):
    """Coefficients have the intercept first, which is 0 if there is none."""

    x: Array
    penalty: float
    intercept: bool

    def fitted(self, coef: Array) -> Array:
        return coef[0] + self.x @ coef[1:]  # type: ignore[no-any-return]

    def solve(self, weights: Array, y: Array) -> tuple[Array, Array]:
        """The coefficients, and the Cholesky factor of the penalised sums of products."""
        shares, roots = weights * (self.intercept / weights.sum()), np.sqrt(weights)
        means, mean = shares @ self.x, shares @ y
        rows, target = (self.x - means) * roots[:, None], (y - mean) * roots
        products = rows.T @ rows
        products.flat[:: len(products) + 1] += self.penalty
        lower, failed = lapack.dpotrf(products.T, lower=1)
        if failed:
            raise DataError("The penalty is lost in rounding beside these columns. Use a larger one.")
        slopes = lapack.dpotrs(lower, target @ rows, lower=1)[0]
        # A step of iterative refinement wins back the digits that the products lost.
        slopes += lapack.dpotrs(lower, (target - rows @ slopes) @ rows - self.penalty * slopes, lower=1)[0]
        return np.append(mean - means @ slopes, slopes), lower


class _Reweighted(NamedTuple):
    """A `Method` for `irls`."""

    problem: _Problem
    model: Model
    y: Array
    weights: Array

    def try_out(self, coef: Array, step: Array | None) -> Trial[tuple[Array, Array]]:
        weights, response, deviance = self.model.working(self.problem.fitted(coef), self.y, self.weights)
        cost = self.problem.penalty * float(coef[1:] @ coef[1:])
        return Trial(deviance, cost, self.problem.solve(weights, response))

    def next_coef(self, coef: Array, fit: tuple[Array, Array]) -> Array:
        return fit[0]

    def is_negligible(self, step: Array, coef: Array, fit: tuple[Array, Array]) -> bool:
        """Newton's step leaves an error of about its own square."""
        return bool(np.abs(self.problem.fitted(step)).max() ** 2 < 1e-3 * TOLERANCE)


def _spectrum(x: Array, y: Array, weights: Array, intercept: bool, n: float, n_columns: int) -> Spectrum:
    shares, roots = weights * (intercept / weights.sum()), np.sqrt(weights)
    axes, singular, _ = np.linalg.svd((x - shares @ x) * roots[:, None], full_matrices=False)
    rank = int(np.count_nonzero(singular > 1e-14 * singular[0]))
    target = (y - shares @ y) * roots
    effects = target @ axes[:, :rank]
    sse = float(((target - axes[:, :rank] @ effects) ** 2).sum()) if rank + intercept < len(y) else 0.0
    return Spectrum(
        singular[:rank] ** 2, effects, sse, n - rank - intercept, rank + intercept, n_columns - rank
    )


def wide_ridge(rows: Gathered, asked: Penalty, family: str) -> WideRidgeResult:
    outline, y, weights, standardize = rows.outline, rows.y, rows.weights, isinstance(asked, Standardized)
    with single_threaded_blas():
        fit = ridge_of_rows(
            rows.x,
            y,
            weights,
            unwrapped(asked),
            family=family,
            intercept=outline.intercept,
            standardize=standardize,
            n=outline.tally.n,
        )
    coef = read_only(np.append([fit.intercept] * outline.intercept, fit.slopes))
    null = np.full(len(y), null_fit(family, y, weights, outline.intercept))
    losses = (loss(family, fitted, y, weights) / outline.total_weight for fitted in (fit.fitted, null))
    return WideRidgeResult(
        outline, family, coef, next(losses), next(losses), standardize, None, fit.penalty, fit.df, fit.chosen
    )


@dataclass(eq=False)
class WideRidgeResult(PenalisedResult):
    MODEL = "wide_ridge"
    STATISTICS = ("ridge",)

    ridge: float
    df: float
    chosen: str

    @property
    def kind(self) -> str:
        return "wide logistic ridge" if self.is_binary else "wide ridge"

    @property
    def df_resid(self) -> float:
        """The observations less the trace of the hat matrix."""
        return self.n - self.df

    @property
    def sigma(self) -> float:
        return math.sqrt(self.sse / self.df_resid) if self.df_resid > 0 else math.nan

    @property
    def _asked(self) -> Penalty:
        size: float | Literal["auto"] = "auto" if self.chosen else self.ridge
        return Standardized(size) if self.standardize else size

    def refitted(self, source: Source, design: Design) -> Result:
        return wide_ridge(gathered(source, design, self.family), self._asked, self.family)

    def with_sums(self) -> Result:
        """The same least-squares fit from its sums of products, which can take more rows."""
        if self.is_binary or self.source is None or len(self.coef) > MAX_TERMS + 1:
            return self
        self.rows()  # checks that they have not changed
        solution = least_squares(self.source, self.design, self._asked)
        return LinearResult(solution, held=self.held, named=self.named)

    def summary_statistics(self) -> list[list[Statistic]]:
        return [[*super().summary_statistics()[0], Statistic("effective parameters", self.df)]]

    def own_notes(self) -> Iterator[str]:
        yield from super().own_notes()
        yield penalty_note(self.ridge, self.chosen, self.standardize)
        if len(self.coef) > self.n:
            yield "There are more columns than rows, so a close fit to these rows says little about new ones."

    def document(self) -> dict[str, Any]:
        return {"ridge": {"penalty": self.ridge, "df": self.df, "chosen": self.chosen}, **super().document()}

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        own = fields.part("ridge")
        chosen = own.choice("chosen", "", *Spectrum.METHODS)
        return cls(*cls.shared_fields(fields, design), own.number("penalty", 0.0), own.number("df"), chosen)
