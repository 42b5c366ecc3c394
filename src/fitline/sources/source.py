"""What every kind of data offers to a fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from fitline.errors import DataError
from fitline.sources.batch import Batch

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")

Kind: TypeAlias = Literal["number", "boolean", "date", "text"]

# How a column is wanted. "number" and "date" give Numbers and refuse any cell that is not one; "label" gives
# Labels whatever the column holds; "auto" goes by the column's kind.
Role: TypeAlias = Literal["auto", "number", "date", "label"]


class Source(ABC):
    """A table that is read in batches."""

    names: tuple[str, ...]
    rereadable: bool = True
    in_memory: bool = False
    named: bool = True  # False where the predictors' names are ours, not the user's.
    row_labels: frozenset[str] = frozenset()  # Columns that name the rows, which `.` leaves out.
    paths: tuple[Path, ...] = ()  # The files that are read.
    n_rows: int | None = None  # Known only where no pass is needed to count them.
    index: Any = None  # The rows' pandas index, if they have one.

    @abstractmethod
    def kind(self, name: str) -> Kind:
        """What a column holds. Asking does not use up a source that can be read only once."""

    @abstractmethod
    def batches(self, wanted: Mapping[str, Role]) -> Iterator[Batch]:
        """The wanted columns, in row order: at least one batch, which may have no rows."""

    def fold(
        self, wanted: Mapping[str, Role], summarise: Callable[[Batch], T], merge: Callable[[T, T], T]
    ) -> T:
        """One pass over the rows. `merge` is associative, and its first argument covers the earlier rows."""
        return reduce(merge, map(summarise, self.batches(wanted)))

    def frames(self, wanted: Mapping[str, Role]) -> Iterator[tuple[pl.DataFrame, Batch]]:
        """Each batch, beside its rows in all the input's columns. A text file's cells are left as text."""
        raise DataError("The rows of this kind of data cannot be copied out. Save it as a file first.")

    def table(self, columns: Mapping[str, Any], *, per_row: bool) -> Any:
        """A result table of the type that the user gave; `per_row` says that it has a row per input row."""
        import polars as pl

        return pl.DataFrame(dict(columns))
