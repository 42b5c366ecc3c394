"""The terminal: results on standard output; progress, warnings and errors on standard error."""

from __future__ import annotations

import contextlib
import io
import json
import math
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import click

from fitline.errors import FitlineError

SECONDS_BEFORE_PROGRESS = 0.5
INTERRUPTED, PIPE_CLOSED = 130, 141


class Commands(click.Group):
    """Ends every failure that a user can cause with one message, and no traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        with _one_message(ctx), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: click.echo(f"Warning: {message}", err=True)
            return super().invoke(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _one_message(ctx):  # --help is written from here
            return super().parse_args(ctx, args)


@contextlib.contextmanager
def _one_message(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except FitlineError as error:
        raise click.ClickException(str(error)) from None
    except MemoryError:
        raise click.ClickException("There is not enough memory for this model or this file.") from None
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        ctx.exit(INTERRUPTED)
    except OSError as error:
        _discard_output()
        if isinstance(error, BrokenPipeError):
            ctx.exit(PIPE_CLOSED)
        raise click.ClickException(f"Cannot write the results: {error.strerror or error}.") from None


def _discard_output() -> None:
    """Otherwise Python tries the write again as it exits, and reports the failure a second time."""
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int | None], None] | None]:
    """On a terminal, a bar that appears once the work has taken a while. Between passes over the data, it pulses."""
    if not sys.stderr.isatty():
        yield None
        return
    reached: list[Any] = [0, None]
    finished = threading.Event()

    def show() -> None:
        if finished.wait(SECONDS_BEFORE_PROGRESS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        columns = "{task.description}", BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            reading, fitting = (
                bar.add_task("Reading", total=None),
                bar.add_task("Fitting", total=None, visible=False),
            )
            while not finished.wait(0.1):
                done, total = reached
                is_reading = 0 < done < (total or math.inf)
                bar.update(reading, completed=done * is_reading, total=total, visible=is_reading)
                bar.update(fitting, visible=not is_reading)

    def advance(done: int, total: int | None) -> None:
        reached[:] = done, total

    watcher = threading.Thread(target=show, name="fitline-progress", daemon=True)
    watcher.start()
    try:
        yield advance
    finally:
        finished.set()
        watcher.join()


def strict_json(document: Any) -> str:
    return json.dumps(_strict(document), indent=2, allow_nan=False)


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
