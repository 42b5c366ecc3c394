"""The labels that people put on a row of totals or other statistics."""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np

# Each word, and the statistic that it names.
STATISTIC_OF = {
    word: statistic
    for statistic, words in {
        "sum": "total totals subtotal subtotals totale totaal sum summe zwischensumme gesamt insgesamt all overall",
        "mean": "mean average avg mittelwert durchschnitt moyenne",
        "sd": "sd s.d std stdev stddev dev deviation",
        "variance": "variance",
        "median": "median",
        "min": "min minimum",
        "max": "max maximum",
        "count": "count",
    }.items()
    for word in words.split()
}
# These are too common as categories to mean anything, except right after one of the others.
COMPANION = r"(?i)^\s*(?:n|se|sem|cv|var|range|mode|iqr|[0-9]{2}%)\s*:?\s*$"

_WORD = "|".join(word.replace(".", "[.]") for word in STATISTIC_OF)
# As in "Mean", "Std. dev.", "North Total", "Total for 2024" and "Mean (kg)".
LABEL = (
    r"(?i)^\s*(?:.{0,60}\b(?:sub)?totals?\b.{0,60}|(?:.{1,60} )?(?:average|mean)"
    rf"|(?:std?[.]? ?|standard )?(?:{_WORD}))[.]?(?: ?\(.{{1,20}}\))?\s*:?\s*$"
)
_IN_TEXT = rf"""total|(?:{_WORD})[.:" ]*[(,;|\t\r\n]"""
_BYTES_OF_NUMBERS = b"0123456789.+-eE/:,;|\t\r\n "
# Up to here, Python searches faster than polars is imported.
_SHORT_TEXT = 256 << 10


@lru_cache(maxsize=1024)
def word_of(label: str) -> str:
    """The word that counts in a label; "total" wherever that occurs."""
    lowered = label.casefold()
    words = re.findall(rf"(?:\b|(?<=st)|(?<=std))(?:{_WORD})\b", lowered.partition("(")[0])
    return "total" if "total" in lowered or not words else str(words[-1])


def has_only_numbers(text: bytes) -> bool:
    return not text.translate(None, _BYTES_OF_NUMBERS)


def words_in(text: bytes, sep: str) -> frozenset[str]:
    """The words of all labels in these lines, and perhaps others: a quick search that knows no cells."""
    pattern = _IN_TEXT.replace("[(,", f"[\\x{ord(sep):02x}(,")
    if len(text) <= _SHORT_TEXT:
        found = (
            []
            if has_only_numbers(text)
            else re.findall(rf"total|\b(?:{pattern})", text.decode("latin-1").lower())
        )
    elif np.frombuffer(text, np.uint8).max() < ord("A"):
        found = []
    else:
        import polars as pl

        matches = pl.Series([text.decode(errors="replace")]).str.extract_all(rf"(?i-u)total|\b(?:{pattern})")
        found = matches[0].unique().to_list()
    return frozenset(word_of(match.rstrip(sep)) for match in set(found))
