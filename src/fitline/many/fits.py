"""The solutions of many packed summaries: runs the lane solve, and unscales and names what comes back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.kernels import lane_solve as kernel
from fitline.kernels.lane_solve import IN_DOUBT, Answers, Rules
from fitline.kernels.packed import triangle
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.many.batched import Model
from fitline.moments.layout import in_products
from fitline.moments.reading import LEAST_WORK, MOST_WORK
from fitline.moments.solution import PROMISED_ERROR

# In the order of the kernel's outcomes, with one more for a fit that stayed in doubt.
STATUSES = (
    "ok",
    "collinear",
    "missing level",
    "no baseline",
    "no variation",
    "too few rows",
    "invalid value",
    "imprecise",
)


@dataclass(frozen=True)
class Fits:
    """Each array has a column per fit; `kernels.lane_solve` describes their rows."""

    model: Model
    answers: Answers

    @staticmethod
    def room_for(model: Model, count: int, *, first_taught: int | None = None, n: bool = True) -> Fits:
        size = model.n_terms + 1
        first_taught = size if first_taught is None else first_taught
        values = np.empty((2 * model.n_terms + kernel.N + n, count))
        lessons = np.empty((2 * (triangle(size - 1) - triangle(first_taught - 1)), count))
        return Fits(model, Answers(values, np.empty(count, np.uint8), lessons, first_taught))

    @property
    def n(self) -> Array:
        return self.answers.values[2 * self.model.n_terms + kernel.N].astype(np.int64)  # type: ignore[no-any-return]

    @property
    def sigma(self) -> Array:
        return self.answers.values[2 * self.model.n_terms + kernel.SIGMA]  # type: ignore[no-any-return]

    def in_doubt(self) -> Array:
        return np.flatnonzero(self.answers.outcomes >= IN_DOUBT)

    def doubt(self, places: Array) -> None:
        self.answers.outcomes[places[self.answers.outcomes[places] < kernel.NO_VARIATION]] |= IN_DOUBT

    def unscale(self, bases: Array, owners: slice | Array = slice(None)) -> None:
        """Bring the values from their bases' units to the user's."""
        n_terms, values = self.model.n_terms, self.answers.values
        exponents = self.model.exponents(bases)[:, owners]
        with np.errstate(over="ignore"):
            for part in (values[:n_terms], values[n_terms : 2 * n_terms]):
                np.ldexp(part, exponents[-1] - exponents[1:-1], out=part)
            np.ldexp(self.sigma, exponents[-1] + exponents[0], out=self.sigma)

    def replace(self, places: Array, other: Fits, chosen: slice | Array = slice(None)) -> None:
        self.answers.values[:, places] = other.answers.values[: len(self.answers.values), chosen]
        self.answers.outcomes[places] = other.answers.outcomes[chosen]

    def refuse_infinite(self, places: Array) -> None:
        self.answers.values[: 2 * self.model.n_terms + kernel.N, places] = np.nan
        self.answers.outcomes[places] = kernel.INFINITE

    def refining(self, bases: Array) -> Array:
        """These fits' bases, with the combinations that the fits found to be orthogonal.

        Rounded to float64, an exact relation's weights are often exact, and its residual then zero.
        """
        weights = self.answers.lessons[: len(self.answers.lessons) // 2]
        return np.vstack([bases[: 2 * self.model.n_slots], np.where(np.isfinite(weights), weights, 0.0)])

    def columns(self) -> dict[str, Any]:
        """The result's columns from `coef_` to `sigma`, and `status` as places in `STATUSES`."""
        model, values, status = self.model, self.answers.values, self.answers.outcomes
        if model.levels:
            lacking = np.flatnonzero(status % IN_DOUBT == kernel.NO_BASELINE)
            for column in model.measured_from_baseline:
                values[column, lacking] = values[model.n_terms + column, lacking] = np.nan
        if len(doubted := self.in_doubt()):
            status, outcomes = status.copy(), status[doubted] - IN_DOUBT
            status[doubted] = np.where(outcomes < kernel.NO_VARIATION, STATUSES.index("imprecise"), outcomes)
        names = [*coefficient_columns(model), "r2", "sigma"]
        return dict(zip(names, values, strict=False)) | {"status": status}


def coefficient_columns(model: Model) -> list[str]:
    return [f"{kind}_{name}" for kind in ("coef", "se") for name in model.selection.names]


def rules(model: Model, *, borrowed: bool, min_rows: int = 1) -> Rules:
    """`borrowed` says that the origins are not the fits' own, and that those can be had."""
    return Rules(PROMISED_ERROR, float(min_rows), borrowed and bool(in_products(model.design.plan)))


def work_to_solve(model: Model) -> float:
    """About how many nanoseconds one fit takes."""
    size = model.n_terms + 1
    return size * size * (2 + 0.2 * size)


def solved(model: Model, table: Array, bases: Array, *, borrowed: bool = False, teach: bool = False) -> Fits:
    """The fits of a table of summaries, which have a basis each or share a single one."""
    fits, work = Fits.room_for(model, len(table), first_taught=0 if teach else None), work_to_solve(model)
    packing, judged = model.packing(bases), rules(model, borrowed=borrowed)
    fold_range(
        len(table),
        lambda start, stop: kernel.solve_table(packing, judged, table, bases, fits.answers, start, stop),
        lambda *_: None,
        fewest=int(LEAST_WORK / work) + 8,
        most=int(MOST_WORK / work) + 8,
    )
    if model.is_scaled(bases):
        fits.unscale(bases)
    return fits
