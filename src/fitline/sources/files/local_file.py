"""One local file or pipe, opened in the format that its first bytes say."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

from fitline.errors import DataError
from fitline.output import temporary
from fitline.sources.files.delimited import Delimited
from fitline.sources.files.text_file import TextFile
from fitline.sources.options import FileRequest
from fitline.sources.stream import Stream
from fitline.sources.tables import Query
from fitline.sources.text.spelling import quoted

_FORMATS = {rb"PAR1\x15": "Parquet", rb"ARROW1|\xff\xff\xff\xff": "Arrow", rb"PK\x03\x04": "xlsx"}
_OTHER_FORMATS = {
    rb"BZh.1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": (
        "packed in another format than gzip. Unpack it, or pipe it to standard input"
    ),
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password. Save it as plain xlsx or as CSV",
}
# Without these, one column with a zone such as +05:30, or of intervals, makes polars panic at the whole file.
_POLARS_SWITCHES = ("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "POLARS_IMPORT_INTERVAL_AS_STRUCT")


class LocalFile:
    """A file as it was when first seen. A pipe is copied to a temporary file, to be read again."""

    def __init__(self, name: str) -> None:
        self.name = name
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
            self.size, self._modified = self._stamp()

    def _copy(self, pipe: IO[bytes]) -> None:
        descriptor, name = tempfile.mkstemp(prefix="fitline-")
        weakref.finalize(self, remove := temporary(name))
        weakref.finalize(self, os.close, descriptor)
        self.path = Path(name)
        # Linux can open a file that has no name, which not even SIGKILL leaves behind.
        if (nameless := Path(f"/proc/self/fd/{descriptor}")).exists():
            self.path = nameless
            remove()
        with open(descriptor, "wb", closefd=False) as file:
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

    @cached_property
    def _magic(self) -> bytes:
        with self.refusing_os_errors(), self.path.open("rb", buffering=0) as file:
            return file.read(10)

    @cached_property
    def format(self) -> str:
        for start, advice in _OTHER_FORMATS.items():
            if re.match(start, self._magic):
                raise DataError(f"{self.label} is {advice}.")
        by_suffix = "Parquet" if self.path.suffix == ".parquet" else "text"
        return next((name for start, name in _FORMATS.items() if re.match(start, self._magic)), by_suffix)

    def open(self, request: FileRequest) -> Stream:
        if self.format in ("Parquet", "Arrow"):
            return Query(partial(_scan, self.path, self._magic), request.options, self.label, self.path)
        if self.format == "xlsx":
            from fitline.sources.files.workbook import Workbook

            return Workbook(self.path, self.label, request)
        text = TextFile(self.path, self.label, request.options.get("encoding"))
        if re.match(rb'\s*(\[\s*)?\{\s*"', text.first.data) or self.path.suffix in (".jsonl", ".ndjson"):
            from fitline.sources.files.json_lines import JsonLines

            return JsonLines(text, request)
        return Delimited(text, request)


def _scan(path: Path, magic: bytes) -> Any:
    import polars as pl

    if unset := [switch for switch in _POLARS_SWITCHES if switch not in os.environ]:
        os.environ.update(dict.fromkeys(unset, "1"))
        pl.Config.reload_env_vars()
    if magic.startswith(b"\xff"):
        with path.open("rb") as file:
            return pl.read_ipc_stream(file).lazy()
    return (pl.scan_ipc if magic.startswith(b"ARROW1") else pl.scan_parquet)(
        path, glob=False, hive_partitioning=False
    )
