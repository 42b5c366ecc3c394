"""The absorbed effects of a fit: what they cost, their values, and their part in a row's prediction."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fitline.errors import Unsupported
from fitline.estimators.absorbed import levels
from fitline.estimators.absorbed.columns import Demeaned
from fitline.fields import Fields
from fitline.formula import Expression
from fitline.formula.export.tree import Tree, total
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.derived import unshifting
from fitline.moments.design import Design
from fitline.moments.projection import OFF_THE_PLANE, Combination, Projection
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution
from fitline.moments.trees import keys_of, sum_tree, with_offset
from fitline.sources.text.spelling import plain_value

# The rows of a factor's table of values.
REPORTED, SHIFTED, CHECK = range(3)
# Times this, a combination of effects that the data cannot give fails the check, and its rounding error passes.
FREE_SCALE = 1e5


class Absorbed(NamedTuple):
    sizes: tuple[int, ...]  # each factor's levels
    rank: int  # the effects that can be told apart
    cluster_rank: int  # how many of them count in the correction of clustered errors
    n_sets: int  # connected sets
    n_singletons: int
    n_separated: int = 0  # zeros that a Poisson fit matches exactly, such as those of a level with no counts

    @staticmethod
    def of(found: Demeaned, n_singletons: int, n_separated: int = 0) -> Absorbed:
        sizes = tuple(map(len, found.levels))
        # Effects that are nested in the clusters cost nothing (Cameron and Miller 2015, section III.B).
        others = 1 + sum(size - 1 for size, nested in zip(sizes, found.nested, strict=True) if not nested)
        sets = [own for own in found.sets if own is not None]
        n_sets = int(np.count_nonzero(np.bincount(min(sets, key=len)))) if sets else 1
        cluster_rank = min(others, found.rank) if any(found.nested) else found.rank
        return Absorbed(sizes, found.rank, cluster_rank, n_sets, n_singletons, n_separated)

    @staticmethod
    def read(fields: Fields, design: Design) -> Absorbed:
        sizes = fields.whole_numbers("sizes", len(design.plan.absorbed), 1, 2**31)
        counts = (
            fields.count(name, least)
            for name, least in zip(Absorbed._fields[1:], (1, 1, 1, 0, 0), strict=True)
        )
        return Absorbed(tuple(sizes.tolist()), *counts)

    def document(self) -> dict[str, Any]:
        return self._asdict() | {"sizes": list(self.sizes)}

    def notes(self, design: Design) -> Iterator[str]:
        counts = [
            f"{name!r} ({size:,} levels)" for name, size in zip(names_of(design), self.sizes, strict=True)
        ]
        sets = "one connected set" if self.n_sets == 1 else f"{self.n_sets:,} connected sets"
        yield (
            f"The effects of {' and '.join(counts)} are absorbed: {self.rank:,} in all"
            + (f", in {sets}." if len(counts) > 1 else ".")
            + (" Effects from different sets cannot be compared." if self.n_sets > 1 else "")
        )
        if self.n_singletons:
            were = "singleton was" if self.n_singletons == 1 else "singletons were"
            yield f"{self.n_singletons:,} {were} dropped: a row alone in its level is fitted exactly."
        if self.n_separated:
            yield f"{self.n_separated:,} row(s) of zeros were dropped, since the effects or the terms fit them exactly."


def names_of(design: Design) -> list[str]:
    return [":".join(columns) for columns in design.plan.absorbed]


@dataclass(frozen=True)
class Effects:
    """For each level: its effect as reported; that beside the solution's shifted columns; and a check.

    The data gives a row's prediction only if its levels' checks add up to the `mix` of its columns. That is a
    random blend of all that held in every fitted row, such as a worker's schooling never changing.
    """

    levels: list[pl.Series]
    values: list[Array]
    mix: Array

    @staticmethod
    def of(
        found: Demeaned, origins: Array, pooled: Solution, solution: Solution, columns: Sequence[int]
    ) -> Effects:
        """`columns` are the solution's among those that were demeaned, which had `origins` added to them."""
        size = len(columns)
        reported = np.append(-np.nan_to_num(solution.scaled_coef), 1.0)
        reported[0] = 0.0
        own = np.array(
            [reported @ unshifting(solution.moments), solution.combinations([size - 1])[0, 0], np.zeros(size)]
        )
        dependencies = solution.combinations(np.flatnonzero(~solution.independent).tolist())[0]
        sizes = (
            OFF_THE_PLANE * pooled.centred_lengths
            + 100 * pooled.rounding_lengths
            + 1e-20 * pooled.raw_lengths
        )
        leeway = np.abs(dependencies) @ sizes[list(columns)] / math.sqrt(pooled.moments.scaled_total_weight)
        shares = np.random.default_rng(0).uniform(0.5, 1, len(leeway)) / max(len(leeway), 1)
        own[CHECK] = shares / np.maximum(leeway, 1e-100) @ dependencies
        weights = np.zeros((3, len(origins)))
        weights[:, list(columns)] = own
        values = [np.einsum("ij,jk", weights[:, 1:], effects) for effects in found.effects]
        values[0] += (weights[:, 0] - weights @ origins)[:, None]
        for table, free in zip(values, found.free, strict=True):
            table[:CHECK] = np.ldexp(table[:CHECK], solution.exponents[-1])
            table[CHECK] += FREE_SCALE * free
        _set_references([table[REPORTED] for table in values], found.sets)
        return Effects(found.levels, values, own[CHECK])

    def of_rows(self, rows: Rows, which: int = SHIFTED) -> Array:
        """The sum over each row's levels; NaN if the fit does not know one."""
        total = np.zeros(rows.n_rows)
        for names, known, values in zip(rows.design.plan.absorbed, self.levels, self.values, strict=True):
            if not rows.batch.columns.keys() >= set(names):
                raise Unsupported(
                    f"With absorbed effects, a prediction needs a level of {':'.join(names)!r}."
                )
            codes, own = levels.levels_in(rows.batch, names)
            places = levels.places(known, own)
            total += np.where(places < 0, np.nan, values[which][places])[codes]
        return total

    def not_estimable(self, rows: Rows, solution: Solution) -> Array:
        mix = Projection(solution, Combination(matrices.widened(self.mix[None]), np.ones(1)))(rows)[0]
        return ~np.isnan(mix) & ~(np.abs(mix - self.of_rows(rows, CHECK)) <= 1)  # type: ignore[no-any-return]

    def tree(self, solution: Solution, checked: bool) -> Tree:
        """The linear predictor, to export. `checked` makes it missing wherever `not_estimable` holds."""
        moments, design = solution.moments, solution.moments.design

        def combined(coefficients: Array, sign: int, which: int) -> Tree:
            factors = zip(design.plan.absorbed, self.levels, self.values, strict=True)
            lookups = (
                _lookup(
                    design,
                    names,
                    [level.split(levels.JOINT) for level in known.cast(pl.String)],
                    (sign * values[which]).tolist(),
                )
                for names, known, values in factors
            )
            return total(
                [sum_tree(moments, np.ldexp(coefficients, -moments.exponents), moments.origins), *lookups]
            )

        slopes = projection.fitted(solution)
        fitted = with_offset(combined(slopes.coefficients.sum(axis=0)[0] * slopes.scales, 1, SHIFTED), design)
        return ("case", ("<=", ("abs", combined(self.mix, -1, CHECK)), 1.0), fitted) if checked else fitted

    def table(self, design: Design) -> pl.DataFrame:
        return pl.concat(
            pl.DataFrame({"factor": name, "level": levels.shown(known), "effect": values[REPORTED]})
            for name, known, values in zip(names_of(design), self.levels, self.values, strict=True)
        )

    def document(self) -> dict[str, Any]:
        factors = zip(self.levels, self.values, strict=True)
        return {
            "mix": self.mix.tolist(),
            "factors": [{"levels": known.to_list(), "values": values.tolist()} for known, values in factors],
        }

    @staticmethod
    def read(fields: Fields, sizes: Sequence[int], solution: Solution) -> Effects:
        parts = fields.parts("factors")
        known = [levels.series_of(part.levels("levels")) for part in parts]
        fields.require(list(map(len, known)) == list(sizes), "factors", "have the levels that were counted")
        values = [part.numbers("values", (3, size)) for part, size in zip(parts, sizes, strict=True)]
        values = [table[:, own.arg_sort().to_numpy()] for table, own in zip(values, known, strict=True)]
        return Effects(
            [own.sort() for own in known], values, fields.numbers("mix", (len(solution.exponents),))
        )


