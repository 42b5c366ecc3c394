"""The passes that give center(), scale(), cut() and ns() their statistics, from the rows that will be fitted."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitline.errors import DataError
from fitline.formula import Plan, bind, parse
from fitline.formula.operations import Unlearned
from fitline.kernels.vector import Array
from fitline.moments.cells import floats_in, is_missing, raw_values
from fitline.moments.design import Design
from fitline.moments.quantiles import QuantileSearch
from fitline.sources import Batch, Source

Statistics: TypeAlias = tuple[float, ...]

_WRITE_THEM_OUT = (
    "write the numbers out, as in I(x - 50), cut(x, c(0, 50, 100)) or "
    "ns(x, knots=c(30, 60), Boundary.knots=c(0, 100))."
)


def learned(source: Source, design: Design) -> Design:
    """The design, with those statistics in its plan. A transform of a transform waits for a later round."""
    while wanted := [step for step in design.plan.unlearned if not step.argument.unlearned]:
        if not source.rereadable:
            raise DataError(
                f"{wanted[0].source} must read the rows before they are fitted, but this data is a stream. Save it "
                f"to a file, or {_WRITE_THEM_OUT}"
            )
        found, plan = _statistics(source, design, wanted), design.plan
        statistics = tuple(sorted((*plan.learned, *((step.source, found[step]) for step in wanted))))
        design = replace(
            design, plan=bind(parse(plan.text), plan.columns, design.kind_of.__getitem__, learned=statistics)
        )
    return design


def _statistics(source: Source, design: Design, wanted: list[Unlearned]) -> dict[Unlearned, Statistics]:
    found: dict[Unlearned, Statistics] = {}
    pending: dict[Unlearned, _Search] = {
        step: QuantileSearch(step.probabilities) if step.probabilities else _MeanSearch() for step in wanted
    }
    roles = design.roles
    if design.response.column is not None and design.kind_of[design.response.column] == "text":
        roles = roles | {design.response.column: "label"}
    while pending:
        summaries = _one_pass(source, design, design.requests(roles), pending)
        for (step, search), summary in zip(list(pending.items()), summaries, strict=True):
            if summary is None:
                raise DataError(f"No row can be used, so {step.source} has nothing to learn from.")
            if isinstance(result := search.narrowed(summary), tuple):
                found[step] = result[: len(step.statistics or result)]
                del pending[step]
            else:
                pending[step] = result
    return found


def _one_pass(source: Source, design: Design, wanted: Any, searches: dict[Unlearned, _Search]) -> list[Any]:
    def summarise(batch: Batch) -> list[Any]:
        counts, summaries = _counts(design, batch), []
        for step, search in searches.items():
            values, (low, high) = raw_values(step.argument, batch), step.within
            # The fit itself refuses a row whose value is not finite.
            used = (counts > 0) & np.isfinite(values) & (values >= low) & (values <= high)
            own = None if design.counts is None else counts[used]
            summaries.append(search.summarise(values[used], own) if used.any() else None)
        return summaries

    def merge(earlier: list[Any], later: list[Any]) -> list[Any]:
        return [a.merged(b) if a and b else a or b for a, b in zip(earlier, later, strict=True)]

    return source.fold(wanted, summarise, merge)


def _counts(design: Design, batch: Batch) -> Array:
    """How many observations each row is: 0 if it has a missing value or no weight."""
    used, known = np.ones(batch.n_rows, bool), set[str]()
    for expression in (*(design.plan.instrumented or design.plan).inputs, design.response):
        if expression.column is None and not expression.unlearned:  # `a or b` may be known without b
            used &= ~np.isnan(raw_values(expression, batch))
            known.update(expression.columns)
    for name in design.roles.keys() - (known - design.plain_columns):
        used &= ~is_missing(batch.columns[name])
    if design.weighting is not None:
        used &= raw_values(design.weighting, batch) > 0
    if design.counts is None:
        return used
    counts = floats_in(batch, design.counts)
    return np.where(used & (counts <= 2.0**53), np.ceil(counts), 0.0)


class _Spread(NamedTuple):
    """As fractions, so that merging loses nothing to a large mean."""

    n: Fraction
    total: Fraction
    squares: Fraction

    def merged(self, later: _Spread) -> _Spread:
        return _Spread(*(a + b for a, b in zip(self, later, strict=True)))


@dataclass(frozen=True)
class _MeanSearch:
    def summarise(self, values: Array, counts: Array | None) -> _Spread:
        unit = math.ldexp(1.0, math.frexp(np.abs(values).max())[1] - 1)  # keeps the squares in range
        values = values / unit
        centre = float(np.average(values, weights=counts))
        deviations = values - centre
        weighted = deviations if counts is None else deviations * counts
        n = Fraction(len(values) if counts is None else counts.sum())
        origin, first, second = map(Fraction, (centre, weighted.sum(), (weighted * deviations).sum()))
        squares = second + 2 * origin * first + n * origin**2
        return _Spread(n, (first + n * origin) * Fraction(unit), squares * Fraction(unit) ** 2)

    def narrowed(self, spread: _Spread) -> Statistics:
        """The mean and the standard deviation."""
        n, total, squares = spread
        variance = max(squares - total**2 / n, Fraction(0)) / max(n - 1, Fraction(1))
        halves = (variance.numerator.bit_length() - variance.denominator.bit_length()) // 2
        return float(total / n), math.ldexp(math.sqrt(variance / Fraction(4) ** halves), min(halves, 1022))


_Search: TypeAlias = QuantileSearch | _MeanSearch


def learned_notes(plan: Plan) -> Iterator[str]:
    for source, statistics in plan.learned:
        figures = [f"{value:.6g}" for value in statistics]
        if source.startswith(("center(", "scale(")):
            yield f"{source} subtracts {' and divides by '.join(figures)}."


def require_same_statistics(first: Plan, second: Plan) -> None:
    """Two fits whose transforms learned from different rows have different columns, so their sums do not add."""
    for (source, ours), (_, theirs) in zip(first.learned, second.learned, strict=True):
        if ours != theirs:
            raise DataError(
                f"{source} took different values from each fit's rows, so the fits cannot be merged. Add the rows "
                f"with update(), or {_WRITE_THEM_OUT}"
            )
