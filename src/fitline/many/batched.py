"""A design as the kernels for many fits take it: the model's own columns, with an indicator for each level."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from fitline.errors import DataError
from fitline.formula import Term
from fitline.kernels import packed, program
from fitline.kernels.lane_solve import Rules
from fitline.kernels.packed import Packing, Workspace
from fitline.kernels.vector import CHUNK, Array
from fitline.moments.design import Design
from fitline.moments.layout import Layout, Powers, Slots, in_products, layout_of, response_powers
from fitline.moments.levels import Levels, listed
from fitline.moments.rows import Rows, as_floats, table_of, used_rows
from fitline.moments.selection import Selection, select
from fitline.moments.solution import PROMISED_ERROR
from fitline.moments.summary import Moments
from fitline.sources import Numbers

# Every fit holds a square of sums, and a solve holds several for each lane.
MOST_TERMS = 250


@dataclass(frozen=True)
class Inputs:
    """Columns of equal length, in the order of a tile's slots."""

    variables: list[Numbers]  # the predictors, the response, and then the indicators
    multipliers: list[Array]  # any counts come last
    marks: list[Array]  # negative in a row with a missing value
    n_rows: int

    def take(self, rows: slice | Array) -> Inputs:
        variables = [variable.take(rows) for variable in self.variables]
        multipliers, marks = ([values[rows] for values in kind] for kind in (self.multipliers, self.marks))
        return Inputs(variables, multipliers, marks, len(variables[0].values))

    def with_response(self, index: int, values: Numbers) -> Inputs:
        """With `values` in the place of a response that is never missing."""
        variables = [*self.variables[:index], values, *self.variables[index + 1 :]]
        return replace(self, variables=variables, marks=self.marks + missing_marks([values]))

    def unweighted(self) -> Inputs:
        return replace(self, multipliers=[])

    def workspace(self, packing: Packing) -> Workspace:
        """Valid while these columns live."""
        table = table_of(self.variables, self.multipliers + self.marks)
        return packed.workspace(packing, table, len(self.multipliers))

    def used(self) -> Array:
        return used_rows(self.variables, self.multipliers, self.marks)

    def slot_values(self) -> Array:
        """A row of floats for the root of the weight, and one for each variable; NaN where they are not used."""
        root = np.ones(self.n_rows)
        for weights in self.multipliers:
            root = root * np.sqrt(weights)
        return np.where(self.used(), [root, *map(as_floats, self.variables)], np.nan)


def missing_marks(variables: list[Numbers]) -> list[Array]:
    return [-variable.missing.view(np.int8) for variable in variables if variable.missing is not None]


def made_finite(values: Array, spoiled: Array) -> Array:
    """The values with 1 in place of each infinite one, whose row is marked in `spoiled`."""
    if values.dtype.kind != "f" or not (infinite := np.isinf(values)).any():
        return values
    spoiled[infinite] = True
    return np.where(infinite, 1, values)


def without_infinities(rows: Rows) -> tuple[Rows, Array]:
    """The rows made finite, and which of them were not."""
    spoiled = np.zeros(rows.n_rows, bool)
    variables = [replace(column, values=made_finite(column.values, spoiled)) for column in rows.variables]
    weights, counts = (None if v is None else made_finite(v, spoiled) for v in (rows.weights, rows.counts))
    return replace(rows, variables=variables, weights=weights, counts=counts), spoiled


def measured_from_baseline(terms: Sequence[Term]) -> list[int]:
    """The columns whose coefficients would mean something else with another baseline."""
    with_levels = {term.powers for term in terms if term.factors}
    return [column for column, term in enumerate(terms) if term.powers in with_levels]


