"""Local files, one or many, read end to end as one table."""

from __future__ import annotations

import copy
import glob
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from fitline.errors import DataError
from fitline.sources.batch import Batch
from fitline.sources.files.local_file import LocalFile
from fitline.sources.files.total_checks import refusing_a_last_total
from fitline.sources.options import FileRequest, Progress, ReadOptions
from fitline.sources.partitioned import fold_tasks
from fitline.sources.source import T, Wanted, no_such_column
from fitline.sources.stream import LARGE_FILE, Piece, Readers, Stream, one_ahead
from fitline.sources.tables import Query
from fitline.sources.text.evidence import as_series
from fitline.sources.text.spelling import quoted

# The options that only some formats have a use for.
_TEXT, _BOTH = ["text"], ["text", "xlsx"]
_FORMATS_OF = {"sheet": ["xlsx"], "sep": _TEXT, "encoding": _TEXT, "header": _BOTH, "summary_rows": _BOTH}


class Files(Stream):
    """Files end to end. The first gives the names; the others may have them in any order."""

    def __init__(
        self, patterns: Sequence[str | os.PathLike[str]], request: FileRequest, progress: Progress | None
    ) -> None:
        self._files = files = [
            LocalFile(name) for pattern in patterns for name in _expand(os.fspath(pattern))
        ]
        _check_options(request.options, files)
        with files[0].refusing_os_errors():
            self._first = first = files[0].open(request)
        self._request = request if request.mentioned else request._replace(mentioned=first.names)
        keys = _partition_keys([file.name for file in files], request.expected)
        self._keys = {name: values for name, values in keys if name not in first.names}
        super().__init__((*first.names, *self._keys), request.options)
        self.paths, self.size = tuple(file.origin for file in files), sum(file.size for file in files)
        self.typed_by_hand, self.has_types = first.typed_by_hand, first.has_types
        self.separator, self.row_labels = first.separator, first.row_labels
        self.progress, self.is_large = progress, self.typed_by_hand and self.size > LARGE_FILE

    def first_values(self, name: str) -> Any:
        with self._files[0].refusing_os_errors():
            return self._keys[name] if name in self._keys else self._first.first_values(name)

    def pieces(self, names: Sequence[str], numeric: Readers, only: int | None = None) -> Iterator[Piece]:
        stored = [name for name in names if name not in self._keys]
        numeric = {name: reader for name, reader in numeric.items() if name not in self._keys}
        done = 0
        for number in range(len(self._files)) if only is None else [only]:
            file = self._files[number]
            with file.refusing_os_errors():
                file.check_unchanged()
                opened = self._open(file, stored) if number else self._first
                pieces = opened.pieces(stored, numeric)
                # polars reads ahead by itself.
                for piece in (
                    pieces if isinstance(opened, Query) or file.size <= LARGE_FILE else one_ahead(pieces)
                ):
                    keys = {
                        name: key.new_from_index(number, piece.n_rows) for name, key in self._keys.items()
                    }
                    yield piece._replace(
                        columns={**piece.columns, **keys},
                        as_written=piece.as_written and {**piece.as_written, **keys},
                        done=done + piece.done,
                        file=number,
                    )
                file.check_unchanged()
            done += file.size

    def _open(self, file: LocalFile, names: Sequence[str]) -> Stream:
        """A later file, checked to hold these columns."""
        opened = file.open(self._request)
        if self._request.every_row and (odd := set(opened.names) ^ set(self._first.names)):
            raise DataError(
                f"Only one of {self._files[0].label} and {file.label} has the column {quoted(min(odd))}, "
                "so their rows cannot be written as one table. Give them one at a time."
            )
        for name in set(names).difference(opened.names):
            raise no_such_column(name, opened.names, file.label)
        return opened

    def batches(self, wanted: Wanted, only: int | None = None) -> Iterator[Batch]:
        may_end_in_total = self.typed_by_hand and self.options.get("summary_rows") != "keep"
        for _, pairs in groupby(
            self.read(wanted, partial(self.pieces, only=only)), lambda pair: pair[0].file
        ):
            batches = (batch for _, batch in pairs)
            yield from refusing_a_last_total(batches) if may_end_in_total else batches

    def fold(self, wanted: Wanted, summarise: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        if (scheduler := self.options.get("scheduler")) is None:
            return super().fold(wanted, summarise, merge)
        requests = {name: self.request(name, how) for name, how in wanted.items()}
        remote = copy.copy(self)
        remote.progress = None

        def fold_file(number: int) -> T:
            batches = remote.batches(requests, only=number)
            return reduce(merge, (summarise(replace(batch, threaded=False)) for batch in batches))

        return fold_tasks(fold_file, [(number,) for number in range(len(self.paths))], merge, scheduler)


def _check_options(options: ReadOptions, files: Sequence[LocalFile]) -> None:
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


def _partition_keys(paths: Sequence[str], expected: Collection[str]) -> Iterator[tuple[str, Any]]:
    """The columns that Hive keeps in folders' names, as in sales/year=2024/part-0.parquet, with a value per path.

    A key counts if all paths have it, and it tells them apart or is expected.
    """
    folders = [
        dict(unquote(part).split("=", 1) for part in PurePath(path).parts[:-1] if "=" in part)
        for path in paths
    ]
    for key in folders[0]:
        values = [folder[key] for folder in folders if key in folder]
        if len(values) == len(paths) and (len(set(values)) > 1 or key.casefold() in expected):
            text = as_series([None if value == "__HIVE_DEFAULT_PARTITION__" else value for value in values])
            numbers = text.cast(int, strict=False)
            is_whole = (numbers.null_count(), numbers.n_unique()) == (text.null_count(), text.n_unique())
            yield key, numbers if is_whole else text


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
