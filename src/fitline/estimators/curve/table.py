"""The rows that one curve is fitted to: held in memory if they are few, and otherwise read again at each step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.estimators.curve import triangles
from fitline.estimators.curve.marquardt import EXACT, Box, Problem
from fitline.estimators.curve.points import Points
from fitline.estimators.least_squares import refuse_unusable
from fitline.formula.curve import Curve
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.merging import merge
from fitline.moments.reading import CACHED_ROWS, Reading, require_rereadable
from fitline.moments.rows import Rows
from fitline.moments.summary import Moments, data_changed, summarise
from fitline.sources import Source

SAMPLE_ROWS = 1 << 13
LARGEST = 1e130
# With many rows each step gains several digits, and the last one is taken without a pass.
TOLERANCE_OF_PASSES = 1e-8


class _Sample(NamedTuple):
    moments: Moments  # of all the rows
    points: Points

    def merged(self, later: _Sample) -> _Sample:
        moments = merge(self.moments, later.moments)
        if moments.tally.n_rows <= SAMPLE_ROWS:
            return _Sample(moments, self.points.followed_by(later.points))
        share = round(SAMPLE_ROWS * self.moments.tally.n_rows / moments.tally.n_rows)
        first, second = (
            part.points.of_chosen_rows(_some(part.points.n_rows, count, moments.tally.n_rows))
            for part, count in ((self, share), (later, SAMPLE_ROWS - share))
        )
        return _Sample(moments, first.followed_by(second))


def _some(n_rows: int, count: int, seed: int) -> Array | slice:
    """Random rather than evenly spaced, which could keep step with a period in the data."""
    return (
        slice(None) if count >= n_rows else np.random.default_rng(seed).choice(n_rows, count, replace=False)
    )


def _used_points(curve: Curve, rows: Rows) -> Points:
    used = rows.used()
    return Points.of_rows(curve, rows, slice(None) if used.all() else used)


@dataclass(frozen=True)
class Table:
    source: Source
    moments: Moments
    points: Points  # all the rows, or a sample of them

    @staticmethod
    def read(curve: Curve, source: Source, design: Design) -> Table:
        def sample(rows: Rows) -> _Sample:
            moments, points = summarise(rows), _used_points(curve, rows)
            return _Sample(moments, points.of_chosen_rows(_some(points.n_rows, SAMPLE_ROWS, 0)))

        moments, points = Reading.of(source, design).fold(sample, _Sample.merged)
        refuse_unusable(moments)
        if (size := np.abs(points.weighted(points.response)).max()) and not 1 / LARGEST < size < LARGEST:
            raise DataError(
                f"The response, times the root of any weight, reaches {size:.0e}, so a curve's sum of squares would be "
                "beyond float64. Use other units."
            )
        table = Table(source, moments, points)
        if not table.is_held:
            require_rereadable(source, f"A curve through more than {SAMPLE_ROWS:,} rows")
        return table

    @property
    def is_held(self) -> bool:
        return self.points.n_rows == self.moments.tally.n_rows

    @property
    def tolerance(self) -> float:
        return EXACT if self.is_held else TOLERANCE_OF_PASSES

    def problem(self, box: Box) -> Problem:
        held, curve, n_rows = self.points.problem(box), self.points.curve, self.moments.tally.n_rows
        if self.is_held:
            return held
        reading = Reading.of(self.source, self.moments.design)

        def linearise(theta: Array, groups: Array) -> Array:
            def add_up(rows: Rows) -> tuple[Array, int]:
                points = _used_points(curve, rows)
                return points.triangles(theta, groups), points.n_rows

            triangle, n_read = reading.fold(
                add_up, lambda a, b: (triangles.merged(a[0], b[0]), a[1] + b[1]), CACHED_ROWS
            )
            if n_read != n_rows:
                raise data_changed()
            return triangle

        return Problem(linearise, box, held.response_length * np.sqrt(n_rows / self.points.n_rows))
