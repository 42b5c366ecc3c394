"""A least-squares fit at every row, on a window of the rows up to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.kernels.decay import total_weights
from fitline.kernels.vector import Array
from fitline.kernels.windows import Windows, find_starts
from fitline.many.batched import Inputs, Model, without_infinities
from fitline.many.fits import Fits
from fitline.many.keys import Numbered, numbered, united
from fitline.many.window_bounds import REMEMBERED_EPOCHS, Span, Timeline
from fitline.many.windows import WindowFitter, residuals
from fitline.moments.design import Design
from fitline.moments.merging import merge
from fitline.moments.reading import Reading
from fitline.moments.rows import as_floats
from fitline.moments.summary import summarise
from fitline.sources import Batch, Numbers, Role, Source


class Clock(NamedTuple):
    name: str  # as the user knows it
    column: str
    role: Role


@dataclass(frozen=True)
class Rolling:
    window: Span | None
    half_life: Span | None
    min_rows: int | None
    by: Mapping[str, Role]
    on: Clock | None
    residual: bool
    forecast: bool


class Rolled(NamedTuple):
    """Everything is in input order."""

    model: Model
    groups: Numbered | None
    times: Numbers | None
    columns: dict[str, Array]


class _Held(NamedTuple):
    model: Model
    inputs: Inputs
    spoiled: Array  # the rows that had an infinite value
    all_used: bool


def roll(source: Source, design: Design, asked: Rolling) -> Rolled:
    also = {**asked.by, **({asked.on.column: asked.on.role} if asked.on else {})}
    reading = Reading.of(source, design, also=also)
    # The answer has a row per row, so the few columns that it is made from can be held too.
    batches = list(source.batches(reading.wanted))
    held, groups = _hold(reading, batches), _groups(batches, list(asked.by))
    times = asked.on and _times(batches, asked.on)
    timeline, order = _timeline(held.inputs.n_rows, groups, times)
    if asked.on:
        _require_order(timeline, order, batches, asked)
    if order is not None:
        held = held._replace(inputs=held.inputs.take(order), spoiled=held.spoiled[order])
    columns = _fit_windows(held, timeline, asked)
    if order is not None:
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        columns = {name: values[places] for name, values in columns.items()}
    return Rolled(held.model, groups, times, columns)


def _fit_windows(held: _Held, timeline: Timeline, asked: Rolling) -> dict[str, Array]:
    model, inputs = held.model, held.inputs
    first_rows = timeline.starts(asked.window)
    starts, stops, epochs = first_rows, np.arange(1, inputs.n_rows + 1), np.empty(0)
    if fading := asked.half_life and timeline.fading(asked.half_life):
        inputs = replace(inputs, multipliers=[*inputs.multipliers, np.exp2(fading.fractions)])
        starts, epochs = find_starts(first_rows, fading.epochs, REMEMBERED_EPOCHS), fading.epochs
    if held.all_used:
        sizes = stops - first_rows
    else:
        used = inputs.used()
        before = _running_count(used)
        starts, stops, sizes = before[starts], before[1:], before[1:] - before[first_rows]
        inputs, epochs = inputs.take(np.flatnonzero(used)), epochs[used] if fading else epochs

    fitter = WindowFitter(model, inputs, _min_rows(model, asked), asked.residual or asked.forecast)
    fits, lines = fitter.fit(windows := Windows(starts, stops, sizes, epochs))
    if fading:
        _count_effective_rows(fits, windows, inputs.multipliers[-1])
    if held.spoiled.any():
        fits.refuse_infinite(spoiled := np.flatnonzero(_any_within(held.spoiled, first_rows)))
        lines[-1:, spoiled if fitter.keep_lines else []] = np.nan
    return {"n": sizes} | _with_predictions(fits, lines, held, timeline, first_rows, asked)


def _count_effective_rows(fits: Fits, windows: Windows, fading: Array) -> None:
    """A faded row is no noisier than a new one, so the errors go by Kish's (1965) effective number of rows."""
    total = total_weights(fading, windows)
    squares = total_weights(fading * fading, windows._replace(epochs=2 * windows.epochs))
    coef, stderr = fits.answers.values[: 2 * fits.model.n_terms].reshape(2, fits.model.n_terms, -1)
    rank = np.isfinite(coef).sum(axis=0)
    with np.errstate(all="ignore"):
        df = total * total / squares - rank
        widening = np.sqrt(np.where(df > 0, (windows.sizes - rank) / df, np.nan))
        stderr *= widening
        np.multiply(fits.sigma, widening * np.sqrt(total / squares), out=fits.sigma)


