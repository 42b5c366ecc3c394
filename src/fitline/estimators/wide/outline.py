"""What a penalised fit keeps of its data in place of the moments, and the design columns of any rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fitline.fields import Fields
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.layout import Block, layout_of
from fitline.moments.levels import Levels
from fitline.moments.rows import Rows, as_floats
from fitline.moments.selection import Selection, select
from fitline.moments.summary import Moments, Tally


@dataclass(eq=False)
class Outline:
    # Naming each column of a wide array takes longer than fitting it, so that can wait until it is needed.
    described: Design | Callable[[], Design]
    intercept: bool
    tally: Tally
    total_weight: float
    response_mean: float
    levels: tuple[Levels, ...] = ()  # those that have rows, in order

    @staticmethod
    def of(moments: Moments) -> Outline:
        design, levels = moments.design, tuple(Levels(own, own) for own in moments.selection.levels)
        return Outline(
            design, design.plan.intercept, moments.tally, moments.total_weight, moments.response_mean, levels
        )

    @cached_property
    def design(self) -> Design:
        return self.described() if callable(self.described) else self.described

    @cached_property
    def selection(self) -> Selection:
        plan, sizes = self.design.plan, tuple(len(known.values) for known in self.levels)
        in_use = tuple(tuple(range(size)) for size in sizes)
        return select(layout_of(plan, sizes), self.levels, in_use, (0.0,) * len(plan.variables))

    @property
    def n_slopes(self) -> int:
        return len(self.selection.names) - self.intercept

    def columns(self, rows: Rows, which: Sequence[int]) -> Array:
        """A row for each of these slopes. `rows` must be coded by `levels`."""
        terms, places, layout = self.selection.terms, self.selection.columns[0], rows.layout
        values = np.empty((len(which), rows.n_rows))
        for out, slope in zip(values, which, strict=True):
            term = terms[slope + self.intercept]
            if term.factors:
                block = Block(term.powers, tuple(factor for factor, _ in term.factors))
                cell = places[slope + self.intercept] - layout.spans[block].start
                out[:] = rows.codes[layout.sparse.index(block)] == cell
            else:
                out[:] = 1.0
            for variable, power in term.powers:
                numbers = as_floats(rows.variables[variable])
                out *= numbers if power == 1 else numbers**power
        return values

    def __getstate__(self) -> dict[str, Any]:
        """The data, which a design that is still to be worked out holds, stays behind."""
        return self.__dict__ | {"described": self.design}

    def document(self) -> dict[str, Any]:
        levels = [{"values": list(known.values)} for known in self.levels]
        return {
            **self.tally._asdict(),
            "total_weight": self.total_weight,
            "response_mean": self.response_mean,
            "levels": levels,
        }

    @staticmethod
    def from_document(fields: Fields, design: Design) -> Outline:
        levels = tuple(
            Levels(part.levels("values"), part.levels("values")) for part in fields.parts("levels")
        )
        complete = len(levels) == len(design.plan.factors) and all(known.values for known in levels)
        fields.require(complete, "levels", "list the levels of each factor")
        n_rows, total_weight = fields.count("n_rows", 1), fields.number("total_weight")
        fields.require(total_weight > 0, "total_weight", "be above zero")
        tally = Tally(
            n_rows, fields.count("n", n_rows), fields.count("n_dropped"), fields.number("log_weights")
        )
        return Outline(
            design, design.plan.intercept, tally, total_weight, fields.number("response_mean"), levels
        )


def refuse_infinite(rows: Rows) -> None:
    if any(np.isinf(values).any() for values in (*(v.values for v in rows.variables), *rows.multipliers)):
        raise rows.infinite_value()


def weights_of(rows: Rows) -> Array:
    return rows.counted(rows.weighted(np.ones(rows.n_rows)))
