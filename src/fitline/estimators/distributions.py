"""Tail areas and quantiles. Infinite degrees of freedom give the normal and chi-squared limits."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from fitline.errors import FitlineError
from fitline.kernels.vector import Array


def t_p(t: Array | float, df: float) -> Array:
    """Two-sided."""
    from scipy import special  # slow to import, and a fit that is only used to predict never needs it

    return 2 * (special.ndtr(-np.abs(t)) if math.isinf(df) else special.stdtr(df, -np.abs(t)))


def f_p(f: float, df: float, df_resid: float) -> float:
    from scipy import special

    return float(special.chdtrc(df, f * df) if math.isinf(df_resid) else special.fdtrc(df, df_resid, f))


def chi2_p(statistic: float, df: float) -> float:
    return f_p(statistic / df, df, math.inf)


def critical_t(level: float, df: float) -> float:
    """The half-width, in standard errors, of an interval with this coverage."""
    from scipy import special

    if not (isinstance(level, Real) and 0 < level < 1):
        raise FitlineError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if math.isinf(df) else special.stdtrit(df, tail))


@dataclass(frozen=True)
class HypothesisTest:
    """An F test, or a chi-squared test where `df_resid` is infinite."""

    hypothesis: str
    statistic: float
    df: int
    df_resid: float
    p: float

    @staticmethod
    def of(hypothesis: str, chi_squared: float, df: int, df_resid: float) -> HypothesisTest:
        f = chi_squared / df if df else math.nan
        return HypothesisTest(
            hypothesis, chi_squared if math.isinf(df_resid) else f, df, df_resid, f_p(f, df, df_resid)
        )

    @property
    def f(self) -> float:
        return self.statistic / (self.df or math.nan) if math.isinf(self.df_resid) else self.statistic

    def __str__(self) -> str:
        name = f"χ²({self.df})" if math.isinf(self.df_resid) else f"F({self.df}, {self.df_resid:g})"
        p = "p < 1e-300" if self.p < 1e-300 else f"p = {self.p:.4g}"
        return f"{self.hypothesis}: {name} = {self.statistic:.5g}, {p}"
