"""The labels that people put on a row of totals or other statistics."""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np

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
# These are too common as categories to mean anything, except right after one of the others.
COMPANION = r"(?i)^\s*(?:n|se|sem|cv|var|range|mode|iqr|[0-9]{2}%)\s*:?\s*$"

_WORD = "|".join(word.replace(".", "[.]") for word in STATISTIC_OF)
# As in "Mean", "Std. dev.", "North Total", "Total for 2024" and "Mean (kg)".
LABEL = (
    r"(?i)^\s*(?:.{0,60}\b(?:sub)?totals?\b.{0,60}|(?:.{1,60} )?(?:average|mean)"
    rf"|(?:std?[.]? ?|standard )?(?:{_WORD}))[.]?(?: ?\(.{{1,20}}\))?\s*:?\s*$"
)
# Bytes searched at a time, which stay in the cache.
_SLICE = 1 << 18
_LOWER_CASE = 0x20
# For each pair of bytes.
_ENDS_A_WORD = np.zeros(1 << 16, bool)
_ENDS_A_WORD[[int.from_bytes(word.encode()[-2:], "little") for word in STATISTIC_OF]] = True


@lru_cache(maxsize=1024)
def word_of(label: str) -> str:
    """The word that counts in a label; "total" wherever that occurs."""
    lowered = label.casefold()
    words = re.findall(rf"(?:\b|(?<=st)|(?<=std))(?:{_WORD})\b", lowered.partition("(")[0])
    return "total" if "total" in lowered or not words else str(words[-1])


def words_in(text: bytes, sep: str) -> frozenset[str]:
    """The words of all labels in these lines, and perhaps others: a quick search that knows no cells."""
    found: set[str] = set()
    start = 0
    while start < len(text):
        stop = text.find(b"\n", start + _SLICE) + 1 or len(text)
        if np.frombuffer(text, np.uint8, stop - start, start).max() >= ord("A"):
            found |= _words_in_slice(text[start:stop], sep)
        start = stop
    return frozenset(found)


def _words_in_slice(text: bytes, sep: str) -> set[str]:
    """Compares the ends of words as integers, since a regular expression takes longer than parsing does."""
    lowered = np.frombuffer(b"        " + text + b"  ", np.uint8) | _LOWER_CASE
    is_letter = lowered - ord("a") < 26
    ends = np.flatnonzero(is_letter[:-1] > is_letter[1:])
    tails = np.ndarray(len(lowered) - 7, "<u8", lowered, strides=1)[ends - 7]
    may_match = _ENDS_A_WORD[(tails >> 48).view(np.int64)]
    ends, tails = ends[may_match], tails[may_match]
    found = set()
    for word in STATISTIC_OF if len(ends) else ():
        tail = word.encode()[-8:]
        at = ends[tails >> 8 * (8 - len(tail)) == int.from_bytes(tail, "little")]
        if len(at) and len(word) <= 8:
            at = at[~is_letter[at - len(word)]]
        if len(at) and "total" not in word and sep != " ":
            is_in_a_sentence = (lowered[at + 1] == ord(" ")) & is_letter[at + 2]
            at = at[~is_in_a_sentence]
        if len(at):
            found.add(word_of(word))
    return found
