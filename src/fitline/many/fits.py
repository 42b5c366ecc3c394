"""The solutions of many packed summaries: runs the lane solve, and unscales and names what comes back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from fitline.kernels import lane_solve as kernel
from fitline.kernels.fit_details import MEASURES, first_measure, first_multiplier, residualise
from fitline.kernels.lane_solve import IN_DOUBT, Answers, Job
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.many.batched import Inputs, Model, measured_from_baseline
from fitline.many.collinear import Measures, leave_out
from fitline.many.tables import STATUSES, Estimates, Statuses
from fitline.moments.reading import CACHED_ROWS, LEAST_WORK, MOST_WORK


class Detail(Enum):
    """How much is kept of each solve, beyond its results."""

    NONE = auto()
    LINE = auto()  # enough for residuals
    ALL = auto()


@dataclass
class Fits:
    """Each array has a column per fit; `kernels.lane_solve` and `kernels.fit_details` describe their rows."""

    model: Model
    answers: Answers
    # Set where the errors are not the classical ones: the tests' degrees of freedom, and which fits lost an error.
    df: Array | None = None
    lacks_error: Array | None = None

    @staticmethod
    def room_for(model: Model, count: int, detail: Detail, *, n: bool = True) -> Fits:
        size = model.n_terms + 1
        n_details = {
            Detail.NONE: 0,
            Detail.LINE: first_multiplier(model.n_slots, size, size - 2),
            Detail.ALL: first_measure(model.n_slots, size) + (len(MEASURES) + 2 * size) * size,
        }[detail]
        values = np.empty((2 * model.n_terms + kernel.N + n, count))
        return Fits(model, Answers(values, np.empty(count, np.uint8), np.empty((n_details, count))))

    @property
    def coef(self) -> Array:
        return self.answers.values[: self.model.n_terms]

    @property
    def stderr(self) -> Array:
        return self.answers.values[self.model.n_terms : 2 * self.model.n_terms]

    @property
    def sigma(self) -> Array:
        return self.answers.values[2 * self.model.n_terms + kernel.SIGMA]  # type: ignore[no-any-return]

    @property
    def n(self) -> Array:
        return self.answers.values[2 * self.model.n_terms + kernel.N].astype(np.int64)  # type: ignore[no-any-return]

    @property
    def rank(self) -> Array:
        return np.count_nonzero(self.coef == self.coef, axis=0)  # type: ignore[no-any-return]

    @property
    def outcomes(self) -> Array:
        return self.answers.outcomes & (IN_DOUBT - 1)

    @property
    def measures(self) -> Measures:
        size = self.model.n_terms + 1
        rows = self.answers.details[first_measure(self.model.n_slots, size) :]
        rows = rows.reshape(len(rows) // size, size, rows.shape[1])
        pivots, centred, raw_lengths, noise = rows[: len(MEASURES)]
        return Measures(
            pivots, centred, raw_lengths, noise, rows[len(MEASURES) :].reshape(2, size, *rows.shape[1:])
        )

    def multipliers(self, column: int) -> Array:
        """Scaled and rounded: how much of each earlier, shifted column is added to residualise this one."""
        return self.answers.details[first_multiplier(self.model.n_slots, self.model.n_terms + 1, column) :][
            :column
        ]

    def collinear(self) -> Iterator[Array]:
        """The fits that lack a coefficient, as many at a time as it takes little memory to keep all details of."""
        outcomes, step = self.outcomes, 1 + (1 << 19) // (self.model.n_terms + 1) ** 2
        places = np.flatnonzero((outcomes > kernel.OK) & (outcomes < kernel.NO_VARIATION))
        return (places[start : start + step] for start in range(0, len(places), step))

    def in_doubt(self) -> Array:
        return np.flatnonzero(self.answers.outcomes >= IN_DOUBT)

    def doubt(self, places: Array) -> None:
        self.answers.outcomes[places[self.answers.outcomes[places] < kernel.NO_VARIATION]] |= IN_DOUBT

    def finish(self, scalings: Array, owners: Callable[[], Array] | None = None) -> None:
        """Choose the collinear columns to leave out, if the details allow, and bring the values to the user's units.

        `owners` gives each fit's scaling, unless they have one each or share a single one.
        """
        if self.model.levels and len(self.answers.details) > first_measure(
            self.model.n_slots, self.model.n_terms + 1
        ):
            for places in self.collinear():
                some = self.take(places)
                leave_out(self.model.selection, some.measures, some.coef, some.stderr, some.sigma)
                self.replace(places, some)
        if not self.model.is_scaled(scalings):
            return
        exponents = self.model.exponents(scalings)[:, owners() if owners else slice(None)]
        with np.errstate(over="ignore"):
            for part in (self.coef, self.stderr):
                np.ldexp(part, exponents[-1] - exponents[1:-1], out=part)
            np.ldexp(self.sigma, exponents[-1] + exponents[0], out=self.sigma)

    def take(self, places: Array) -> Fits:
        return Fits(self.model, Answers(*(array.take(places, axis=-1) for array in self.answers)))

    def replace(self, places: Array, other: Fits, chosen: slice | Array = slice(None)) -> None:
        """`other` must hold at least as much of each fit."""
        self.answers.outcomes[places] = other.answers.outcomes[chosen]
        self.answers.values[:, places] = other.answers.values[: len(self.answers.values), chosen]
        self.answers.details[:, places] = other.answers.details[: len(self.answers.details), chosen]

    def refuse_infinite(self, places: Array) -> None:
        self.answers.values[: 2 * self.model.n_terms + kernel.N, places] = np.nan
        self.answers.outcomes[places] = kernel.INFINITE

    def refined_scalings(self) -> Array:
        """These fits' scalings, with the multipliers that residualise their columns.

        Rounded to float64, an exact relation's multipliers are often exact, and its residual then zero.
        """
        highs = np.vstack([self.multipliers(column) for column in range(self.model.n_terms + 1)])
        return np.vstack(
            [self.answers.details[: 2 * self.model.n_slots], np.where(np.isfinite(highs), highs, 0.0)]
        )

    def residualised(self, inputs: Inputs, owners: Array, count: int) -> Array:
        """The last `count` columns, scaled and weighted, less what the earlier ones explain in each row's fit."""
        packing = self.model.plain
        return residualise(packing, inputs.workspace(packing), self.answers.details, owners, count)

    def residuals(self, inputs: Inputs, owners: Array) -> Array:
        """Each row's response less its fit's value there; NaN if a value is missing, or there is no fit."""
        scale = self.answers.details[self.model.n_slots + self.model.response + 1]
        out, scale = np.empty(inputs.n_rows), np.where(self.outcomes < kernel.NO_VARIATION, scale, np.nan)

        is_scaled = (scale != 1).any()

        def fill(start: int, stop: int) -> None:
            own = owners[start:stop]
            scaled = self.residualised(inputs.take(slice(start, stop)).unweighted(), own, 1)[0]
            out[start:stop] = scaled / scale.take(own) if is_scaled else scaled

        fold_range(len(out), fill, lambda *_: None, fewest=CACHED_ROWS // 4, most=CACHED_ROWS)
        return out

    def statuses(self) -> Array:
        """As places in `STATUSES`."""
        status = self.outcomes
        if self.lacks_error is not None:
            status[self.lacks_error & (status == kernel.OK)] = STATUSES.index("no robust error")
        doubted = self.in_doubt()
        status[doubted[status[doubted] < kernel.NO_VARIATION]] = STATUSES.index("imprecise")
        return status

    def estimates(self, n: Array, p_values: bool) -> Estimates:
        """This blanks the misleading terms, so it comes last. Only `p_values` need the degrees of freedom."""
        model, df = self.model, n - self.rank if p_values and self.df is None else self.df
        if model.levels:
            misleading = np.ix_(
                measured_from_baseline(model.selection.terms), self.outcomes == kernel.NO_BASELINE
            )
            self.coef[misleading] = self.stderr[misleading] = np.nan
        r2 = self.answers.values[2 * model.n_terms + kernel.R2]
        return Estimates(
            model.selection.names, self.coef, self.stderr, n, df, r2, self.sigma, Statuses(self.statuses())
        )


def solve_on_threads(
    model: Model, count: int, solve: Callable[[int, int], None], least_piece: int = 8
) -> None:
    size = model.n_terms + 1
    nanoseconds = size * size * (2 + 0.2 * size)
    fewest, most = int(LEAST_WORK / nanoseconds) + 8, max(int(MOST_WORK / nanoseconds), least_piece, 8)
    fold_range(count, solve, lambda *_: None, fewest=fewest, most=most)


def solved(model: Model, table: Array, scalings: Array, detail: Detail, *, borrowed: bool = False) -> Fits:
    """The fits of a table of summaries, which have a scaling each or share a single one."""
    fits = Fits.room_for(model, len(table), detail)
    job = Job(model.packing(scalings), model.rules(borrowed=borrowed), scalings, fits.answers)
    solve_on_threads(model, len(table), lambda start, stop: kernel.solve_table(job, table, start, stop))
    fits.finish(scalings)
    for places in fits.collinear() if model.levels and detail is not Detail.ALL else ():
        own = scalings if scalings.shape[1] == 1 else scalings.take(places, axis=1)
        fits.replace(places, solved(model, table[places], own, Detail.ALL, borrowed=borrowed))
    return fits
