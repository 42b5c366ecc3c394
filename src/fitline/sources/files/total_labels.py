"""The labels that people put on a row of totals or other statistics."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from fitline.sources.text.evidence import as_series

# Each word, and the statistic that it names.
STATISTIC_OF = {
    word: statistic
    for statistic, words in {
        "sum": "total totals subtotal subtotals totale totaal sum all overall somme suma summa "
        "summe zwischensumme gesamtsumme gesamt insgesamt gesamtergebnis",
        "mean": "mean means average averages avg mittelwert durchschnitt moyenne",
        "sd": "sd s.d std stdev stddev dev deviation",
        "variance": "variance",
        "median": "median",
        "min": "min minimum",
        "max": "max maximum",
        "count": "count",
    }.items()
    for word in words.split()
}
_WORD = "|".join(word.replace(".", "[.]") for word in STATISTIC_OF)
# As in "Mean", "Std. dev.", "North Total", "Total for 2024" and "Mean (kg)".
LABEL = (
    r"(?i)^\s*(?:.{0,60}\b(?:sub)?totals?\b.{0,60}|(?:.{1,60} )?(?:average|mean)"
    rf"|(?:std?[.]? ?|standard )?(?:{_WORD}))[.]?(?: ?\(.{{1,20}}\))?\s*:?\s*$"
)
# These are too common as categories to mean anything, except right after one of the others.
COMPANION = r"^\s*(?i:n|se|sem|cv|var|range|mode|iqr|[0-9]{2}%)\s*:?\s*$"
_END_BYTES = 64 << 10
_LETTERS = bytes(byte if bytes([byte]).isalpha() else ord(" ") for byte in range(256))


@lru_cache(maxsize=1024)
def word_of(label: str) -> str:
    """The word that counts in a label; "total" wherever that occurs."""
    lowered = label.casefold()
    words = re.findall(rf"(?:\b|(?<=st)|(?<=std))(?:{_WORD})\b", lowered.partition("(")[0])
    return "total" if "total" in lowered or not words else str(words[-1])


@lru_cache(maxsize=1024)
def statistic_of(label: str) -> str:
    return STATISTIC_OF[word_of(label)] if re.match(LABEL, label) else ""


def is_bare(label: str) -> bool:
    """Whether a label names a statistic and no more, unlike "Total Care"."""
    return (
        statistic_of(label) not in ("sum", "mean")
        or label.casefold().split("(")[0].strip(" :.") in STATISTIC_OF
    )


def labels_in(columns: Mapping[str, Any], categories: Collection[str]) -> dict[int, tuple[str, str]]:
    """The column and the label in each row that has one; of two, that from the column with fewer."""
    by_column = []
    for name, cells in zip(columns, map(as_series, columns.values()), strict=True):
        own: dict[int, tuple[str, str]] = {}
        rows = (
            []
            if cells.dtype.is_numeric()
            else cells.str.contains(f"{LABEL}|{COMPANION}").arg_true().to_list()
        )
        for row, text in zip(rows, cells.gather(rows), strict=True):
            if word_of(text) not in categories if statistic_of(text) else row - 1 in own:
                own[row] = name, text.strip()
        by_column.append(own)
    return dict(ChainMap(*sorted(by_column, key=len)))


def words_in(text: bytes, sep: str) -> frozenset[str]:
    """The words of labels that these lines may hold. To be quick, only "total" is sought far from both ends."""
    ends = (text[:_END_BYTES] + text[max(_END_BYTES, len(text) - _END_BYTES) :]).lower().replace(b".", b"")
    words = STATISTIC_OF.keys() & ends.translate(_LETTERS).decode().split()
    ends_a_cell = rb"\b" if sep == " " else rb"(?! ?[a-z])"
    found = {word_of(word) for word in words if re.search(word.encode() + ends_a_cell, ends)}
    has_total = any(tail[-1:] in text and tail in text for tail in (b"otal", b"OTAL"))
    return frozenset(found | {"total"} if has_total else found)
