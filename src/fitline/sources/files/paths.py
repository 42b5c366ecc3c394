"""Local files, one or many, each in the format that its first bytes say."""

from __future__ import annotations

import copy
import glob
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import IO, Any

from fitline.errors import DataError
from fitline.sources.batch import Batch
from fitline.sources.files.blocks import TextFile
from fitline.sources.files.delimited import Delimited
from fitline.sources.files.summary_rows import WithoutSummaries
from fitline.sources.memory.frames import no_such_column
from fitline.sources.options import Progress, ReadOptions
from fitline.sources.partitioned import fold_tasks
from fitline.sources.prefetch import WORTH_A_THREAD, one_ahead
from fitline.sources.source import Role, T
from fitline.sources.stream import Part, Piece, Stream
from fitline.sources.tables import Query
from fitline.sources.text.cells import CellReader
from fitline.sources.text.spelling import quoted

_OTHER_FORMATS = {
    rb"BZh.1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": (
        "packed in another format than gzip. Unpack it, or pipe it to standard input"
    ),
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password. Save it as plain xlsx or as CSV",
}


class Files(Stream):
    def __init__(
        self,
        patterns: Sequence[str | os.PathLike[str]],
        mentioned: Collection[str],
        options: ReadOptions,
        progress: Progress | None,
        every_row: bool,
    ) -> None:
        files = [_File(name) for pattern in patterns for name in _expand(os.fspath(pattern))]
        if options.get("scheduler") and any(file.is_copy for file in files):
            raise DataError(
                "A cluster cannot read a pipe or standard input. Give files that its workers can open."
            )
        self._parts = _FileParts(files, tuple(mentioned), options, every_row)
        super().__init__(self._parts, options, progress)
        self.paths = tuple(file.origin for file in files)

    def fold(
        self, wanted: Mapping[str, Role], summarise: Callable[[Batch], T], merge: Callable[[T, T], T]
    ) -> T:
        scheduler = self.options.get("scheduler")
        if scheduler is None:
            return super().fold(wanted, summarise, merge)
        # The first rows settle how text is read, here, so that all workers read it alike.
        if self.part.typed_by_hand:
            next(self.batches(wanted))
        self.roles(wanted)
        remote = copy.copy(self)
        remote.progress = None
        task = partial(remote._fold_file, dict(wanted), summarise, merge)
        return fold_tasks(task, [(number,) for number in range(len(self.paths))], merge, scheduler)

    def _fold_file(
        self,
        wanted: Mapping[str, Role],
        summarise: Callable[[Batch], T],
        merge: Callable[[T, T], T],
        number: int,
    ) -> T:
        batches = self.batches_of(self._parts.only(number), wanted)
        return reduce(
            merge, (summarise(Batch(b.columns, b.n_rows, b.locate, threaded=False)) for b in batches)
        )


class _File:
    """A file as it was when first seen. A pipe is copied to a temporary file, to be read again."""

    def __init__(self, name: str) -> None:
        self.label = "standard input" if name == "-" else name if name.isprintable() else repr(name)
        self.path = self.origin = Path("/dev/stdin" if name == "-" else name).absolute()
        with self.refusing_os_errors():
            self.is_copy = name == "-" or self.path.is_fifo()
            if name == "-":
                if sys.stdin is None:
                    raise DataError("Standard input is closed. Give a file instead.")
                self._copy(sys.stdin.buffer)
            elif self.is_copy:
                with self.path.open("rb") as pipe:
                    self._copy(pipe)
            elif self.path.is_dir():
                raise DataError(
                    f"{self.label} is a folder. Name its files, as in {os.path.join(name, '*.csv')!r}."
                )
            self.size, self._modified = self._stamp()

    def _copy(self, pipe: IO[bytes]) -> None:
        descriptor, name = tempfile.mkstemp(prefix="fitline-")
        self.path = Path(name)
        weakref.finalize(self, _remove_copy, self.path, os.getpid())
        with open(descriptor, "wb") as file:
            shutil.copyfileobj(pipe, file, 1 << 20)

    def _stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def check_unchanged(self) -> None:
        if not self.path.exists():
            raise DataError(
                f"{self.label} is no longer there. Put it back, or fit again on the data as it is."
            )
        if self._stamp() != (self.size, self._modified):
            raise DataError(
                f"{self.label} has changed since it was first read. Fit again on the file as it is."
            )

    @contextmanager
    def refusing_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataError(f"Cannot read {self.label}: {error.strerror or quoted(str(error))}.") from None

    def open(self, mentioned: Collection[str], options: ReadOptions, every_row: bool) -> Part:
        with self.refusing_os_errors():
            part = self._open(mentioned, options, every_row)
        if part.typed_by_hand and options.get("summary_rows") != "keep":
            return WithoutSummaries(part, options, every_row)
        return part

    def _open(self, mentioned: Collection[str], options: ReadOptions, every_row: bool) -> Part:
        with self.path.open("rb", buffering=0) as file:
            magic = file.read(10)
        if magic.startswith((b"PAR1\x15", b"ARROW1")) or self.path.suffix == ".parquet":
            return Query(partial(_scan, self.path, magic.startswith(b"ARROW1")), self.label, self.size)
        if magic.startswith(b"\xff\xff\xff\xff"):
            return Query(partial(_scan_ipc_stream, self.path), self.label, self.size)
        if magic.startswith(b"PK\x03\x04"):
            from fitline.sources.files.workbook import Workbook

            return Workbook(self.path, self.label, mentioned, options, every_row)
        for start, advice in _OTHER_FORMATS.items():
            if re.match(start, magic):
                raise DataError(f"{self.label} is {advice}.")
        text = TextFile(self.path, self.label, options.get("encoding"))
        if re.match(rb'\s*(\[\s*)?\{\s*"', text.first.data) or self.path.suffix in (".jsonl", ".ndjson"):
            from fitline.sources.files.json_lines import JsonLines

            return JsonLines(text, every_row)
        return Delimited(text, mentioned, options, every_row)


