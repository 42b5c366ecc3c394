"""The numbers that a worked derivation puts into its formulas: the fit's own, as fractions."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.linear import LinearResult
from fitline.estimators.solved import SolvedResult
from fitline.inference.prediction import Intervals, Predictions
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.line.straight import exact_sse, plain_line
from fitline.moments import projection
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.projection import Combination, Projection
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.moments.textbook import Figures, Sums, as_given, as_written, exactly, raw_coefficients, raw_sums
from fitline.sources import Source

MOST_TERMS = 8  # with more, the equations are not written out
WHOLE_TABLE, HEAD = 20, 8  # rows
MOST_EXACT_ROWS = 1000
MOST_POINTS = 10
LARGEST_DENOMINATOR = 10**7
# A decimal such as 0.1 is off by this share in binary, so a result this much smaller than its parts is zero.
DUST = Fraction(1, 2**51)


class WorkedRow(NamedTuple):
    columns: list[Fraction]  # of the terms that have a coefficient
    y: Fraction
    weight: Fraction  # times its count
    fitted: Fraction
    error: Fraction


class WorkedPoint(NamedTuple):
    columns: list[Fraction]
    fitted: Fraction
    interval: tuple[float, float] | None
    extrapolated: bool


@dataclass(frozen=True)
class WorkedExample:
    fit: LinearResult
    names: list[str]  # of the terms that have a coefficient
    coef: list[Fraction]
    sse: Fraction
    sums: Sums  # of products of those terms and the response; empty if there are too many
    rows: list[WorkedRow]  # the first few
    points: list[WorkedPoint]
    exact_sums: bool = False
    exact_coef: bool = False


def work(fit: LinearResult, fitted: FittedRows | None, at: Source | None, exact: bool) -> WorkedExample:
    if fit.ridge:
        raise FitlineError("The worked steps derive plain least squares, but this fit has a ridge penalty.")
    kept = np.flatnonzero(fit.solution.kept).tolist()
    if not (np.isfinite(fit.coef[kept]).all() and math.isfinite(fit.solution.scaled_sse)):
        raise FitlineError("A coefficient is too large for float64, so it cannot be worked. Use other units.")
    if exact and (len(kept) > MOST_TERMS or (fitted and fit.solution.moments.tally.n_rows > MOST_EXACT_ROWS)):
        raise FitlineError(
            f"Exact fractions are for small tables: up to {MOST_EXACT_ROWS:,} rows and {MOST_TERMS} terms."
        )
    names, coef = [fit.names[j] for j in kept], list(map(Fraction, fit.coef[kept].tolist()))
    points = worked_points(fit, at)
    if len(kept) > MOST_TERMS:
        return WorkedExample(fit, names, coef, exact_sse(fit), [], [], points)
    if len(kept) == len(fit.coef):
        coef = [
            precise if rounded else rounded
            for rounded, precise in zip(coef, raw_coefficients(fit.solution), strict=True)
        ]
    places = [*kept, len(fit.coef)]
    sums = np.array(raw_sums(fit.solution.moments))[np.ix_(places, places)].tolist()
    columns = _Columns(fit)
    head = None if fitted is None else columns.head(fitted, MOST_EXACT_ROWS if exact else WHOLE_TABLE)
    rows = (
        []
        if head is None
        else columns.worked(
            head[:, : WHOLE_TABLE if fit.solution.moments.tally.n_rows <= WHOLE_TABLE else HEAD]
        )
    )
    example = WorkedExample(fit, names, coef, exact_sse(fit), sums, rows, points)
    return _in_fractions(example, None if head is None else columns.decimals(head)) if exact else example


class _Columns:
    """For each row: its weight, fitted value and residual, its shifted design columns, and its variables."""

    def __init__(self, fit: SolvedResult) -> None:
        self._fit, solution = fit, fit.solution
        self._size = len(fit.coef) + 1
        own = Combination(matrices.widened(np.eye(self._size)), np.ones(self._size))
        self._project = Projection(solution, projection.fitted(solution), projection.residual(solution), own)
        self.n_outputs = 3 + self._size + len(fit.design.variables)

    def __call__(self, rows: Rows) -> Array:
        weights = rows.counted(rows.weighted(np.ones(rows.n_rows)))
        return np.vstack([weights, self._project(rows), *map(as_floats, rows.variables)])

    def head(self, fitted: FittedRows, count: int) -> Array:
        def first(rows: Rows) -> Array:
            return self(rows)[:, np.flatnonzero(rows.used())[:count]]

        return fitted.fold(first, lambda a, b: np.hstack([a, b])[:, :count], rows_at_a_time(self.n_outputs))

    def worked(self, values: Array) -> list[WorkedRow]:
        solution = self._fit.solution
        given = as_given(solution.moments, exactly(values[3 : 3 + self._size]))[:-1][solution.kept]
        # A variable itself is known exactly, which the shifted columns are not.
        terms = [term for term, kept in zip(solution.selection.terms, solution.kept, strict=True) if kept]
        variables = [list(map(as_written, row)) for row in values[3 + self._size :].tolist()]
        for column, term in zip(given, terms, strict=True):
            for row, near in enumerate(column):
                product = math.prod(variables[index][row] ** power for index, power in term.powers)
                is_other_level = term.factors and 2 * abs(near) < abs(product)
                column[row] = 0 if is_other_level else product
        rows = []
        for (weight, fitted, error), columns, y in zip(
            values[:3].T.tolist(), given.T, variables[-1], strict=True
        ):
            error = without_dust(Fraction(error), y)
            rows.append(
                WorkedRow(list(map(Fraction, columns)), y, as_written(weight), Fraction(fitted), error)
            )
        return rows

    def decimals(self, values: Array) -> list[int]:
        """The decimal places that the weights need, then each term with a coefficient, then the response."""
        solution = self._fit.solution
        weights, *variables = (
            max(map(_places, row)) for row in [values[0].tolist(), *values[3 + self._size :].tolist()]
        )
        terms = (term for term, kept in zip(solution.selection.terms, solution.kept, strict=True) if kept)
        return [
            weights,
            *(sum(variables[index] * power for index, power in term.powers) for term in terms),
            variables[-1],
        ]


def without_dust(value: Fraction, parts: Fraction) -> Fraction:
    return value if abs(value) > DUST * abs(parts) else Fraction(0)


def _places(value: float) -> int:
    return max(-int(Decimal(repr(value)).normalize().as_tuple().exponent), 0)


def worked_points(fit: SolvedResult, at: Source | None) -> list[WorkedPoint]:
    if at is None:
        return []
    has_interval = fit.df_tests > 0
    kind = "prediction" if fit.design.knows_noise_at_points else "confidence"
    predictions = Intervals(fit, kind, 0.95) if has_interval else Predictions(fit)
    answers = predictions.of(at)
    if not 0 < answers.shape[1] <= MOST_POINTS or not np.isfinite(answers[0]).all():
        raise FitlineError(f"at= takes 1 to {MOST_POINTS} points, with no value missing.")
    columns: list[list[Fraction]] = [[]] * answers.shape[1]
    if fit.solution.rank <= MOST_TERMS:
        of = _Columns(fit)
        columns = [
            row.columns for row in of.worked(predictions.reading(at).fold(of, lambda a, b: np.hstack([a, b])))
        ]
    return [
        WorkedPoint(own, Fraction(value), _interval(rest[:2]), bool(rest and rest[2]))
        for own, (value, *rest) in zip(columns, answers.T.tolist(), strict=True)
    ]


def _interval(ends: list[float]) -> tuple[float, float] | None:
    return (ends[0], ends[1]) if ends and np.isfinite(ends).all() else None


def _in_fractions(example: WorkedExample, decimals: list[int] | None) -> WorkedExample:
    """Sums of short decimals are short decimals, which rounding the engine's sums gives back exactly."""
    size = range(len(example.sums))
    sums = [[_exact_sum(example.sums, i, j, decimals) for j in size] for i in size]
    if plain_line(example.fit):
        line = Figures.of(sums)
        coef = [line.mean_y - line.cov / line.var_x * line.mean_x, line.cov / line.var_x]
    elif len(example.coef) == 1:
        coef = [sums[0][1] / sums[0][0]]
    else:
        coef = [value.limit_denominator(LARGEST_DENOMINATOR) for value in example.coef]
    if any(_dot(row[:-1], coef) != row[-1] for row in sums[:-1]):
        return replace(example, sums=sums, exact_sums=True)
    rows = [
        row._replace(fitted=(fitted := _dot(row.columns, coef)), error=row.y - fitted) for row in example.rows
    ]
    points = [point._replace(fitted=_dot(point.columns, coef)) for point in example.points]
    sse = sums[-1][-1] - _dot(sums[-1][:-1], coef)
    return WorkedExample(
        example.fit, example.names, coef, sse, sums, rows, points, exact_sums=True, exact_coef=True
    )


def _exact_sum(sums: Sums, i: int, j: int, decimals: list[int] | None) -> Fraction:
    value, size_squared = sums[i][j], sums[i][i] * sums[j][j]
    if decimals is not None:
        places = decimals[0] + decimals[1 + i] + decimals[1 + j]
        if size_squared * 100**places < 10 ** (2 * (13 if places else 22)):
            return round(value, places)
        raise FitlineError(
            "These numbers have too many digits for exact fractions to be of use. Round them, or leave out exact."
        )
    # With no rows to say how many places there are, a long run of zeros says where the digits end.
    digits = (len(str(size_squared.numerator)) - len(str(size_squared.denominator))) // 2
    if (rounded := round(value, 14 - digits)) == round(value, 25 - digits):
        return rounded
    raise FitlineError(
        "The exact fractions cannot be recovered from this fit's sums alone. Pass its rows as data=."
    )


def _dot(a: list[Fraction], b: list[Fraction]) -> Fraction:
    return sum((x * y for x, y in zip(a, b, strict=True)), Fraction(0))
