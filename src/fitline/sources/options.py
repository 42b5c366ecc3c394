"""The options that settle how data is read."""

from __future__ import annotations

import codecs
from collections.abc import Callable
from typing import Literal, TypeAlias, TypedDict

from fitline.errors import DataError

# Told how much of a pass is done, and the total if known: bytes for files, rows otherwise.
Progress: TypeAlias = Callable[[int, int | None], None]


class ReadOptions(TypedDict, total=False):
    """Each is worked out from the data when it is left out or None."""

    sheet: str | int | None
    sep: str | None
    decimal: Literal[".", ","] | None
    dates: Literal["dmy", "mdy"] | None
    encoding: str | None
    header: int | None
    scheduler: str | None


def spelled(option: str, value: str | int) -> str:
    """An option as it is typed in Python and in the shell."""
    in_python = f'"{value}"' if isinstance(value, str) else value
    return f"{option}={in_python} (--{option} {value})"


def check_options(options: ReadOptions) -> None:
    for option in options:
        if option not in ReadOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {option!r}")
    if options.get("decimal") not in (None, ".", ","):
        raise DataError(f'decimal must be "." or ",", not {options["decimal"]!r}.')
    if options.get("dates") not in (None, "dmy", "mdy"):
        raise DataError(f'dates must be "dmy" or "mdy", not {options["dates"]!r}.')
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
