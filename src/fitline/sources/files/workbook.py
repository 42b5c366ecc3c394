"""One sheet of an xlsx workbook, read whole."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from fitline.errors import DataError
from fitline.forking import require_polars
from fitline.sources.files.layout import MAX_FOOTNOTES, MAX_HEAD_ROWS, Layout, Row, find_layout
from fitline.sources.files.total_labels import LABEL, word_of
from fitline.sources.files.totals import TypedByHand
from fitline.sources.files.xlsx_archive import UNCALCULATED, checked_archive
from fitline.sources.options import FileRequest, spelled
from fitline.sources.stream import Piece, Readers
from fitline.sources.text.spelling import quoted

_EARLY_DATE = "^(?:189|19[012])[0-9]-[0-9-]{5} "
_MILLISECONDS_PER_DAY = 86_400_000
_LONGEST_DURATION = 10_000 * _MILLISECONDS_PER_DAY


class Workbook(TypedByHand):
    def __init__(self, path: Path, label: str, request: FileRequest) -> None:
        require_polars()
        try:
            text, numbers, layout = _choose_sheet(
                fastexcel.read_excel(checked_archive(path, label)), label, request
            )
        except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise DataError(
                f"Cannot read {label} as an xlsx workbook: {quoted(str(error))}. Save it again."
            ) from None
        super().__init__(layout, request)
        first_row = text["row"][layout.body - 1] + 1 if layout.body else text["row"][0]
        text = text.slice(layout.body)
        n_footnotes, notes = layout.footnotes(_rows(text.tail(2 * MAX_FOOTNOTES)))
        text = text.head(text.height - n_footnotes)
        numbers = numbers.slice(layout.body, text.height)
        follows_a_gap = (pl.col("row").diff() > 1) | (pl.col("row").diff(2) > 2)
        for row in _rows(text.filter(follows_a_gap)):
            layout.refuse_a_heading(row)
        labels = (column.filter(column.str.contains(LABEL)).unique() for column in text.drop("row"))
        words = frozenset(word_of(cell) for column in labels for cell in column)
        cells = pl.DataFrame(list(map(_typed, text, numbers)))
        if cells.height and (request.every_row or len(self.names) == 1):
            every_row = pl.int_range(first_row, cells["row"][-1] + 1, dtype=pl.UInt32, eager=True)
            cells = every_row.to_frame("row").join(cells, "row", "left", maintain_order="left")
        lines, *columns = cells
        by_name = dict(zip(self.names, columns, strict=False))
        size, notes = path.stat().st_size, layout.notes + notes
        self._piece = Piece(
            by_name, len(lines), lambda row: layout.place(lines[row]), size, words, notes=notes
        )
        # Before the stand-in for a formula's result can be mistaken for a label.
        self.pieces([name for name in self.names if name.casefold() in request.expected], {})

    def with_totals(self, names: Sequence[str], numeric: Readers) -> Iterator[Piece]:
        yield self._piece

    def pieces(self, names: Sequence[str], numeric: Readers) -> Iterator[Piece]:
        """Only the rows and columns that are used need their formulas' results."""
        for name in names:
            cells = self.first_values(name)
            if cells.dtype == pl.String and (row := cells.index_of(UNCALCULATED)) is not None:
                raise DataError(
                    f"Column {quoted(name)} has a formula that was never calculated, at "
                    f"{self.first_piece.locate(row)}. Open the workbook in a spreadsheet, have it recalculate, "
                    "and save it."
                )
        return iter([self.first_piece])


def _choose_sheet(
    book: fastexcel.ExcelReader, label: str, request: FileRequest
) -> tuple[pl.DataFrame, pl.DataFrame, Layout]:
    """The sheet asked for; else the first visible table with the mentioned columns, or with any cells."""
    first = None
    for loaded in _sheets(book, request.options.get("sheet"), label):
        text, numbers = _cells(book, loaded)
        if text.height:
            place = partial("row {2} of sheet {0} in {1}".format, quoted(loaded.name), label)
            layout = find_layout(_rows(text.head(MAX_HEAD_ROWS)), request, place)
            if len(layout.names) > 1 and request.expected <= {name.casefold() for name in layout.names}:
                return text, numbers, layout
            first = first or (text, numbers, layout)
    if first is None:
        which = "Every visible sheet" if request.options.get("sheet") is None else "That sheet"
        raise DataError(f"{which} of {label} is empty.")
    return first


