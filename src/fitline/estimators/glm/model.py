"""A family and a link, and the working weights and response that they give each row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fitline.estimators.glm.families import BERNOULLI, Family
from fitline.estimators.glm.links import Link
from fitline.kernels.rowwise import RowFormula
from fitline.kernels.vector import Array, Real
from fitline.moments.rows import Rows, as_floats

# A floor on a far outlier's weight keeps its working residual below this, and leaves the solution alone.
LARGEST_WORKING_RESIDUAL = 1e12
# A row's observed information may be negative, so it is held to this share of the expected.
LEAST_INFORMATION = 0.01
# Each family and link takes seconds to compile, which fewer rows would not repay.
MANY_ROWS = 5000


@dataclass(frozen=True)
class Model:
    family: Family
    link: Link
    observed: bool = False  # whether to weight by the observed information: Newton's method, not Fisher's

    @property
    def is_canonical(self) -> bool:
        return self.link == self.family.canonical

    @property
    def has_edges(self) -> bool:
        """Whether the link can give a mean that the family cannot have."""
        return self.link.means[0] < self.family.means[0] or self.link.means[1] > self.family.means[1]

    @property
    def formula(self) -> RowFormula:
        family, least = self.family, self.family.means[0] if self.has_edges else None
        return _working_formula(
            self.link,
            family.variance,
            family.deviance,
            least,
            self.is_canonical,
            self.observed,
            family.compiles,
        )

    def reweight(self, rows: Rows, fitted: Array) -> tuple[Rows, float]:
        """The rows whose least-squares fit is the next step, and the deviance before that step.

        `fitted` is the linear predictor without the offset.
        """
        weights, response, deviance = self.formula((fitted, *self.inputs(rows)), self.family.parameter)
        return rows.reweighted(weights, response), deviance

    def inputs(self, rows: Rows) -> tuple[Array | float, ...]:
        """What `formula` takes after the fitted value."""
        response = rows.variables[-1]
        return (
            offsets(rows),
            as_floats(response) if response.ticks_per_day else response.values,
            1.0 if rows.weights is None else rows.weights,
            1.0 if rows.counts is None else rows.counts,
        )

    def working(self, fitted: Array, y: Array, weights: Array | float) -> tuple[Array, Array, float]:
        """The working weights, the working response and the deviance, from plain arrays."""
        return self.formula((fitted, 0.0, y, weights, 1.0), self.family.parameter)

    def sides(self, rows: Rows) -> Array:
        """1 or -1 for a row whose fit improves for ever as its predictor rises or falls, and otherwise 0."""
        y, (least, most) = as_floats(rows.variables[-1]), self.link.means
        return (y >= most).astype(float) - (y <= least)  # type: ignore[no-any-return]


def offsets(rows: Rows) -> Array | float:
    return 0.0 if rows.offset is None else rows.offset


@lru_cache(maxsize=64)
def _working_formula(
    link: Link,
    variance: Callable[..., Real],
    deviance: Callable[..., Real],
    least_mean: float | None,
    is_canonical: bool,
    observed: bool,
    compiles: bool,
) -> RowFormula:
    inverse, derivative, (lowest, highest) = link.inverse, link.derivative, link.limits
    complement_of, has_units = link.complement or (lambda eta: 1.0 - inverse(eta)), link.has_units
    floor, has_edges, least = (
        0.0 if has_units else 1 / LARGEST_WORKING_RESIDUAL,
        least_mean is not None,
        least_mean or 0.0,
    )

    def ratio_at(eta: Real, parameter: Real) -> Real:
        return derivative(eta) / variance(inverse(eta), complement_of(eta), parameter)

    def working(
        fitted: Real, offset: Real, y: Real, weight: Real, count: Real, parameter: Real
    ) -> tuple[Real, Real, Real]:
        unlimited = fitted + offset
        eta = np.minimum(highest, np.maximum(lowest, unlimited))
        mu, complement = inverse(eta), complement_of(eta)
        ratio = 1.0 if is_canonical else ratio_at(eta, parameter)
        error: Real = np.where(y == 1.0, complement, y - mu)
        score, information = error * ratio, derivative(eta) * ratio
        if observed:
            # This sets only the pace of the steps, so a central difference will do.
            h = 1e-6 * (abs(eta) if has_units else 1.0)
            bend = (ratio_at(eta + h, parameter) - ratio_at(eta - h, parameter)) / (2.0 * h)
            information = np.maximum(information - error * bend, LEAST_INFORMATION * information)
        information = np.maximum(information, floor * abs(score))
        # Past a limit, a row's deviance goes on rising along its tangent.
        loss = deviance(y, mu, complement, parameter) + np.maximum(0.0, 2.0 * score * (eta - unlimited))
        response = fitted + score / information
        if has_units:  # which lets the weights overflow or vanish
            loss = loss + 0.0 * response + 0.0 * information
        if has_edges:
            loss = np.where((mu > least) & (variance(mu, complement, parameter) > 0.0), loss, np.nan)
        is_used = (weight * count > 0.0) & (y == y) & (fitted == fitted)
        loss = np.where(is_used, weight * count * loss, 0.0)
        return (
            np.where(is_used, weight * information, 0.0),
            np.where(is_used, response, y),
            loss,
        )

    return RowFormula(
        working,
        compiles=compiles and link.compiles,
        fewest_rows=0 if deviance is BERNOULLI.deviance else MANY_ROWS,
    )
