"""The model's own columns among those that were summed: levels in order, baselines left out, and names."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from fitline.errors import DataError
from fitline.formula import Term
from fitline.formula.plan import INTERCEPT
from fitline.kernels.solve import Columns
from fitline.kernels.vector import Array
from fitline.moments.layout import Block, Layout, Powers, binomial_steps, in_products, response_powers
from fitline.moments.levels import Levels
from fitline.sources import Level

Cell = tuple[tuple[int, int], ...]  # (factor, place of its level), for each factor of a term


@dataclass(frozen=True, eq=False)
class Selection:
    """The columns in term order. The arrays also cover the response, which comes last."""

    names: tuple[str, ...]
    terms: tuple[Term, ...]  # of each column
    levels: tuple[tuple[Level, ...], ...]  # per factor, those in use, with the baseline first
    columns: Array  # one row: the places in the sums
    steps: Array
    rounding: Array
    n_baselines: tuple[int, ...]  # of each column, how many of its levels are their factor's baseline

    @cached_property
    def to_solve(self) -> Columns:
        return Columns(self.columns, self.steps, self.rounding, self.terms[0] == INTERCEPT)


@lru_cache(maxsize=128)
def select(
    layout: Layout,
    levels: tuple[Levels, ...],
    in_use: tuple[tuple[int, ...], ...],
    roundoff: tuple[float, ...],
) -> Selection:
    """`in_use` has the places of each factor's levels that have rows; `roundoff` is per variable."""
    plan = layout.plan
    orders = [
        known.in_order(list(used), f) for known, used, f in zip(levels, in_use, plan.factors, strict=True)
    ]
    cells = [(term, cell) for term in plan.terms for cell in _cells(term, orders)]
    names = tuple(
        term.column_name([str(levels[f].values[place]) for f, place in cell]) for term, cell in cells
    )
    if len(set(names)) < len(names):
        raise DataError(f"Two terms would be named {Counter(names).most_common(1)[0][0]!r}. Rename a column.")

    keys = [(term.powers, cell) for term, cell in cells] + [(response_powers(plan), ())]
    columns = []
    for powers, cell in keys:
        block = Block(powers, tuple(factor for factor, _ in cell))
        columns.append(layout.spans[block].start + layout.offset(block, [place for _, place in cell]))

    coding = _Coding(plan.terms, orders, {key: column for column, key in enumerate(keys)})
    steps = binomial_steps(
        plan, [key[0] for key in keys], lambda j, powers: coding.express(powers, keys[j][1])
    )

    # Rounding is judged on the raw values, except that powers and products are judged after the shift.
    rounding, multiplied = np.zeros((2, len(keys))), in_products(plan)
    for column, (powers, _) in enumerate(keys[:-1]):
        shifted = any(variable in multiplied for variable, _ in powers)
        rounding[int(shifted), column] = max((roundoff[variable] for variable, _ in powers), default=0.0)
    ordered = tuple(
        tuple(known.values[p] for p in order) for known, order in zip(levels, orders, strict=True)
    )
    terms = tuple(term for term, _ in cells)
    # As in R, the cells of `a:b` have no baseline unless another term or `base=` gives them one.
    stated = {f for term in plan.terms for f, contrast in term.factors if contrast or len(term.factors) == 1}
    stated |= {f for f, factor in enumerate(plan.factors) if factor.base is not None or plan.absorbed}
    n_baselines = tuple(sum(f in stated and place == orders[f][0] for f, place in cell) for _, cell in cells)
    return Selection(names, terms, ordered, np.array([columns]), steps, rounding, n_baselines)


def _cells(term: Term, orders: list[list[int]]) -> Iterator[Cell]:
    choices = [[(factor, place) for place in orders[factor][contrast:]] for factor, contrast in term.factors]
    return (cell[::-1] for cell in itertools.product(*reversed(choices)))


@dataclass(frozen=True)
class _Coding:
    terms: tuple[Term, ...]
    orders: list[list[int]]
    columns: dict[tuple[Powers, Cell], int]

    def express(self, powers: Powers, cell: Cell, sign: int = 1) -> list[tuple[int, int]]:
        """A product of powers and indicators as a signed sum of the model's columns."""
        if (powers, cell) in self.columns:
            return [(self.columns[powers, cell], sign)]
        chosen = dict(cell)
        term = min(
            (
                term
                for term in self.terms
                if term.powers == powers and chosen.keys() <= dict(term.factors).keys()
            ),
            key=lambda term: len(term.factors),
        )
        for factor, contrast in term.factors:
            if factor in chosen and not (contrast and chosen[factor] == self.orders[factor][0]):
                continue
            # A margin is the sum over all levels, and a baseline is the margin less the other levels.
            is_baseline = factor in chosen
            rest = tuple(pair for pair in cell if pair[0] != factor)
            parts = self.express(powers, rest, sign) if is_baseline else []
            for place in self.orders[factor][is_baseline:]:
                others = chosen | {factor: place}
                wider = tuple((f, others[f]) for f, _ in term.factors if f in others)
                parts += self.express(powers, wider, -sign if is_baseline else sign)
            return parts
        raise AssertionError("a shiftable plan holds all of its margins")
