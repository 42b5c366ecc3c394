"""The scales on which an answer can be given: the linear predictor's, the response's, or its column's own."""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.result import Result
from fitline.estimators.smearing import Smearing, can_be_smeared
from fitline.formula.derivative import is_linear, value_and_gradient
from fitline.formula.inverse import Inverse, inverse_of
from fitline.kernels.vector import Array

ScaleName: TypeAlias = Literal["response", "original", "link"]


class Scale:
    """A function of the linear predictor."""

    def __init__(self, result: Result, name: str = "response") -> None:
        if name not in get_args(ScaleName):
            raise FitlineError(f'scale must be "response", "original" or "link", not {name!r}.')
        self._result, self._response = result, result.design.response
        self._inverse_link = None if name == "link" else result.inverse_link
        self._back: Inverse | None = None
        self._smearing = Smearing(0.0)
        if name == "original" and self._response.column is None and not result.is_binary:
            self._back, self._smearing = _way_back(result)
        self.undoes_transform = self._back is not None
        self.is_identity = self._inverse_link is None and self._back is None

    def _on_response(self, predictor: Array) -> Array:
        return predictor if self._inverse_link is None else self._inverse_link(predictor)

    def value(self, predictor: Array) -> Array:
        fit = self._on_response(predictor)
        return fit if self._back is None else self._back(self._smearing.apply(fit)[0])

    @np.errstate(all="ignore")
    def slope(self, predictor: Array) -> Array:
        slope = np.ones_like(predictor) * (
            1.0 if self._inverse_link is None else self._result.link_slope(predictor)
        )
        if self._back is not None:
            smeared, inner = self._smearing.apply(self._on_response(predictor))
            original = self._back(smeared)
            slope *= (
                inner / value_and_gradient(self._response, lambda _: original, self._response.columns)[1][0]
            )
        return slope

    def curvature(self, predictor: Array) -> Array:
        """The second derivative, by a central difference of the first."""
        sizes = np.abs(predictor)
        step = 1e-5 * (sizes + (np.nanmean(sizes) if np.isfinite(sizes).any() and sizes.any() else 1.0))
        return (self.slope(predictor + step) - self.slope(predictor - step)) / (2 * step)  # type: ignore[no-any-return]

    def bounds(self, predictor: Array, reach: Array) -> tuple[Array, Array]:
        """The interval for `value`, from the half-width of the linear predictor's."""
        lower, upper = predictor - reach, predictor + reach
        if self._inverse_link is not None:
            ends = self._inverse_link(lower), self._inverse_link(upper)
            lower, upper = np.minimum(*ends), np.maximum(*ends)
        if self._smearing.variance:
            lower = np.maximum(lower, -self._smearing.shift)
        smeared = (self._smearing.apply(end)[0] for end in (self._on_response(predictor), lower, upper))
        return (lower, upper) if self._back is None else self._back.with_interval(*smeared)[1:]

    def observed(self, predictor: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
        """The ends of an interval for the response, such as a prediction interval, on this scale."""
        if self._back is None:
            return lower, upper
        return self._back.with_interval(self._on_response(predictor), lower, upper)[1:]


def _way_back(result: Result) -> tuple[Inverse, Smearing]:
    response = result.design.response
    if (inverse := inverse_of(response)) is None:
        raise FitlineError(f"{response.text!r} cannot be solved for one column, so it has no original scale.")
    if is_linear(response, response.columns) or not result.PREDICTS_MEAN:
        return inverse, Smearing(0.0)
    if not can_be_smeared(response):
        raise FitlineError(
            f'scale="original" gives the mean after a log or a square root, but the response is {response.text!r}. '
            "Transform the ends of its prediction interval yourself, or model the column itself with fit_glm."
        )
    if result.smearing is None:
        raise FitlineError(
            'scale="original" needs the residuals\' smearing factor, which this fit does not have: it was merged, '
            "updated, saved by version 0.1 or fitted to a stream. Fit it again to all its rows."
        )
    return inverse, result.smearing
