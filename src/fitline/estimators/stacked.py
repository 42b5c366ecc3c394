"""The `Result` of a model that has parameters along orthonormal columns: one set, or one for each of its parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.covariance import Covariance
from fitline.estimators.exported import GradientTrees
from fitline.estimators.orthonormal import Orthonormal
from fitline.estimators.result import Labels, Result, Statistic, read_only
from fitline.estimators.scores import Scores
from fitline.estimators.solved import SolvedResult, read_solution
from fitline.fields import Fields
from fitline.formula.export.tree import Tree
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.levels import listed
from fitline.moments.projection import Projection
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.saved import moments_document, read_moments
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments
from fitline.sources import Source

if TYPE_CHECKING:
    from fitline.formula import Term

DIGITS = 9
# A coefficient is only rounding error if it is this share of the parts that cancel in it.
ROUNDING = 1e-13


@dataclass(frozen=True)
class Estimates:
    """What an estimator finds."""

    data: Moments
    centre: float
    unit: float
    parameters: Array  # a row for each set
    variance: Array | None  # of all the parameters, set by set
    blind: Array | None = None  # see `Covariance`


@dataclass(eq=False)
class StackedResult(SolvedResult):
    """`solution` gives only the directions and the collinear columns. The coefficients run set by set."""

    estimates: Estimates

    @property
    def prefixes(self) -> list[str]:
        """What goes before the terms' names in each set."""
        return [""]

    @cached_property
    def basis(self) -> Orthonormal:
        return Orthonormal(self.solution, self.estimates.centre, self.estimates.unit)

    @property
    def data(self) -> Moments:
        return self.estimates.data

    @property
    def names(self) -> list[str]:
        return [prefix + name for prefix in self.prefixes for name in self.solution.selection.names]

    @property
    def terms(self) -> Sequence[Term]:
        return list(self.solution.selection.terms) * len(self.prefixes)

    @cached_property
    def coef(self) -> Array:
        return read_only(self.basis.coef(self.estimates.parameters).ravel())

    @property
    def shown_coef(self) -> Array:
        sizes = np.abs(self.estimates.parameters).max(axis=1, keepdims=True) + 1
        rounding = ROUNDING * sizes * np.abs(self.basis.loadings).sum(axis=0)
        return np.where(np.abs(self.coef) < rounding.ravel(), 0.0, self.coef)

    @property
    def shown_digits(self) -> int:
        """As for least squares, but an outlier has no say in how far the terms cancel."""
        moments = self.solution.moments
        sizes = np.ldexp(self.solution.raw_lengths / moments.scaled_total_weight**0.5, moments.exponents)[:-1]
        parts = np.nansum(np.abs(self.coef.reshape(-1, len(sizes))) * sizes, axis=1).max()
        cancelling = parts / self.estimates.unit / max(np.abs(self.estimates.parameters).max(), 1.0)
        return min(3 + int(np.log10(cancelling)), 15) if 100 < cancelling < np.inf else 4

    @property
    def intercept(self) -> float:
        self._require_one_set("intercept")
        return super().intercept

    @property
    def slope(self) -> float:
        self._require_one_set("slope")
        return super().slope

    def _require_one_set(self, what: str) -> None:
        if len(self.prefixes) > 1:
            raise self.unsupported(f"A single {what} (see coef and names)")

    @property
    def df_resid(self) -> float:
        return self.n - self.solution.rank

    @property
    def digits(self) -> int:
        return DIGITS

    @cached_property
    def classical(self) -> Covariance | None:
        variance = self.estimates.variance
        if variance is None:
            return None
        # The floor makes a variance NaN if it is not positive.
        return Covariance(
            self.covariance_label, variance, self.classical_df, floor=1e-300, blind=self.estimates.blind
        )

    @property
    def covariance_label(self) -> str:
        return "classical"

    @property
    def classical_df(self) -> float:
        return self.df_resid

    @cached_property
    def loadings(self) -> Array:
        return np.kron(np.eye(len(self.prefixes)), self.basis.loadings)

    def keeping(self, columns: Sequence[int]) -> Self:
        return super().keeping(sorted({column % len(self.solution.kept) for column in columns}))

    def with_robust(self, robust: Covariance) -> Self:
        own, blind = self.own_cluster_directions(), self.estimates.blind
        if own is not None:
            own = np.kron(np.eye(len(self.prefixes)), own)
            blind = own if blind is None else orthonormal_span(np.hstack([own, blind]))
        return Result.with_robust(self, replace(robust, blind=blind))

    @property
    def predicting(self) -> Array:
        """The parameters of each linear predictor."""
        return self.estimates.parameters

    @cached_property
    def _fitted(self) -> Projection:
        return self.basis.fitted(self.predicting)

    def linear_predictor(self, rows: Rows, out: Array | None = None) -> Array:
        if len(self.prefixes) == 1:
            return super().linear_predictor(rows.without_response(), out)
        if out is None:
            return self._fitted(rows.without_response())
        out[:] = self._fitted(rows.without_response())
        return out

    def predictor_of_matrix(self, x: Array) -> Array | None:
        return super().predictor_of_matrix(x) if len(self.prefixes) == 1 else None

    def prediction_tree(self) -> Tree:
        return self.basis.tree(self.predicting[0])

    def gradient(self, rows: Rows) -> Array:
        self._require_one_set("interval")
        return self.basis.columns(rows) * self.estimates.unit

    def gradient_trees(self) -> GradientTrees:
        return self.basis.gradient_trees(self.prediction_tree())

    def predictor_and_stderr(self, rows: Rows) -> tuple[Array, Array]:
        return Result.predictor_and_stderr(self, rows)

    def unknown_errors(self, reason: str) -> Iterator[str]:
        """A note on the coefficients that have no classical standard error."""
        if self.covariance is not None and self.estimates.blind is not None:
            unknown = np.flatnonzero(np.isnan(self.stderr) & ~np.isnan(self.coef))
            yield f"The errors and tests of {listed([self.names[j] for j in unknown])} are NaN: {reason}."

    def document(self) -> dict[str, Any]:
        found = self.estimates
        own = {
            "data": None if found.data is self.solution.moments else moments_document(found.data),
            "centre": found.centre,
            "unit": found.unit,
            "parameters": found.parameters.tolist(),
            "variance": None if found.variance is None else found.variance.tolist(),
            "blind": None if found.blind is None else found.blind.tolist(),
        }
        return {"estimates": own, **super().document()}


