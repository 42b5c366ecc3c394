"""Fits that outliers in the response cannot sway: robust and quantile regression."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Real
from typing import Any

from fitline.api.fitting import fitted
from fitline.api.model_frame import model_frame
from fitline.api.verbs import checked, with_options
from fitline.errors import FitlineError
from fitline.estimators.quantile.result import quantile
from fitline.estimators.robust.result import robust
from fitline.models.fit import Fit

MOST_QUANTILES = 100


@with_options
def fit_robust(x: Any, y: Any = None, *, data: Any = None, **options: Any) -> Fit:
    """Fit the bulk of the rows, and name those that lie far from it.

    >>> m = fit_robust([1, 2, 3, 4, 5, 6, 7, 8], [2.1, 3.9, 6.1, 80, 10.2, 11.8, 14.1, 16.0])
    >>> round(m.slope, 1), m.set_aside
    (2.0, array([3]))

    The default, "mm", is R's `lmrob`: it resists outliers in the predictors too, in up to half of the rows.
    "huber" is R's `rlm`, which resists only those in the response.
    """
    asked = checked("fit_robust", options)
    if asked.method == "huber" and "seed" in asked.given:
        raise FitlineError('seed= goes with method="mm". Huber\'s fit makes no random choices.')
    source, design = model_frame(x, y, data, asked)
    return Fit(fitted(lambda *_: robust(source, design, asked.method, asked.seed), source, design, asked))


@with_options
def fit_quantile(x: Any, y: Any = None, *, data: Any = None, **options: Any) -> Fit:
    """Fit a quantile of the response, by default its median, or each of a list of quantiles.

    >>> fit_quantile([1, 2, 3, 4, 5], [2, 4, 60, 8, 10]).predict(3).round(9)
    array([6.])

    With several quantiles, `coef` runs quantile by quantile, and `predict` gives a column for each.
    """
    asked = checked("fit_quantile", options)
    quantiles = _quantiles(asked.q)
    if asked.cov not in (None, "HAC"):
        raise FitlineError(
            f'A quantile fit\'s standard errors already allow for unequal variance, so leave out cov="{asked.cov}". '
            'It takes cov="HAC" and cluster=.'
        )
    source, design = model_frame(x, y, data, asked)
    return Fit(fitted(lambda *_: quantile(source, design, quantiles), source, design, asked))


def _quantiles(given: Any) -> tuple[float, ...]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", 1) != 0
    values = list(given) if is_list else [given]
    for q in values or [given]:
        if not (isinstance(q, Real) and 0 < float(q) < 1):
            raise FitlineError(
                f"q must be between 0 and 1, such as 0.9, or a list of such numbers, not {q!r}."
            )
    # Twelve digits, so that the 0.30000000000000004 of an arange is named 0.3.
    quantiles = tuple(float(f"{q:.12g}") for q in map(float, values))
    if len(set(quantiles)) < len(quantiles) or len(quantiles) > MOST_QUANTILES:
        raise FitlineError(f"q takes up to {MOST_QUANTILES} quantiles, all different.")
    return quantiles
