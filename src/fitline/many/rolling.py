"""A least-squares fit at every row, on a window of the rows up to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.errors import FitlineError
from fitline.kernels.decay import total_weights
from fitline.kernels.vector import Array
from fitline.kernels.windows import Windows, find_starts
from fitline.many.batched import Inputs, Model, missing_marks
from fitline.many.collinear import off_the_plane
from fitline.many.fits import Detail, Fits
from fitline.many.held_rows import Clock, HeldRows
from fitline.many.window_bounds import REMEMBERED_EPOCHS, Bounds, Length, Timeline, read_length
from fitline.many.windows import WindowFitter
from fitline.options import FitOptions
from fitline.sources import Numbers


@dataclass(frozen=True)
class Rolling:
    """What is asked of each window."""

    window: Length | None
    half_life: Length | None
    on: Clock | None
    options: FitOptions

    @staticmethod
    def of(options: FitOptions, on: Clock | None) -> Rolling:
        window = read_length(options.window, "window", on and on.role)
        if window and window.in_rows:
            if window.size.denominator > 1:
                raise FitlineError(f"A window of rows must be a whole number, not {options.window!r}.")
            if options.min_rows and options.min_rows > window.size:
                raise FitlineError(
                    f"min_rows={options.min_rows} is more than a window of {options.window} rows can hold."
                )
        return Rolling(window, read_length(options.half_life, "half_life", on and on.role), on, options)

    def min_rows(self, model: Model) -> int:
        if self.options.min_rows is not None:
            return self.options.min_rows
        return int(self.window.size) if self.window and self.window.in_rows else model.n_terms + 1

    def bounds(self, model: Model, timeline: Timeline) -> Bounds:
        """Refuses a window that is too short for any of them to be fitted."""
        for length in (self.window, self.half_life) if self.on else ():
            timeline.refuse_slips(length, self.on.name if self.on else "")
        bounds = timeline.bounds(self.window)
        if self.window is None:
            return bounds
        needed = max(self.min_rows(model), model.least_rank)
        most = int(self.window.size) if self.window.in_rows else bounds.longest()
        if most < needed <= timeline.bounds(None).longest():
            raise FitlineError(
                f"{self.window.text} never holds more than {most:,} row(s), but a fit needs {needed:,}. "
                "Give a longer window."
            )
        return bounds


def roll(rows: HeldRows, timeline: Timeline, bounds: Bounds, asked: Rolling) -> dict[str, Any]:
    """The result's columns, but for the keys."""
    model, inputs, options = rows.model, rows.inputs, asked.options
    (starts, stops), first_rows, epochs = bounds, bounds.starts, np.empty(0)
    if decay := asked.half_life and timeline.decay(asked.half_life):
        inputs = replace(inputs, multipliers=[*inputs.multipliers, np.exp2(decay.fractions)])
        epochs = decay.epochs
        starts = find_starts(first_rows, epochs, epochs - REMEMBERED_EPOCHS)
    if rows.all_used:
        sizes = stops - first_rows
    else:
        used = inputs.used()
        before = _running_count(used)
        starts, stops, sizes = before[starts], before[1:], before[1:] - before[first_rows]
        inputs, epochs = inputs.take(np.flatnonzero(used)), epochs[used] if decay else epochs

    fitter, windows = (
        WindowFitter(model, inputs, asked.min_rows(model)),
        Windows(starts, stops, sizes, epochs),
    )
    if options.residual or options.forecast:
        fits = fitter.fit(windows, Detail.LINE)
    elif rows.all_used and asked.window and asked.window.in_rows:
        fits = fitter.fit_sliding(windows, int(asked.window.size))
    else:
        fits = fitter.fit(windows, Detail.NONE)
    if decay:
        _count_effective_rows(fits, windows, inputs.multipliers[-1])
    if rows.spoiled.any():
        before = _running_count(rows.spoiled)
        fits.refuse_infinite(np.flatnonzero(before[1:] > before[first_rows]))
    extras = {}
    if options.residual:
        extras["residual"] = _residuals(fits, fitter, windows, rows.inputs)
    if options.forecast:
        # A forecast is minus the residual that a response of zero would have from the window before.
        marks = rows.inputs.marks[: len(model.levels)] + missing_marks(
            rows.inputs.variables[: model.response]
        )
        zeros = Numbers(np.broadcast_to(0.0, rows.inputs.n_rows))
        following = (
            replace(rows.inputs, marks=marks).with_response(model.response, zeros).take(slice(1, None))
        )
        forecast = extras["forecast"] = np.full(rows.inputs.n_rows, np.nan)
        forecast[1:] = 0.0 - _residuals(fits, fitter, windows, following)
        forecast[rows.spoiled] = np.nan
        if timeline.firsts is not None:
            forecast[timeline.firsts] = np.nan
    return fits.estimates(sizes, options.p_values).columns(options.p_values) | extras


def _count_effective_rows(fits: Fits, windows: Windows, decay: Array) -> None:
    """An old row is no noisier than a new one, so the errors go by Kish's (1965) effective number of rows."""
    total = total_weights(decay, windows)
    squares = total_weights(decay * decay, windows._replace(epochs=2 * windows.epochs))
    rank = fits.rank
    with np.errstate(all="ignore"):
        fits.df = total * total / squares - rank
        widening = np.sqrt(np.where(fits.df > 0, (windows.sizes - rank) / fits.df, np.nan))
        np.multiply(fits.stderr, widening, out=fits.stderr)
        np.multiply(fits.sigma, widening * np.sqrt(total / squares), out=fits.sigma)


def _residuals(fits: Fits, fitter: WindowFitter, windows: Windows, rows: Inputs) -> Array:
    """Each row's residual from the window in its place; NaN if it breaks a collinearity of that window's rows."""
    residuals, model = fits.residuals(rows, np.arange(rows.n_rows)), fits.model
    for places in fits.collinear():
        places = places[places < rows.n_rows]
        own = windows.take(places)
        detailed = fitter.fit(own, Detail.ALL)
        left = detailed.residualised(
            rows.take(places).unweighted(), np.arange(len(places)), model.n_terms + 1
        )
        # The window's last row shows the size of its weights.
        root_weight = (
            fitter.inputs.take(own.stops - 1).slot_values()[0] * detailed.answers.details[model.n_slots]
        )
        multipliers = [detailed.multipliers(column) for column in range(model.n_terms)]
        residuals[places[off_the_plane(left * root_weight, multipliers, detailed.measures, own.sizes)]] = (
            np.nan
        )
    return residuals


def _running_count(flags: Array) -> Array:
    """How many are set before each place, and before the end."""
    counts = np.zeros(len(flags) + 1, np.int64)
    np.cumsum(flags, out=counts[1:])
    return counts
