"""What every kind of data offers to a fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from fitline.errors import DataError
from fitline.sources.batch import Batch, Locate
from fitline.sources.inference import infer_type
from fitline.sources.memory.columns import Stored
from fitline.sources.options import ReadOptions
from fitline.sources.reader import ColumnReader
from fitline.sources.schema import ColumnType, Kind, Request, Role
from fitline.sources.text import spelling
from fitline.sources.text.evidence import all_values_match, sample_of
from fitline.sources.text.origin import Origin
from fitline.sources.text.spelling import quoted

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")

# A bare role leaves the column's type to the source.
Wanted: TypeAlias = Mapping[str, Role | Request]


class Source(Origin, ABC):
    """A table that is read in batches."""

    rereadable: bool = True
    in_memory: bool = False
    named: bool = True  # False where the predictors' names are ours, not the user's.
    paths: tuple[Path, ...] = ()  # The files that are read.
    n_rows: int | None = None  # Known only where no pass is needed to count them.
    index: Any = None  # The rows' pandas index, if they have one.

    def __init__(self, names: tuple[str, ...], options: ReadOptions) -> None:
        super().__init__(names, options)
        # Columns that name the rows, which `.` leaves out. pandas stores an unnamed index under such a name.
        self.row_labels = frozenset([name for name in names if name.startswith("__index_level_")])
        self._types: dict[str, ColumnType] = {}

    def column_type(self, name: str) -> ColumnType:
        if name not in self._types:
            self._require(name)
            self._types[name] = infer_type(name, self.parts(name), self)
        return self._types[name]

    def kind(self, name: str) -> Kind:
        return self.column_type(name).kind

    def code_like_cell(self, name: str) -> str | None:
        """A cell such as "1982", if this column's text may as well be categories as numbers or dates."""
        column_type, kind = self.column_type(name), self.kind(name)
        if column_type.labels != "text" or kind == "text" or (kind == "date" and column_type.dates):
            return None
        column = partial(self.column, name)
        pattern = spelling.WHOLE_NUMBER if kind == "number" else spelling.PERIOD
        if kind == "date" and not self.has_types:
            pattern = (
                spelling.SCHOOL_YEAR
            )  # a file has no other way to hold "Jan 2026", so there it is a date
        for sample in map(sample_of, column()):
            if example := next((cell for cell in sample if spelling.cell_kind(cell) == kind), None):
                return example if all_values_match(pattern, kind, sample, column) else None
        return None

    def request(self, name: str, how: Role | Request) -> Request:
        if isinstance(how, str):
            return Request(how, self.column_type(name))
        self._require(name)
        return how

    def readers(self, wanted: Wanted) -> dict[str, ColumnReader]:
        """For one pass."""
        self.in_use = wanted
        return {name: ColumnReader(name, *self.request(name, how), self) for name, how in wanted.items()}

    def _require(self, name: str) -> None:
        if name not in self.names:
            raise no_such_column(name, self.names, "The data")

    @abstractmethod
    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        """The wanted columns, in row order: at least one batch, which may have no rows."""

    def fold(self, wanted: Wanted, summarise: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        """One pass over the rows. `merge` is associative, and its first argument covers the earlier rows."""
        return reduce(merge, map(summarise, self.batches(wanted)))

    def fold_numbered(
        self, wanted: Wanted, summarise: Callable[[Batch, int], T], merge: Callable[[T, T], T]
    ) -> T:
        """As `fold`, but `summarise` is also told how many rows come before its batch."""
        n_rows = 0

        def numbered(batch: Batch) -> T:
            nonlocal n_rows
            n_rows += batch.n_rows
            return summarise(batch, n_rows - batch.n_rows)

        return reduce(merge, map(numbered, self.batches(wanted)))

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Batch]]:
        """Each batch, beside its rows in all the input's columns. A text file's cells are left as text."""
        raise DataError("The rows of this kind of data cannot be copied out. Save it as a file first.")

    def table(self, columns: Mapping[str, Any], *, per_row: bool) -> Any:
        """A result table of the type that the user gave; `per_row` says that it has a row per input row."""
        import polars as pl

        return pl.DataFrame(dict(columns))


def batch_of(
    readers: Mapping[str, ColumnReader],
    stored: Mapping[str, Stored],
    n_rows: int,
    locate: Locate,
    notes: tuple[str, ...] = (),
) -> Batch:
    columns = {name: reader.read(stored[name], locate) for name, reader in readers.items()}
    notes += tuple(note for reader in readers.values() for note in reader.notes)
    findings = tuple((name, found) for name, reader in readers.items() if (found := reader.findings))
    return Batch(columns, n_rows, locate, notes=notes, findings=findings)


def no_such_column(name: str, names: Sequence[str], holder: str) -> DataError:
    listed = ", ".join(map(quoted, names[:20])) + (", ..." if len(names) > 20 else "")
    return DataError(f"{holder} has no column {quoted(name)}. Its columns are: {listed}.")