def _set_references(effects: list[Array], sets: Sequence[Array | None]) -> None:
    """Make 0 the first effect of each factor but the first, and do so in each connected set."""
    if pair := [(own, found) for own, found in zip(effects, sets, strict=True) if found is not None]:
        (earlier, of_earlier), (later, of_later) = pair
        distinct, firsts = np.unique(of_later, return_index=True)
        shifts = np.zeros(distinct[-1] + 1)
        shifts[distinct] = later[firsts]
        earlier += shifts[of_earlier]
        later -= shifts[of_later]
    for later in effects[1:]:
        effects[0] += later[0]
        later -= later[0]


def _lookup(design: Design, names: Sequence[str], cells: list[list[str]], values: list[float]) -> Tree:
    """The value at a row's labels in these columns. `cells` has those labels for each value."""
    if not names:
        return values[0]
    groups: dict[str, tuple[list[list[str]], list[float]]] = {}
    for (label, *rest), value in zip(cells, values, strict=True):
        groups.setdefault(label, ([], []))[0].append(rest)
        groups[label][1].append(value)
    kind = design.kind_of[names[0]]
    typed = [
        label == "True" if kind == "boolean" else plain_value(label) if kind == "number" else label
        for label in groups
    ]
    inner = tuple(_lookup(design, names[1:], *group) for group in groups.values())
    return ("lookup", *keys_of(Expression.of_column(names[0]), typed, design), inner, None)
