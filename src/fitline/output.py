"""Output files, written whole or not at all."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fitline.errors import FitlineError


def path_text(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike):
        raise FitlineError(f"The path of a file is needed here, not a {type(path).__name__}.")
    return os.fspath(path)


@contextmanager
def whole_file(
    path: str | os.PathLike[str], *, inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """Gives a path to write to, with the suffix of `path`, which it replaces only if the block succeeds.

    A device or pipe cannot be replaced, so it is given as it is. No file among `inputs` is overwritten.
    """
    shown = repr(path_text(path))
    try:
        target = Path(path).expanduser()
        existing = target.stat() if target.exists() else None
        if existing and stat.S_ISDIR(existing.st_mode):
            raise FitlineError(f"Cannot write {shown}: it is a folder. Give the name of a file.")
        if existing and not stat.S_ISREG(existing.st_mode):
            yield target
            return
        if existing and any(os.path.exists(source) and target.samefile(source) for source in inputs):
            raise FitlineError(f"Cannot write {shown}: it is also an input. Choose another name.")
        if existing and not os.access(target, os.W_OK):
            raise FitlineError(f"Cannot write {shown}: it is read-only. Choose another name.")
        with _replacing(Path(os.path.realpath(target)), target.suffix, existing) as temporary:
            yield temporary
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FitlineError(f"Cannot write {shown}: {error.strerror or repr(str(error))}.") from error


@contextmanager
def _replacing(target: Path, suffix: str, existing: os.stat_result | None) -> Iterator[Path]:
    temporary = target.with_name(f".fitline-{os.urandom(8).hex()}{suffix}")
    # Not mkstemp, whose files only their owner can read.
    temporary.touch(stat.S_IMODE(existing.st_mode) | stat.S_IWUSR if existing else 0o666, exist_ok=False)
    try:
        yield temporary
        # A full disk may show itself only when the data is flushed.
        with temporary.open("ab") as written:
            os.fsync(written.fileno())
        if existing:
            temporary.chmod(stat.S_IMODE(existing.st_mode))
        temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()
