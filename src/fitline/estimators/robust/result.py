"""The result of a robust fit."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from fitline.errors import Unsupported
from fitline.estimators.distributions import critical_t
from fitline.estimators.linear import LinearResult
from fitline.estimators.notes import weighting_notes
from fitline.estimators.result import IntervalKind, Result, Statistic, normal_bounds, read_only
from fitline.estimators.robust.fitting import LOSSES, Outliers, is_far, robust_fit
from fitline.estimators.robust.losses import BISQUARE
from fitline.estimators.scores import Scores
from fitline.estimators.stacked import StackedResult, StackedScores, inverse_and_null, read_estimates
from fitline.fields import Fields
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution
from fitline.sources import Source

COUNTING = " (counting from 0)"


def robust(source: Source, design: Design, method: str, seed: int) -> RobustResult:
    return RobustResult(*robust_fit(source, design, method, seed), method, seed)


@dataclass(eq=False)
class RobustResult(StackedResult):
    MODEL = "robust"
    STATISTICS = ("method", "scale", "n_set_aside")
    PREDICTS_MEAN = False  # but a typical value, since a mean would count the outliers

    outliers: Outliers
    method: str
    seed: int

    @property
    def kind(self) -> str:
        return "robust" if self.method == "mm" else "Huber"

    def refitted(self, source: Source, design: Design) -> Result:
        return robust(source, design, self.method, self.seed)

    @property
    def scale(self) -> float:
        """The standard deviation of the errors, outliers aside."""
        return 0.0 if self.outliers.is_degenerate else self.outliers.scale

    @property
    def set_aside(self) -> Array:
        """The positions of the rows over 4.685 scales from the fit. MM gives them no weight, and Huber's little."""
        return read_only(self.outliers.places.view())

    @property
    def n_set_aside(self) -> int:
        return len(self.outliers.places)

    def _in_scales(self, rows: Rows) -> Array:
        with np.errstate(over="ignore"):
            u = self.residuals(rows) * np.sqrt(rows.weighted(np.ones(rows.n_rows))) / self.outliers.scale
        return np.clip(u, -1e300, 1e300)  # type: ignore[no-any-return]

    def is_set_aside(self, rows: Rows) -> Array:
        return is_far(self._in_scales(rows))

    def influence(self) -> NoReturn:
        raise Unsupported(
            f"Leverages and checks of the residuals are for least squares. A {self.kind} fit has set_aside and "
            "robustness_weights() instead."
        )

    def least_squares(self) -> Result:
        return LinearResult(Solution(self.data), named=self.named)

    def robustness_weights(self) -> Array:
        """Each row's weight in the fit, from 1 for a residual of 0 down to 0; NaN for a row that was not used."""

        def fill(rows: Rows, out: Array, first: int) -> None:
            weights = LOSSES[self.method].weight(self._in_scales(rows))
            out[0, first : first + rows.n_rows] = np.where(rows.used(), weights, np.nan)

        return self.rows().per_row(1, fill, rows_at_a_time(1))[0]  # type: ignore[no-any-return]

    def scores(self) -> Scores:
        """The scale is taken as known, as R's sandwich package takes it for `rlm`."""
        loss, basis, mean_weight = LOSSES[self.method], self.basis, self.data.total_weight / self.n

        def relative(rows: Rows) -> Array:
            return rows.weighted(np.full(rows.n_rows, 1 / mean_weight))

        def add_up(rows: Rows) -> Array:
            used, u = rows.used(), self._in_scales(rows)
            factors = rows.counted(relative(rows)) * np.array([loss.curvature(u), loss.weight(u)])
            x = basis.columns(rows)[:, used]
            return (factors[:, None, used] * x) @ x.T  # type: ignore[no-any-return]

        sums = self.rows().fold(add_up, operator.add, rows_at_a_time(self.solution.rank))
        bread, hat = (inverse_and_null(matrix, self.n)[0] for matrix in sums)

        def leverage(rows: Rows) -> Array:
            x = basis.columns(rows) * np.sqrt(relative(rows) * loss.weight(self._in_scales(rows)))
            return (x * (hat @ x)).sum(axis=0)  # type: ignore[no-any-return]

        scale = self.outliers.scale / basis.unit / math.sqrt(mean_weight)
        return StackedScores(
            basis,
            scale * bread,
            lambda rows: np.sqrt(relative(rows)) * loss.psi(self._in_scales(rows)),
            leverage,
        )

    @property
    def interval_kinds(self) -> tuple[IntervalKind, ...]:
        return "prediction", "confidence"

    def prediction_bounds(
        self, predictor: Array, stderr: Array, weights: Array | float, level: float
    ) -> tuple[Array, Array]:
        """For a new row that is not an outlier."""
        return normal_bounds(
            predictor, stderr, self.scale / np.sqrt(weights), critical_t(level, self.df_tests)
        )

    def summary_statistics(self) -> list[list[Statistic]]:
        far = Statistic("set aside" if self.method == "mm" else "outliers", self.n_set_aside, "count")
        return [[Statistic("n", self.n, "count"), Statistic("robust scale", self.scale), far]]

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        if self.outliers.is_degenerate and self.n_set_aside:
            yield (
                "Half of the rows or more lie exactly on the fit, so the scale is 0, every other row counts as an "
                "outlier, and there are no standard errors. If the response has few distinct values, use fit, "
                "fit_glm or fit_logistic."
            )

    def own_notes(self) -> Iterator[str]:
        if self.method == "mm":
            yield "This is an MM-estimate, which resists outliers in the predictors and in the response."
        else:
            yield "This is Huber's estimate, which resists outliers in the response, but not in the predictors."
        yield self._outliers_note()
        if not self.outliers.is_degenerate:
            yield from self.unknown_errors("the rows that they rest on are fitted exactly or set aside")
            if self.robust is None and self._is_indefinite:
                yield (
                    "The rows are so few that the covariance is not positive definite. The standard errors are "
                    'rough, and any that would be negative is NaN. cov="HC3" gives more cautious ones.'
                )
        elif not self.n_set_aside:
            yield "The fit is exact, so there are no standard errors."
        yield from weighting_notes(self.design)
        yield from super().own_notes()

    @property
    def _is_indefinite(self) -> bool:
        assert self.estimates.variance is not None
        values = np.linalg.eigvalsh(self.estimates.variance)
        return bool(values[0] < -1e-10 * values[-1])

    @property
    def named_outliers(self) -> str:
        """The first few, in the user's terms."""
        named = self.outliers.named
        counting = COUNTING * any(name.endswith(COUNTING) for name in named)
        more = f" and {self.n_set_aside - len(named):,} more" * (self.n_set_aside > len(named))
        return ", ".join(name.removesuffix(COUNTING) for name in named) + counting + more

    def _outliers_note(self) -> str:
        count = self.n_set_aside
        far = "off the fit" if self.outliers.is_degenerate else f"over {BISQUARE.c:.2g} scales from the fit"
        if not count:
            return f"No row is {far}."
        fate = "set aside" if self.method == "mm" else "given little weight"
        return f"{'1 row was' if count == 1 else f'{count:,} rows were'} {fate}, being {far}: {self.named_outliers}."

    def document(self) -> dict[str, Any]:
        own = self.outliers._asdict() | {
            "places": self.outliers.places.tolist(),
            "named": list(self.outliers.named),
        }
        return {"robust": {"method": self.method, "seed": self.seed, **own}, **super().document()}

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        own = fields.part("robust")
        fields.require(not fields.has("ridge"), "ridge", "be null for a robust fit")
        places, named = own.whole_numbers("places", None, 0, 2**53), own.texts("named")
        own.require(min(len(places), 1) <= len(named) <= len(places), "named", "name the first of the places")
        outliers = Outliers(places, named, own.number("scale", 0.0), own.get("is_degenerate", bool))
        return cls(
            *read_estimates(fields, design, [""]), outliers, own.choice("method", *LOSSES), own.count("seed")
        )
