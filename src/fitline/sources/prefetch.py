"""Overlaps reading with work."""

from __future__ import annotations

from collections.abc import Iterator

from fitline.sources.source import T

# Bytes. A smaller file is read faster than a thread is started.
WORTH_A_THREAD = 1 << 20


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes the next item on another thread while the caller works on this one. No item may be None."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1, "fitline-read") as pool:
        item = next(items, None)
        while item is not None:
            coming = pool.submit(lambda: next(items, None))
            yield item
            item = coming.result()