def read_estimates(fields: Fields, design: Design, prefixes: list[str]) -> tuple[Solution, Estimates]:
    """From what `StackedResult.document` wrote."""
    solution, own = read_solution(fields, design, prefixes[0]), fields.part("estimates")
    data = read_moments(own.part("data"), design) if own.has("data") else solution.moments
    own.require(data.levels == solution.moments.levels, "data", "have the model's levels")
    own.require(own.number("unit") > 0, "unit", "be above zero")
    size = len(prefixes) * solution.rank
    return solution, Estimates(
        data,
        own.number("centre"),
        own.number("unit"),
        own.numbers("parameters", (len(prefixes), solution.rank)),
        None if fields.has("ridge") else own.numbers("variance", (size, size)),
        own.numbers("blind", (size, None)) if own.has("blind") else None,
    )


def orthonormal_span(columns: Array) -> Array:
    axes, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, sizes > 1e-10 * sizes.max(initial=0.0)]


def inverse_and_null(matrix: Array, size: float) -> tuple[Array, Array]:
    """A symmetric matrix's pseudo-inverse and null space. `size` is about what its eigenvalues should be."""
    values, axes = np.linalg.eigh(matrix)
    is_null = np.abs(values) <= 1e-12 * size + 1e-15 * np.abs(values).max()
    return axes[:, ~is_null] / values[~is_null] @ axes[:, ~is_null].T, axes[:, is_null]


