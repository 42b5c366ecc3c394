"""The result of nonlinear least squares. Its errors are those of the model linearised at the minimum, as in R's nls."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np

from fitline.errors import DataError, FitlineError
from fitline.estimators import known_errors
from fitline.estimators.covariance import Covariance
from fitline.estimators.curve import notes
from fitline.estimators.curve.linearised import CurveInfluence, CurveScores, Linearised
from fitline.estimators.curve.marquardt import Box
from fitline.estimators.curve.minimum import Finisher, Minimum, Status, is_special_case, locate
from fitline.estimators.curve.profile import profile_limit
from fitline.estimators.curve.table import Table
from fitline.estimators.distributions import critical_t
from fitline.estimators.exported import GradientTrees
from fitline.estimators.influence import Influence
from fitline.estimators.notes import weighting_notes
from fitline.estimators.result import (
    IntervalKind,
    Result,
    Statistic,
    finite_or_null,
    normal_bounds,
    read_only,
)
from fitline.estimators.scores import Scores
from fitline.fields import Fields
from fitline.formula.curve import Curve, bind_curve
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.rows import Rows
from fitline.moments.saved import moments_document, read_moments
from fitline.moments.summary import Moments, scaled_up
from fitline.sources import Source

if TYPE_CHECKING:
    from fitline.formula.export.tree import Tree

MOST_DIGITS = 9
# Residuals that keep fewer digits than this allows are worked out in extended precision, where the machine has it.
NEARLY_EXACT = 1e-11
# A loading so large that anything which depends on the parameter at all gets no standard error.
UNKNOWN = 1e100


def nonlinear(
    curve: Curve, source: Source, design: Design, start: Mapping[str, float], box: Box
) -> CurveResult:
    table = Table.read(curve, source, design)
    if (n := table.moments.tally.n) < (n_free := int((box.lower < box.upper).sum())):
        raise DataError(f"The curve has {n_free} parameters, so it needs at least as many rows, not {n}.")
    found, lower = locate(table.points, box, start)
    finish = Finisher(table.points, box)
    minimum = finish(table.problem(box), found.theta[0], table.tolerance)
    if table.is_held and minimum.rounding > NEARLY_EXACT * math.sqrt(minimum.sse):
        minimum = finish(
            table.points.changed(lambda values: values.astype(np.longdouble)).problem(box), minimum.theta
        )
    better = None if lower is None else notes.better_minimum(curve, found, lower)
    return CurveResult(curve, table.moments, box, minimum, better)


@dataclass(eq=False)
class CurveResult(Result):
    MODEL = "curve"
    STATISTICS = ("r2", "sigma", "sse")

    curve: Curve
    moments: Moments  # of the curve's inputs and its response
    box: Box
    minimum: Minimum
    better_minimum: str | None = None  # a note, if the start led away from the least sum of squares

    @property
    def kind(self) -> str:
        return "curve"

    @property
    def data(self) -> Moments:
        return self.moments

    @property
    def formula(self) -> str:
        return self.curve.text

    @property
    def names(self) -> list[str]:
        return list(self.curve.parameters)

    @cached_property
    def coef(self) -> Array:
        return read_only(self.minimum.theta.copy())

    @property
    def intercept(self) -> float:
        raise self.unsupported("An intercept")

    @property
    def slope(self) -> float:
        raise self.unsupported("One slope")

    @property
    def df_resid(self) -> float:
        return self.n - len(self.minimum.directions)

    @property
    def digits(self) -> int:
        minimum = self.minimum
        with np.errstate(all="ignore"):
            reach = np.linalg.norm(minimum.directions, axis=0)
            sizes = np.fmax(np.abs(minimum.theta) / reach, math.sqrt(minimum.sse))
            least = min(sizes.min(), math.inf if self._has_no_residuals else math.sqrt(minimum.sse))
            return int(
                np.clip(np.nan_to_num(np.log10(np.float64(least) / minimum.rounding) - 1), 0, MOST_DIGITS)
            )

    def refitted(self, source: Source, design: Design) -> Result:
        return nonlinear(self.curve, source, design, dict(zip(self.names, self.coef, strict=True)), self.box)

    # The covariance's parameters are the minimum's directions, and then those along which the data say nothing.

    @cached_property
    def _linearised(self) -> Linearised:
        return Linearised(self.curve, self.minimum, len(self.loadings))

    @cached_property
    def loadings(self) -> Array:
        minimum = self.minimum
        # Confounded parameters have no errors alone, but what the curve depends on, such as their product, has.
        unknown = UNKNOWN * np.eye(len(minimum.theta))[np.isin(minimum.status, ["on a bound", "ran off"])]
        return np.vstack([minimum.directions, minimum.idle_directions, unknown])

    @property
    def _blind(self) -> Array | None:
        rank, size = len(self.minimum.directions), len(self.loadings)
        return np.eye(size)[:, rank:] if size > rank else None

    @cached_property
    def classical(self) -> Covariance:
        if self.design.has_sigma:
            return Covariance("classical", 1.0, math.inf, blind=self._blind)
        return Covariance("classical", self.sigma**2, self.df_resid, blind=self._blind)

    def with_robust(self, robust: Covariance) -> Self:
        return super().with_robust(replace(robust, blind=self._blind))

    @cached_property
    def stderr(self) -> Array:
        known = np.array(self.minimum.status) == "estimated"
        return read_only(np.where(known, self.required_covariance("").stderr(self.loadings), np.nan))

    def linear_predictor(self, rows: Rows, out: Array | None = None) -> Array:
        return np.positive(self._linearised.mean(rows), out=out)

    def prediction_tree(self) -> Tree:
        return self._tree_at(self.coef)

    def _tree_at(self, theta: Array) -> Tree:
        from fitline.formula.export.tree import tree_of

        return tree_of(
            self.curve.written, self.design.kind_of, dict(zip(self.names, theta.tolist(), strict=True))
        )

    def gradient_trees(self) -> GradientTrees:
        """By central differences, which unlike derivatives have a value at a dose of 0."""
        above, below = self._linearised.nudged()
        slopes = [
            ("/", ("-", self._tree_at(up), self._tree_at(down)), gap)
            for up, down, gap in zip(above, below, np.diagonal(above - below).tolist(), strict=True)
        ]
        matrix = self._linearised.along_directions(np.eye(len(slopes)))
        return GradientTrees(self.prediction_tree(), slopes, matrix)

    def gradient(self, rows: Rows) -> Array:
        return self._linearised.gradient(rows)

    def partial(self, rows: Rows, variable: int) -> Array:
        return self._linearised.partial(rows, self.curve.inputs[variable])

    def not_estimable(self, rows: Rows) -> Array | None:
        if not len(self.minimum.idle_directions):
            return None
        gradient, rank = self.gradient(rows), len(self.minimum.directions)
        return np.abs(gradient[rank:]).sum(axis=0) > 1e-6 * np.abs(gradient[:rank]).sum(axis=0)  # type: ignore[no-any-return]

    def scores(self) -> Scores:
        return CurveScores(self._linearised)

    def influence(self) -> Influence:
        return CurveInfluence(self._linearised, math.nan if self.is_exact else self.sigma, self.df_resid)

    def profile_int(self, level: float) -> Array:
        if self.robust:
            raise FitlineError(
                "Profile intervals assume equal, independent errors. Fit without cov= or cluster=."
            )
        rows = self.rows()
        rows.fold(lambda _: None, lambda *_: None)  # refuses rows that have changed
        table, t = Table.read(self.curve, rows.source, self.design), critical_t(level, self.df_tests)
        limits = self.conf_int(level)
        for place in np.flatnonzero(self.stderr > 0).tolist() if not self.is_exact else ():
            for side, reach in enumerate(t * self.stderr[place] * np.array([-1, 1])):
                limits[place, side] = profile_limit(
                    table, self.box, self.minimum, place, reach, (t * self.noise) ** 2
                )
        return limits

    def extra_df(self, smaller: Self) -> int:
        """Parameters' names say nothing of nesting, so the smaller curve is matched with this one."""
        if self.robust:
            raise FitlineError(
                'Curves with robust errors cannot be compared. Test a parameter, as in test("b = 0").'
            )
        extra = int(smaller.df_resid - self.df_resid)
        if extra <= 0 or not is_special_case(smaller.curve, smaller.coef, self.curve, self.box, self._ranges):
            raise FitlineError(
                "The curves are not nested: the first is not the second with some parameters fixed. Give the "
                "smaller fit first, or compare their AIC."
            )
        return extra

    @property
    def _ranges(self) -> dict[str, Array]:
        return dict(zip(self.curve.inputs, self.moments.ranges().T, strict=False))

    def nested_statistic(self, smaller: Self) -> float:
        with np.errstate(all="ignore"):
            return float(np.float64(max(smaller.sse - self.sse, 0.0)) / self.noise**2)

    # The figures.

    @property
    def sse(self) -> float:
        """The sum of the squared residuals, each times its weight."""
        return self.minimum.sse

    @property
    def sigma(self) -> float:
        """The residual standard error, `sqrt(sse / df_resid)`."""
        return math.sqrt(self.sse / self.df_resid) if self.df_resid > 0 else math.nan

    @property
    def noise(self) -> float:
        """The standard deviation of an observation whose weight is 1."""
        return 1.0 if self.design.has_sigma else self.sigma

    @property
    def r2(self) -> float:
        """One less the ratio of `sse` to the response's sum of squares about its mean."""
        sums, exponent = self.moments.selected_sums().sum(axis=0), self.moments.exponents[-1]
        total = sums[-1, -1] - sums[0, -1] ** 2 / sums[0, 0]
        total = scaled_up(total, 2 * int(exponent + self.moments.weight_exponent))
        return 1 - self.sse / total if total > 0 else math.nan

    chi2 = property(known_errors.chi2)
    chi2_p = property(known_errors.chi2_p)

    @property
    def loglik(self) -> float:
        if self.design.has_sigma:
            return known_errors.loglik(self)
        if not self.df_resid:
            return math.nan
        log_mse = math.log(self.sse / self.n) if self.sse else -math.inf
        return (self.data.tally.log_weights - self.n * (math.log(math.tau) + 1 + log_mse)) / 2

    @property
    def n_parameters(self) -> float:
        """As in R, an estimated sigma counts."""
        return len(self.minimum.directions) + (not self.design.has_sigma)

    @property
    def _has_no_residuals(self) -> bool:
        return math.sqrt(self.sse) <= 4 * self.minimum.rounding

    @property
    def is_exact(self) -> bool:
        return self._has_no_residuals and not self.design.has_sigma

    @property
    def interval_kinds(self) -> tuple[IntervalKind, ...]:
        return ("prediction", "confidence")

    def prediction_bounds(
        self, predictor: Array, stderr: Array, weights: Array | float, level: float
    ) -> tuple[Array, Array]:
        return normal_bounds(
            predictor, stderr, self.noise / np.sqrt(weights), critical_t(level, self.df_tests)
        )

    # Words.

    @property
    def shown_digits(self) -> int:
        """Four, and more for a parameter whose standard error is a small part of it, as a date's may be."""
        with np.errstate(all="ignore"):
            ratios = np.abs(self.coef) / self.stderr
        largest = 1.0 if self.is_exact else ratios[np.isfinite(ratios)].max(initial=1.0)
        return min(max(4, int(math.log10(largest)) + 2), 10)

    def right_side(self, number: Callable[[float], str]) -> str:
        return notes.with_values(self.curve, self.coef, number)

    def summary_statistics(self) -> list[list[Statistic]]:
        line = [Statistic("n", self.n, "count"), Statistic("R²", self.r2, "share")]
        if self.design.has_sigma:
            return [line, known_errors.statistics(self)]
        if self.is_exact or not self.df_resid:
            return [line]
        return [
            [
                *line,
                Statistic("sigma", self.sigma),
                Statistic("AIC", self.aic, 6),
                Statistic("BIC", self.bic, 6),
            ]
        ]

    def statistics(self) -> dict[str, Any]:
        return super().statistics() | known_errors.named(self)

    def warnings(self) -> Iterator[str]:
        yield from notes.undetermined(self.curve, self.minimum, self.box)
        if self.better_minimum:
            yield self.better_minimum

    def own_notes(self) -> Iterator[str]:
        yield from notes.fixed(self.curve, self.box)
        yield from known_errors.notes(self) if self.design.has_sigma else weighting_notes(self.design)
        if not (self.df_resid or self.design.has_sigma):
            yield "There are as many parameters as rows, so the errors cannot be estimated."
        elif self.is_exact:
            yield "The fit is exact: every residual is zero, but for rounding."

    # Saving.

    def document(self) -> dict[str, Any]:
        minimum = self.minimum
        return {
            "curve": self.curve.text,
            "parameters": minimum.theta.tolist(),
            "status": list(minimum.status),
            "bounds": {
                name: {"lower": finite_or_null(low), "upper": finite_or_null(high)}
                for name, low, high in zip(self.names, *(ends.tolist() for ends in self.box), strict=True)
            },
            "sse": minimum.sse,
            "rounding": minimum.rounding,
            "directions": minimum.directions.ravel().tolist(),
            "idle_directions": minimum.idle_directions.ravel().tolist(),
            "better_minimum": self.better_minimum,
            "moments": moments_document(self.moments),
        }

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        names, kinds = list(fields.get("bounds", dict)), design.kind_of
        curve = bind_curve(fields.get("curve", str), list(kinds), kinds.__getitem__, names)
        fields.require(list(curve.parameters) == names, "bounds", "name the curve's parameters")
        fields.require(curve.is_read_by(design.plan), "curve", "use the formula's columns")
        box = Box.open(len(names))
        for place, name in enumerate(names):
            limits = fields.part("bounds").part(name)
            for key, ends in zip(Box._fields, box, strict=True):
                ends[place] = limits.number(key) if limits.has(key) else ends[place]
        status: Any = fields.texts("status")
        fields.require(
            len(status) == len(names) and set(status) <= set(get_args(Status)), "status", "be known"
        )

        def rows(key: str) -> Array:
            values, width = fields.numbers(key, (None,)), len(names)
            fields.require(len(values) % width == 0 and len(values) <= width**2, key, "suit the parameters")
            return values.reshape(-1, width)

        theta = fields.numbers("parameters", (len(names),))
        sse, rounding = fields.number("sse", 0.0), fields.number("rounding", 0.0)
        minimum = Minimum(theta, status, sse, rounding, rows("directions"), rows("idle_directions"))
        moments = read_moments(fields.part("moments"), design)
        return cls(curve, moments, box, minimum, fields.optional("better_minimum", str))
