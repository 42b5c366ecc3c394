"""Getting compiled kernels without holding up the caller: from the cache, or from a process that builds them.

A thread would not do for building. It would hold the GIL against the caller, and could be neither stopped at exit
nor forked. `builder.py` is the other end.
"""

from __future__ import annotations

import atexit
import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from fitline.errors import FitlineError

if TYPE_CHECKING:
    from fitline.kernels.compiler import Code, Helpers

T = TypeVar("T")

SECONDS_BEFORE_NOTICE = 1.0
SECONDS_BETWEEN_LOOKS = 0.05
# A builder may end just as an order reaches it, so a second gets the same order.
MOST_BUILDERS_ASKED = 2
# A file in the cache has a byte for each process that ended before its builder. After this many, the next one waits.
CUT_SHORT, MOST_CUT_SHORT = "builds-cut-short", 2
LONGEST_WAIT_AT_EXIT = 60.0


class _Builder:
    """A process that compiles what it is sent into the cache. It ends when it is idle, or when this process does."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        # Both ends are held, so that writing to a builder that has just ended raises no SIGPIPE.
        self.pipe = os.pipe()
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "fitline.kernels.builder", folder],
                stdin=self.pipe[0],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,  # Ctrl-C stops a fit, and should not undo the build
            )
        except BaseException:
            self.close()
            raise
        with suppress(RuntimeError):  # no thread can be started as Python shuts down
            threading.Thread(target=self.process.wait, name="fitline-builder", daemon=True).start()

    def is_running(self) -> bool:
        return self.process.poll() is None

    def send(self, message: bytes) -> None:
        os.write(self.pipe[1], message.hex().encode() + b"\n")

    def close(self) -> None:
        for end in self.pipe:
            os.close(end)


class _State:
    # Held while Numba is at work, so that a fork waits for that to finish.
    lock = threading.RLock()
    builder: _Builder | None = None
    # Per kernel and argument types, the builders that were asked for it. None is one that could not start.
    asked: ClassVar[defaultdict[tuple[Code, Any], list[_Builder | None]]] = defaultdict(list)


class Order:
    """A kernel that is wanted for arguments like `args`."""

    def __init__(
        self, source: Code, args: tuple[Any, ...], helpers: Helpers, remake: Callable[[], Any]
    ) -> None:
        self._source, self._args, self._helpers, self._remake = source, args, helpers, remake
        # Whether the last look showed that no builder will deliver it.
        self.has_failed = False

    def look(self) -> Code | None:
        """The kernel if it is in the cache. If not, a builder is asked for it."""
        return _on_own_thread(self._load_or_ask).result()

    def wait(self) -> Code | None:
        while not (found := self.look()) and not self.has_failed:
            time.sleep(SECONDS_BETWEEN_LOOKS)
        return found

    def build_here(self) -> Code:
        built = _on_own_thread(self._build)
        if not wait([built], SECONDS_BEFORE_NOTICE).done:
            _say("compiling for this processor; later runs will start at once.")
        return built.result()

    def _build(self) -> Code:
        compiler = _compiler()
        return compiler.build(self._source, compiler.types_of(self._args), self._helpers)  # type: ignore[no-any-return]

    def _load_or_ask(self) -> Code | None:
        compiler = _compiler()
        types = compiler.types_of(self._args)
        asked = _State.asked[self._source, types]
        # This is read first, or a builder could deliver and end between the two.
        is_coming = bool(asked and asked[-1] and asked[-1].is_running())
        found: Code | None = compiler.load(self._source, types, self._helpers)
        if not found and not is_coming:
            folder = compiler.cache_folder(self._source)
            self.has_failed = not folder or len(asked) == MOST_BUILDERS_ASKED
            if not self.has_failed:
                asked.append(_ask_builder(folder, (self._remake, types)))
        return found


def _ask_builder(folder: str, order: object) -> _Builder | None:
    # Where Python is embedded or frozen, its executable is the application itself.
    if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.lower().startswith("python"):
        return None
    try:
        message = _compiler().pickled(order)
        if _State.builder is None or not _State.builder.is_running():
            ended, _State.builder = _State.builder, _Builder(folder)
            if ended:
                ended.close()
        _State.builder.send(message)
    except OSError:
        return None
    _say("compiling for this processor in the background. Large fits are slower until that is done, once.")
    return _State.builder


def _compiler() -> ModuleType:
    try:
        from fitline.kernels import compiler
    except (ImportError, OSError) as error:
        raise FitlineError(
            f"Numba could not be loaded; memory may be short: {str(error).partition(chr(10))[0]!r}. "
            "FITLINE_JIT=never does without it, slowly."
        ) from error
    return compiler


def _on_own_thread(work: Callable[[], T]) -> Future[T]:
    """On the main thread, a Ctrl-C could be swallowed by LLVM's callbacks, or leave Numba half imported."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            with _State.lock:
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=run, name="fitline-compiler", daemon=True).start()
    except RuntimeError:  # Python is shutting down
        run()
    return outcome


@cache
def _say(message: str) -> None:
    """Once, and only where a person is watching."""
    in_notebook = "ipykernel" in sys.modules or "marimo" in sys.modules
    if sys.stderr is not None and (in_notebook or sys.stderr.isatty()):
        print(f"fitline: {message}", file=sys.stderr)


@atexit.register
def _end_builder() -> None:
    """Stop the builder. But short processes that recur would never fill the cache, so one of them waits."""
    builder = _State.builder
    if builder is None or not builder.is_running():
        return
    ends_in_error = hasattr(sys, "last_value") or sys.exc_info()[1] is not None
    try:
        with suppress(OSError, KeyboardInterrupt, subprocess.TimeoutExpired):
            with (builder.folder / CUT_SHORT).open("ab") as tally:
                is_due = tally.tell() >= MOST_CUT_SHORT
                tally.write(b".")
            if is_due and not ends_in_error:
                _say("finishing the compiling before this process ends, so that later ones are faster.")
                if sys.stdout is not None and not sys.stdout.closed:
                    sys.stdout.flush()
                builder.process.wait(LONGEST_WAIT_AT_EXIT)
    finally:
        builder.process.kill()
        builder.process.wait()


def _leave_builder_to_parent() -> None:
    if builder := _State.builder:
        builder.close()
        builder.process.returncode = 0  # or Python warns that a child is still running
    _State.builder = None
    _State.asked.clear()
    _State.lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_State.lock.acquire,
        after_in_parent=_State.lock.release,
        after_in_child=_leave_builder_to_parent,
    )
