"""The rows of a rolling fit, held in memory and in order of group. The answer has a row per row, so they fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.kernels.vector import Array
from fitline.many.batched import Inputs, Model, made_finite, missing_marks, without_infinities
from fitline.many.responses import Responses, missing_response
from fitline.many.tables import Statuses
from fitline.many.window_bounds import Timeline
from fitline.moments.design import Design
from fitline.moments.keys import Numbered, numbered, united
from fitline.moments.merging import merge
from fitline.moments.reading import Reading
from fitline.moments.rows import ROUNDOFF, as_floats
from fitline.moments.summary import summarise
from fitline.sources import Batch, Numbers, Role, Source


class Clock(NamedTuple):
    name: str  # as the user knows it
    column: str
    role: Role


class HeldRows(NamedTuple):
    model: Model
    inputs: Inputs
    spoiled: Array  # the rows that had an infinite value
    all_used: bool


@dataclass(frozen=True)
class Panel:
    """`rows` and `timeline` have each group's rows together; the rest is in input order."""

    rows: HeldRows
    timeline: Timeline
    order: Array | None  # what brings the groups together, unless they are so already
    batches: list[Batch]
    groups: Numbered | None
    times: Numbers | None

    @staticmethod
    def read(
        source: Source, design: Design, by: Mapping[str, Role], on: Clock | None, also: Mapping[str, Role]
    ) -> Panel:
        reading = Reading.of(source, design, also={**by, **also, **({on.column: on.role} if on else {})})
        batches = list(source.batches(reading.wanted))
        rows, groups, times = (
            _hold(reading, batches),
            numbered_rows(batches, list(by)) if by else None,
            on and _times(batches, on),
        )
        timeline, order = _timeline(rows.inputs.n_rows, groups, times)
        if on:
            _require_order(timeline, order, batches, on)
        if order is not None:
            rows = rows._replace(inputs=rows.inputs.take(order), spoiled=rows.spoiled[order])
        return Panel(rows, timeline, order, batches, groups, times)

    def with_each(self, responses: Responses) -> Iterator[HeldRows]:
        """The rows with each response in turn, in the place of the design's own."""
        model, inputs, spoiled, all_used = self.rows
        parts = [values for _, values in responses.beside(self.batches)]
        for place in range(len(responses)):
            column = joined_numbers([values.column(place) for values in parts])
            gaps = np.isnan(as_floats(column))
            if model.design.missing == "raise" and gaps.any():
                raise missing_response(place, locate_among(self.batches, int(gaps.argmax())))
            column, own = column if self.order is None else column.take(self.order), spoiled.copy()
            column = replace(column, values=made_finite(column.values, own))
            yield HeldRows(
                model, inputs.with_response(model.response, column), own, all_used and not gaps.any()
            )

    def in_input_order(self, columns: dict[str, Any]) -> dict[str, Any]:
        if self.order is None:
            return columns
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        return {
            name: Statuses(values.codes[places]) if name == "status" else values[places]
            for name, values in columns.items()
        }


def _hold(reading: Reading, batches: list[Batch]) -> HeldRows:
    try:
        parts = [(reading.recipe.rows(batch), np.zeros(batch.n_rows, bool)) for batch in batches]
        moments = reduce(merge, (summarise(rows) for rows, _ in parts))
    except DataError:  # The sums find an infinite value for nothing, where a search would take a pass.
        parts = [without_infinities(reading.recipe.rows(batch)) for batch in batches]
        moments = reduce(merge, (summarise(rows) for rows, _ in parts))
    model = Model.of(moments)
    if model.levels:
        recipe = replace(reading.recipe, levels=model.levels)
        parts = [without_infinities(recipe.rows(batch)) for batch in batches]
    pieces = [model.inputs(rows) for rows, _ in parts]
    inputs = pieces[0]
    if len(pieces) > 1:
        variables = [
            joined_numbers(column) for column in zip(*(piece.variables for piece in pieces), strict=True)
        ]
        weights = [np.concatenate(column) for column in zip(*(p.multipliers for p in pieces), strict=True)]
        # Only the factors' codes are in every batch; the other marks say which whole numbers are missing.
        codes = [np.concatenate([piece.marks[f] for piece in pieces]) for f in range(len(model.levels))]
        inputs = Inputs(variables, weights, codes + missing_marks(variables), len(variables[0].values))
    spoiled = np.concatenate([spoiled for _, spoiled in parts])
    return HeldRows(model, inputs, spoiled, moments.tally.n_rows == inputs.n_rows)


