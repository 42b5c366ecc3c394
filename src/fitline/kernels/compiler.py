"""Turns a kernel's source into machine code, and keeps it on disk for the next process."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from fitline.kernels import intrinsics, jit  # noqa: F401
from fitline.kernels.digest import digest_of

# No `fastmath`, which erases the error terms, and no `parallel`, which is unsafe under fork.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
SECONDS_BEFORE_NOTICE = 1.0


@cache
def _say_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("fitline: compiling for this processor; later runs will start at once.", file=sys.stderr)


def compile_for(source: Callable[..., Any], args: tuple[Any, ...]) -> Callable[..., Any]:
    """Compiles on a thread of its own, since LLVM's callbacks would swallow a Ctrl-C on this one."""
    compiled: Future[Callable[..., Any]] = Future()

    def work() -> None:
        try:
            compiled.set_result(_compile_or_load(source, tuple(map(numba.typeof, args))))
        except BaseException as error:
            compiled.set_exception(error)

    threading.Thread(target=work, name="fitline-compiler", daemon=True).start()
    if not wait([compiled], SECONDS_BEFORE_NOTICE).done:
        _say_compiling()
    return compiled.result()


def _compile_or_load(source: Callable[..., Any], kinds: tuple[Any, ...]) -> Callable[..., Any]:
    with global_compiler_lock:
        while jit.helpers:
            function, inline = jit.helpers.pop()
            register_jitable(forceinline=inline, **OPTIONS)(function)
        source.__qualname__ = f"{source.__name__}_{digest_of(source.__module__, __name__)}"
        try:
            return _compile(source, kinds, keep=True)
        except (RuntimeError, OSError):  # no folder can be written, or the disk is full
            return _compile(source, kinds, keep=False)


@cache
def _compile(source: Callable[..., Any], kinds: tuple[Any, ...], keep: bool) -> Callable[..., Any]:
    dispatcher: Any = numba.njit(nogil=True, cache=keep, **OPTIONS)(source)
    try:
        dispatcher.compile(kinds)
    except (UnpicklingError, EOFError):  # the cache is damaged
        dispatcher.recompile()
        dispatcher.compile(kinds)
    return dispatcher  # type: ignore[no-any-return]
