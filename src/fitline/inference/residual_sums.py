"""The pass over a fit's residuals that all of its checks share."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fitline.estimators.distributions import critical_t
from fitline.estimators.influence import NormalInfluence
from fitline.estimators.result import Result
from fitline.inference.diagnostics import PinnedRows
from fitline.inference.extremes import Extreme, extremes_of
from fitline.kernels.vector import Array
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows


class WorstRow(NamedTuple):
    """The row whose value is largest in size."""

    value: float = 0.0
    where: str = ""

    @staticmethod
    def of(rows: Rows, values: Array) -> WorstRow:
        sizes = np.fmax(np.abs(values), -1.0)  # a row that is not used has NaN
        if not len(sizes) or sizes[row := int(sizes.argmax())] < 0:
            return WorstRow()
        return WorstRow(float(values[row]), rows.batch.locate(row))

    def join(self, later: WorstRow) -> WorstRow:
        return later if abs(later.value) > abs(self.value) else self


@dataclass(frozen=True)
class ResidualSums:
    """Residuals are weighted, and in units of sigma. Powers are the square and cube of the fitted value."""

    n: int
    moments: Array  # the sums of the residuals' powers 0 to 4
    powers_by_powers: Array
    powers_by_residual: Array
    directions_by_powers: Array
    design_by_design: Array  # unweighted, of a constant and the directions
    design_by_squares: Array
    residual_steps: float  # the sum of squared differences between neighbouring rows
    direction_steps: float
    ends: Array  # the first and the last row's residual and directions; no columns if there are no rows
    most_influential: WorstRow  # by Cook's distance
    most_outlying: WorstRow  # by studentized residual
    n_outlying: int  # rows whose Bonferroni p is under 0.05
    pinned: PinnedRows
    extremes: list[Extreme]

    def join(self, later: ResidualSums) -> ResidualSums:
        across = (self.ends[:, -1] - later.ends[:, 0]) ** 2 if self.n and later.n else np.zeros(1)
        ends = np.hstack([self.ends, later.ends])
        return ResidualSums(
            self.n + later.n,
            self.moments + later.moments,
            self.powers_by_powers + later.powers_by_powers,
            self.powers_by_residual + later.powers_by_residual,
            self.directions_by_powers + later.directions_by_powers,
            self.design_by_design + later.design_by_design,
            self.design_by_squares + later.design_by_squares,
            self.residual_steps + later.residual_steps + across[0],
            self.direction_steps + later.direction_steps + across[1:].sum(),
            _ends(ends),
            self.most_influential.join(later.most_influential),
            self.most_outlying.join(later.most_outlying),
            self.n_outlying + later.n_outlying,
            self.pinned.join(later.pinned),
            list(map(Extreme.join, self.extremes, later.extremes)),
        )


def _ends(series: Array) -> Array:
    return np.hstack([series[:, :1], series[:, -1:]])


def sum_residuals(results: Result, influence: NormalInfluence, fitted: FittedRows) -> ResidualSums:
    data, sigma = results.data, influence.sigma
    # Centring and scaling the fitted values keeps their powers apart, and with an intercept changes no test.
    least, most = data.ranges()[:, -1]
    centre = data.response_mean if results.design.plan.intercept else 0.0
    unit = max(most - centre, centre - least) or 1.0
    root_of_total_weight = data.root_total_weight
    outlying = critical_t(1 - 0.05 / min(results.n, 1e14), results.df_resid - 1)

    def summarise(rows: Rows) -> ResidualSums:
        used = np.flatnonzero(rows.used())
        chosen = slice(None) if len(used) == rows.n_rows else used
        values, residuals, leverage, _, studentized, cooks = influence(rows)
        values, residuals = values[chosen], residuals[chosen]
        ones = np.ones(rows.n_rows)
        roots, counts = np.sqrt(rows.weighted(ones))[chosen], rows.counted(ones)[chosen]
        plain = influence.directions(rows)[:, chosen]
        directions, residuals, values = plain * roots, residuals / sigma * roots, (values - centre) / unit
        powers = np.stack([squares := values**2, squares * values]) * (roots / root_of_total_weight)
        design = np.vstack([ones[chosen], plain * root_of_total_weight])
        series = np.vstack([residuals, directions])
        steps = (np.diff(series, axis=1) ** 2).sum(axis=1)
        return ResidualSums(
            int(counts.sum()),
            np.array([power.sum() for power in accumulate([residuals] * 4, np.multiply, initial=counts)]),
            (powers * counts) @ powers.T,
            (powers * counts) @ residuals,
            (directions * counts) @ powers.T,
            (design * counts) @ design.T,
            design @ (counts * residuals**2),
            steps[0],
            steps[1:].sum(),
            _ends(series),
            WorstRow.of(rows, cooks),
            WorstRow.of(rows, studentized),
            int(np.count_nonzero(np.abs(studentized) > outlying)),
            PinnedRows.of(rows, leverage),
            extremes_of(rows),
        )

    return fitted.fold(summarise, ResidualSums.join, rows_at_a_time(round(influence.rank) + 4))
