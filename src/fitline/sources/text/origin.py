"""Where a column's cells come from, which is all the evidence there is besides the cells themselves."""

from __future__ import annotations

from collections.abc import Iterable

from fitline.sources.options import ReadOptions
from fitline.sources.text.evidence import Cells


class Origin:
    """As it stands, a lone column in memory."""

    typed_by_hand = False  # a text file or sheet
    has_types = True  # whether it could have stored numbers as numbers
    separator: str | None = None
    is_large = False
    is_whole = True  # False while one partition is surveyed alone, when nothing may be presumed

    def __init__(self, options: ReadOptions) -> None:
        self.options = options

    def column(self, name: str) -> Iterable[Cells]:
        """A column's text from its start, in parts, for when the batch at hand does not settle something."""
        return ()

    def head(self, name: str) -> Iterable[Cells]:
        """The first of those parts, if it can be had without reading."""
        return ()

    def neighbours(self, unused_too: bool) -> Iterable[Cells]:
        """The first text of the other columns. It may raise a doubt, but never settles one."""
        return ()
