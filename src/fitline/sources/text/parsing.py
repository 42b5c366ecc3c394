"""Whole columns of text to numbers and dates. A cell that cannot be read comes back null."""

from __future__ import annotations

from typing import Any

import polars as pl
from numpy.typing import NDArray

from fitline.sources.text import spelling
from fitline.sources.text.evidence import Cells, as_series, deciding_mark

MICROSECONDS_PER_DAY = 86_400_000_000


def without_missing(cells: pl.Series, na: tuple[str, ...] | None = None) -> pl.Series:
    """Cells trimmed, and null where they hold a mark for missing, or one of the usual words or those in `na`."""
    cells = cells.str.strip_chars()
    words = [word.lower() for word in (spelling.MISSING_VALUES if na is None else na)]
    is_mark = cells.str.contains(spelling.MISSING_MARK) & ~cells.str.contains(spelling.ACCOUNTING_ZERO)
    return cells.set((is_mark | cells.str.to_lowercase().is_in(words)).fill_null(False), None)


def numbers_or_nan(cells: Cells, decimal: str | None = None) -> NDArray[Any]:
    """A rough reading that refuses nothing, for checks on columns that are not fitted."""
    series = as_series(cells)
    if not series.dtype.is_numeric():
        decimal = decimal or deciding_mark(series) or "."
        plain = series.cast(pl.Float64, strict=False)
        is_plain = decimal == "." and plain.null_count() == series.null_count()
        series = plain if is_plain else formatted_numbers(series.str.strip_chars(), decimal)[0]
    return series.cast(pl.Float64).to_numpy()


def exact_integers(text: Cells) -> pl.Series | None:
    """The integers, if every cell is one with no sign or zero to spare."""
    cells = as_series(text)
    integers = cells.cast(pl.Int64, strict=False)
    is_whole = integers.null_count() == cells.null_count()
    return integers if is_whole and (integers.cast(pl.String) == cells).all() else None


def plain_numbers(cells: pl.Series) -> pl.Series:
    """Integers if every number is one, since a float would round those above 2^53."""
    floats = cells.cast(pl.Float64, strict=False)
    if (floats != floats.floor()).any():
        return floats
    integers = cells.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == floats.null_count() else floats


def formatted_numbers(cells: pl.Series, decimal: str) -> tuple[pl.Series, pl.Series]:
    """The values for a given decimal mark, and their units: a currency, "%" or null."""
    cells = cells.str.replace(spelling.ACCOUNTING_ZERO, "0")
    parts = cells.str.extract_groups(spelling.FORMATTED_NUMBER).struct.unnest()
    opening = pl.concat_str("open", "sign", "inner", ignore_nulls=True).str.replace("−", "-", literal=True)
    signs = opening + pl.col("close").fill_null("")
    negative = signs.is_in(["-", "()"])
    well_formed = (negative | signs.is_in(["", "+"])) & (
        pl.col("prefix").is_null() | pl.col("suffix").is_null()
    )
    numeral = pl.col("numeral")
    thousands = "," if decimal == "." else "[.]"
    digits = numeral.str.replace_all(f"{thousands}|{spelling.GROUPING}", "").str.replace(
        ",", ".", literal=True
    )
    sign = pl.when(negative).then(pl.lit("-")).otherwise(pl.lit(""))
    plain = pl.when(well_formed & numeral.str.contains(spelling.NUMERAL[decimal])).then(sign + digits)
    text, units = parts.select(text=plain, unit=pl.coalesce("prefix", "suffix"))
    is_infinite = cells.str.contains("(?i)^[-+]?inf(?:inity)?$").fill_null(False)
    return plain_numbers(cells.zip_with(is_infinite, text)), units


def iso_dates(cells: pl.Series) -> pl.Series | None:
    """Microseconds since 1970 if all cells are in one of the usual ISO layouts, which polars reads fast."""
    layouts = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S", 20: "%Y-%m-%d %H:%M:%SZ", 26: "%Y-%m-%d %H:%M:%S%.6f"}
    first = cells.drop_nulls().first()
    if not isinstance(first, str) or len(first) not in layouts or not first[:4].isdigit():
        return None
    if (cells.str.len_bytes() != len(first)).any():
        return None
    layout = layouts[len(first)].replace(" ", "T" if "T" in first else " ")
    times = cells.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    return times.to_physical() if times.null_count() == cells.null_count() else None


def clock_days(cells: pl.Series) -> pl.Series:
    """Times of day and durations, in days."""
    parts = cells.str.to_lowercase().str.extract_groups(spelling.CLOCK).struct.unnest()
    half, hour = pl.coalesce("half", "bare_half"), pl.col("hour").cast(pl.Int64)
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(_hour_of_day(hour, half))
    second = pl.col("second").str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
    seconds = (hour * 60 + pl.col("minute").cast(pl.Int64)) * 60 + second
    signed = parts.select(pl.when(pl.col("sign").is_null()).then(seconds).otherwise(-seconds)).to_series()
    # polars would multiply by the reciprocal, which rounds twice.
    return pl.Series(signed.to_numpy() / 86_400, nan_to_null=True)


def _hour_of_day(hour: pl.Expr, half: pl.Expr) -> pl.Expr:
    return hour % 12 + 12 * (half == "pm").cast(pl.Int64)


def spelled_dates(cells: pl.Series, order: str, first_year: int) -> pl.Series:
    """Microseconds since 1970-01-01 UTC. `order` says how to read 01/02/24, and `first_year` its century."""
    distinct = cells.drop_nulls().unique()
    ticks = pl.repeat(None, len(distinct), dtype=pl.Int64, eager=True)
    for pattern in spelling.DATES[order]:
        if ticks.has_nulls() and distinct.str.contains(pattern).any():
            parts = distinct.str.to_lowercase().str.extract_groups(pattern).struct.unnest()
            if "quarter" in parts.columns:
                parts = parts.with_columns(month=(3 * pl.col("quarter").cast(pl.Int64) - 2).cast(pl.String))
            parts = parts.with_columns(day=pl.col("day").fill_null("1") if "day" in parts else pl.lit("1"))
            ticks = ticks.fill_null(parts.select(_microseconds(first_year)).to_series())
    if distinct.is_empty():
        return cells.cast(pl.Int64)
    return cells.replace_strict(distinct, ticks, default=None, return_dtype=pl.Int64)


def _microseconds(first_year: int) -> pl.Expr:
    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Int64).fill_null(0)

    in_full = (first_year + (number("year") - first_year) % 100).cast(pl.String)
    year = pl.when(pl.col("year").str.len_bytes() == 2).then(in_full).otherwise("year")
    month = pl.col("month").str.head(3).replace(list(spelling.MONTHS), [str(n) for n in range(1, 13)])
    day = pl.concat_str(year, month, "day", separator="-").str.to_date("%Y-%m-%d", strict=False)
    hour = (
        pl.when(pl.col("half").is_null() & (number("hour") < 24))
        .then(number("hour"))
        .when(number("hour") <= 12)
        .then(_hour_of_day(number("hour"), pl.col("half")))
    )
    sign = pl.when(pl.col("zone_sign") == "-").then(-1).otherwise(1)
    zone = sign * (number("zone_hour") * 60 + number("zone_minute"))
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    fraction = pl.col("fraction").str.head(6).str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
    return day.cast(pl.Int64) * MICROSECONDS_PER_DAY + seconds * 1_000_000 + fraction
