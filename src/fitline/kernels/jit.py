"""When a kernel runs compiled, and when as plain Python.

Loading compiled kernels takes about half a second, so they run uncompiled until a process has done enough work to
repay that. Building one that is not in the cache takes seconds, so another process does it while this one carries
on uncompiled. Only a call that would take longer than the build waits for it. `FITLINE_JIT=always` or `never`
overrides all this.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fitline.errors import FitlineError

Function = TypeVar("Function", bound=Callable[..., Any])
Code: TypeAlias = Callable[..., Any]

# Seconds of uncompiled work that repay loading: in one call, and in all calls so far.
LONGEST_CALL = 0.4
LONGEST_TOTAL = 0.15
# About how long the kernels of a first fit take to build.
SECONDS_TO_BUILD = 6.0
SECONDS_BETWEEN_LOOKS = 0.1

# For each function that kernels call: the source to compile in its place, and whether to inline it.
helpers: dict[Code, tuple[Code, bool]] = {}


def inlined(function: Function) -> Function:
    """Mark a kernel's helper to be inlined, so that constant arguments specialise it."""
    helpers[function] = function, True
    return function


def helper(function: Function) -> Function:
    helpers[function] = function, False
    return function


def uncompiled_as(whole_arrays: Function) -> Callable[[Function], Function]:
    """Give a helper that loops over single values, which Python does slowly, a twin for when it is not compiled."""

    def replace(function: Function) -> Function:
        helpers[whole_arrays] = helpers.pop(function)
        return whole_arrays

    return replace


class _Choice:
    def __init__(self) -> None:
        self.mode = os.environ.get("FITLINE_JIT") or "auto"
        self.spent = 0.0
        self.repaid = False

    def compiles(self, seconds: float) -> bool:
        """Whether compiled code is wanted for a job that would take this long without it."""
        if self.mode not in ("auto", "always", "never"):
            raise FitlineError(f"FITLINE_JIT is {self.mode!r}; it must be auto, always or never.")
        if self.mode != "auto":
            return self.mode == "always"
        if seconds > LONGEST_CALL or self.spent > LONGEST_TOTAL:
            self.repaid = True
        return self.repaid


choice = _Choice()
kernels: list[Kernel] = []


class Kernel:
    """A loop over C-contiguous arrays that allocates nothing and, compiled, releases the GIL.

    The process that builds a kernel finds it by its module and name. For one made at run time, give a `remake`
    that returns it and can be pickled.
    """

    def __init__(self, source: Code, remake: Callable[[], Kernel] | None = None) -> None:
        self.source = source
        self.remake = remake or partial(_kernel_named, source.__module__, source.__name__)
        # Small jobs look here first, to save working out what `pick` asks for.
        self.compiled: Code | None = None
        self._next_look = 0.0
        kernels.append(self)

    def pick(self, seconds: float) -> Code:
        """The function to call for a job that would take about this long uncompiled."""
        if self.compiled:
            return self.compiled
        return partial(self._run_soonest, seconds) if choice.compiles(seconds) else self._interpret

    def compiled_for(self, seconds: float, args: tuple[Any, ...]) -> Code | None:
        """The compiled kernel, if it is the quicker way to do this job. One that is not built yet is ordered."""
        if self.compiled or not choice.compiles(seconds):
            return self.compiled
        from fitline.kernels.background import Order

        order, must_wait = Order(self.source, args, helpers, self.remake), seconds > SECONDS_TO_BUILD
        if choice.mode == "always":
            self.compiled = order.build_here()
        elif must_wait or time.monotonic() >= self._next_look:
            found = order.wait() if must_wait else order.look()
            if order.has_failed and seconds + choice.spent > SECONDS_TO_BUILD:
                found = order.build_here()
            self.compiled = self.compiled or found
            self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
        return self.compiled

    def _run_soonest(self, seconds: float, *args: Any) -> Any:
        return (self.compiled_for(seconds, args) or self._interpret)(*args)

    def _interpret(self, *args: Any) -> Any:
        started = time.thread_time()
        with np.errstate(all="ignore"):
            result = self.source(*args)
        choice.spent += time.thread_time() - started
        return result


def _kernel_named(module: str, name: str) -> Kernel:
    import_module(module)
    return next(each for each in kernels if (each.source.__module__, each.source.__name__) == (module, name))
