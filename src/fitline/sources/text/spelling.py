"""How people spell numbers, dates and missing values.

The patterns are valid both in Python, which judges a sample, and in polars, which reads whole columns.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from fitline.sources.options import spelled
from fitline.sources.schema import Kind

# In a file these mean "missing" in any column.
MISSING_LABELS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
# These do only among numbers or dates, in any letter case: "None" is a fair name for a category.
MISSING_VALUES = frozenset(
    {word.lower() for word in MISSING_LABELS}
    | {"none", "nil", "nat", "-nan", "missing", "n.a.", "#na", "(null)"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
)
# So does a mark with no letter or digit, such as *** or a dash.
MISSING_MARK = r"^(?:[^\w∞]|_)*$"
BOOLEANS = {"true": True, "false": False}

GROUPING = "[ '’\u00a0\u202f\u2009]"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
_CURRENCY = "(?:US|[ACR])?[$]|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|kr|zł"
# A numeral with what a spreadsheet may put around it: (1.5), -$1.5, $-1.5, 1.5 €, 1.5%, 1.5-.
FORMATTED_NUMBER = (
    rf"^(?P<open>\()?(?P<sign>[-+−])?\s*(?P<prefix>{_CURRENCY})?\s*(?P<inner>[-+−(])?"
    rf"(?P<numeral>[.,]?[0-9](?:[0-9.,]|{GROUPING}[0-9])*{_EXPONENT})"
    rf"\s*(?P<suffix>%|{_CURRENCY})?(?P<close>[-)])?$"
)
# Excel's accounting format shows zero as a dash.
ACCOUNTING_ZERO = rf"^(?:{_CURRENCY})\s*-$|^-\s*(?:{_CURRENCY})$"


def _numeral(point: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:(?:{thousands}[0-9]{{3}})+|(?:{GROUPING}[0-9]{{3}})+)"
    lakhs = f"[1-9][0-9]?(?:{thousands}[0-9]{{2}})+{thousands}[0-9]{{3}}"
    return f"^(?:(?:[0-9]+|{grouped}|{lakhs})(?:{point}[0-9]*)?|{point}[0-9]+){_EXPONENT}$"


NUMERAL = {".": _numeral("[.]", ","), ",": _numeral(",", "[.]")}
# One mark with three digits after it, which may separate thousands or decimals.
EITHER_MARK = "^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"
WHOLE_NUMBER = r"^\s*[-+]?[0-9]+(?:[.]0)?\s*$"
BAND = r"[0-9]\s*-\s*$"  # 50- is "50 and over"
_PLAIN_VALUE = "0|-?[1-9][0-9]{0,17}|-?[0-9]{1,17}(?:[.][0-9]{1,22})?e[-+][0-9]+|-?[0-9]{1,17}[.][0-9]{1,22}"

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)[.]?"
)
_DAY = "(?P<day>[0-9]{1,2})(?:st|nd|rd|th|[.])?"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_TIME = (
    r"(?:(?:t|,?\s+)(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)?\s*(?P<half>am|pm)?"
    r"\s*(?:z|utc|gmt)?(?:(?P<zone_sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?"
)


def _date(pattern: str) -> str:
    return f"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{pattern}{_TIME}$"


_FULL_YEAR = "(?P<year>[0-9]{4})"
_SHORT_YEAR = "(?P<year>[0-9]{2})"
_MONTH_NUMBER = "(?P<month>0?[1-9]|1[0-2])"
_QUARTER = "q(?P<quarter>[1-4])"
_DAY_FIRST = _date(f"(?P<day>[0-9]{{1,2}})[-/.](?P<month>[0-9]{{1,2}})[-/.]{_YEAR}")
_IN_ONE_ORDER = (
    _date(f"{_FULL_YEAR}[-/.](?P<month>[0-9]{{1,2}})[-/.](?P<day>[0-9]{{1,2}})"),
    _date(f"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}"),
    _date(f"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}"),
    _date(f"{_FULL_YEAR}[-/ ]{_MONTH}(?:[-/ ]{_DAY})?"),
    _date(f"{_MONTH},?[-/ ]?{_FULL_YEAR}"),
    _date(f"{_FULL_YEAR}(?:[-/]|-?m){_MONTH_NUMBER}"),
    _date(f"{_MONTH_NUMBER}[-/]{_FULL_YEAR}"),
    _date(f"{_FULL_YEAR}[-/ ]?{_QUARTER}"),
    _date(f"{_QUARTER}[-/ ]?{_FULL_YEAR}"),
)
# The patterns for each value of the option `dates`. The first that fits a cell counts.
DATES = {
    "dmy": (_DAY_FIRST, *_IN_ONE_ORDER),
    "mdy": (_date(f"(?P<month>[0-9]{{1,2}})[-/.](?P<day>[0-9]{{1,2}})[-/.]{_YEAR}"), *_IN_ONE_ORDER),
    "ymd": (
        _date(f"{_SHORT_YEAR}[-/.](?P<month>[0-9]{{1,2}})[-/.](?P<day>[0-9]{{1,2}})"),
        _date(f"{_SHORT_YEAR}[-/ ]{_MONTH}(?:[-/ ]{_DAY})?"),
        *_IN_ONE_ORDER,
    ),
    "my": (
        _date(f"{_MONTH}[-/ ]?'?{_SHORT_YEAR}"),
        _date(f"{_MONTH_NUMBER}[-/]{_SHORT_YEAR}"),
        _date(f"{_QUARTER}[-/ ]?'?{_SHORT_YEAR}"),
        *_IN_ONE_ORDER,
    ),
}
ISO_DATE = r"^\s*[0-9]{4}-[0-9]{2}-[0-9]{2}"
UTC_OFFSET = r"(?P<time>[0-9]:[0-5][0-9][^-+]*)[-+][0-9:]+\s*$"
# A month or a quarter of a year.
# Such as 2005-06, which is also a month.
SCHOOL_YEAR = rf"^\s*[0-9]{{2}}(?:{'|'.join(f'{year:02}[-/]{year + 1:02}' for year in range(12))})\s*$"
PERIOD = (
    r"(?i)^\s*(?:[0-9]{4}[-/ ]?(?:[qm]?[0-9]{1,2}|[a-z]+[.]?)"
    r"|(?:q[1-4]|[a-z]+[.]?,?|[0-9]{1,2})[-/ ]?[0-9]{4})\s*$"
)
DATE_IN_ANY_ORDER = "(?:^| )[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]"
_SHORT_YEAR_FIRST = _date("[0-9]{2}/[0-9]{1,2}/[0-9]")

# A time of day or a duration. Without seconds or am/pm, 10:15 could as well be minutes and seconds.
CLOCK = (
    r"(?i)^(?P<sign>-)?(?P<hour>[0-9]{1,7}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9](?:[.,][0-9]+)?)\s*(?P<half>[ap]m)?|\s*(?P<bare_half>[ap]m))$"
)

_AMOUNT = "[-+−]?[.,]?[0-9][0-9.,]*"
_UNIT = "[mkcµμn]?[gml]|lbs?|oz|ft|in|mi|[mµμn]?s|min|h|hrs?|yrs?|[kmgt]b|[km]?wh?|°[cf]?|k|bn"


class Unreadable(NamedTuple):
    """A spelling of a quantity that has no one value. `may_label` if it also names doses or bands."""

    pattern: str
    fault: str
    way_out: str
    may_label: bool = False


_UNREADABLE = (
    Unreadable(
        rf"(?:{_MONTH}|q[1-4])[-/ ]?'?[0-9]{{1,2}}|(?:0[1-9]|1[0-2])/[0-9]{{2}}",
        "has no four-digit year",
        f"If it ends in the year, pass {spelled('dates', 'my')}; otherwise write the dates in full.",
    ),
    Unreadable(
        f"[0-9]{{1,2}}[-/ ]{_MONTH}",
        "has no four-digit year",
        f"If it starts with the year, pass {spelled('dates', 'ymd')}; otherwise write the dates in full.",
    ),
    Unreadable(
        r".*[0-9]:[0-5][0-9]:[0-5][0-9].*|[0-9]{1,2}[.]?[-/ ][^\W\d]{3,10}[.]?[-/ ][0-9]{4}|[0-9]{4}[年년].*"
        "|(?:[12][0-9]|3[01])/[01][0-9]",
        "looks like a date, in a spelling that is not known",
        "Write it as in 2024-01-31 14:30:00+01:00.",
        may_label=True,
    ),
    Unreadable(
        rf'(?:Rs|Rp|RM|Fr|kr)[.]? ?{_AMOUNT}|="{_AMOUNT}"',
        "is a number with more around it",
        "Leave only the numbers in the column.",
        may_label=True,
    ),
    Unreadable(
        "[0-9]{4}-?w[0-5][0-9]", "is a week, whose first day differs by country", "Write it as a date."
    ),
    Unreadable(
        "-?[0-9]+:[0-5][0-9](?:[.,][0-9]+)?",
        "could be hours and minutes, or minutes and seconds",
        "Write the column as h:mm:ss, or as plain numbers.",
    ),
    Unreadable(
        rf"(?:[<>]=?|[≤≥~≈])\s*{_AMOUNT}\s*\S{{0,8}}",
        "is a bound or a guess, not a value",
        "Put a number in its place, or empty the cell to leave the row out.",
        may_label=True,
    ),
    Unreadable(
        rf"{_AMOUNT}(?:\s+(?:[^\W\d]|°)[\w/%°.]{{0,11}}|(?:{_UNIT})(?:[2²3³]|/\w+)?)",
        "is a number with a unit",
        "Convert the column to one unit, and move that to the header.",
        may_label=True,
    ),
)

# Patterns are compiled on first use, to keep them out of start-up.
compiled = cache(re.compile)
_LONGEST_VALUE = 400


def are_plain_numbers(cells: Sequence[str]) -> bool:
    """Whether Python and polars read all these alike, as numbers or "nan". Up to 18 digits fit an int64."""
    text = "\n".join(cells) + "\n"
    plain = compiled(r"(?:-?+[0-9]{1,18}+(?:\.[0-9]*+)?+(?:\n|[eE][-+]?[0-9]+\n)|nan\n)*+")
    return plain.fullmatch(text) is not None and text.count("\n") == len(cells)


@lru_cache(maxsize=4096)
def unreadable(cell: str) -> Unreadable | None:
    cell = cell.strip()
    if len(cell) > _LONGEST_VALUE or not compiled("[0-9]").search(cell) or cell_kind(cell) != "text":
        return None
    return next((form for form in _UNREADABLE if compiled(form.pattern, re.I).fullmatch(cell)), None)


@lru_cache(maxsize=4096)
def _short_cell_kind(cell: str) -> Kind | None:
    lowered = cell.lower()
    if lowered in MISSING_VALUES:
        return None
    if not cell[0].isalnum() and compiled(MISSING_MARK).match(cell):
        return "number" if compiled(ACCOUNTING_ZERO).match(cell) else None
    if lowered in BOOLEANS:
        return "boolean"
    if lowered.lstrip("+-") in ("inf", "infinity") or ("-" in cell and compiled(ACCOUNTING_ZERO).match(cell)):
        return "number"
    if not compiled("[0-9]").search(cell):
        return "text"
    if compiled(NUMERAL["."]).match(cell.removeprefix("-")) or decimal_marks(cell):
        return "number"
    if compiled(CLOCK).match(cell):
        return "number"
    return "date" if is_date(cell, "dmy") or compiled(_SHORT_YEAR_FIRST).match(cell) else "text"


def is_date(cell: str, order: str) -> bool:
    return any(compiled(pattern).match(cell.strip()[:_LONGEST_VALUE]) for pattern in DATES[order])


def cell_kind(cell: str) -> Kind | None:
    """What one cell looks like; None if it is missing."""
    cell = cell.strip()
    return _short_cell_kind(cell) if len(cell) <= _LONGEST_VALUE else "text"


def decimal_marks(cell: str) -> tuple[str, ...]:
    """The decimal marks under which a cell is a number."""
    parts = compiled(FORMATTED_NUMBER).match(cell[:_LONGEST_VALUE].strip())
    if parts is None:
        return ()
    return tuple(mark for mark, pattern in NUMERAL.items() if compiled(pattern).match(parts["numeral"]))


def plain_value(text: str) -> int | float | str:
    """The number that Python would write as this text, so not 007 or 1.10; or else the text."""
    if not compiled(_PLAIN_VALUE).fullmatch(text):
        return text
    if text.lstrip("-").isdigit():
        return int(text)
    value = float(text)
    return text if repr(value) != text else int(value) if value.is_integer() else value


def quoted(text: object) -> str:
    """A user's text, safe and short enough for a message."""
    shown = repr(text)
    return shown if len(shown) <= 80 else shown[:76] + "..." + shown[-1]
