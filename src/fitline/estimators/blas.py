"""Keeping BLAS's threads out of the way of ours."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import Any


def single_threaded_blas() -> AbstractContextManager[object]:
    """For when our threads keep the cores busy, and BLAS's own would make small products ten times slower."""
    # A library that is at one thread is left alone, so that a call within another's time restores nothing.
    threaded = _libraries("scipy.linalg" in sys.modules).select(num_threads=list(range(2, 1025)))
    return threaded.limit(limits=1)  # type: ignore[no-any-return]


@cache
def _libraries(has_scipy: bool) -> Any:
    """SciPy brings a BLAS of its own, so they are looked for again once it is loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