class StackedScores(Scores):
    """For estimating equations Σ factor · x = 0, one for each set of parameters."""

    def __init__(
        self,
        basis: Orthonormal,
        bread: Array,
        factors: Callable[[Rows], Array],
        leverage: Callable[[Rows], Array] | None = None,
    ) -> None:
        self._basis, self._bread, self._factors, self._leverage = basis, bread, factors, leverage
        self.rows_at_a_time = rows_at_a_time(len(bread))

    def of(self, rows: Rows) -> tuple[Array, Array]:
        scores = np.atleast_2d(self._factors(rows))[:, None] * self._basis.columns(rows)
        return self._bread @ scores.reshape(len(self._bread), rows.n_rows), np.ones(rows.n_rows)

    def meat(self, reading: Reading, power: int) -> tuple[Array, int]:
        if power and self._leverage is None:
            raise FitlineError(
                'HC2 and HC3 need one leverage for each row, which this fit lacks. Use cov="HC1".'
            )
        return super().meat(reading, power)

    def leverage(self, rows: Rows) -> Array:
        return np.zeros(rows.n_rows) if self._leverage is None else self._leverage(rows)


@dataclass(eq=False)
class Part(Result):
    """One of a fit's linear predictors, as a result of its own. It shares the covariance of the whole."""

    MODEL = "part"
    IS_LINEAR_IN_TERMS = True
    PREDICTS_MEAN = False

    whole: StackedResult
    place: int  # among the linear predictors
    own_labels: Labels

    @property
    def mixture(self) -> Array:
        """Marks its set of parameters. A baseline class comes first, and has none."""
        return np.eye(len(self.whole.predicting))[self.place, -len(self.whole.prefixes) :]

    @property
    def kind(self) -> str:
        return self.whole.kind

    @property
    def data(self) -> Moments:
        return self.whole.data

    @property
    def labels(self) -> Labels:
        return self.own_labels

    @property
    def names(self) -> list[str]:
        return list(self.whole.solution.selection.names)

    @property
    def coef(self) -> Array:
        return self.mixture @ self.whole.coef.reshape(len(self.mixture), -1)

    @property
    def shown_coef(self) -> Array:
        return self.mixture @ self.whole.shown_coef.reshape(len(self.mixture), -1)

    @property
    def shown_digits(self) -> int:
        return self.whole.shown_digits

    @property
    def df_resid(self) -> float:
        return self.whole.df_resid

    @property
    def digits(self) -> int:
        return self.whole.digits

    @property
    def classical(self) -> Covariance | None:
        return self.whole.covariance

    @cached_property
    def loadings(self) -> Array:
        return np.kron(self.mixture[:, None], self.whole.basis.loadings)

    @cached_property
    def _fitted(self) -> Projection:
        return self.whole.basis.fitted(self.whole.predicting[[self.place]])

    def values(self, rows: Rows) -> Array:
        return self._fitted(rows.without_response())[0]  # type: ignore[no-any-return]

    def slopes(self, rows: Rows) -> Array:
        """How `values` moves with the linear predictor of each set of parameters."""
        return self.mixture[:, None]

    def linear_predictor(self, rows: Rows, out: Array | None = None) -> Array:
        return np.positive(self.values(rows), out=out)

    def gradient(self, rows: Rows) -> Array:
        basis = self.whole.basis
        return (self.slopes(rows)[:, None] * basis.unit * basis.columns(rows)).reshape(
            self.whole.estimates.parameters.size, rows.n_rows
        )

    def not_estimable(self, rows: Rows) -> Array | None:
        return self.whole.not_estimable(rows)

    def prediction_tree(self) -> Tree:
        return self.whole.basis.tree(self.whole.predicting[self.place])

    def gradient_trees(self) -> GradientTrees:
        return self.whole.basis.gradient_trees(self.prediction_tree(), self.mixture.tolist())

    def summary_statistics(self) -> list[list[Statistic]]:
        return []

    def refitted(self, source: Source, design: Design) -> NoReturn:
        raise self.unsupported("Refitting one part")

    def document(self) -> NoReturn:
        raise self.unsupported("Saving one part")

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> NoReturn:
        raise AssertionError("a part is never saved")
