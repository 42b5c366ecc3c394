"""The first look at a two-valued response: which value is the event, and the summary of the rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitline.errors import DataError
from fitline.estimators import least_squares
from fitline.formula import Factor
from fitline.moments.design import Design
from fitline.moments.levels import LISTED, Levels, listed
from fitline.moments.merging import merge
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows, as_floats
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments, summarise
from fitline.sources import Batch, Labels, Source


def summarise_outcomes(source: Source, design: Design, *, penalised: bool) -> Solution:
    """The least-squares fit of the response as 0 or 1. Its design says which labels those stand for."""
    response = design.response
    is_binary = False
    if response.column is None or design.kind_of[response.column] != "text":
        moments, is_binary = _summarise(source, design)
    if not is_binary:
        moments, _ = _summarise(source, with_classes(source, design))
    least_squares.refuse_unusable(moments)
    least, most = moments.ranges()[:, -1]
    if least == most:
        only = (moments.design.classes or (0, 1))[int(least)]
        raise DataError(
            f"{response.text!r} is {only!r} in every row used. A logistic fit needs both outcomes."
        )
    return Solution(moments) if penalised else least_squares.solve(moments, source)


def _summarise(source: Source, design: Design) -> tuple[Moments, bool]:
    def look(rows: Rows) -> tuple[Moments, bool]:
        response = rows.variables[-1]
        y = (
            response.values
            if response.missing is None and not response.ticks_per_day
            else as_floats(response)
        )
        return summarise(rows), y.dtype == bool or not ((y != 0) & (y != 1) & (y == y)).any()

    return Reading.of(source, design).fold(look, lambda a, b: (merge(a[0], b[0]), a[1] and b[1]))


def with_classes(source: Source, design: Design) -> Design:
    response, name = design.response, design.response.column
    if name is None:
        raise DataError(f"{response.text!r} must be 0 or 1 in every row for a logistic fit.")

    def levels_of(batch: Batch) -> Levels:
        column = batch.columns[name]
        assert isinstance(column, Labels)
        codes = np.flatnonzero(np.bincount(column.codes + 1)[1:])[: LISTED + 1].tolist()
        return Levels(tuple(column.levels[code] for code in codes), column.levels if column.declared else ())

    found = source.fold({name: "label"}, levels_of, Levels.joined)
    order = found.in_order(list(range(len(found.values))), Factor(name, response, None))
    classes = [found.values[place] for place in order]
    if len(classes) != 2:
        has = f"it has {listed(classes[:LISTED])}" + (" and more" if len(classes) > LISTED else "")
        raise DataError(
            f"A logistic fit needs {name!r} to have two values, but {has if classes else 'it is empty'}."
        )
    return replace(design, classes=(classes[0], classes[1]))
