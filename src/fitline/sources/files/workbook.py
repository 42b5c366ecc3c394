"""One sheet of an xlsx workbook, read whole."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import fastexcel
import polars as pl

from fitline.errors import DataError
from fitline.forking import require_polars
from fitline.sources.files.layout import MAX_NOTE_ROWS, Layout, Row, count_notes, find_layout
from fitline.sources.files.summary_words import LABEL, word_of
from fitline.sources.options import ReadOptions, spelled
from fitline.sources.stream import Part, Piece
from fitline.sources.text.cells import CellReader
from fitline.sources.text.spelling import quoted

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 50_000_000
_EXCEL_COLUMNS = 16_384
_LAYOUT_ROWS = 400
_EARLY_DATE = "^(?:189|19[012])[0-9]-[0-9-]{5} "
_MILLISECONDS_PER_DAY = 86_400_000
_LONGEST_DURATION = 10_000 * _MILLISECONDS_PER_DAY


class Workbook(Part):
    typed_by_hand = True

    def __init__(
        self, path: Path, label: str, mentioned: Collection[str], options: ReadOptions, every_row: bool
    ) -> None:
        require_polars()
        self.total = path.stat().st_size
        try:
            _check_archive(path, label)
            book = fastexcel.read_excel(path.read_bytes())
            sheet, cells, layout = _choose_sheet(book, label, mentioned, options)
        except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise DataError(
                f"Cannot read {label} as an xlsx workbook: {quoted(str(error))}. Save it again."
            ) from None
        first_row = cells["row"][layout.body - 1] + 1 if layout.body else cells["row"][0]
        cells = cells.slice(layout.body)
        cells = cells.head(cells.height - count_notes(_rows(cells.tail(2 * MAX_NOTE_ROWS)), layout, label))
        self.names = layout.names
        if cells.height and (every_row or len(self.names) == 1):
            numbers = pl.int_range(first_row, cells["row"][-1] + 1, dtype=pl.UInt32, eager=True)
            cells = numbers.to_frame("row").join(cells, "row", "left", maintain_order="left")
        lines, *columns = cells
        self._piece = Piece(
            dict(zip(self.names, columns, strict=False)),
            cells.height,
            lambda row: f"row {lines[row]} of sheet {quoted(sheet)} in {label}",
            self.total,
            frozenset(
                word_of(cell)
                for column in columns
                for cell in column.filter(column.str.contains(LABEL)).unique()
            ),
        )

    def head(self, name: str) -> Any:
        return self._piece.columns[name]

    def pieces(self, names: Sequence[str], numeric: Mapping[str, CellReader]) -> Iterator[Piece]:
        yield self._piece


def _check_archive(path: Path, label: str) -> None:
    with zipfile.ZipFile(path) as archive:
        if not any(name.startswith(("xl/", "content.xml")) for name in archive.namelist()):
            raise DataError(
                f"{label} is a zip archive of {quoted(', '.join(archive.namelist()))}, not a workbook. "
                "Unzip it, and give the file that holds the table."
            )
        too_large = sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES
        for name in archive.namelist():
            if not too_large and re.fullmatch(r"xl/.*sheet[^/]*[.]xml", name):
                with archive.open(name) as member:
                    width, height = _extent(member)
                too_large = width > _EXCEL_COLUMNS or width * height > MAX_CELLS
    if too_large:
        raise DataError(
            f"{label} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB, or has a sheet that spans "
            f"more than {MAX_CELLS:,} cells or {_EXCEL_COLUMNS:,} columns. Save the table as CSV, "
            "which can be of any size."
        )


def _extent(sheet: IO[bytes]) -> tuple[int, int]:
    """By the cells' own addresses, since the size that a sheet declares may be wrong."""
    width = height = 0
    text = b""
    while chunk := sheet.read(1 << 22):
        text = text[-64:] + chunk
        for letters in set(re.findall(rb' r="([A-Za-z]{1,20})', text)):
            width = max(
                width, sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))
            )
        height = max([height, *map(int, set(re.findall(rb' r="[A-Za-z]*([0-9]{1,20})', text)))])
    return width, height


def _choose_sheet(
    book: fastexcel.ExcelReader, label: str, mentioned: Collection[str], options: ReadOptions
) -> tuple[str, pl.DataFrame, Layout]:
    """The sheet asked for; else the first table with the mentioned columns; else the first with any cells."""
    expected = {name.strip().casefold() for name in mentioned}
    first = None
    for sheet in _sheets(book.sheet_names, options.get("sheet"), label):
        cells = _cells(book, sheet)
        if cells.height:
            layout = find_layout(_rows(cells.head(_LAYOUT_ROWS)), mentioned, options.get("header"), label)
            if len(layout.names) > 1 and expected <= {name.casefold() for name in layout.names}:
                return sheet, cells, layout
            first = first or (sheet, cells, layout)
    if first is None:
        raise DataError(
            f"{label} is empty." if options.get("sheet") is None else f"That sheet of {label} is empty."
        )
    return first


def _sheets(sheets: list[str], asked: str | int | None, label: str) -> list[str]:
    if asked is None:
        return sheets
    by_name = [sheet for sheet in sheets if isinstance(asked, str) and sheet.casefold() == asked.casefold()]
    by_number = [sheet for number, sheet in enumerate(sheets, 1) if str(number) == str(asked)]
    if not (by_name or by_number):
        raise DataError(
            f"{label} has no sheet {quoted(asked)}. Its sheets are {', '.join(map(quoted, sheets))}. "
            f"Give a name, or a number such as {spelled('sheet', 1)}."
        )
    return by_name or by_number


def _cells(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """The row numbers, then each column that is not empty, as text; without the blank rows."""
    text, numbers, truths = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
        for dtype in ("string", "float", "boolean")
    )
    text = _with_clock_times(text, book, sheet)
    triples = zip(text, numbers, truths, strict=True)
    columns = [_exact(*triple) for triple in triples if triple[0].null_count() < len(triple[0])]
    if not columns:
        return pl.DataFrame()
    is_filled = pl.any_horizontal(pl.exclude("row").str.strip_chars() != "")
    return pl.DataFrame(columns).with_row_index("row", 1).filter(is_filled)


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
    return f"{'-' * (milliseconds < 0)}{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}".removesuffix(
        ".000"
    )


def _exact(shown: pl.Series, stored: pl.Series, truth: pl.Series) -> pl.Series:
    """Writes each number anew, since fastexcel rounds to nine decimals when it makes text."""
    # Text that is typed like a number has no truth value.
    is_number = truth.is_not_null() & shown.cast(pl.Float64, strict=False).is_not_null()
    exact = stored.cast(pl.String).str.strip_suffix(".0")
    # A fourth decimal tells a stored 1.234 from a typed one, whose point might separate thousands.
    exact = exact.str.replace(r"^(-?[1-9][0-9]{0,2}[.][0-9]{3})$", "${1}0")
    return exact.zip_with(is_number, shown).alias(shown.name)


def _rows(cells: pl.DataFrame) -> list[Row]:
    return [Row(line, [cell or "" for cell in row]) for line, *row in cells.iter_rows()]
