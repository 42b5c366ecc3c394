"""What a column's cells mean. It is decided once, and travels with the fit."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Literal, NamedTuple, TypeAlias

from fitline.errors import DataError

Kind: TypeAlias = Literal["number", "boolean", "date", "text"]

# How a column is wanted. "number" and "date" give Numbers and refuse any cell that is not one. "label" gives
# Labels whatever the column holds. "key" gives whichever of the two tells the rows apart more cheaply, and
# "auto" goes by the column's kind. "local" is "date" by the clock of the place, instead of UTC.
Role: TypeAlias = Literal["auto", "number", "date", "local", "label", "key"]

# What text stands for when it is wanted as labels: itself; a number if it is written as Python would write that
# number, so that 4.0 is 4; or, in a column known to hold values of its kind, such a value in any spelling.
LabelRule: TypeAlias = Literal["text", "plain", "values"]

CLOCK_UNIT = "h:mm:ss"
# A bare number among prices is a price, but a bare 0.05 among percentages may mean 5%.
STRICT_UNITS = ("%", CLOCK_UNIT)


class ColumnType(NamedTuple):
    """A field is None until a cell depends on it. Once set it never changes, and a cell against it is refused."""

    kind: Kind
    decimal: str | None = None
    unit: str | None = None  # a currency, one of STRICT_UNITS, or "" for bare numbers
    dates: str | None = None
    first_year: int | None = None
    labels: LabelRule | None = None
    na: tuple[str, ...] | None = None  # what the user listed as missing, in place of the usual words
    from_file: bool = False  # from a text file or sheet, where "NA" is missing even among labels
    kept: tuple[str, ...] = ()  # words such as "NA" that are levels of this column

    def merged(self, later: ColumnType) -> ColumnType:
        """This type, with whatever later rows have settled."""
        return self._replace(
            decimal=self.decimal or later.decimal,
            unit=self.unit or (self.unit if later.unit is None else later.unit),
            dates=self.dates or later.dates,
            labels=self.labels or later.labels,
            kept=tuple(sorted({*self.kept, *later.kept})),
        )


Schema: TypeAlias = tuple[tuple[str, ColumnType], ...]

# The types of columns that are not stored as text.
STORED: dict[Kind, ColumnType] = {
    "number": ColumnType("number", unit="", labels="values"),
    "boolean": ColumnType("boolean", labels="values"),
    "date": ColumnType("date", labels="values"),
    "text": ColumnType("text", labels="text"),
}


class Request(NamedTuple):
    """A column to be read by a fit's schema, whatever its cells suggest."""

    role: Role
    type: ColumnType


def merged_schema(earlier: Schema, later: Schema) -> Schema:
    if not later or later == earlier:
        return earlier
    types = dict(earlier)
    for name, found in later:
        types[name] = types[name].merged(found) if name in types else found
    return tuple(types.items())


def require_agreement(
    earlier: Schema, later: Schema, fields: Sequence[str] = ("unit", "decimal", "dates")
) -> None:
    """Rows that were read apart must have come to the same reading."""
    types = dict(earlier)
    for (name, found), field in product(later, fields):
        ways = {getattr(types.get(name, found), field), getattr(found, field)} - {None}
        if len(ways) > 1 and ("" not in ways or not ways.isdisjoint(STRICT_UNITS)):
            first, second = (repr(way) if way else "none" for way in sorted(ways))
            raise DataError(
                f"Column {name!r} is written in two ways: its {field} is {first} in some rows and {second} in "
                "others. Write them all alike."
            )
