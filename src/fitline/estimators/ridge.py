"""Ridge regression: least squares with a penalty added to the sums, chosen from the data if asked."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from fitline.errors import FitlineError
from fitline.fields import Fields
from fitline.kernels.vector import Array
from fitline.moments.folds import means_and_covariances, sums_with_constant
from fitline.moments.merging import penalised
from fitline.moments.origin import shifted_columns
from fitline.moments.solution import Solution, scaled_up
from fitline.moments.summary import Moments
from fitline.options import FitOptions


class Standardized(NamedTuple):
    """A penalty on the coefficients of columns with unit variance."""

    size: float | Literal["auto"]


Penalty: TypeAlias = float | Literal["auto"] | Standardized

# A scaled penalty this large already takes its coefficient to zero, and a larger one would overflow.
LARGEST_PENALTY = 2.0**800
# Cross-validation is erratic when the numbers of rows and columns differ by no more than this.
NEARLY_SQUARE = 5


def check_penalty(ridge: object, *, auto: bool = True) -> None:
    is_size = ridge is not True and isinstance(ridge, Real) and 0 <= float(ridge) < math.inf
    if not (is_size or (auto and isinstance(ridge, str) and ridge == "auto")):
        choices = 'a number, 0 or more, or "auto"' if auto else "a number, 0 or more"
        raise FitlineError(f"ridge must be {choices}, not {ridge!r}.")


def asked_penalty(options: FitOptions) -> Penalty:
    return Standardized(options.ridge) if options.ridge and options.standardize else options.ridge


def unwrapped(penalty: Penalty) -> float | Literal["auto"]:
    return penalty.size if isinstance(penalty, Standardized) else penalty


class RidgeSolution(Solution):
    """Minimises the SSE plus `penalty` times the sum of the squared coefficients, the intercept's aside."""

    def __init__(
        self, moments: Moments, penalty: Penalty, *, auto: bool = False, scales: Array | None = None
    ) -> None:
        """`auto` says that a given penalty was once chosen automatically.

        Each coefficient is multiplied by its `scales` in the penalty. A `Standardized` one works them out.
        """
        self.moments = moments = moments.unrefined()
        self.scales = deviations(moments) if isinstance(penalty, Standardized) else scales
        size = unwrapped(penalty)
        self._is_chosen = auto or size == "auto"
        self.penalty = self._spectrum.chosen_penalty() if size == "auto" else float(size)
        self._penalties = _scaled_penalties(moments, self.penalty, self.scales)
        super().__init__(penalised(moments, self._penalties), penalised=True)
        self.moments = moments
        total = self.scaled_sse + self.scaled_explained
        residual = self.combinations([len(self.selection.names)])
        self.scaled_sse = self.scaled_sum_of_squares(residual)
        self.scaled_explained = max(total - self.scaled_sse, 0.0)

    @property
    def asked(self) -> Penalty:
        size: float | Literal["auto"] = "auto" if self._is_chosen else self.penalty
        return size if self.scales is None else Standardized(size)

    @cached_property
    def unpenalised(self) -> Solution:
        return Solution(self.moments)

    @cached_property
    def _spectrum(self) -> Spectrum:
        plain, first = self.unpenalised, int(self.moments.design.plan.intercept)
        # Leaving out the intercept's direction centres the columns.
        columns, exponents = plain.columns_along_directions()[first:, first:], plain.exponents[first:-1]
        if self.scales is not None:
            columns, exponents = columns / np.ldexp(self.scales[first:], -exponents), 0 * exponents
        unit = max(exponents.tolist(), default=0)
        axes, singular, _ = np.linalg.svd(np.ldexp(columns, exponents - unit), full_matrices=False)
        effects, n_collinear = axes.T @ plain.effects[first:], len(plain.selection.names) - plain.rank
        figures = plain.scaled_sse, plain.df_resid, plain.rank, n_collinear
        return Spectrum(singular**2, effects, *figures, exponent=2 * (unit + plain.weight_exponent))

    @property
    def df_resid(self) -> float:
        """The observations less the trace of the hat matrix."""
        shrinkage = (self.loadings**2).sum(axis=0) @ self._penalties[:-1]
        return self.moments.tally.n - self.rank + float(shrinkage)

    def note(self) -> str:
        return penalty_note(
            self.penalty, self._spectrum.method if self._is_chosen else "", self.scales is not None
        )

    def document(self) -> dict[str, Any]:
        scales = {} if self.scales is None else {"scales": self.scales.tolist()}
        return {"penalty": self.penalty, "auto": self._is_chosen, **scales}

    @staticmethod
    def from_document(fields: Fields, moments: Moments) -> RidgeSolution:
        scales = fields.numbers("scales", (len(moments.selection.names),)) if "scales" in fields else None
        fields.require(scales is None or scales.min() > 0, "scales", "be above zero")
        return RidgeSolution(
            moments, fields.number("penalty", 0.0), auto=fields.get("auto", bool), scales=scales
        )


