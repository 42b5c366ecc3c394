"""A family, a link and an offset, and the working weights and response that they give each row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fitline.errors import DataError
from fitline.estimators.glm.families import Family, Link
from fitline.formula import Expression
from fitline.kernels.rowwise import RowFormula
from fitline.kernels.vector import Array, Real
from fitline.moments.design import Design
from fitline.moments.levels import Levels
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows, as_floats
from fitline.sources import Numbers, Source

# A floor on a far outlier's weight keeps its working residual below this, and leaves the solution alone.
LARGEST_WORKING_RESIDUAL = 1e12


@dataclass(frozen=True)
class Model:
    family: Family
    link: Link
    offset: Expression | None = None  # added to the linear predictor, with no coefficient

    def reading(self, source: Source, design: Design, levels: tuple[Levels, ...] | None = None) -> Reading:
        columns = () if self.offset is None else self.offset.columns
        return Reading.of(source, design, levels, also=dict.fromkeys(columns, "number"))

    def reweight(self, rows: Rows, fitted: Array) -> tuple[Rows, float]:
        """The rows whose least-squares fit is a step of Fisher scoring, and the deviance before that step.

        `fitted` is the linear predictor without the offset.
        """
        weights = 1.0 if rows.weights is None else rows.weights
        counts = 1.0 if rows.counts is None else rows.counts
        y, offsets = rows.variables[-1].values, self.offsets(rows)
        working_weights, working_response, deviance = self.working(fitted, y, weights, counts, offsets)
        return rows.reweighted(working_weights, working_response), deviance

    def working(
        self,
        fitted: Array,
        y: Array,
        weights: Array | float,
        counts: Array | float = 1.0,
        offsets: Array | float = 0.0,
    ) -> tuple[Array, Array, float]:
        """The working weights, the working response and the deviance, from plain arrays."""
        family = self.family
        formula = _working_formula(
            self.link, family.variance, family.deviance, self.link is family.canonical, family.compiles
        )
        return formula((fitted, offsets, y, weights, counts), family.parameter)

    def first_guess(self, rows: Rows) -> Rows:
        """The working rows where each mean is about its own response."""
        with np.errstate(all="ignore"):
            eta = self.link.function(self.family.start(as_floats(rows.variables[-1])))
        return self.reweight(rows, eta - self.offsets(rows))[0]

    def offsets(self, rows: Rows) -> Array | float:
        if self.offset is None:
            return 0.0

        def column(name: str) -> Array:
            numbers = rows.batch.columns[name]
            assert isinstance(numbers, Numbers)
            return as_floats(numbers)

        values = self.offset.evaluate(column)
        finite = np.isfinite(values)
        if finite.all():
            return values
        if (wrong := ~finite & rows.used()).any():
            where = rows.batch.locate(int(wrong.argmax()))
            raise DataError(f"The offset {self.offset.text!r} is missing or infinite in {where}.")
        return np.where(finite, values, 0.0)


@lru_cache(maxsize=64)
def _working_formula(
    link: Link,
    variance: Callable[..., Real],
    deviance: Callable[..., Real],
    is_canonical: bool,
    compiles: bool,
) -> RowFormula:
    inverse, derivative, limit = link.inverse, link.derivative, link.limit
    complement_of = link.complement or (lambda eta: 1.0 - inverse(eta))
    floor = 0.0 if link.has_units else 1 / LARGEST_WORKING_RESIDUAL

    def working(
        fitted: Real, offset: Real, y: Real, weight: Real, count: Real, parameter: Real
    ) -> tuple[Real, Real, Real]:
        unlimited = fitted + offset
        eta = np.minimum(limit, np.maximum(-limit, unlimited))
        mu, complement, slope = inverse(eta), complement_of(eta), derivative(eta)
        ratio = 1.0 if is_canonical else slope / variance(mu, complement, parameter)
        score = np.where(y == 1.0, complement, y - mu) * ratio
        information = np.maximum(slope * ratio, floor * abs(score))
        # Past the limit, a row's deviance goes on rising along its tangent.
        loss = deviance(y, mu, complement, parameter) + np.maximum(0.0, 2.0 * score * (eta - unlimited))
        is_used = (weight * count > 0.0) & (y == y) & (fitted == fitted)
        loss = np.where(is_used, weight * count * loss, 0.0)
        return weight * information, fitted + score / information, loss

    return RowFormula(working, compiles=compiles and link.compiles)