class _FileParts(Part):
    """Files end to end. The first gives the names; the others may have them in any order."""

    def __init__(
        self, files: list[_File], mentioned: Collection[str], options: ReadOptions, every_row: bool
    ) -> None:
        self._files, self._options, self._every_row = files, options, every_row
        self._first_file, self._first = files[0], files[0].open(mentioned, options, every_row)
        self.names, self.total = self._first.names, sum(file.size for file in files)
        self.typed_by_hand, self.usual_decimal = self._first.typed_by_hand, self._first.usual_decimal

    def only(self, number: int) -> Part:
        part = copy.copy(self)
        part._files = self._files[number : number + 1]
        return part

    def head(self, name: str) -> Any:
        with self._first_file.refusing_os_errors():
            return self._first.head(name)

    def pieces(self, names: Sequence[str], numeric: Mapping[str, CellReader]) -> Iterator[Piece]:
        done = 0
        for file in self._files:
            with file.refusing_os_errors():
                file.check_unchanged()
                part = (
                    self._first
                    if file is self._first_file
                    else file.open(self.names, self._options, self._every_row)
                )
                if self._every_row and (odd := set(part.names) ^ set(self.names)):
                    raise DataError(
                        f"Only one of {self._first_file.label} and {file.label} has the column {quoted(min(odd))}, "
                        "so their rows cannot be written as one table. Give them one at a time."
                    )
                for name in set(names).difference(part.names):
                    raise no_such_column(name, part.names, file.label)
                pieces = part.pieces(names, numeric)
                # polars reads ahead by itself, and a small file is not worth a thread.
                for piece in (
                    pieces if isinstance(part, Query) or file.size <= WORTH_A_THREAD else one_ahead(pieces)
                ):
                    yield replace(piece, done=done + piece.done, file=done) if done else piece
                file.check_unchanged()
            done += file.size


def _expand(pattern: str) -> list[str]:
    if re.match(r"[A-Za-z][\w+.-]+://", pattern):
        raise DataError(f"{quoted(pattern)} is a URL, and only local files are read. Download it first.")
    if "\0" in pattern or "\n" in pattern:
        raise DataError(f"{quoted(pattern)} is not a path. To read text as a table, save it to a file.")
    pattern = os.path.expanduser(pattern)
    if pattern == "-" or os.path.lexists(pattern):
        return [pattern]
    matches = [name for name in glob.glob(pattern, recursive=True) if not os.path.isdir(name)]
    if not matches:
        raise DataError(f"There is no file {quoted(pattern)}. Check the name and the current folder.")
    # Numbers in names sort by value, so that part-2 comes before part-10.
    return sorted(matches, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def _remove_copy(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        path.unlink(missing_ok=True)


def _scan(path: Path, is_ipc: bool) -> Any:
    import polars as pl

    return (pl.scan_ipc if is_ipc else pl.scan_parquet)(path, glob=False, hive_partitioning=False)


def _scan_ipc_stream(path: Path) -> Any:
    import polars as pl

    with path.open("rb") as file:
        return pl.read_ipc_stream(file).lazy()
