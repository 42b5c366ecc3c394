"""Keeping BLAS to one thread while fitline's own threads share out the work."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

_SEVERAL = list(range(2, 1025))


def single_threaded_blas() -> AbstractContextManager[object]:
    """On cores that are already busy, BLAS's own threads make small products ten times slower."""
    # A library that is at one thread is left alone, so a fit that starts during another restores nothing.
    return _libraries().select(num_threads=_SEVERAL).limit(limits=1)  # type: ignore[no-any-return]


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 - it brings a BLAS of its own
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
