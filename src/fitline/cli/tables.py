"""Writing tables, a frame at a time, to the terminal, a pipe or a file."""

from __future__ import annotations

import itertools
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import click
import polars as pl
import polars.selectors as cs

from fitline.errors import FitlineError
from fitline.output import whole_file
from fitline.show.frames import kept_as_text
from fitline.show.text import aligned, cell_text

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet")
ROWS_ON_TERMINAL = 50


def check_output(path: str | None, as_json: bool = False) -> None:
    """Refuse a bad name before the work is done, not after."""
    suffix = "" if path is None else Path(path).suffix.lower()
    if suffix not in ("", *SUFFIXES):
        raise FitlineError(f"Cannot tell what to write to {path!r}. End its name in {', '.join(SUFFIXES)}.")
    if as_json and suffix not in ("", ".json", ".jsonl"):
        raise click.UsageError(
            f"--json cannot be used with a {suffix} file. Leave it out, or write to .json."
        )


def write_table(
    frames: Iterable[pl.DataFrame], path: str | None, as_json: bool, inputs: Iterable[str | Path]
) -> None:
    cleaned = (frame.with_columns(cs.float().fill_nan(None)) for frame in frames)
    if path is not None and path != "-":
        with whole_file(path, inputs=inputs) as temporary, temporary.open("wb") as file:
            _write(cleaned, file, Path(path).suffix.lower() or (".json" if as_json else ""))
    elif sys.stdout.isatty() and not as_json and path is None:
        _show(cleaned)
    else:
        _write(cleaned, sys.stdout.buffer, ".json" if as_json else ".csv")
        sys.stdout.buffer.flush()


def _write(frames: Iterator[pl.DataFrame], file: IO[bytes], suffix: str) -> None:
    try:
        if suffix == ".parquet":
            _write_parquet(frames, file)
        elif suffix == ".json":
            before = "["
            for frame in filter(len, frames):
                file.write(f"{before}{frame.write_json()[1:-1]}".encode())
                before = ",\n"
            file.write(b"[]\n" if before == "[" else b"]\n")
        else:
            for count, frame in enumerate(frames):
                file.write(
                    (
                        frame.write_ndjson() if suffix == ".jsonl" else _delimited(frame, suffix, not count)
                    ).encode()
                )
    except pl.exceptions.PolarsError as error:
        raise FitlineError(
            f"Cannot write this table as {suffix or '.csv'}: {str(error).splitlines()[0]}"
        ) from None


def _delimited(frame: pl.DataFrame, suffix: str, header: bool) -> str:
    texts = (cs.string() | cs.categorical() | cs.enum()).as_expr().cast(pl.String).replace("", None)
    names = pl.DataFrame({"name": frame.columns}).select(kept_as_text(pl.col("name"))).to_series()
    frame = frame.with_columns(kept_as_text(texts).name.keep()).rename(
        dict(zip(frame.columns, names, strict=True))
    )
    return frame.write_csv(separator="\t" if suffix == ".tsv" else ",", include_header=header)


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    """A Parquet file cannot be appended to, so the frames wait on disk and are then streamed into one."""
    with tempfile.TemporaryDirectory(prefix="fitline-") as folder:
        parts = []
        for count, frame in enumerate(frames):
            frame.write_ipc(f"{folder}/{count}")
            parts.append(pl.scan_ipc(f"{folder}/{count}"))
        pl.concat(parts, how="diagonal_relaxed").sink_parquet(file)


def _show(frames: Iterator[pl.DataFrame]) -> None:
    first = next(frames)
    every_row = (row for frame in itertools.chain([first], frames) for row in frame.iter_rows())
    rows = [list(map(cell_text, row)) for row in itertools.islice(every_row, ROWS_ON_TERMINAL + 1)]
    click.echo("\n".join(aligned([first.columns, *rows[:ROWS_ON_TERMINAL]], n_left=0)))
    if len(rows) > ROWS_ON_TERMINAL:
        click.echo(
            f"These are the first {ROWS_ON_TERMINAL} rows. Use --output, or a pipe, for them all.", err=True
        )
