"""A weighted least-squares problem on standardised columns, and its elastic-net solutions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from fitline.estimators.glm.irls import NotConverged
from fitline.estimators.lasso.dual import dual_path
from fitline.estimators.wide.spread import Spread
from fitline.kernels import lasso as kernel
from fitline.kernels.vector import Array


class Path(NamedTuple):
    """Solutions in the user's units, one for each penalty. Columns that are always zero take no room."""

    intercepts: Array
    used: Array  # the columns that have a slope at some penalty
    slopes: Array  # a row for each penalty, over `used`

    def dense(self, n_columns: int, which: int | slice = slice(None)) -> Array:
        chosen = self.slopes[which]
        slopes = np.zeros((*chosen.shape[:-1], n_columns))
        slopes[..., self.used] = chosen
        return slopes


@dataclass(frozen=True)
class Problem:
    """Column j, of length 1, is `(columns[j] - origins[j]) * roots * multipliers[j]`. `target` is the response."""

    spread: Spread
    columns: Array
    origins: Array
    multipliers: Array
    roots: Array
    target: Array

    @staticmethod
    def of_rows(columns: Array, response: Array, weights: Array, *, intercept: bool) -> Problem:
        """`columns` has a row for each predictor, and is not copied."""
        shares = weights / weights.sum()
        measures = [kernel.means_and_deviations(values, shares) for values in (columns, response[None])]
        spread = Spread.of(*np.concatenate(measures, axis=1), intercept=intercept)
        centres, inverse, roots = spread.centres, spread.inverse_lengths, np.sqrt(shares)
        target = (response - centres[-1]) * inverse[-1] * roots
        problem = Problem(spread, columns, centres[:-1], inverse[:-1], roots, target)
        if len(response) <= 2 * len(columns):
            return problem
        standard = np.empty((len(columns) + 1, len(response)))
        problem.standardised(standard[:-1])
        standard[-1] = target
        return Problem.of_factor(spread, square_root(standard @ standard.T))

    @staticmethod
    def of_factor(spread: Spread, factor: Array) -> Problem:
        """`factor` stands for the rows: its own rows have the standardised columns' products, and the response's."""
        columns = np.ascontiguousarray(factor[:-1])
        varies = (spread.lengths[:-1] > 0).astype(float)
        return Problem(spread, columns, np.zeros(len(columns)), varies, np.ones(factor.shape[1]), factor[-1])

    def standardised(self, out: Array | None = None) -> Array:
        values: Array = np.subtract(self.columns, self.origins[:, None], out=out)
        values *= self.multipliers[:, None]
        values *= self.roots
        return values

    def gradient(self) -> Array:
        """Each column's mean product with the response, both about their centres."""
        weighted, lengths = self.roots * self.target, self.spread.lengths
        products = np.einsum("ji,i->j", self.columns, weighted) - self.origins * weighted.sum()
        return products * self.multipliers * lengths[:-1] * lengths[-1]  # type: ignore[no-any-return]

    def path(self, penalties: Array, l1_ratio: float, scales: Array, start: Array | None = None) -> Path:
        """Minimise `MSE / 2 + penalty * (l1_ratio * sum|s| + (1 - l1_ratio) * sum(s²) / 2)`, where s = scales * slopes.

        The penalties must fall. `start` is a guess at the first slopes.
        """
        centres, lengths, _ = self.spread
        inverse, unit = self.spread.inverse_lengths[:-1], lengths[-1] or 1.0
        factors = np.where(inverse > 0, scales * inverse, 1.0)
        strengths = np.outer([l1_ratio / unit, 1 - l1_ratio], penalties)
        first = np.zeros(len(factors)) if start is None else start * lengths[:-1] / unit
        coef, done = kernel.solve_path(
            self.columns, (self.origins, self.multipliers), self.roots, self.target, factors, strengths, first
        )
        if done < len(penalties):
            if done == kernel.NOT_CONVERGED or not strengths[1, done]:
                raise NotConverged(
                    "The lasso did not converge. Look for wild values, or use a larger penalty."
                )
            plain = replace(self, multipliers=self.multipliers / factors).standardised()
            last = (coef[done - 1] if done else first) * factors
            coef[done:] = dual_path(plain, self.target, strengths[:, done:], last) / factors
        used = np.flatnonzero(coef.any(axis=0))
        slopes = coef[:, used] * (unit * inverse[used])
        return Path(centres[-1] - np.einsum("kj,j->k", slopes, centres[used]), used, slopes)


def square_root(products: Array) -> Array:
    """A matrix whose rows have these products, by Cholesky's method with pivoting, so they may be singular."""
    sizes = np.sqrt(products.diagonal())
    inverse = np.divide(1.0, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    lower, order, rank, _ = dpstrf(products * inverse * inverse[:, None], lower=1)
    factor = np.empty((len(products), max(rank, 1)))
    factor[order - 1] = np.tril(lower[:, : max(rank, 1)])
    return factor * sizes[:, None]
