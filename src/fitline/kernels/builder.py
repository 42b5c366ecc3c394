"""The process that `background.py` starts, to compile kernels into the cache.

Its argument is the cache's folder. Each line of its standard input is an order, pickled by its parent.
"""

from __future__ import annotations

import gc
import os
import pickle
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from fitline.kernels.background import CUT_SHORT

SECONDS_IDLE = 0.5


def _read_orders(orders: SimpleQueue[bytes]) -> None:
    for line in sys.stdin:
        orders.put(bytes.fromhex(line))
    os._exit(0)  # the parent has ended, perhaps killed


def _build_all(orders: SimpleQueue[bytes]) -> None:
    from fitline.kernels import compiler, jit

    with suppress(Empty):
        while order := orders.get(timeout=SECONDS_IDLE):
            # The parent will miss the kernel, compile it itself, and so report the error.
            with suppress(Exception):
                remake, types = pickle.loads(order)
                compiler.build(remake().source, types, jit.helpers)


def main(folder: Path) -> None:
    # Compiling makes millions of objects, and looking for garbage among them takes a fifth of the time.
    gc.disable()
    orders: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_read_orders, args=[orders], daemon=True).start()
    with (folder / "builder.lock").open("a") as lock:
        if sys.platform != "win32":
            import fcntl

            # The builders of a pool's workers take turns, and all but the first find their work done.
            fcntl.flock(lock, fcntl.LOCK_EX)
        _build_all(orders)
        (folder / CUT_SHORT).unlink(missing_ok=True)
    os._exit(0)  # the reading thread would hold up a usual exit


if __name__ == "__main__":
    main(Path(sys.argv[1]))
