"""The first look at a binomial response: which value is the event, or how it stands to the trials,
and the summary of the rows."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.errors import DataError
from fitline.estimators import least_squares
from fitline.formula import Factor
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.levels import LISTED, Levels, listed
from fitline.moments.merging import merge
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows, as_floats
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments, summarise
from fitline.sources import Batch, Labels, Level, Source

MOST_CLASSES = 100
USUAL_CODINGS = ({0, 1}, {1, 2}, {-1, 1})


class _NotBinary(Exception):
    """Ends a pass at the first response that is neither 0 nor 1."""


class ManyClasses(DataError):
    """The response has three values or more. `design` lists them."""

    design: Design


def summarise_outcomes(source: Source, design: Design, positive: Any = None, *, penalised: bool) -> Solution:
    """The least-squares fit of the response as a share of events. Its design says how the response gives that."""
    response = design.response
    if design.trials is not None:
        design = _with_trials(source, design, positive)
    elif design.classes is None and (
        positive is not None or design.kind_of.get(response.column or "") == "text"
    ):
        design = with_classes(source, design, positive)
    try:
        moments = Reading.of(source, design).fold(_summarise, merge)
    except _NotBinary:
        moments = Reading.of(source, with_classes(source, design)).fold(summarise, merge)
    least_squares.refuse_unusable(moments)
    least, most = moments.ranges()[:, -1]
    if least == most and least in (0, 1):
        only = f"is {(moments.design.classes or (0, 1))[int(least)]!r}"
        only = only if design.trials is None else f"has no {'failures' if least else 'successes'}"
        raise DataError(f"{response.text!r} {only} in every row used. A logistic fit needs both outcomes.")
    return Solution(moments) if penalised else least_squares.solve(moments, source)


def _summarise(rows: Rows) -> Moments:
    if rows.trials is None and rows.variables[-1].values.dtype != bool:
        y = as_floats(rows.variables[-1])
        if ((y != 0) & (y != 1) & (y == y)).any():
            raise _NotBinary
    return summarise(rows)


def _with_trials(source: Source, design: Design, positive: Any) -> Design:
    """The response is a proportion if any value is a fraction, and otherwise a number of successes."""
    name, trials = design.response.text, design.trials
    if positive is not None or design.kind_of.get(name) in ("text", "boolean"):
        raise DataError(
            f"With trials=, {name!r} must be a number of successes or a proportion, and there is no positive=. If "
            "each row stands for several with the same outcome, use counts=."
        )
    if design.has_successes is not None:
        return design

    def look(rows: Rows) -> Array:
        assert rows.trials is not None
        used = rows.used()
        y, is_many = as_floats(rows.variables[-1])[used], rows.trials[used] > 1
        return np.array([(np.floor(y) < y).any(), (y > 1).any(), (is_many & (y == 1)).any()])

    has_fractions, has_counts, is_open = Reading.of(source, design).fold(look, lambda a, b: a | b)
    if is_open and not (has_fractions or has_counts):
        raise DataError(
            f"{name!r} is always 0 or 1, so a 1 may be one success or all of the trials. For one success, give the "
            f"proportion, as in I({design.response.source} / {trials}). For all, use counts= in place of trials=."
        )
    return replace(design, has_successes=not has_fractions)


def with_classes(source: Source, design: Design, positive: Any = None) -> Design:
    """The design with the response's two values, the event last."""
    response, name = design.response, design.response.column
    if name is None:
        advice = (
            "For successes or proportions, give trials=."
            if positive is None
            else "positive= is for a column."
        )
        raise DataError(f"{response.text!r} must be 0 or 1 in every row for a logistic fit. {advice}")

    def levels_of(batch: Batch) -> Levels:
        column = batch.columns[name]
        assert isinstance(column, Labels)
        codes = np.flatnonzero(np.bincount(column.codes + 1)[1:])[: MOST_CLASSES + 1].tolist()
        return Levels(tuple(column.levels[code] for code in codes), column.levels if column.declared else ())

    found = source.fold(design.requests({name: "label"}), levels_of, Levels.joined)
    order = found.in_order(list(range(len(found.values))), Factor(name, response, None))
    classes, is_numeric = [found.values[place] for place in order], design.kind_of[name] == "number"
    if len(classes) != 2:
        raise _not_two(design, classes, positive, is_numeric)
    if positive is not None:
        if not any(_is_named(level, positive) for level in classes):
            raise DataError(f"positive= is {positive!r}, but {name!r} has only {listed(classes)}.")
        classes.sort(key=lambda level: _is_named(level, positive))
    elif is_numeric and set(map(float, classes)) not in USUAL_CODINGS:
        raise DataError(
            f"{name!r} has the two values {listed(classes)}, which are not a usual coding of an outcome (0/1, 1/2 or "
            "-1/1). If they are successes or proportions, give their trials= (--trials). If they are labels, name "
            f"the event, as in positive={classes[1]} (--positive)."
        )
    return replace(design, classes=(classes[0], classes[1]))


def _is_named(level: Level, positive: Any) -> bool:
    """The command line gives text, whatever the column holds."""
    if isinstance(level, bool) and isinstance(positive, str):
        return positive.lower() in (str(level).lower(), str(int(level)))
    with suppress(ValueError, TypeError):
        if not isinstance(level, str):
            return float(positive) == level
    return str(positive) == level


def _not_two(design: Design, classes: list[Level], positive: Any, is_numeric: bool) -> DataError:
    name = design.response.text
    has = f"it has {listed(classes[:LISTED])}" + (" and more" if len(classes) > LISTED else "")
    problem = f"A logistic fit needs {name!r} to have two values, but {has if classes else 'it is empty'}."
    if len(classes) < 2:
        return DataError(problem)
    if positive is not None:
        return DataError(
            f"{problem} For one against the rest, write I({design.response.source} == {positive!r}) ~ ..."
        )
    problem += " For successes or proportions, give their trials= (--trials)." if is_numeric else ""
    if len(classes) > MOST_CLASSES or (is_numeric and any(float(level) % 1 for level in classes)):
        return DataError(problem)
    error = ManyClasses(problem)
    error.design = replace(design, classes=tuple(classes))
    return error
