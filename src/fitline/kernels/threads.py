"""One pool of threads for the process. Kernels release the GIL, so plain threads use every core."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import cache, reduce
from typing import TYPE_CHECKING, TypeVar

from fitline.errors import FitlineError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

T = TypeVar("T")


def thread_count() -> int:
    """The cores that this process may use, capped by `FITLINE_THREADS`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cap = os.environ.get("FITLINE_THREADS") or str(cores)
    if not cap.isdecimal() or int(cap) < 1:
        raise FitlineError(f"FITLINE_THREADS is {cap!r}; it must be a whole number, 1 or more.")
    return min(cores, int(cap))


@cache
def _pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="fitline")


if hasattr(os, "register_at_fork"):
    # A forked child has the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _offer(work: Callable[[int], T], share: int) -> Future[T] | None:
    """None once the main thread has ended, since Python then closes every pool."""
    try:
        return _pool().submit(work, share)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        return None


def fold_range(
    count: int,
    summarise: Callable[[int, int], T],
    merge: Callable[[T, T], T],
    *,
    fewest: int,
    most: int,
    threaded: bool = True,
) -> T:
    """Summarise `range(count)` in pieces (start, stop), and merge them in order.

    A thread is given at least `fewest` items, and a piece has at most `most`, which bounds both the memory
    that it takes and the wait after Ctrl-C.
    """
    shares = min(thread_count(), count // fewest) if threaded and count >= 2 * fewest else 1
    if shares == 1 and count <= most:
        return summarise(0, count)
    abandoned = threading.Event()

    def fold_share(share: int) -> T:
        start, stop = count * share // shares, count * (share + 1) // shares
        pieces = -(-(stop - start) // most)
        edges = [start + (stop - start) * piece // pieces for piece in range(pieces + 1)]
        result = summarise(edges[0], edges[1])
        for piece in range(1, pieces):
            if abandoned.is_set():
                break
            result = merge(result, summarise(edges[piece], edges[piece + 1]))
        return result

    others = {share: _offer(fold_share, share) for share in range(1, shares)}
    try:
        results = [fold_share(0)]
        # A share that no thread has started is done here, so busy callers never wait on each other.
        results += [
            fold_share(share) if job is None or job.cancel() else job.result()
            for share, job in others.items()
        ]
    finally:
        abandoned.set()
    return reduce(merge, results)
