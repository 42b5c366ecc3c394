"""Where each design column sits in the sums: every level has one, whatever the baseline will be."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitline.errors import DataError
from fitline.formula import Plan
from fitline.formula.limits import MAX_TERMS
from fitline.formula.parts import absorbing_text
from fitline.kernels import program
from fitline.kernels.matrices import STEP_FIELDS
from fitline.kernels.vector import Array

Powers: TypeAlias = tuple[tuple[int, int], ...]

# The sums take 16 bytes per pair of columns, and the solve takes time as the cube.
MAX_COLUMNS = 4100


class Block(NamedTuple):
    """A product of powers, times each combination of the factors' levels; the first factor varies fastest."""

    powers: Powers
    factors: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Layout:
    """The constant, the dense terms and the response come first, and then the terms with factors."""

    plan: Plan
    n_levels: tuple[int, ...]
    spans: dict[Block, range]
    sparse: tuple[Block, ...]
    program: program.Program

    @property
    def size(self) -> int:
        return self.program.n_columns

    @property
    def response(self) -> int:
        return self.program.n_dense - 1

    def offset(self, block: Block, places: Sequence[Any]) -> Any:
        """The column within a block for one level of each factor, or for arrays of them."""
        offset, stride = places[0] if places else 0, 1
        for earlier, place in zip(block.factors, places[1:], strict=False):
            stride *= self.n_levels[earlier]
            offset = offset + stride * place
        return offset

    def places_within(self, wider: Layout, level_places: Sequence[Array]) -> Array:
        """Where these columns are in a layout with more levels, given where each level has gone."""
        places = np.arange(self.size)
        for block in self.sparse:
            grid = np.meshgrid(*(level_places[factor] for factor in block.factors), indexing="ij")
            offsets = wider.offset(block, [axis.ravel(order="F") for axis in grid])
            places[self.spans[block]] = wider.spans[block].start + offsets
        return places

    def exponents(self, scaling: Array) -> Array:
        """The power of two that each column was divided by, leaving aside the weights'."""
        of_variable = scaling[program.EXPONENT, 1:].astype(np.int64)
        exponents = np.zeros(self.size, np.int64)
        if of_variable.any():
            for block, span in self.spans.items():
                exponents[span] = sum(power * of_variable[variable] for variable, power in block.powers)
        return exponents

    @cached_property
    def steps(self) -> Array:
        """The steps that move these columns to another origin."""

        def lower(column: int, powers: Powers) -> Iterable[tuple[int, int]]:
            block = blocks[column]
            return [(self.spans[Block(powers, block.factors)].start + column - self.spans[block].start, 1)]

        blocks = [block for block, span in self.spans.items() for _ in span]
        return binomial_steps(self.plan, [block.powers for block in blocks], lower)


def response_powers(plan: Plan) -> Powers:
    return ((len(plan.variables), 1),)


def lowered(powers: Powers, variable: int) -> Powers:
    reduced = ((index, power - (index == variable)) for index, power in powers)
    return tuple((index, power) for index, power in reduced if power)


def in_products(plan: Plan) -> set[int]:
    """The variables that are raised to a power or multiplied by another."""
    return {variable for term in plan.terms if _degree(term.powers) > 1 for variable, _ in term.powers}


def binomial_steps(
    plan: Plan, powers: Sequence[Powers], lower: Callable[[int, Powers], Iterable[tuple[int, int]]]
) -> Array:
    """Pascal's triangle as steps; `lower` gives the signed columns that are a column with lower powers."""
    shiftable = (*plan.shiftable, plan.intercept)
    holders: dict[int, list[tuple[int, int]]] = {}
    for column, column_powers in enumerate(powers):
        for variable, power in column_powers:
            if shiftable[variable]:
                holders.setdefault(variable, []).append((power, column))
    steps = []
    for variable, columns in holders.items():
        columns.sort(reverse=True)
        for sweep in range(columns[0][0]):
            for column in (column for power, column in columns if power > sweep):
                sources = lower(column, lowered(powers[column], variable))
                steps += [(variable + 1, column, source, sign) for source, sign in sources]
    return np.array(steps, np.int64).reshape(-1, STEP_FIELDS)


def _degree(powers: Powers) -> int:
    return sum(power for _, power in powers)


@lru_cache(maxsize=128)
def layout_of(plan: Plan, n_levels: tuple[int, ...]) -> Layout:
    blocks = [Block(term.powers, tuple(factor for factor, _ in term.factors)) for term in plan.terms]
    dense = [Block((), ()), *(block for block in blocks if block.powers and not block.factors)]
    dense.append(Block(response_powers(plan), ()))
    # Each factor is also summed alone, which shows the levels that no usable row has.
    alone = [Block((), (factor,)) for factor in range(len(plan.factors))]
    sparse = tuple(dict.fromkeys([*alone, *(block for block in blocks if block.factors)]))

    spans, size = {}, 0
    for block in (*dense, *sparse):
        # A factor with no levels yet keeps one column, for its missing rows to point at.
        spans[block] = range(size, size + math.prod(max(n_levels[factor], 1) for factor in block.factors))
        size = spans[block].stop
    # A plan this wide is for a penalised fit, which works from the rows and never makes the sums.
    if size > MAX_COLUMNS + (len(dense) if len(plan.terms) > MAX_TERMS + 1 else 0):
        widest = max(sparse, key=lambda block: spans[block].stop - spans[block].start)
        raise too_many_levels(plan, n_levels, widest.factors, f"{MAX_COLUMNS:,} columns")

    slots = Slots(len(plan.variables) + 1)
    multiplied = in_products(plan)
    shifts = [
        (program.ALWAYS_SHIFT if variable in multiplied else program.SHIFT_IF_FAR)
        if can
        else program.NEVER_SHIFT
        for variable, can in enumerate((*plan.shiftable, plan.intercept))
    ]
    dense_slots = [slots.of(block.powers) for block in dense]
    sparse_slots = [(slots.of(block.powers), spans[block].start) for block in sparse]
    degree = max(_degree(block.powers) for block in spans)
    code = program.write_program(shifts, slots.products, dense_slots, sparse_slots, size, degree)
    return Layout(plan, n_levels, spans, sparse, code)


class Slots:
    """A tile's slots, with a product of two earlier ones added for each new term that is asked for."""

    def __init__(self, n_variables: int) -> None:
        self.products: list[tuple[int, int]] = []
        self._known: dict[Powers, int] = {(): 0} | {((index, 1),): index + 1 for index in range(n_variables)}

    def of(self, powers: Powers) -> int:
        if powers not in self._known:
            variable = powers[-1][0]
            self.products.append((self.of(lowered(powers, variable)), variable + 1))
            self._known[powers] = len(self._known)
        return self._known[powers]


def too_many_levels(plan: Plan, n_levels: Sequence[int], factors: Sequence[int], limit: str) -> DataError:
    """For the block of these factors."""
    sizes = " and ".join(f"{plan.factors[f].name!r} has at least {n_levels[f]:,} levels" for f in factors)
    columns = [column for f in factors if (column := plan.factors[f].expression.column)]
    advice = "If a column is an identifier, leave it out, or fit each group alone with fit_groups (--by)."
    if len(columns) == len(factors) and plan.response is not None:
        advice = (
            f'For least squares or a Poisson fit, absorb them: "{absorbing_text(plan, columns)}". {advice}'
        )
    return DataError(f"{sizes}, which takes the model past its limit of {limit}. {advice}")