@dataclass(frozen=True)
class Model:
    """What all the fits share: their columns, which cover every level that any of them has."""

    design: Design
    levels: tuple[Levels, ...]
    selection: Selection

    @staticmethod
    @lru_cache(maxsize=32)
    def numeric(design: Design, roundoff: tuple[float, ...] = ()) -> Model:
        """For a design without factors."""
        roundoff = roundoff or (0.0,) * len(design.plan.variables)
        return Model(design, (), select(layout_of(design.plan, ()), (), (), roundoff))

    @staticmethod
    def of(moments: Moments) -> Model:
        """From the moments of all the rows."""
        for factor, levels in zip(moments.design.plan.factors, moments.selection.levels, strict=True):
            if not levels:
                raise DataError(
                    f"No row can be used, so {factor.name!r} has no levels. Fill in the missing values."
                )
            if factor.base not in (None, str(levels[0])):
                raise DataError(
                    f"{factor.name!r} has no level {factor.base!r} to use as its baseline. "
                    f"Its levels are {listed(levels)}."
                )
        return Model(moments.design, moments.levels, moments.selection)

    def __post_init__(self) -> None:
        if self.n_terms > MOST_TERMS:
            raise DataError(
                f"The model has {self.n_terms:,} coefficients, and many fits at once can have {MOST_TERMS} each. "
                "Leave out a category with many levels, or group by it."
            )

    @property
    def n_terms(self) -> int:
        return len(self.selection.names)

    @property
    def response(self) -> int:
        """The response's place among the variables."""
        return len(self.design.plan.variables)

    @property
    def n_slots(self) -> int:
        """The rows of origins, and of scales, in a table of scalings."""
        return self.response + 2 + len(self._indicators)

    @property
    def least_rank(self) -> int:
        """With fewer coefficients than this, no predictor varies."""
        return self.design.plan.intercept + bool(self.design.plan.predictor_columns)

    def rules(self, *, borrowed: bool, min_rows: int = 1) -> Rules:
        """`borrowed` says that the origins are not the fits' own, and that those can be had."""
        return Rules(
            most_error=PROMISED_ERROR, min_rows=float(min_rows), least_rank=float(self.least_rank),
            n_levels=len(self._indicators), n_baselines=len(self._baselines),
            doubt_collinear=borrowed and bool(in_products(self.design.plan)),
        )  # fmt: skip

    def inputs(self, rows: Rows) -> Inputs:
        """The rows must be coded by this model's levels."""
        indicators = [Numbers(rows.codes[factor] == place) for factor, place in self._indicators]
        return Inputs(rows.variables + indicators, rows.multipliers, rows.codes, rows.n_rows)

    def plain_scalings(self, count: int) -> Array:
        """Bases that neither shift nor scale."""
        return np.repeat([[0.0], [1.0]], self.n_slots, axis=0).repeat(count, axis=1)

    def is_scaled(self, scalings: Array) -> bool:
        return bool((scalings[self.n_slots : 2 * self.n_slots] != 1).any())

    def exponents(self, scalings: Array) -> Array:
        """The power of two that each scaling divides the root of the weight by, and then each column."""
        of_slots = 1 - np.frexp(scalings[self.n_slots : 2 * self.n_slots])[1]
        powers = np.zeros((len(self._columns) + 1, self.n_slots), np.int32)
        powers[0, 0] = 1
        for row, column in enumerate(self._columns, 1):
            for variable, power in column:
                powers[row, variable + 1] = power
        return powers @ of_slots  # type: ignore[no-any-return]

    @cached_property
    def shift_rules(self) -> list[int]:
        """Per variable."""
        own = self._layout.program.code[program.HEADER :][: self.response + 1].tolist()
        return [*own, *[program.NEVER_SHIFT] * len(self._indicators)]

    @cached_property
    def plain(self) -> Packing:
        return self._packing(refined=False)

    @cached_property
    def refined(self) -> Packing:
        return self._packing(refined=True)

    def packing(self, scalings: Array) -> Packing:
        return self.refined if len(scalings) > 2 * self.n_slots else self.plain

    @property
    def _layout(self) -> Layout:
        return layout_of(self.design.plan, tuple(len(known.values) for known in self.levels))

    @cached_property
    def _baselines(self) -> list[tuple[int, int]]:
        contrasted = {
            factor for term in self.design.plan.terms for factor, contrast in term.factors if contrast
        }
        return [(f, self.levels[f].places()[str(self.selection.levels[f][0])]) for f in sorted(contrasted)]

    @cached_property
    def _indicators(self) -> list[tuple[int, int]]:
        """Each level in use, as its factor and its place; the baselines come first."""
        in_use = [
            (factor, places[str(level)])
            for factor, places in enumerate(known.places() for known in self.levels)
            for level in self.selection.levels[factor]
        ]
        return list(dict.fromkeys(self._baselines + in_use))

    @cached_property
    def _columns(self) -> list[Powers]:
        """Each column, and then the response, as a product of powers of the variables."""
        layout, columns = self._layout, []
        variable_of = {level: variable for variable, level in enumerate(self._indicators, self.response + 1)}
        for place in self.selection.columns[0, :-1].tolist():
            block, span = next((block, span) for block, span in layout.spans.items() if place in span)
            shape = [layout.n_levels[factor] for factor in block.factors]
            cell = np.unravel_index(place - span.start, shape, order="F") if shape else ()
            levels = zip(block.factors, map(int, cell), strict=True)
            columns.append((*block.powers, *((variable_of[level], 1) for level in levels)))
        return [*columns, response_powers(self.design.plan)]

    def _packing(self, refined: bool) -> Packing:
        plan, slots, size = self.design.plan, Slots(self.n_slots - 1), self.n_terms + 1
        dense = [slots.of(column) for column in self._columns]
        code = program.write_program(
            self.shift_rules, slots.products, dense, (), size, self._layout.program.degree
        )
        spare, counted = code.n_slots, self.design.counts is not None
        solved = [spare + packed.FIRST_REFINED + j for j in range(size)] if refined else dense
        pairs = [(spare + packed.USED,) * 2, (spare + packed.FAINT,) * 2]
        pairs += [(solved[i], solved[j]) for j in range(size) for i in range(j + 1)]
        pairs += [pair for slot in dense for pair in ((dense[0], slot), (slot, slot)) if refined]
        pairs += [(spare + packed.COUNTS, spare + packed.USED)] * counted
        pairs += [(slot, slot) for slot in range(self.response + 2, self.n_slots)]
        pairs += pairs[:1] * (-len(pairs) % CHUNK)
        offsets = packed.SLOT_LENGTH * np.array(pairs, np.int64)
        return Packing(
            program=code.code, pairs=offsets, steps=self.selection.steps, rounding=self.selection.rounding,
            size=size, width=len(pairs), refined=refined, counted=counted, intercept=plan.intercept,
            is_line=self._columns == [(), ((0, 1),), ((1, 1),)] and not (refined or counted),
        )  # fmt: skip
