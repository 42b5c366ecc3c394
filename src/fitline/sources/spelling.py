"""How people spell numbers, dates and missing values.

The patterns are valid both in Python, which judges a sample, and in polars, which reads whole columns.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache

from fitline.sources.source import Kind

# In a file these mean "missing" in any column.
MISSING_LABELS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
# These do only among numbers or dates, in any letter case: "None" and "-" are fair names for a category.
MISSING_VALUES = frozenset(
    {word.lower() for word in MISSING_LABELS}
    | {"none", "nil", "nat", "-nan", "missing", "n.a.", "#na", "(null)", "?", ".", "..", "-", "--", "–", "—"}
)
BOOLEANS = {"true": True, "false": False}

GROUPING = "[ '’\u00a0\u202f\u2009]"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
_CURRENCY = "(?:US|[ACR])?[$]|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|kr|zł"
# A numeral with what a spreadsheet may put around it: (1.5), -$1.5, $-1.5, 1.5 €, 1.5%, 1.5-.
DRESSED_NUMBER = (
    rf"^(?P<open>\()?(?P<sign>[-+−])?\s*(?P<prefix>{_CURRENCY})?\s*(?P<inner>[-+−(])?"
    rf"(?P<numeral>[.,]?[0-9](?:[0-9.,]|{GROUPING}[0-9])*{_EXPONENT})"
    rf"\s*(?P<suffix>%|{_CURRENCY})?(?P<close>[-)])?$"
)


def _numeral(point: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:(?:{thousands}[0-9]{{3}})+|(?:{GROUPING}[0-9]{{3}})+)"
    lakhs = f"[1-9][0-9]?(?:{thousands}[0-9]{{2}})+{thousands}[0-9]{{3}}"
    return f"^(?:(?:[0-9]+|{grouped}|{lakhs})(?:{point}[0-9]*)?|{point}[0-9]+){_EXPONENT}$"


NUMERAL = {".": _numeral("[.]", ","), ",": _numeral(",", "[.]")}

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


# Written day first; the month-first reading swaps the two.
EITHER_ORDER_DATE = _date(f"(?P<day>[0-9]{{1,2}})[-/.](?P<month>[0-9]{{1,2}})[-/.]{_YEAR}")
DATES = (
    _date("(?P<year>[0-9]{4})[-/.](?P<month>[0-9]{1,2})[-/.](?P<day>[0-9]{1,2})"),
    EITHER_ORDER_DATE,
    _date(f"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}"),
    _date(f"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}"),
    _date(f"{_MONTH},?[- ](?P<year>[0-9]{{4}})"),
    _date("(?P<year>[0-9]{4})-(?P<month>0[1-9]|1[0-2])"),
)

# Patterns are compiled on first use, to keep them out of start-up.
_compiled = cache(re.compile)
_LONGEST_VALUE = 400


def plain_number() -> re.Pattern[str]:
    """A number that Python and polars read alike. Up to 18 digits always fit an int64."""
    return _compiled(rf"nan|-?[0-9]{{1,18}}(?:[.][0-9]*)?{_EXPONENT}")


@lru_cache(maxsize=4096)
def _short_cell_kind(cell: str) -> Kind | None:
    lowered = cell.lower()
    if lowered in MISSING_VALUES:
        return None
    if lowered in BOOLEANS:
        return "boolean"
    if lowered.lstrip("+-") in ("inf", "infinity"):
        return "number"
    if not _compiled("[0-9]").search(cell):
        return "text"
    if _compiled(NUMERAL["."]).match(cell.removeprefix("-")) or decimal_marks(cell):
        return "number"
    return "date" if any(_compiled(pattern).match(cell) for pattern in DATES) else "text"


def cell_kind(cell: str) -> Kind | None:
    """What one cell looks like; None if it is missing."""
    cell = cell.strip()
    return _short_cell_kind(cell) if len(cell) <= _LONGEST_VALUE else "text"


def decimal_marks(cell: str) -> tuple[str, ...]:
    """The decimal marks under which a cell is a number."""
    dressed = _compiled(DRESSED_NUMBER).match(cell[:_LONGEST_VALUE].strip())
    if dressed is None:
        return ()
    return tuple(mark for mark, pattern in NUMERAL.items() if _compiled(pattern).match(dressed["numeral"]))


def column_kind(sample: Iterable[str | None]) -> Kind | None:
    """What most cells of a sample look like; None if all are missing.

    A majority is enough, so that a typo among numbers is refused instead of turning them into categories.
    """
    kinds: dict[Kind, int] = {}
    for cell, count in Counter(sample).items():
        if cell is not None and (kind := cell_kind(cell)):
            kinds[kind] = kinds.get(kind, 0) + count
    if not kinds:
        return None
    if "boolean" in kinds and len(kinds) > 1:
        kinds["text"] = kinds.get("text", 0) + kinds.pop("boolean")
    commonest = max(kinds, key=kinds.__getitem__)
    return commonest if 2 * kinds[commonest] > sum(kinds.values()) else "text"


def quoted(text: object) -> str:
    """A user's text, safe and short enough for a message."""
    shown = repr(text)
    return shown if len(shown) <= 80 else shown[:76] + "..." + shown[-1]
