"""The options that settle how data is read."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Collection
from typing import Literal, TypeAlias, TypedDict

from fitline.errors import DataError, FitlineError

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


_CHOICES = {"decimal": (".", ","), "dates": ("dmy", "mdy", "ymd", "my"), "summary_rows": ("keep", "drop")}

# Whatever a verb does not take itself arrives here as a reading option, so its message needs their names.
_EVERY_FIT = ("data", "degree", "intercept", "weights", "missing")
_ONE_FIT = (*_EVERY_FIT, "counts", "ridge", "cov", "lags", "cluster")
VERB_OPTIONS = {
    "fit": _ONE_FIT,
    "fit_logistic": (*_ONE_FIT, "firth"),
    "fit_groups": (*_EVERY_FIT, "counts", "by"),
    "fit_rolling": (*_EVERY_FIT, "window", "on", "by", "min_rows", "half_life", "residual", "forecast"),
    "fit_many": (*_EVERY_FIT, "counts", "responses"),
    "predict_interval": ("kind", "level", "weights"),
}


def spelled(option: str, value: str | int) -> str:
    """An option as it is typed in Python and in the shell."""
    in_python = f'"{value}"' if isinstance(value, str) else value
    return f"{option}={in_python} (--{option.replace('_', '-')} {value})"


def check_options(options: ReadOptions) -> None:
    for option in options:
        if option not in ReadOptions.__annotations__:
            raise _unknown_option(option)
    for option, choices in _CHOICES.items():
        if (value := options.get(option)) is not None and not (isinstance(value, str) and value in choices):
            listed = " or ".join(f'"{choice}"' for choice in choices)
            raise DataError(f"{option} must be {listed}, not {value!r}.")
    year = options.get("first_year")
    if year is not None and not (isinstance(year, int) and 1000 <= year <= 9900):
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


def _unknown_option(option: str) -> FitlineError:
    from difflib import get_close_matches

    if verbs := [verb for verb, own in VERB_OPTIONS.items() if option in own]:
        return FitlineError(f"{option}= cannot be used here. It is an option of {', '.join(verbs)}.")
    known = sorted({*ReadOptions.__annotations__, *(name for own in VERB_OPTIONS.values() for name in own)})
    typed = option.lower()[:100]
    nearest = get_close_matches(typed, known, n=1) or [name for name in known if name in typed.split("_")]
    advice = f"Did you mean {nearest[0]}=?" if nearest else f"The options are: {', '.join(known)}."
    return FitlineError(f"There is no option {option!r}. {advice}")
