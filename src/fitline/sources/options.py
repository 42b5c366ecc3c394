"""The options that settle how data is read."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Collection, Iterable
from numbers import Real
from typing import Literal, NamedTuple, TypeAlias, TypedDict

from fitline.errors import DataError
from fitline.options import unknown_option

# Told how much of a pass is done, and the total if known: bytes for files, rows otherwise.
Progress: TypeAlias = Callable[[int, int | None], None]


class ReadOptions(TypedDict, total=False):
    """Each is worked out from the data when it is left out or None."""

    sheet: str | int | None
    sep: str | None
    decimal: Literal[".", ","] | None
    dates: Literal["dmy", "mdy", "ymd", "my"] | None
    first_year: int | None
    na: Collection[str | float] | str | float | None
    summary_rows: Literal["keep", "drop"] | None
    encoding: str | None
    header: int | None
    scheduler: str | None


class FileRequest(NamedTuple):
    """What a caller wants of a file. `mentioned` are the names that it expects, which tell the header.

    With `every_row`, blank rows and totals stay, with no values, so that results line up with the file.
    """

    mentioned: Collection[str]
    options: ReadOptions
    every_row: bool

    @property
    def expected(self) -> set[str]:
        return {name.strip().casefold() for name in self.mentioned}


# Those that any data may need, since any may hold text.
CELL_OPTIONS = ("decimal", "dates", "first_year", "na")
YEARS = range(1000, 9901)
CHOICES = {"decimal": (".", ","), "dates": ("dmy", "mdy", "ymd", "my"), "summary_rows": ("keep", "drop")}


def spelled(option: str, value: str | int) -> str:
    """An option as it is typed in Python and in the shell."""
    in_python = f'"{value}"' if isinstance(value, str) else value
    return f"{option}={in_python} (--{option.replace('_', '-')} {value})"


def na_values(options: ReadOptions) -> tuple[str, ...] | None:
    """The option `na` as text; None if it was not given."""
    na = options.get("na")
    if na is None:
        return None
    marks = list(na) if isinstance(na, Iterable) and not isinstance(na, str) else [na]
    if not all(isinstance(mark, str | Real) for mark in marks):
        raise DataError(f'na must be a list of words and numbers, such as ["NA", -999], not {na!r}.')
    return tuple(dict.fromkeys(filter(None, (str(mark).strip() for mark in marks))))


def check_options(options: ReadOptions, *, are_files: bool = False, is_dask: bool = False) -> None:
    for option, given in options.items():
        if option not in ReadOptions.__annotations__:
            raise unknown_option(option, list(ReadOptions.__annotations__))
        if given is None or are_files or option in CELL_OPTIONS or (is_dask and option == "scheduler"):
            continue
        use = "files and Dask collections" if option == "scheduler" else "files"
        raise DataError(f"{option}= is for {use}, and does nothing for this data. Leave the option out.")
    for option, choices in CHOICES.items():
        if (value := options.get(option)) is not None and not (isinstance(value, str) and value in choices):
            listed = " or ".join(f'"{choice}"' for choice in choices)
            raise DataError(f"{option} must be {listed}, not {value!r}.")
    na_values(options)
    year = options.get("first_year")
    if year is not None and not (isinstance(year, int) and year in YEARS):
        raise DataError(f"first_year must be a year of four digits, such as 1930, not {year!r}.")
    sep = options.get("sep")
    if sep not in (None, "tab", "\\t") and not (
        isinstance(sep, str) and len(sep) == 1 and sep.isascii() and sep not in '"\r\n\0'
    ):
        raise DataError(f'sep must be one ASCII character, such as ";", or "tab", not {sep!r}.')
    header = options.get("header")
    if header is not None and not (isinstance(header, int) and header >= 0):
        raise DataError(f"header must be the header's line number, or 0 if there is none, not {header!r}.")
    if (encoding := options.get("encoding")) is not None:
        try:
            "".encode(codecs.lookup(encoding).name)
        except (LookupError, TypeError, ValueError):
            raise DataError(f'Unknown encoding {encoding!r}. Try "utf-8", "utf-16" or "cp1252".') from None
