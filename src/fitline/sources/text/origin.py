"""Where a column's cells come from, which is all the evidence there is besides the cells themselves."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import islice

from fitline.sources.batch import Column
from fitline.sources.options import ReadOptions
from fitline.sources.text.evidence import Cells


class Origin:
    """As it stands, a lone column in memory."""

    typed_by_hand = False  # a text file or sheet
    has_types = True  # whether it could have stored numbers as numbers, and dates as dates
    separator: str | None = None
    is_large = False
    is_whole = True  # False while one partition is surveyed alone, when nothing may be presumed
    in_use: Collection[str] = ()  # the columns that this pass reads

    def __init__(self, names: tuple[str, ...], options: ReadOptions) -> None:
        self.names, self.options = names, options

    def parts(self, name: str) -> Iterator[Column | Cells]:
        """A column from its start, as far as it can be seen without using up the data. Parts may overlap."""
        return iter(())

    def column(self, name: str) -> Iterator[Cells]:
        """The parts that are text, for when the batch at hand does not settle something."""
        return (part for part in self.parts(name) if not isinstance(part, Column))

    def head(self, name: str) -> Iterator[Cells]:
        """The first part, if it is text."""
        return (part for part in islice(self.parts(name), 1) if not isinstance(part, Column))

    def neighbours(self, unused_too: bool) -> Iterator[Cells]:
        """The first text of the other columns. It may raise a doubt, but never settles one."""
        for name in self.names if unused_too and self.typed_by_hand else self.in_use:
            yield from self.head(name)
