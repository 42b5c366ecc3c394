"""Taking the effects of several factors out of columns that are held in memory.

The largest factor is solved exactly, by its means. That leaves a small system for the others, its Schur
complement, which conjugate gradients solve. The rows are then swept for what is left, and that is solved for
in turn (iterative refinement), so that no offset costs any digits.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.absorbed.preconditioner import Preconditioner, factorised
from fitline.kernels import absorb
from fitline.kernels.absorb import NO_VALUES, in_chunks
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import CHUNK, Array

# What the effects could still explain of a finished column, as a share of its length.
TOLERANCE = 1e-12
# A column that shrinks to this share of its first length is nothing but effects.
VANISHED = 1e-17
# How far one round must reduce the error. More than this may be lost in the rounding of its totals.
REDUCTION = 1e-9
MOST_ROUNDS = 12
# A well-mixed panel's error falls to this share in four steps. Any other is worth a better preconditioner.
WELL_MIXED = 0.15
MOST_STEPS = 10_000
CACHED_LEVELS = 8192
ROWS_PER_THREAD = 50_000


class Groups:
    """The rows' levels, grouped by the first factor's. That is best the largest, and every level has a row."""

    def __init__(self, codes: Array, counts: Sequence[Array]) -> None:
        """`codes` is as the kernels take it, and `counts` has each factor's rows by level."""
        self.codes, self.counts = codes, np.concatenate(counts).astype(np.float64)
        self.sizes = [len(rows) for rows in counts]
        self.starts = np.concatenate([[0], np.cumsum(counts[0])])

    @cached_property
    def order(self) -> Array | None:
        """None if the rows are grouped already."""
        first = self.codes[0]
        return None if (first[1:] >= first[:-1]).all() else absorb.order_rows(first, self.starts)

    @cached_property
    def others(self) -> Array:
        """The grouped rows' codes of the other factors, counting from the second's first level."""
        others, order = np.empty_like(self.codes[1:]), self.order

        def gather(start: int, stop: int) -> None:
            rows = slice(start, stop) if order is None else order[start:stop]
            for own, codes in zip(others, self.codes[1:], strict=True):
                np.subtract(codes[rows], self.sizes[0], out=own[start:stop])

        fold_range(others.shape[1], gather, lambda *_: None, fewest=ROWS_PER_THREAD, most=4 * ROWS_PER_THREAD)
        return others

    @cached_property
    def roots(self) -> Array:
        """For each level of the second factor, the first in its connected set."""
        return absorb.connect(self.starts, self.others[0], self.sizes[1])

    def fewest(self, count: int) -> int:
        """Of `count` equal parts of a pass over the rows, how many repay a thread."""
        return max(1, count * ROWS_PER_THREAD // self.codes.shape[1])


class Demeaner:
    def __init__(self, groups: Groups, weights: Array | None = None, *, tangled: bool = False) -> None:
        """`tangled` says that the plain preconditioner is already known not to do."""
        self.groups, self.tangled = groups, tangled
        self._weights, self._totals = NO_VALUES, groups.counts
        if weights is not None:
            self._weights = weights
            self._totals, _ = absorb.sweep(weights, groups.codes, NO_VALUES, len(groups.counts))
        self._n_first = groups.sizes[0]
        self._inverses = 1.0 / self._totals

    def remove(self, columns: Sequence[Array], tolerance: float = TOLERANCE) -> Array:
        """Leave in each column its residuals from a weighted fit on the factors. Gives a row of effects for each."""
        effects = np.zeros((len(columns), len(self._totals)))
        for start in range(0, len(columns), CHUNK):
            self._remove(columns[start : start + CHUNK], effects[start : start + CHUNK], tolerance)
        return effects

    def add(self, effects: Array, column: Array) -> None:
        absorb.sweep(column, self.groups.codes, NO_VALUES, len(effects), -effects)

    def _remove(self, columns: Sequence[Array], effects: Array, tolerance: float) -> None:
        totals, lengths = np.empty_like(effects), np.zeros(len(columns))
        self._sweep(columns, [NO_VALUES] * len(columns), totals, lengths)
        first_lengths = lengths.copy()
        for rounds in range(MOST_ROUNDS):
            left = np.sqrt(np.einsum("ij,ij,j->i", totals, totals, self._inverses))
            if rounds and ((left <= tolerance * lengths) | (lengths <= VANISHED * first_lengths)).all():
                return
            wanted = tolerance / 10 * lengths
            step = self._solve(totals, wanted, np.maximum(wanted, REDUCTION * left))
            self._sweep(columns, list(step), totals, lengths)
            effects += step
        raise _not_converged()

    def _sweep(
        self, columns: Sequence[Array], effects: Sequence[Array], totals: Array, lengths: Array
    ) -> None:
        """Subtract each column's effects, and bring its totals and its length up to date."""
        codes, root_weight = self.groups.codes, np.sqrt(self._totals[: self._n_first].sum())

        def sweep_column(j: int, _: int) -> None:
            own = effects[j]
            # On one grid, a row's effects add up exactly. They may be far larger than what they leave.
            grid = 4.0 * len(codes) * max(own.max(initial=0.0), -own.min(initial=0.0))
            own += grid
            own -= grid
            bound = root_weight * lengths[j]
            totals[j], squares = absorb.sweep(columns[j], codes, self._weights, totals.shape[1], own, bound)
            lengths[j] = np.sqrt(squares)

        fold_range(
            len(columns), sweep_column, lambda *_: None, fewest=self.groups.fewest(len(columns)), most=1
        )

    def _solve(self, totals: Array, wanted: Array, enough: Array) -> Array:
        """The effects whose fit has these totals by level."""
        if len(self.groups.sizes) == 1:
            return totals * self._inverses
        of_first, of_others = totals[:, : self._n_first], totals[:, self._n_first :]
        rest = of_others - self.product(np.zeros_like(of_others), of_first)
        return self.with_first(self.solve_others(rest, wanted, enough), of_first)

    def with_first(self, others: Array, totals: Array) -> Array:
        """The other factors' effects, after those of the first that give it these totals."""
        effects = np.empty((len(others), len(self._totals)))
        self.product(others, totals, effects)
        effects[:, self._n_first :] = others
        return effects

    def solve_others(self, totals: Array, wanted: Array, enough: Array) -> Array:
        """Solve the Schur complement's equations: to within `wanted` if that comes easily, and else `enough`."""
        effects, residuals = np.zeros_like(totals), totals.copy()
        inverses = self._inverses[self._n_first :]
        if not self.tangled:
            _conjugate_gradients(
                self.product, lambda own: own * inverses, effects, residuals, wanted, WELL_MIXED
            )
            self.tangled = not (np.einsum("ij,ij,j->i", residuals, residuals, inverses) <= enough**2).all()
        if self.tangled and not _conjugate_gradients(
            self.product, self._preconditioner, effects, residuals, enough, math.inf
        ):
            raise _not_converged()
        return effects

    def product(self, effects: Array, totals: Array | None = None, found: Array | None = None) -> Array:
        """The Schur complement times the other factors' effects; see `absorb.schur_product`.

        The first factor's effects give it these `totals`, or else 0, and are written to `found`.
        """
        groups, chunks, weights = self.groups, in_chunks(effects), self._grouped_weights
        others, count = groups.others, self._n_first

        def of_groups(start: int, stop: int) -> Array:
            starts, inverses = groups.starts[start : stop + 1], self._inverses[start:stop]
            first = NO_VALUES if totals is None else in_chunks(totals[:, start:stop])
            product = absorb.schur_product(starts, others, weights, inverses, chunks, first)
            if found is not None:
                found[:, start:stop] = first.T[: len(found)]
            return product

        most = max(CACHED_LEVELS, 8 * len(chunks))
        product = fold_range(count, of_groups, operator.iadd, fewest=groups.fewest(count), most=most)
        return np.ascontiguousarray(product.T[: len(effects)])

    @cached_property
    def _grouped_weights(self) -> Array:
        order = self.groups.order
        return self._weights if order is None or not self._weights.size else self._weights[order]

    @cached_property
    def _preconditioner(self) -> Preconditioner:
        groups = self.groups
        return factorised(groups.starts, groups.others, self._grouped_weights, self._totals, groups.sizes)


def _conjugate_gradients(
    product: Callable[[Array], Array],
    precondition: Preconditioner,
    solution: Array,
    residuals: Array,
    enough: Array,
    pace: float,
) -> bool:
    """Hestenes and Stiefel (1952), in place, with a system in each row. Says whether they all converged.

    It gives up unless every four steps cut each error to the share `pace`.
    """
    direction, sizes = np.zeros_like(solution), [np.ones(len(solution))]
    is_open = np.ones(len(solution), bool)
    for _ in range(MOST_STEPS):
        scaled = precondition(residuals)
        size = np.einsum("ij,ij->i", residuals, scaled)
        is_open &= ~(size <= enough**2)
        if not is_open.any():
            return True
        if len(sizes) > 4 and (size[is_open] > pace**2 * sizes[-4][is_open]).any():
            break
        direction = scaled + _ratio(size, sizes[-1], is_open) * direction
        moved = product(direction)
        curvature = np.einsum("ij,ij->i", direction, moved)
        is_open &= ~(curvature <= 0)  # only rounding error is left
        sizes.append(size)
        step = _ratio(size, curvature, is_open)
        solution += step * direction
        residuals -= step * moved
    return False


def _ratio(above: Array, below: Array, where: Array) -> Array:
    return np.divide(above, below, out=np.zeros(len(above)), where=where)[:, None]


def _not_converged() -> FitlineError:
    return FitlineError(
        "The absorbed effects did not converge. Look for weights of wildly different sizes, or absorb fewer "
        "factors and give the smallest as C(...) terms."
    )
