"""Bringing a source's usable rows into memory, as one matrix of design columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, cast

import numpy as np

from fitline.errors import DataError
from fitline.estimators.glm.outcomes import with_classes
from fitline.estimators.least_squares import refuse_unusable
from fitline.estimators.wide.outline import Outline, refuse_infinite, weights_of
from fitline.formula.limits import MAX_TERMS
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.levels import Levels
from fitline.moments.reading import Reading, require_rereadable
from fitline.moments.rows import Rows, as_floats, prepare, used_rows
from fitline.moments.summary import Moments, Tally
from fitline.sources import Source

MOST_VALUES = 300_000_000
ALL_AT_ONCE = 1 << 62


@dataclass(frozen=True)
class Gathered:
    outline: Outline
    x: Array  # a row for each row used, and a column for each slope
    y: Array
    weights: Array  # times any counts
    used: Array  # which of the rows that were read these are


class _TooLong(DataError):
    pass


def gathered_if_short(source: Source, design: Design, most_rows: int, family: str) -> Gathered | None:
    """None if there are more rows than this, or may be and they cannot be read twice, and the sums can be made."""
    if len(design.plan.terms) > MAX_TERMS + 1:
        return gathered(source, design, family)
    if not source.rereadable or (source.n_rows or 0) > most_rows:
        return None
    try:
        return gathered(source, design, family, most_rows)
    except _TooLong:
        return None


def gathered(source: Source, design: Design, family: str, most_rows: int = ALL_AT_ONCE) -> Gathered:
    """The response must suit the family: two values for "binomial", and none below zero for "poisson"."""
    if family == "binomial" and design.kind_of.get(design.response.text) == "text":
        return _gathered(source, _classified(source, design), family, most_rows)
    found = _gathered(source, design, family, most_rows)
    if family == "binomial" and not np.isin(found.y, (0.0, 1.0)).all():
        return _gathered(source, _classified(source, design), family, most_rows)
    return found


def _classified(source: Source, design: Design) -> Design:
    require_rereadable(source, "A fit of two labels")
    return with_classes(source, design)


def _gathered(source: Source, design: Design, family: str, most_rows: int) -> Gathered:
    width = len(design.plan.terms)

    def join(earlier: tuple[list[Rows], int], later: tuple[list[Rows], int]) -> tuple[list[Rows], int]:
        _require_room(earlier[1] + later[1], width, most_rows)
        return earlier[0] + later[0], earlier[1] + later[1]

    _require_room(source.n_rows or 0, width, most_rows)
    pieces, n_rows = Reading.of(source, design).fold(lambda rows: ([rows], rows.n_rows), join, ALL_AT_ONCE)
    masks = [rows.used() for rows in pieces]
    outline = _outline(pieces, masks, family)
    _require_room(n_rows, outline.n_slopes, most_rows)
    columns, start = np.empty((outline.n_slopes, outline.tally.n_rows)), 0
    for rows, used in zip(pieces, masks, strict=True):
        coded = prepare(rows.design, rows.batch, outline.levels) if outline.levels else rows
        values = outline.columns(coded, range(len(columns)))
        columns[:, start : (start := start + int(used.sum()))] = values if used.all() else values[:, used]
    used = np.concatenate(masks)
    y = np.concatenate([as_floats(rows.variables[-1]) for rows in pieces])[used]
    weights = np.concatenate([weights_of(rows) for rows in pieces])[used]
    if family == "binomial" and y.min() == y.max() and y[0] in (0, 1):
        only = (design.classes or (0, 1))[int(y[0])]
        raise DataError(
            f"{design.response.text!r} is {only!r} in every row used. The fit needs both outcomes."
        )
    outline = replace(
        outline, total_weight=float(weights.sum()), response_mean=float(np.average(y, weights=weights))
    )
    return Gathered(outline, columns.T, y, weights, used)


def _require_room(n_rows: int, width: int, most_rows: int) -> None:
    if n_rows > most_rows or n_rows * width > MOST_VALUES:
        raise _TooLong(
            f"This fit holds its rows in memory, and {n_rows:,} rows of {width:,} columns pass its limit of "
            f"{MOST_VALUES:,} values. Use fewer rows or columns."
        )


def _outline(pieces: list[Rows], masks: list[Array], family: str) -> Outline:
    design, tally = pieces[0].design, Tally(0, 0, 0, 0.0)
    seen: list[set[str]] = [set() for _ in design.plan.factors]
    for rows, used in zip(pieces, masks, strict=True):
        refuse_infinite(rows)
        n_missing = 0 if used.all() else _count_missing(rows)
        design = design.merged(rows.design_with_gaps() if n_missing else rows.design)
        if n_missing and design.missing == "raise":
            raise rows.missing_value()
        if family == "poisson" and (negative := used & (as_floats(rows.variables[-1]) < 0)).any():
            where = rows.batch.locate(int(negative.argmax()))
            raise DataError(f"{design.response.text!r} is below zero in {where}. A Poisson fit needs counts.")
        n = int(rows.counted(np.ones(rows.n_rows))[used].sum())
        tally = tally.plus(Tally(int(used.sum()), n, n_missing, 0.0))
        for names, known, codes in zip(seen, rows.levels, rows.codes, strict=False):
            names.update(str(known.values[code]) for code in np.unique(codes[used]).tolist())
    levels = []
    for index, (factor, names) in enumerate(zip(design.plan.factors, seen, strict=True)):
        known = reduce(Levels.joined, (rows.levels[index] for rows in pieces))
        order = known.in_order([place for name, place in known.places().items() if name in names], factor)
        values = tuple(known.values[place] for place in order)
        levels.append(Levels(values, values))
    outline = Outline(design, design.plan.intercept, tally, 0.0, 0.0, tuple(levels))
    refuse_unusable(cast(Moments, outline))  # it asks only what an outline knows too
    return outline


def _count_missing(rows: Rows) -> int:
    """A row of no weight is not used, but neither is it dropped."""
    complete, weightless = used_rows(rows.variables, [], rows.codes), np.zeros(rows.n_rows, bool)
    for weights in rows.multipliers:
        complete &= ~np.isnan(weights)
        weightless |= weights == 0
    return int(np.count_nonzero(~complete & ~weightless))


def plain_matrix(x: Any, y: Any, family: str) -> tuple[Array, Array] | None:
    """Two arrays that need no reading, since they hold only numbers that suit the family, with none missing."""
    if not all(type(values) is np.ndarray and values.dtype.kind in "fiub" for values in (x, y)):
        return None
    if x.ndim != 2 or y.shape != x.shape[:1] or len(y) < 2 or x.size > MOST_VALUES:
        return None
    x, y = x.astype(np.float64, copy=False), y.astype(np.float64)
    least, most = y.min(), y.max()
    suits = {"poisson": least >= 0, "binomial": least < most and not (y * (1 - y)).any()}.get(family, True)
    with np.errstate(all="ignore"):
        return (x, y) if suits and np.isfinite(least + most + np.einsum("ij->", x)) else None