def joined_numbers(parts: Sequence[Numbers]) -> Numbers:
    parts = [part for part in parts if len(part.values)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    ticks = max(part.ticks_per_day for part in parts)
    values = [
        part.values if part.ticks_per_day == ticks else part.values * np.int64(ticks // part.ticks_per_day)
        for part in parts
    ]
    if all(part.missing is None for part in parts):
        return Numbers(np.concatenate(values), None, ticks)
    missing = [np.zeros(len(part.values), bool) if part.missing is None else part.missing for part in parts]
    return Numbers(np.concatenate(values), np.concatenate(missing), ticks)


def numbered_rows(batches: list[Batch], names: list[str]) -> Numbered:
    parts = [numbered([batch.columns[name] for name in names]) for batch in batches]
    if len(parts) == 1:
        return parts[0]
    keys, places = united([part.keys for part in parts])
    return Numbered(np.concatenate([own[part.codes] for own, part in zip(places, parts, strict=True)]), keys)


def _times(batches: list[Batch], clock: Clock) -> Numbers:
    times = joined_numbers([batch.columns[clock.column] for batch in batches])  # type: ignore[misc]
    if times.missing is not None or times.values.dtype.kind == "f":
        unknown = ~np.isfinite(as_floats(times))
        if unknown.any():
            raise DataError(
                f"{clock.name!r} is missing or infinite in {locate_among(batches, int(unknown.argmax()))}. "
                "Every row needs a time; fill it in, or remove the row."
            )
    return times


def _timeline(n_rows: int, groups: Numbered | None, times: Numbers | None) -> tuple[Timeline, Array | None]:
    """Also gives the order that brings each group's rows together, unless they are so already."""
    order = firsts = None
    if groups is not None:
        codes = groups.codes
        if np.count_nonzero(codes[1:] != codes[:-1]) >= len(groups.keys) > 0:
            # NumPy sorts 16-bit numbers in linear time.
            order = np.lexsort(
                [codes.astype(np.uint16), *[(codes >> 16).astype(np.uint16)] * (len(groups.keys) >> 16 > 0)]
            )
            codes, times = codes[order], times and times.take(order)
        edges = np.flatnonzero(np.diff(codes, prepend=-1))
        firsts = np.repeat(edges, np.diff(edges, append=n_rows))
    roundoff = ROUNDOFF.get(times.values.dtype, 0.0) if times else 0.0
    if times is not None:
        wide = np.float64 if times.values.dtype.kind == "f" else np.int64
        times = replace(times, values=times.values.astype(wide, copy=False))
    return Timeline(n_rows, firsts, times, roundoff), order


def _require_order(timeline: Timeline, order: Array | None, batches: list[Batch], on: Clock) -> None:
    assert timeline.times is not None
    times = timeline.times.values
    early = np.flatnonzero(times[1:] < times[:-1]) + 1
    if timeline.firsts is not None:
        early = early[timeline.firsts[early] < early]
    if len(early):
        row = int((early if order is None else order[early]).min())
        within = " of its group" if timeline.firsts is not None else ""
        raise DataError(
            f"{on.name!r} is not in order: {locate_among(batches, row)} is earlier than the row{within} before "
            f"it. Sort the rows by {on.name!r} first."
        )


def locate_among(batches: list[Batch], row: int) -> str:
    for batch in batches:
        if row < batch.n_rows:
            break
        row -= batch.n_rows
    return batch.locate(row)
