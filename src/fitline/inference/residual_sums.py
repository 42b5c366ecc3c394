"""The one pass over a fit's residuals that all of its checks share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from fitline.inference.diagnostics import Influence
from fitline.inference.fitted_rows import FittedRows
from fitline.inference.linear import LinearResults
from fitline.inference.robust import FULL_LEVERAGE
from fitline.kernels.program import ORIGIN
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.projection import Projection
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows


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
    most_influential: tuple[float, str]
    n_pinned: int  # rows with leverage 1
    first_pinned: str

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
            max(self.most_influential, later.most_influential, key=lambda found: found[0]),
            self.n_pinned + later.n_pinned,
            self.first_pinned or later.first_pinned,
        )


def _ends(series: Array) -> Array:
    return np.hstack([series[:, :1], series[:, -1:]])


def sum_residuals(results: LinearResults, fitted: FittedRows) -> ResidualSums:
    solution, sigma, influence = results.solution, results.sigma, Influence(results)
    project = Projection(solution, projection.directions(solution))
    # Centring and scaling the fitted values keeps their powers apart, and with an intercept changes no test.
    least, most = solution.moments.ranges()[:, -1]
    centre = solution.moments.basis[ORIGIN, -1] or (least / 2 + most / 2) * results.design.plan.intercept
    unit = max(most - centre, centre - least)
    root_of_total_weight = math.ldexp(
        math.sqrt(solution.moments.unrefined().sums[0, 0, 0]), solution.weight_exponent
    )

    def summarise(rows: Rows) -> ResidualSums:
        used = np.flatnonzero(rows.used())
        chosen = slice(None) if len(used) == rows.n_rows else used
        values, residuals, leverage, _, _, cooks = influence(rows)[:, chosen]
        ones = np.ones(rows.n_rows)
        roots, counts = np.sqrt(rows.weighted(ones))[chosen], rows.counted(ones)[chosen]
        plain = project(rows)[:, chosen]
        directions, residuals, values = plain * roots, residuals / sigma * roots, (values - centre) / unit
        powers = np.stack([squares := values**2, squares * values]) * (roots / root_of_total_weight)
        design = np.vstack([ones[chosen], plain * root_of_total_weight])
        series = np.vstack([residuals, directions])
        steps = (np.diff(series, axis=1) ** 2).sum(axis=1)
        pinned, cooks = used[leverage > 1 - FULL_LEVERAGE], np.nan_to_num(cooks)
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
            (float(cooks.max()), rows.batch.locate(int(used[cooks.argmax()]))) if len(used) else (0.0, ""),
            len(pinned),
            rows.batch.locate(int(pinned[0])) if len(pinned) else "",
        )

    return fitted.fold(summarise, ResidualSums.join, rows_at_a_time(project.n_outputs + 4))