def penalty_note(penalty: float, method: str, standardized: bool) -> str:
    how = ", on standardised columns" * standardized + (method and f", chosen {method}")
    return (
        f"The ridge penalty is {penalty:.6g}{how}. It biases the coefficients toward zero, so there are no "
        "standard errors or p-values."
    )


def deviations(moments: Moments) -> Array:
    """Each selected column's standard deviation, with divisor n. A constant column gets its size, or 1."""
    means, covariances = means_and_covariances(sums_with_constant(moments))
    steps, shifts = moments.selection.steps, -moments.shifts
    variances = shifted_columns(shifted_columns(covariances, steps, shifts).T, steps, shifts).diagonal()
    sizes = np.where(variances > 0, np.sqrt(np.abs(variances)), np.abs(shifted_columns(means, steps, shifts)))
    return np.where(sizes > 0, np.ldexp(sizes, moments.exponents), 1.0)[:-1]


def _scaled_penalties(moments: Moments, penalty: float, scales: Array | None) -> Array:
    with np.errstate(over="ignore"):
        if scales is None:
            penalties = np.ldexp(penalty, -2 * (moments.exponents + moments.weight_exponent))
        else:
            squares = np.ldexp(np.append(scales, 0.0), -moments.exponents) ** 2
            penalties = np.ldexp(penalty * squares, -2 * moments.weight_exponent)
    penalties[: moments.design.plan.intercept] = penalties[-1] = 0.0
    return np.minimum(penalties, LARGEST_PENALTY)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Spectrum:
    """The fit without a penalty, along the principal axes of its columns: all that choosing a penalty needs."""

    METHODS: ClassVar = ("by generalised cross-validation", "from the data")

    squares: Array  # of the singular values
    effects: Array
    sse: float
    df_resid: float
    rank: int
    n_collinear: int
    exponent: int = 0  # the power of two that `squares` were divided by

    @property
    def _is_nearly_square(self) -> bool:
        gap = self.df_resid or self.n_collinear
        return gap <= NEARLY_SQUARE and 3 * gap < self.rank

    @property
    def method(self) -> str:
        return self.METHODS[self._is_nearly_square]

    def chosen_penalty(self) -> float:
        if not self.squares.any():
            return 1.0
        bounds = math.log(self.squares[self.squares > 0].min()) - 14, math.log(self.squares.max()) + 14
        choose = _by_likelihood if self._is_nearly_square and self.effects.any() else _by_cross_validation
        return scaled_up(math.exp(choose(self, *bounds)), self.exponent)


def _by_likelihood(plain: Spectrum, low: float, high: float) -> float:
    """The mean log penalty under the marginal likelihood (Wahba 1985), with a prior flat in the model's df.

    A nearly square fit can pass close to every row by chance, which cross-validation takes for a good fit. The
    likelihood weighs that against the size of the coefficients that it needs.
    """
    grid, effects, spectrum = np.arange(low, high, 0.1), plain.effects, plain.squares
    with np.errstate(divide="ignore"):
        log_shrinkage = -np.logaddexp(0.0, np.log(spectrum) - grid[:, None])
        shrinkage = np.exp(log_shrinkage)
        squares = np.maximum(plain.sse + shrinkage @ effects**2, np.finfo(float).tiny)
        log_prior = np.log((shrinkage * (1 - shrinkage)).sum(axis=1))
    log_likelihood = (log_shrinkage.sum(axis=1) - (plain.df_resid + len(effects)) * np.log(squares)) / 2
    log_posterior = log_likelihood + log_prior
    return float(np.average(grid, weights=np.exp(log_posterior - log_posterior.max())))


def _by_cross_validation(plain: Spectrum, low: float, high: float) -> float:
    """The log penalty with the least n·SSE / (n − df)² (Golub, Heath and Wahba 1979)."""
    df_resid, effects, spectrum = plain.df_resid, plain.effects, plain.squares

    def score(log_penalty: float) -> float:
        shrinkage = 1 / (1 + spectrum * math.exp(-log_penalty))
        sse = plain.sse + ((shrinkage * effects) ** 2).sum()
        return float(sse / (df_resid + shrinkage.sum()) ** 2)

    # The score can have several dips, so a grid is narrowed rather than a slope followed.
    for _ in range(5):
        grid, step = np.linspace(low, high, 101, retstep=True)
        best = min(grid.tolist(), key=score)
        low, high = best - step, best + step
    return float(best)
