"""Users' text in error messages: safe for a terminal, short, and with a caret under the spot."""

import unicodedata

from fitline.errors import FormulaError

_CONTEXT = 40
_LONGEST = 80


class Mistake(Exception):
    """A problem at an offset, raised where the whole text is not at hand."""

    def __init__(self, message: str, at: int) -> None:
        super().__init__(message, at)
        self.message = message
        self.at = at

    def pointing_into(self, text: str) -> FormulaError:
        start, end = max(self.at - _CONTEXT, 0), self.at + _CONTEXT
        before = ("..." if start else "") + _printable(text[start : self.at])
        after = _printable(text[self.at : end]) + ("..." if end < len(text) else "")
        return FormulaError(f"{self.message}\n    {before}{after}\n    {' ' * _width(before)}^")


def shown(text: str) -> str:
    return _printable(text if len(text) <= _LONGEST else text[:_LONGEST] + "...")


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _width(text: str) -> int:
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)
