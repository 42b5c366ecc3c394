"""What a laboratory checks of a calibration: lack of fit, the detection limit, and the standards' recovery."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fitline.errors import FitlineError, Unsupported
from fitline.estimators.influence import NormalInfluence
from fitline.estimators.result import Result
from fitline.inference.hypotheses import HypothesisTest
from fitline.kernels.vector import Array
from fitline.line.inverse_curve import InverseCurve
from fitline.moments.cells import as_floats, floats_in
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.rows import Rows

# In standard deviations of a blank (ICH Q2).
DETECTION, QUANTITATION = 3.3, 10.0


def _least_squares(result: Result, what: str) -> NormalInfluence:
    result.required_covariance(what)
    with suppress(Unsupported):
        if not result.design.plan.has_parts and isinstance(influence := result.influence(), NormalInfluence):
            return influence
    raise result.unsupported(what)


def lack_of_fit(result: Result, fitted: FittedRows) -> HypothesisTest:
    """The misfit of the replicates' means, against the scatter about them (Draper and Smith 1998, section 2.1)."""
    rank = round(_least_squares(result, "A test of lack of fit").rank)

    def summarise(rows: Rows) -> Array:
        weights = rows.counted(rows.weighted(np.ones(rows.n_rows)))
        keys = [*map(as_floats, rows.variables[:-1]), *rows.codes]
        table = np.stack([*keys, weights, result.residuals(rows), np.zeros(rows.n_rows)])
        return _pooled(table[:, rows.used()])

    weights, means, scatter = _pooled(_gathered(fitted, summarise))[-3:]
    df, df_pure = len(means) - rank, result.n - len(means)
    if df <= 0:
        raise FitlineError(
            f"A test of lack of fit needs more different values of the predictors than the {rank} parameters."
        )
    misfit, pure = float(weights @ means**2), float(scatter.sum())
    if result.design.has_sigma:
        return HypothesisTest.of("Lack of fit", misfit, df, math.inf)
    if not df_pure or pure <= 1e-24 * misfit:
        raise FitlineError(
            "A test of lack of fit needs replicates: rows with the same predictors and different responses."
        )
    return HypothesisTest.of("Lack of fit", misfit / (pure / df_pure), df, df_pure)


def _gathered(fitted: FittedRows, columns: Callable[[Rows], Array]) -> Array:
    parts: list[Array] = fitted.fold(lambda rows: [columns(rows)], operator.iadd)
    return np.hstack(parts)


def _pooled(table: Array) -> Array:
    """Joins the columns with equal keys. The last rows are a weight, a mean and a sum of squares about it."""
    if not table.size:
        return table
    table = table[:, np.lexsort(table[:-3])] if len(table) > 3 else table
    is_first = np.append(True, (table[:-3, 1:] != table[:-3, :-1]).any(axis=0))
    (weights, means, scatter), groups = table[-3:], np.cumsum(is_first) - 1
    totals = np.bincount(groups, weights)
    centres = np.bincount(groups, weights * means) / totals
    scatter = np.bincount(groups, scatter + weights * (means - centres[groups]) ** 2)
    return np.vstack([table[:-3, is_first], totals, centres, scatter])


@dataclass(frozen=True)
class DetectionLimit:
    """The limits of detection and of quantitation in the units of x, and the standard deviation that they rest on."""

    lod: float
    loq: float
    sigma: float

    def __str__(self) -> str:
        return f"Limit of detection {self.lod:.4g}, and of quantitation {self.loq:.4g} (sigma = {self.sigma:.4g})"


def detection_limit(result: Result, sigma: Any) -> DetectionLimit:
    """Where the curve is 3.3 and 10 sigma from its value at 0. For a line, that is 3.3 and 10 sigma over the slope."""
    what, design = "A detection limit", result.design
    residual_sigma, curve = _least_squares(result, what).sigma, InverseCurve(result, what)
    with np.errstate(all="ignore"):
        (blank,), (blank_stderr,) = result.predictor_and_stderr(curve.rows(np.zeros(1)))
    if design.response.column is None or not (curve.grid[0] <= 0 <= curve.grid[-1] and math.isfinite(blank)):
        raise FitlineError(
            f"{what} needs a fit of the response itself that runs down to a blank, where {curve.column!r} is 0, but "
            f"this fit is {result.formula!r}."
        )
    if isinstance(sigma, str) and sigma in ("residual", "intercept"):
        if sigma == "residual" and design.weight_rule and not design.weight_rule.columns:
            residual_sigma = float(design.weight_rule.evaluate(np.asarray))  # the one sigma of every row
        elif sigma == "residual" and design.weights is not None:
            raise FitlineError(
                "The fit is weighted, so its residuals do not give the scatter of a blank. Pass the blanks' standard "
                'deviation as sigma=, or sigma="intercept" for the standard error of the fit at 0.'
            )
        sigma = residual_sigma if sigma == "residual" else blank_stderr
    elif isinstance(sigma, bool) or not (isinstance(sigma, Real) and 0 < float(sigma) < math.inf):
        raise FitlineError(f'sigma must be "residual", "intercept" or a number above 0, not {sigma!r}.')
    rises = curve.direction * float(sigma) * np.array([DETECTION, QUANTITATION])
    lod, loq = curve.x_at(blank + rises).tolist()
    return DetectionLimit(lod, loq, float(sigma))


@np.errstate(all="ignore")
def recovery(result: Result, fitted: FittedRows) -> dict[str, Array]:
    """For each standard, the x that its readings give back."""
    if result.is_binary:
        raise result.unsupported("Recovery")
    curve = InverseCurve(result, "Recovery")

    def read(rows: Rows) -> Array:
        counts = rows.counted(np.ones(rows.n_rows))
        table = np.stack(
            [floats_in(rows.batch, curve.column), counts, as_floats(rows.variables[-1]), 0 * counts]
        )
        return table[:, rows.used()]

    table = _gathered(fitted, read)
    table[2] = curve.x_at(table[2])
    x, n, found, scatter = _pooled(table)
    return {
        "x": x,
        "n": n.astype(np.int64),
        "found": found,
        "recovery": np.where(x == 0, np.nan, 100 * found / x),
        "cv": np.where(n > 1, 100 * np.sqrt(scatter / (n - 1)) / np.abs(found), np.nan),
    }
