"""A text file as blocks of whole lines in UTF-8, whatever its encoding and compression."""

from __future__ import annotations

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple

from fitline.errors import DataError
from fitline.sources.options import spelled

MAX_LINE_BYTES = 16 << 20
FIRST_BLOCK_BYTES = 64 << 10
BLOCK_BYTES = 16 << 20
# The last block is at least this long, so that it holds all notes below the table.
_TAIL_BYTES = 8 << 10
_SAMPLE_BYTES = 1 << 20
# Even in a very wide table, the first block has rows below the header.
_FIRST_LINES = 5
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


class TextBlock(NamedTuple):
    """Lines that each end in a newline. `done` counts the bytes of the file that have been read."""

    data: bytes
    is_last: bool
    done: int


def _encoding_of(sample: bytes) -> str:
    # ASCII leaves nothing to tell, and chardet takes longer to load than a small fit does to run.
    if sample.isascii():
        return "utf-8"
    import chardet

    return chardet.detect(sample, max_bytes=len(sample), include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _in_utf8(text: str | bytes) -> bytes:
    # Bytes that could not be decoded stay invalid, so that `TextFile.decode` can name their line.
    return text.encode(errors="surrogatepass") if isinstance(text, str) else text


class TextFile:
    def __init__(self, path: Path, label: str, encoding: str | None) -> None:
        self.path, self.label, self.size = path, label, path.stat().st_size
        with self._open() as (stream, _):
            sample = stream.read(_SAMPLE_BYTES) + stream.readline(_SAMPLE_BYTES)  # no half a character
        self.encoding = codecs.lookup(encoding or _encoding_of(sample)).name
        self._first_size = max(
            FIRST_BLOCK_BYTES, sum(map(len, sample.split(b"\n", _FIRST_LINES)[:_FIRST_LINES]))
        )
        self._is_plain_utf8 = self.encoding == "utf-8" and (b"\n" in sample or b"\r" not in sample)
        self.first = next(self.blocks())
        if (nul := self.first.data.find(b"\0")) >= 0:
            line = 1 + self.first.data.count(b"\n", 0, nul)
            raise self._not_text(f" It has a NUL byte at line {line}.")

    def blocks(self) -> Iterator[TextBlock]:
        with self._open() as (stream, raw):
            if self._is_plain_utf8 and stream is raw:
                cuts = self._cut_by_seeking(raw)
            elif self._is_plain_utf8:
                cuts = self._cut_by_reading(stream)
            else:
                cuts = self._cut_by_reading(io.TextIOWrapper(stream, self.encoding, errors="surrogateescape"))
            for number, (data, is_last) in enumerate(cuts):
                if number == 0:
                    data = data.removeprefix(codecs.BOM_UTF8)
                if is_last and not data.endswith(b"\n"):
                    data += b"\n"
                yield TextBlock(data, is_last, self.size if is_last else raw.tell())

    def _block_sizes(self) -> Iterator[int]:
        """Small at first, so that a look at the start of a file is cheap."""
        return chain([self._first_size], repeat(BLOCK_BYTES))

    def _cut_by_seeking(self, raw: IO[bytes]) -> Iterator[tuple[bytes, bool]]:
        """Finds where each block ends before reading it, which saves copying it."""
        for size in self._block_sizes():
            start = raw.tell()
            raw.seek(start + size)
            stop = start + size + len(self._rest_of_line(raw))
            raw.seek(start)
            if stop + _TAIL_BYTES > self.size:
                yield raw.read(self.size - start), True
                return
            yield raw.read(stop - start), False

    def _cut_by_reading(self, lines: IO[Any]) -> Iterator[tuple[bytes, bool]]:
        ahead: list[bytes] = []
        for size in self._block_sizes():
            parts = [*ahead, _in_utf8(lines.read(size)), self._rest_of_line(lines)]
            ahead = [_in_utf8(lines.read(_TAIL_BYTES)), self._rest_of_line(lines)]
            if len(ahead[0]) < _TAIL_BYTES:
                yield b"".join(parts + ahead), True
                return
            yield b"".join(parts), False

    def decode(self, data: bytes, first_line: int) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            line = first_line + data.count(b"\n", 0, error.start)
            raise DataError(
                f"The text at {self.place(line)} is not valid {self.encoding}. "
                f"Name the file's encoding, such as {spelled('encoding', 'cp1252')}."
            ) from None

    def place(self, line: int) -> str:
        return f"line {line} of {self.label}"

    def _rest_of_line(self, lines: IO[Any]) -> bytes:
        rest = lines.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            raise DataError(f"{self.label} has a line longer than {MAX_LINE_BYTES >> 20} MB. Is it a table?")
        return _in_utf8(rest)

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, IO[bytes]]]:
        """The unpacked bytes, and the file beneath them."""
        try:
            with self.path.open("rb") as raw:
                yield (gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw), raw
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise DataError(
                f"{self.label} is a damaged or cut-off gzip file. Fetch or pack it again."
            ) from None
        except UnicodeError:
            raise self._not_text() from None

    def _not_text(self, cause: str = "") -> DataError:
        return DataError(
            f"{self.label} is not text in a known encoding, nor gzip, Parquet, Arrow or xlsx.{cause} "
            f"If it is text, name its encoding, such as {spelled('encoding', 'utf-16-le')}."
        )
