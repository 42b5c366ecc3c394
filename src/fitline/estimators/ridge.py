"""Ridge regression: least squares with a penalty added to the sums, chosen from the data if asked."""

from __future__ import annotations

import math
from functools import cached_property
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np

from fitline.errors import FitlineError
from fitline.kernels.vector import Array
from fitline.moments.merging import penalised
from fitline.moments.solution import Solution, scaled_up
from fitline.moments.summary import Moments

Penalty: TypeAlias = float | Literal["auto"]

# A scaled penalty this large already takes its coefficient to zero, and a larger one would overflow.
LARGEST_PENALTY = 2.0**800
# Cross-validation is erratic when the numbers of rows and columns differ by no more than this.
NEARLY_SQUARE = 5


def check_penalty(ridge: object, *, auto: bool = True) -> None:
    is_size = ridge is not True and isinstance(ridge, Real) and 0 <= float(ridge) < math.inf
    if not (is_size or (auto and isinstance(ridge, str) and ridge == "auto")):
        choices = 'a number, 0 or more, or "auto"' if auto else "a number, 0 or more"
        raise FitlineError(f"ridge must be {choices}, not {ridge!r}.")


class RidgeSolution(Solution):
    """Minimises the SSE plus `penalty` times the sum of the squared coefficients, the intercept's aside."""

    def __init__(self, moments: Moments, penalty: Penalty, *, auto: bool = False) -> None:
        """`auto` says that a given penalty was once chosen automatically."""
        self.moments = moments = moments.unrefined()
        self.asked: Penalty = "auto" if auto else penalty
        self.penalty = _chosen_penalty(self.unpenalised) if penalty == "auto" else float(penalty)
        self._penalties = _scaled_penalties(moments, self.penalty)
        super().__init__(penalised(moments, self._penalties), penalised=True)
        self.moments = moments
        total = self.scaled_sse + self.scaled_explained
        residual = self.combinations([len(self.selection.names)])
        self.scaled_sse = self.scaled_sum_of_squares(residual)
        self.scaled_explained = max(total - self.scaled_sse, 0.0)

    @cached_property
    def unpenalised(self) -> Solution:
        return Solution(self.moments)

    @property
    def df_resid(self) -> float:
        """The observations less the trace of the hat matrix."""
        shrinkage = (self.loadings**2).sum(axis=0) @ self._penalties[:-1]
        return self.moments.tally.n - self.rank + float(shrinkage)

    def note(self) -> str:
        chosen = ""
        if self.asked == "auto":
            how = (
                "from the data" if _is_nearly_square(self.unpenalised) else "by generalised cross-validation"
            )
            chosen = f", chosen {how}"
        return (
            f"The ridge penalty is {self.penalty:.6g}{chosen}. It biases the coefficients toward zero, so there "
            "are no standard errors or p-values."
        )


def _scaled_penalties(moments: Moments, penalty: float) -> Array:
    with np.errstate(over="ignore"):
        penalties = np.ldexp(penalty, -2 * (moments.exponents + moments.weight_exponent))
    penalties[: moments.design.plan.intercept] = penalties[-1] = 0.0
    return np.minimum(penalties, LARGEST_PENALTY)  # type: ignore[no-any-return]


def _is_nearly_square(plain: Solution) -> bool:
    gap = plain.df_resid or len(plain.selection.names) - plain.rank
    return gap <= NEARLY_SQUARE and 3 * gap < plain.rank


def _chosen_penalty(plain: Solution) -> float:
    first = int(plain.moments.design.plan.intercept)
    # Leaving out the intercept's direction centres the columns.
    columns = plain.columns_along_directions()[first:, first:]
    exponents = plain.exponents[first:-1]
    unit = max(exponents.tolist(), default=0)
    axes, singular, _ = np.linalg.svd(np.ldexp(columns, exponents - unit), full_matrices=False)
    effects, spectrum = axes.T @ plain.effects[first:], singular**2
    if not spectrum.any():
        return 1.0
    bounds = math.log(spectrum[spectrum > 0].min()) - 14, math.log(spectrum.max()) + 14
    choose = _by_likelihood if _is_nearly_square(plain) and effects.any() else _by_cross_validation
    return scaled_up(math.exp(choose(plain, effects, spectrum, *bounds)), 2 * (unit + plain.weight_exponent))


def _by_likelihood(plain: Solution, effects: Array, spectrum: Array, low: float, high: float) -> float:
    """The mean log penalty under the marginal likelihood (Wahba 1985), with a prior flat in the model's df.

    A nearly square fit can pass close to every row by chance, which cross-validation takes for a good fit. The
    likelihood weighs that against the size of the coefficients that it needs.
    """
    grid = np.arange(low, high, 0.1)
    with np.errstate(divide="ignore"):
        log_shrinkage = -np.logaddexp(0.0, np.log(spectrum) - grid[:, None])
        shrinkage = np.exp(log_shrinkage)
        squares = np.maximum(plain.scaled_sse + shrinkage @ effects**2, np.finfo(float).tiny)
        log_prior = np.log((shrinkage * (1 - shrinkage)).sum(axis=1))
    log_likelihood = (log_shrinkage.sum(axis=1) - (plain.df_resid + len(effects)) * np.log(squares)) / 2
    log_posterior = log_likelihood + log_prior
    return float(np.average(grid, weights=np.exp(log_posterior - log_posterior.max())))


def _by_cross_validation(plain: Solution, effects: Array, spectrum: Array, low: float, high: float) -> float:
    """The log penalty with the least n·SSE / (n − df)² (Golub, Heath and Wahba 1979)."""
    df_resid = plain.df_resid

    def score(log_penalty: float) -> float:
        shrinkage = 1 / (1 + spectrum * math.exp(-log_penalty))
        sse = plain.scaled_sse + ((shrinkage * effects) ** 2).sum()
        return float(sse / (df_resid + shrinkage.sum()) ** 2)

    # The score can have several dips, so a grid is narrowed rather than a slope followed.
    for _ in range(5):
        grid, step = np.linspace(low, high, 101, retstep=True)
        best = min(grid.tolist(), key=score)
        low, high = best - step, best + step
    return float(best)
