"""The latest dates that a fit saw, and the dates that follow them."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from fitline.errors import DataError
from fitline.formula.operations import MICROSECONDS_PER_DAY
from fitline.kernels.vector import Array
from fitline.moments.cells import as_floats, is_missing
from fitline.sources import Batch, Numbers

# Distinct microseconds since 1970-01-01, in order.
Latest: TypeAlias = tuple[int, ...]

KEPT = 30
# Dates are regular if this share of them come one step after the last, and the rest a whole number of steps.
_REGULAR_SHARE = 0.6
_YEAR_10000 = 253_402_300_800_000_000


def latest_in(batch: Batch, name: str, others: tuple[str, ...]) -> Latest:
    """Among the rows that have the `others` too, so that rows left empty for a forecast do not count."""
    column = batch.columns[name]
    if not isinstance(column, Numbers):  # each date is a category
        return ()

    def among(rows: slice | Array) -> Array:
        own = column.take(rows)
        absent = np.any([is_missing(batch.columns[other].take(rows)) for other in (name, *others)], axis=0)
        return np.unique(own.values[~absent])[-KEPT:]

    # Most tables are in order, so their last rows rule out nearly all the others.
    last = among(slice(-50 * KEPT, None))
    if batch.n_rows > 50 * KEPT:
        last = among(np.flatnonzero(column.values >= last[0]) if len(last) == KEPT else slice(None))
    if not column.ticks_per_day:
        return tuple(
            round(days * MICROSECONDS_PER_DAY)
            for days in as_floats(Numbers(last)).tolist()
            if abs(days) < 1e7
        )
    return joined((), tuple(tick * MICROSECONDS_PER_DAY // column.ticks_per_day for tick in last.tolist()))


def joined(earlier: Latest, later: Latest) -> Latest:
    return tuple(sorted(time for time in {*earlier, *later} if abs(time) < _YEAR_10000))[-KEPT:]


def is_regular(latest: Latest) -> bool:
    return _following(latest, 1) is not None


def dates_ahead(latest: Latest, name: str, count: int) -> Array:
    """The next dates, as datetime64: by months, by working days, or by one length of time."""
    if (dates := _following(latest, count)) is None:
        raise DataError(
            f"The last dates in {name!r} are not evenly spaced, so the next ones are not known. "
            "Give a file of the dates to predict."
        )
    if not len(dates):
        raise DataError(f"{count:,} steps ahead is past the year 9999.")
    days = dates.astype("M8[D]")
    return days if (days == dates).all() else dates


def _following(latest: Latest, count: int) -> Array | None:
    """None if the dates are not regular, and empty if they would run too far."""
    if len(latest) < 2:
        return None
    times = np.array(latest, "M8[us]")
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    clock = times[-1] - days[-1]
    if (times - days == clock).all():
        # A day that a short month lacks falls on its last, so the 31st stands for every month's end.
        for day in (np.timedelta64(30, "D"), (days - months).max()):
            if (_on_day(months, day) == days).all() and (ahead := _steps(months.astype(np.int64), count)):
                last = _on_day(np.array(ahead, "M8[M]"), day)
                return last + clock if last[-1] < np.datetime64("10000-01-01") else times[:0]
        if np.is_busday(days).all() and (days[-1] - days[0]).astype(int) >= 7:
            working = np.busday_count(days[0], days)
            if (ahead := _steps(working, count)) and ahead.step == 1:
                return np.busday_offset(days[0], ahead) + clock  # type: ignore[no-any-return]
    if (ahead := _steps(np.array(latest), count)) is None:
        return None
    return np.array(ahead if ahead[-1] < _YEAR_10000 else [], "M8[us]")


def _on_day(months: Array, day: np.timedelta64) -> Array:
    last = (months + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
    return np.minimum(months.astype("M8[D]") + day, last)  # type: ignore[no-any-return]


def _steps(places: Array, count: int) -> range | None:
    gaps = np.diff(places)
    step, last = int(gaps.min()), int(places[-1])
    if (gaps % step).any() or np.mean(gaps == step) < _REGULAR_SHARE:
        return None
    return range(last + step, last + step * (count + 1), step)
