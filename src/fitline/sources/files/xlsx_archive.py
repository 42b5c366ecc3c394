"""Looks inside a workbook's archive for what fastexcel would misread, refuse or run out of memory on."""

from __future__ import annotations

import io
import re
import zipfile
from pathlib import Path

from fitline.errors import DataError
from fitline.sources.text.spelling import quoted

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 50_000_000
# The text that stands in for a formula with no result.
UNCALCULATED = "=not calculated"
_EXCEL_COLUMNS = 16_384
_EMPTY = [rb"<((?:\w+:)?%b)\b[^>]*+(?:(?<=/)>|></\1>)" % tag for tag in (b"c", b"row")]
_FORMULA = re.compile(
    rb'<c r="(?P<column>[A-Z]+)(?P<row>\d+)"(?: s="\d+")?(?: t="n")?+[^>t]*>'
    rb"<f\b(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v>(?P<value>[^<]*)</v>|<v ?/>)?</c>"
)


def checked_archive(path: Path, label: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if not any(name.startswith(("xl/", "content.xml")) for name in names):
            raise DataError(
                f"{label} is a zip archive of {quoted(', '.join(names))}, not a workbook. "
                "Unzip it, and give the file that holds the table."
            )
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise _too_large(label)
        # A program that cannot calculate asks the spreadsheet to, and XlsxWriter saves 0 in the meantime.
        zero_stands_in = "xl/workbook.xml" in names and b'fullCalcOnLoad="1"' in archive.read(
            "xl/workbook.xml"
        )
        changed = {}
        for name in filter(re.compile(r"xl/.*sheet[^/]*[.]xml").fullmatch, names):
            xml = archive.read(name)
            # Cells that have only a format take no room.
            if _is_too_large(xml) and _is_too_large(re.sub(_EMPTY[1], b"", re.sub(_EMPTY[0], b"", xml))):
                raise _too_large(label)
            if (readable := _with_known_errors(_with_marked_formulas(xml, zero_stands_in))) != xml:
                changed[name] = readable
        if not changed:
            return path.read_bytes()
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as copy:
            for name in names:
                copy.writestr(name, changed.get(name) or archive.read(name))
    return packed.getvalue()


def _is_too_large(xml: bytes) -> bool:
    """By the cells' own addresses, since the size that a sheet declares may be wrong."""
    width = height = 0
    for start in range(0, len(xml), 1 << 22):
        some = xml[start : start + (1 << 22) + 64]
        for letters in set(re.findall(rb' r="([A-Za-z]{1,20})', some)):
            width = max(
                width, sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))
            )
        height = max([height, *map(int, set(re.findall(rb' r="[A-Za-z]*([0-9]{1,20})', some)))])
    return width > _EXCEL_COLUMNS or width * height > MAX_CELLS


def _too_large(label: str) -> DataError:
    return DataError(
        f"{label} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB, or has a sheet that spans more than "
        f"{MAX_CELLS:,} cells or {_EXCEL_COLUMNS:,} columns. Save the table as CSV, which can be of any size."
    )


def _with_known_errors(xml: bytes) -> bytes:
    """fastexcel refuses a whole sheet for one of the newer errors, such as #SPILL! or #CALC!."""
    return re.sub(rb"v>#(?!N/A<)[A-Z_/0]+[!?]?</", b"v>#N/A</", xml)


def _with_marked_formulas(xml: bytes, zero_stands_in: bool) -> bytes:
    """A 0 is a result in a column where other formulas have results."""
    if b"<f" not in xml:
        return xml
    with_results = {
        cell["column"] for cell in _FORMULA.finditer(xml) if cell["value"] not in (None, b"", b"0")
    }

    def marked(cell: re.Match[bytes]) -> bytes:
        if cell["value"] and (not zero_stands_in or cell["column"] in with_results):
            return cell[0]
        return b'<c r="%b%b" t="str"><v>%b</v></c>' % (cell["column"], cell["row"], UNCALCULATED.encode())

    return _FORMULA.sub(marked, xml)
