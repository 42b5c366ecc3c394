"""Output files, written whole or not at all, and temporary files that do not outlive the process."""

from __future__ import annotations

import atexit
import os
import shutil
import signal
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from fitline.errors import FitlineError

# Signals that by default end the process at once, with no `finally` and no `atexit`.
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_temporaries: set[str] = set()


def path_text(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike):
        raise FitlineError(f"The path of a file is needed here, not a {type(path).__name__}.")
    return os.fspath(path)


@contextmanager
def whole_file(
    path: str | os.PathLike[str], *, inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """Gives a path to write to, with the suffix of `path`, which it replaces only if the block succeeds.

    A device or pipe cannot be replaced, so it is given as it is. A name for an open file, such as /dev/stdout,
    is written where that file stands, so that `>> log` appends. No file among `inputs` is overwritten.
    """
    shown = repr(path_text(path))
    try:
        target = Path(path).expanduser()
        existing = target.stat() if target.exists() else None
        if existing and stat.S_ISDIR(existing.st_mode):
            raise FitlineError(f"Cannot write {shown}: it is a folder. Give the name of a file.")
        if existing and not (stat.S_ISREG(existing.st_mode) or stat.S_ISSOCK(existing.st_mode)):
            yield target
            return
        if existing and any(os.path.exists(source) and target.samefile(source) for source in inputs):
            raise FitlineError(f"Cannot write {shown}: it is also an input. Choose another name.")
        if existing and (descriptor := _descriptor_named(target)) is not None:
            with _copying_to(descriptor, target.suffix) as draft:
                yield draft
            return
        if existing and stat.S_ISSOCK(existing.st_mode):
            raise FitlineError(f"Cannot write {shown}: it is a socket. Give the name of a file.")
        if existing and not os.access(target, os.W_OK):
            raise FitlineError(f"Cannot write {shown}: it is read-only. Choose another name.")
        with _replacing(Path(os.path.realpath(target)), target.suffix, existing) as draft:
            yield draft
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FitlineError(f"Cannot write {shown}: {error.strerror or repr(str(error))}.") from error


@contextmanager
def _replacing(target: Path, suffix: str, existing: os.stat_result | None) -> Iterator[Path]:
    draft = target.with_name(f".fitline-{os.urandom(8).hex()}{suffix}")
    remove = temporary(draft)
    try:
        # Not mkstemp, whose files only their owner can read.
        draft.touch(stat.S_IMODE(existing.st_mode) | stat.S_IWUSR if existing else 0o666, exist_ok=False)
        yield draft
        # A full disk may show itself only when the data is flushed.
        with draft.open("ab") as written:
            os.fsync(written.fileno())
        if existing:
            draft.chmod(stat.S_IMODE(existing.st_mode))
        draft.replace(target)
    finally:
        remove()


def _descriptor_named(path: Path) -> int | None:
    """1 for /dev/stdout, /dev/fd/1 or a link to either, and None for an ordinary name."""
    while os.path.realpath(path.parent) != os.path.realpath("/dev/fd"):
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    return int(path.name)


@contextmanager
def _copying_to(descriptor: int, suffix: str) -> Iterator[Path]:
    with temporary_folder() as folder:
        draft = folder / f"output{suffix}"
        draft.touch()
        yield draft
        # What was printed earlier comes first.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        with draft.open("rb") as written, open(descriptor, "wb", closefd=False) as file:
            shutil.copyfileobj(written, file)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    folder = tempfile.mkdtemp(prefix="fitline-")
    remove = temporary(folder)
    try:
        yield Path(folder)
    finally:
        remove()


def temporary(path: str | os.PathLike[str]) -> Callable[[], None]:
    """Have a file or folder removed when this process ends, even by a signal. Gives a function that does it sooner."""
    _temporaries.add(name := os.path.abspath(path))
    _swap_handlers(signal.SIG_DFL, _end_by_signal)
    return partial(_remove, name)


def _remove(name: str) -> None:
    if name in _temporaries:
        with suppress(OSError):
            (shutil.rmtree if os.path.isdir(name) else os.unlink)(name)
        _temporaries.discard(name)
    if not _temporaries:
        _swap_handlers(_end_by_signal, signal.SIG_DFL)


@atexit.register
def _remove_all() -> None:
    for name in list(_temporaries):
        _remove(name)


def _end_by_signal(number: int, frame: object) -> None:
    _remove_all()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process is not ended by the signal


def _swap_handlers(old: Any, new: Any) -> None:
    """A handler that the program has set is left alone."""
    with suppress(ValueError):  # only the main thread may set one
        for number in _ENDINGS:
            if signal.getsignal(number) == old:
                signal.signal(number, new)


def _leave_to_parent() -> None:
    _temporaries.clear()
    _swap_handlers(_end_by_signal, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
