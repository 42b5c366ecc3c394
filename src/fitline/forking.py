"""polars' threads do not survive a fork, and a child that hands them work waits forever. This says so instead."""

from __future__ import annotations

import os
import sys

from fitline.errors import FitlineError


class _Polars:
    had_threads = False
    is_stranded = False


def require_polars() -> None:
    """Call this before any step that polars may run on its threads."""
    if _Polars.is_stranded:
        raise FitlineError(
            "This needs polars, which cannot work in a process that was forked after polars had been used. Start "
            'the workers with multiprocessing.get_context("spawn"), or use threads.'
        )


def _thread_name(number: str) -> bytes:
    try:
        with open(f"/proc/self/task/{number}/comm", "rb") as file:
            return file.read()
    except OSError:  # it has just ended
        return b""


def _before_fork() -> None:
    if not _Polars.had_threads and "polars" in sys.modules:
        _Polars.had_threads = b"polars-0\n" in map(_thread_name, os.listdir("/proc/self/task"))


def _in_child() -> None:
    _Polars.is_stranded = _Polars.had_threads


# Only Linux forks its workers by default.
if os.path.isdir("/proc/self/task"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
