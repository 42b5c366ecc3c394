"""Local files, one or many, read end to end as one table."""

from __future__ import annotations

import copy
import glob
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from typing import Any

from fitline.errors import DataError
from fitline.sources.batch import Batch
from fitline.sources.files.layout import Request
from fitline.sources.files.local_file import LocalFile
from fitline.sources.files.partitions import partition_columns
from fitline.sources.files.total_checks import refusing_a_last_total
from fitline.sources.options import Progress, ReadOptions
from fitline.sources.partitioned import fold_tasks
from fitline.sources.prefetch import WORTH_A_THREAD, one_ahead
from fitline.sources.reader import ColumnReader
from fitline.sources.source import T, Wanted, no_such_column
from fitline.sources.stream import Part, Piece, Stream
from fitline.sources.tables import Query
from fitline.sources.text.spelling import quoted

# The options that only some formats have a use for.
_TEXT, _BOTH = ["text"], ["text", "xlsx"]
_FORMATS_OF = {"sheet": ["xlsx"], "sep": _TEXT, "encoding": _TEXT, "header": _BOTH, "summary_rows": _BOTH}


class Files(Stream):
    def __init__(
        self,
        patterns: Sequence[str | os.PathLike[str]],
        mentioned: Collection[str],
        options: ReadOptions,
        progress: Progress | None,
        every_row: bool,
    ) -> None:
        files = [LocalFile(name) for pattern in patterns for name in _expand(os.fspath(pattern))]
        if options.get("scheduler") and any(file.is_copy for file in files):
            raise DataError(
                "A cluster cannot read a pipe or standard input. Give files that its workers can open."
            )
        for option, formats in _FORMATS_OF.items():
            if options.get(option) is not None and not any(file.format in formats for file in files):
                raise DataError(
                    f"{option}= (--{option.replace('_', '-')}) is for {' and '.join(formats)} files, but "
                    f"{files[0].label} is {files[0].format}. Leave the option out."
                )
        self._parts = _FileParts(files, Request(tuple(mentioned), options, every_row))
        super().__init__(self._parts, options, progress)
        self.paths = tuple(file.origin for file in files)

    def batches_of(self, part: Part, wanted: Wanted) -> Iterator[Batch]:
        may_end_in_total = part.typed_by_hand and self.options.get("summary_rows") != "keep"
        for _, pairs in groupby(self.read(part, wanted), lambda pair: pair[0].file):
            batches = (batch for _, batch in pairs)
            yield from refusing_a_last_total(batches) if may_end_in_total else batches

    def fold(self, wanted: Wanted, summarise: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        scheduler = self.options.get("scheduler")
        if scheduler is None:
            return super().fold(wanted, summarise, merge)
        requests = {name: self.request(name, how) for name, how in wanted.items()}
        remote = copy.copy(self)
        remote.progress = None
        task = partial(remote._fold_file, requests, summarise, merge)
        return fold_tasks(task, [(number,) for number in range(len(self.paths))], merge, scheduler)

    def _fold_file(
        self,
        wanted: Wanted,
        summarise: Callable[[Batch], T],
        merge: Callable[[T, T], T],
        number: int,
    ) -> T:
        batches = self.batches_of(self._parts.only(number), wanted)
        return reduce(merge, (summarise(replace(batch, threaded=False)) for batch in batches))


class _FileParts(Part):
    """Files end to end. The first gives the names; the others may have them in any order."""

    def __init__(self, files: list[LocalFile], request: Request) -> None:
        self._files, self._numbers = files, range(len(files))
        self._first = first = files[0].open(request)
        self._request = request if request.mentioned else replace(request, mentioned=first.names)
        keys = partition_columns([file.name for file in files], request.mentioned)
        self._keys = {name: values for name, values in keys.items() if name not in first.names}
        self.names, self.total = (*first.names, *self._keys), sum(file.size for file in files)
        self.typed_by_hand, self.has_types = first.typed_by_hand, first.has_types
        self.separator, self.row_labels = first.separator, first.row_labels
        # Before the stand-in for a formula's result can be mistaken for a label.
        expected = {name.casefold() for name in request.mentioned}
        self._open(0, [name for name in first.names if name.casefold() in expected])

    def only(self, number: int) -> Part:
        part = copy.copy(self)
        part._numbers = range(number, number + 1)
        return part

    def head(self, name: str) -> Any:
        with self._files[0].refusing_os_errors():
            return self._keys[name] if name in self._keys else self._first.head(name)

    def pieces(self, names: Sequence[str], numeric: Mapping[str, ColumnReader]) -> Iterator[Piece]:
        stored = [name for name in names if name not in self._keys]
        numeric = {name: reader for name, reader in numeric.items() if name not in self._keys}
        done = 0
        for number in self._numbers:
            file = self._files[number]
            with file.refusing_os_errors():
                file.check_unchanged()
                part = self._open(number, stored)
                pieces = part.pieces(stored, numeric)
                # polars reads ahead by itself, and a small file is not worth a thread.
                for piece in (
                    pieces if isinstance(part, Query) or file.size <= WORTH_A_THREAD else one_ahead(pieces)
                ):
                    if keys := {
                        name: key.new_from_index(number, piece.n_rows) for name, key in self._keys.items()
                    }:
                        as_written = piece.as_written and {**piece.as_written, **keys}
                        piece = replace(piece, columns={**piece.columns, **keys}, as_written=as_written)
                    yield replace(piece, done=done + piece.done, file=number) if number else piece
                file.check_unchanged()
            done += file.size

    def _open(self, number: int, names: Sequence[str]) -> Part:
        """A file, checked to hold these columns."""
        file = self._files[number]
        part = file.open(self._request) if number else self._first
        if number and self._request.every_row and (odd := set(part.names) ^ set(self._first.names)):
            raise DataError(
                f"Only one of {self._files[0].label} and {file.label} has the column {quoted(min(odd))}, "
                "so their rows cannot be written as one table. Give them one at a time."
            )
        for name in set(names).difference(part.names) if number else ():
            raise no_such_column(name, part.names, file.label)
        if file.format == "xlsx":
            from fitline.sources.files.workbook import refuse_uncalculated

            refuse_uncalculated(part, names)
        return part


def _expand(pattern: str) -> list[str]:
    if re.match(r"[A-Za-z][\w+.-]+://", pattern):
        raise DataError(f"{quoted(pattern)} is a URL, and only local files are read. Download it first.")
    if "\0" in pattern or "\n" in pattern:
        raise DataError(f"{quoted(pattern)} is not a path. To read text as a table, save it to a file.")
    pattern = os.path.expanduser(pattern)
    if pattern != "-" and os.path.isdir(pattern):
        if glob.glob(os.path.join(folder := glob.escape(pattern), "*=*", "")):  # a Hive-partitioned table
            return _expand(os.path.join(folder, "*=*", "**", "*.parquet"))
        raise DataError(
            f"{quoted(pattern)} is a folder. Name its files, as in {os.path.join(pattern, '*.csv')!r} or "
            f"{os.path.join(pattern, '**', '*.parquet')!r}."
        )
    if pattern == "-" or os.path.lexists(pattern):
        return [pattern]
    matches = [name for name in glob.glob(pattern, recursive=True) if not os.path.isdir(name)]
    if not matches:
        raise DataError(f"There is no file {quoted(pattern)}. Check the name and the current folder.")
    # Numbers in names sort by value, so that part-2 comes before part-10.
    return sorted(matches, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))