def _sheets(
    book: fastexcel.ExcelReader, asked: str | int | None, label: str
) -> Iterator[fastexcel.ExcelSheet]:
    """Loaded as text. A hidden sheet must be asked for by name."""
    load = partial(book.load_sheet, header_row=None, skip_rows=0, dtypes="string")
    visible = (sheet for sheet in map(load, book.sheet_names) if sheet.visible == "visible")
    if asked is None:
        return visible
    by_name = (
        load(name)
        for name in book.sheet_names
        if isinstance(asked, str) and name.casefold() == asked.casefold()
    )
    by_number = (sheet for number, sheet in enumerate(visible, 1) if str(number) == str(asked))
    if not (sheet := next(by_name, None) or next(by_number, None)):
        raise DataError(
            f"{label} has no sheet {quoted(asked)}. Its sheets are {', '.join(map(quoted, book.sheet_names))}. "
            f"Give a name, or the number of a visible sheet, such as {spelled('sheet', 1)}."
        )
    return iter([sheet])


def _cells(book: fastexcel.ExcelReader, sheet: fastexcel.ExcelSheet) -> tuple[pl.DataFrame, pl.DataFrame]:
    """All cells as text, and those stored as numbers: with the rows' numbers first, and no blank row or column."""
    text = _with_clock_times(sheet.to_polars(), book, sheet.name)
    stored, truths = (
        book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
        for dtype in ("float", "boolean")
    )
    columns = [column for column in text if column.null_count() < len(column)]
    if not columns:
        return pl.DataFrame(), pl.DataFrame()
    # Text that is typed like a number has no truth value.
    numbers = [
        stored[column.name].set(
            truths[column.name].is_null() | column.cast(pl.Float64, strict=False).is_null(), None
        )
        for column in columns
    ]
    text = pl.DataFrame(columns)
    is_filled = text.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    text, stored = text.with_row_index("row", 1), pl.DataFrame(numbers).with_row_index("row", 1)
    return text.filter(is_filled), stored.filter(is_filled)


def _typed(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column of stored numbers as such. Among text, they are written anew: fastexcel keeps only nine decimals."""
    if text.null_count() == numbers.null_count() < len(text) or text.dtype != pl.String:
        is_whole = numbers.dtype.is_float() and ((numbers == numbers.floor()) & (numbers.abs() < 2**53)).all()
        return numbers.cast(pl.Int64) if is_whole else numbers
    # A fourth decimal tells a stored 1.234 from a typed one, whose point might separate thousands.
    exact = numbers.cast(pl.String).str.strip_suffix(".0")
    return exact.str.replace(r"^(-?[1-9][0-9]{0,2}[.][0-9]{3})$", "${1}0").fill_null(text)


def _with_clock_times(text: pl.DataFrame, book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """Writes times of day and durations as h:mm:ss, since fastexcel makes them dates near the year 1900."""
    early = [position for position, column in enumerate(text) if column.str.contains(_EARLY_DATE).any()]
    if not early:
        return text
    since_day_zero = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="duration").to_polars()
    for position in early:
        shown = text.to_series(position)
        ticks = since_day_zero.to_series(position).dt.total_milliseconds()
        is_time = ticks < _MILLISECONDS_PER_DAY
        if ticks.is_null().all() or not (ticks < _LONGEST_DURATION).all():
            continue
        # Only a cell read alone shows whether its format is one of elapsed time, such as [h]:mm.
        row = ticks.is_not_null().arg_max()
        if (
            is_time.any()
            or book.load_sheet(sheet, header_row=None, skip_rows=row, n_rows=1).to_polars().dtypes[position]
            == pl.Duration
        ):
            clock = pl.Series([None if tick is None else _clock(tick) for tick in ticks])
            text = text.with_columns(clock.fill_null(shown).alias(shown.name))
    return text


def _clock(milliseconds: int) -> str:
    minutes, rest = divmod(abs(milliseconds), 60_000)
    clock = f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}".removesuffix(".000")
    return f"-{clock}" if milliseconds < 0 else clock


def _rows(cells: pl.DataFrame) -> list[Row]:
    return [Row(line, [cell or "" for cell in row]) for line, *row in cells.iter_rows()]
