"""When a kernel runs compiled, and when as plain Python.

Loading Numba takes about half a second, and compiling far longer. So kernels run uncompiled until a process
has done enough work to repay that. `FITLINE_JIT=always` or `never` overrides the choice.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fitline.errors import FitlineError

Function = TypeVar("Function", bound=Callable[..., Any])

# Seconds of uncompiled work: in one call, and in all calls so far.
LONGEST_CALL = 0.4
LONGEST_TOTAL = 0.15

# Functions that kernels call, each with whether to inline it, waiting to be made known to Numba.
helpers: list[tuple[Callable[..., Any], bool]] = []


def inlined(function: Function) -> Function:
    """Mark a kernel's helper to be inlined, so that constant arguments specialise it."""
    helpers.append((function, True))
    return function


def helper(function: Function) -> Function:
    helpers.append((function, False))
    return function


class _Choice:
    def __init__(self) -> None:
        self.mode = os.environ.get("FITLINE_JIT") or "auto"
        self.spent = 0.0

    def compiles(self, seconds: float) -> bool:
        if self.mode not in ("auto", "always", "never"):
            raise FitlineError(f"FITLINE_JIT is {self.mode!r}; it must be auto, always or never.")
        if self.mode == "auto" and (seconds > LONGEST_CALL or self.spent > LONGEST_TOTAL):
            self.mode = "always"
        return self.mode == "always"


choice = _Choice()
kernels: list[Kernel] = []


class Kernel:
    """A loop over C-contiguous arrays that allocates nothing and, compiled, releases the GIL."""

    def __init__(self, source: Callable[..., Any]) -> None:
        self.source = source
        # Small jobs look here first, to save working out what `pick` asks for.
        self.compiled: Callable[..., Any] | None = None
        kernels.append(self)

    def pick(self, seconds: float) -> Callable[..., Any]:
        """The function to call for a job that would take about this long uncompiled."""
        return self.compiled or (self._compile_and_run if choice.compiles(seconds) else self._interpret)

    def _compile_and_run(self, *args: Any) -> Any:
        try:
            from fitline.kernels.compiler import compile_for
        except (ImportError, OSError) as error:
            raise FitlineError(
                f"Numba could not be loaded; memory may be short: {str(error).partition(chr(10))[0]!r}. "
                "FITLINE_JIT=never does without it, slowly."
            ) from error
        self.compiled = compile_for(self.source, args)
        return self.compiled(*args)

    def _interpret(self, *args: Any) -> Any:
        started = time.perf_counter()
        with np.errstate(all="ignore"):
            result = self.source(*args)
        choice.spent += time.perf_counter() - started
        return result