def _with_predictions(
    fits: Fits, lines: Array, held: _Held, timeline: Timeline, first_rows: Array, asked: Rolling
) -> dict[str, Array]:
    model, inputs, columns = held.model, held.inputs, fits.columns()
    if asked.residual:
        columns["residual"] = residuals(model, inputs, lines)
    if asked.forecast:
        # A forecast is minus the residual that a response of zero would have from the window before.
        unknown = inputs.with_variable(model.response, Numbers(np.broadcast_to(0.0, inputs.n_rows)))
        unknown = replace(unknown, marks=_predictor_marks(model, inputs)).take(slice(1, None))
        forecast = columns["forecast"] = np.full(inputs.n_rows, np.nan)
        forecast[1:] = 0.0 - residuals(model, unknown, lines)
        forecast[held.spoiled] = np.nan
        if timeline.firsts is not None:
            forecast[timeline.firsts] = np.nan
        used = inputs.used() if model.levels else None
        for level in inputs.variables[model.response + 1 :]:
            forecast[1:][level.values[1:] & ~_any_within(level.values & used, first_rows)[:-1]] = np.nan
    return columns


def _predictor_marks(model: Model, inputs: Inputs) -> list[Array]:
    gaps = [variable.missing for variable in inputs.variables[: model.response]]
    return inputs.marks[: len(model.levels)] + [-gap.view(np.int8) for gap in gaps if gap is not None]


def _min_rows(model: Model, asked: Rolling) -> int:
    if asked.min_rows is not None:
        return asked.min_rows
    return int(asked.window.length) if asked.window and asked.window.in_rows else model.n_terms + 1


def _running_count(flags: Array) -> Array:
    """How many are set before each place, and before the end."""
    counts = np.zeros(len(flags) + 1, np.int64)
    np.cumsum(flags, out=counts[1:])
    return counts


def _any_within(flags: Array, first_rows: Array) -> Array:
    before = _running_count(flags)
    return before[1:] > before[first_rows]


def _hold(reading: Reading, batches: list[Batch]) -> _Held:
    parts = [without_infinities(reading.recipe.rows(batch)) for batch in batches]
    moments = reduce(merge, (summarise(rows) for rows, _ in parts))
    model = Model.of(moments)
    if model.levels:
        recipe = replace(reading.recipe, levels=model.levels)
        parts = [without_infinities(recipe.rows(batch)) for batch in batches]
    pieces = [model.inputs(rows) for rows, _ in parts]
    inputs = pieces[0]
    if len(pieces) > 1:
        variables = [_joined(column) for column in zip(*(piece.variables for piece in pieces), strict=True)]
        weights = [np.concatenate(column) for column in zip(*(p.multipliers for p in pieces), strict=True)]
        # Only the factors' codes are in every batch; the other marks say which whole numbers are missing.
        codes = [np.concatenate([piece.marks[f] for piece in pieces]) for f in range(len(model.levels))]
        gaps = [-variable.missing.view(np.int8) for variable in variables if variable.missing is not None]
        inputs = Inputs(variables, weights, codes + gaps, len(variables[0].values))
    spoiled = np.concatenate([spoiled for _, spoiled in parts])
    return _Held(model, inputs, spoiled, moments.tally.n_rows == inputs.n_rows)


def _joined(parts: Sequence[Numbers]) -> Numbers:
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


def _groups(batches: list[Batch], names: list[str]) -> Numbered | None:
    if not names:
        return None
    parts = [numbered([batch.columns[name] for name in names]) for batch in batches]
    if len(parts) == 1:
        return parts[0]
    keys, places = united([part.keys for part in parts])
    return Numbered(np.concatenate([own[part.codes] for own, part in zip(places, parts, strict=True)]), keys)


def _times(batches: list[Batch], clock: Clock) -> Numbers:
    times = _joined([batch.columns[clock.column] for batch in batches])  # type: ignore[misc]
    if times.missing is not None or times.values.dtype.kind == "f":
        unknown = ~np.isfinite(as_floats(times))
        if unknown.any():
            raise DataError(
                f"{clock.name!r} is missing or infinite in {_locate(batches, int(unknown.argmax()))}. "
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
    if times is not None:
        wide = np.float64 if times.values.dtype.kind == "f" else np.int64
        times = replace(times, values=times.values.astype(wide, copy=False))
    return Timeline(n_rows, firsts, times), order


def _require_order(timeline: Timeline, order: Array | None, batches: list[Batch], asked: Rolling) -> None:
    assert timeline.times is not None and asked.on is not None
    times = timeline.times.values
    early = np.flatnonzero(times[1:] < times[:-1]) + 1
    if timeline.firsts is not None:
        early = early[timeline.firsts[early] < early]
    if len(early):
        row = int((early if order is None else order[early]).min())
        within = " of its group" if asked.by else ""
        raise DataError(
            f"{asked.on.name!r} is not in order: {_locate(batches, row)} is earlier than the row{within} before "
            f"it. Sort the rows by {asked.on.name!r} first."
        )


def _locate(batches: list[Batch], row: int) -> str:
    for batch in batches:
        if row < batch.n_rows:
            break
        row -= batch.n_rows
    return batch.locate(row)
