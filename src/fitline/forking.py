"""polars' threads do not survive a fork, and a child that hands them work waits forever. This says so instead."""

from __future__ import annotations

import io
import os
import sys
import threading
from contextlib import suppress

from fitline.errors import FitlineError

# How the names of polars' three kinds of worker thread begin. Asking for a schema starts only the last.
_WORKERS = (b"polars-0\n", b"async-executor", b"tokio-")
# A process's flag in /proc, for one that was forked and has not started another program since.
_FORKED = 0x40
_SECONDS_FOR_TRIAL = 3.0


class _Polars:
    had_threads = False
    is_stranded = False
    # Whether a fork came before this module was there to watch it.
    is_in_doubt = False
    trial: threading.Thread | None = None


def require_polars() -> None:
    """Call this before any step that polars may run on its threads."""
    if _Polars.is_stranded or (_Polars.is_in_doubt and not _passes_trial()):
        raise FitlineError(
            "This needs polars, which cannot work in a process that was forked after polars had been used. Start "
            'the workers with multiprocessing.get_context("spawn"), or use threads.'
        )


def _passes_trial() -> bool:
    """Whether polars can read two lines. If not, the thread that tried is left waiting in the caller's place."""
    if _Polars.trial is None:
        trial = threading.Thread(target=_read_two_lines, name="fitline-trial", daemon=True)
        trial.start()
        _Polars.trial = trial
    _Polars.trial.join(_SECONDS_FOR_TRIAL)
    return not _Polars.is_in_doubt


def _read_two_lines() -> None:
    import polars as pl

    pl.scan_csv(io.BytesIO(b"a,b\n2,1\n1,2\n")).sort("a", "b").collect(engine="streaming")
    _Polars.is_in_doubt = False


def _thread_name(number: str) -> bytes:
    with suppress(OSError), open(f"/proc/self/task/{number}/comm", "rb") as file:
        return file.read()
    return b""  # it has just ended


def _was_forked() -> bool:
    with open("/proc/self/stat", "rb") as file:
        flags = file.read().rpartition(b")")[2].split()[6]
    return bool(int(flags) & _FORKED)


def _before_fork() -> None:
    if not _Polars.had_threads and "polars" in sys.modules:
        names = map(_thread_name, os.listdir("/proc/self/task"))
        _Polars.had_threads = any(name.startswith(_WORKERS) for name in names)


def _in_child() -> None:
    _Polars.is_stranded, _Polars.trial = _Polars.had_threads, None


# Only Linux forks its workers by default.
if os.path.isdir("/proc/self/task"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
    _Polars.is_in_doubt = "polars" in sys.modules and _was_forked()
