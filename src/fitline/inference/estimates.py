"""Coefficients with their covariance: the results that every kind of fit shares."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from fitline.errors import FitlineError
from fitline.inference.distributions import critical_t, t_p
from fitline.inference.notes import shared_notes
from fitline.inference.zero_variance import variances_of
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.solution import Solution

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Covariance:
    """The scaled covariance of the effects along a solution's directions; a number stands for a diagonal."""

    label: str
    spread: float | Array
    df: float
    notes: tuple[str, ...] = ()
    lags: int | None = None

    def times(self, columns: Array) -> Array:
        return self.spread @ columns if isinstance(self.spread, np.ndarray) else self.spread * columns


class Estimates:
    INTERVAL_KINDS: ClassVar[tuple[str, ...]] = ("prediction", "confidence")
    INVERSE_LINK: Callable[[Array], Array] | None = None  # from the linear predictor to the response

    solution: Solution
    chosen_covariance: Covariance | None = None  # None for the classical one of least squares

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"A fit cannot be changed, so {name!r} cannot be set.")

    @property
    def design(self) -> Design:
        return self.solution.moments.design

    @property
    def formula(self) -> str:
        """The model, with `.` spelled out."""
        return self.design.plan.text

    @property
    def names(self) -> list[str]:
        """The terms' names, in the order of `coef`."""
        return list(self.solution.selection.names)

    @property
    def n(self) -> int:
        """The observations used: rows, or the total of their counts."""
        return self.solution.moments.tally.n

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value."""
        return self.solution.moments.tally.n_dropped

    @property
    def df_resid(self) -> float:
        return self.solution.df_resid

    @property
    def digits(self) -> int:
        """How many significant digits of each coefficient and classical standard error are sure to hold."""
        return self.solution.digits

    @property
    def coef(self) -> Array:
        """The coefficients; NaN for a collinear term."""
        return self.solution.coef

    @property
    def intercept(self) -> float:
        """0 for a model without one."""
        return float(self.solution.coef[0]) if self.design.plan.intercept else 0.0

    @property
    def slope(self) -> float:
        coef = self.solution.coef.tolist()
        if (count := len(coef) - self.solution.moments.design.plan.intercept) != 1:
            raise NeedsOnePredictor("slope", count)
        return coef[-1]  # type: ignore[no-any-return]

    @cached_property
    def covariance(self) -> Covariance:
        df = self.solution.df_resid
        classical = Covariance("classical", self.solution.scaled_sse / df if df > 0 else math.nan, df)
        return self.chosen_covariance or classical

    @property
    def stderr(self) -> Array:
        return self.solution.stderr if self.chosen_covariance is None else self._chosen_stderr

    @cached_property
    def _chosen_stderr(self) -> Array:
        variances = variances_of(self.solution, self.covariance.spread, self.solution.loadings)
        return self.solution.unscaled(np.where(self.solution.kept, np.sqrt(variances), np.nan))

    @property
    def cov(self) -> Array:
        """The coefficients' covariance matrix; NaN in the rows and columns of a collinear term."""
        solution = self.solution
        scaled = solution.loadings.T @ self.covariance.times(solution.loadings)
        known = solution.kept & ~np.isnan(self.stderr)
        scaled = np.where(np.outer(known, known), (scaled + scaled.T) / 2, np.nan)
        return solution.unscaled(solution.unscaled(scaled).T)

    @cached_property
    def t(self) -> Array:
        """Each coefficient over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = self.coef / self.stderr
        if not self.solution.centred_lengths[-1]:
            ratios[np.isinf(ratios)] = np.nan
        return _read_only(ratios)

    @cached_property
    def p(self) -> Array:
        """Two-sided p-values."""
        return _read_only(t_p(self.t, self.covariance.df))

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know, in plain sentences."""
        notes = list(shared_notes(self.solution))
        if (counts := self.design.counts) is not None:
            notes.append(
                f"Each row stands for as many observations as {spoken(counts)} says, and n is their total."
            )
        return [*notes, *self.covariance.notes]

    def conf_int(self, level: float = 0.95) -> Array:
        """A row (lower, upper) for each coefficient."""
        reach = critical_t(level, self.covariance.df) * self.stderr
        with np.errstate(invalid="ignore"):  # a coefficient beyond float64's range
            return np.column_stack([self.coef - reach, self.coef + reach])

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each term: `name`, `coef`, `stderr`, `t`, `p`, and the interval `lower` to `upper`."""
        import polars as pl

        return pl.DataFrame(self.table_columns(level))

    def table_columns(self, level: float) -> dict[str, Any]:
        lower, upper = self.conf_int(level).T
        columns = {"name": self.names, "coef": self.coef, "stderr": self.stderr, "t": self.t, "p": self.p}
        return columns | {"lower": lower, "upper": upper}


class NeedsOnePredictor(FitlineError, AttributeError):
    """Also an AttributeError, so that tools which list a fit's attributes pass over it."""

    def __init__(self, what: str, count: int) -> None:
        super().__init__(
            f"{what} needs a single predictor, but this fit has {count} terms. See coef and names."
        )


def spoken(column: str) -> str:
    """A column of weights or counts, which has no name of the user's if it was given as values."""
    return f"the {column[1:-1]} array" if column in ("(weights)", "(counts)") else repr(column)


def _read_only(values: Array) -> Array:
    values.flags.writeable = False
    return values
