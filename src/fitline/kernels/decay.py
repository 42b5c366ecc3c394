"""The total weight of each window's rows, where weights decay exponentially with age."""

from __future__ import annotations

import numpy as np

from fitline.kernels.jit import Kernel
from fitline.kernels.vector import Array, pointer
from fitline.kernels.windows import Windows, decay_factor


def total_weights_into(totals: Array, weights: Array, windows: Windows, suffixes: Array) -> None:
    # As in `windows.py`, a total is a sum backward from a split plus one forward from it.
    starts, stops, epochs = pointer(windows.starts), pointer(windows.stops), pointer(windows.epochs)
    split = done = 0
    ahead = 0.0
    for window in range(totals.size):
        start, stop = starts[window], stops[window]
        if start == stop:
            continue
        if start >= split:
            split, done, ahead, behind = stop, stop, 0.0, 0.0
            for row in range(split - 1, start - 1, -1):
                behind += pointer(weights)[row] * decay_factor(epochs, row, split - 1)
                pointer(suffixes)[row] = behind
        while done < stop:
            ahead = ahead * decay_factor(epochs, done - 1, done) + pointer(weights)[done]
            done += 1
        pointer(totals)[window] = ahead + pointer(suffixes)[start] * decay_factor(epochs, split - 1, stop - 1)


_TOTAL_WEIGHTS_INTO = Kernel(total_weights_into)


def total_weights(weights: Array, windows: Windows) -> Array:
    """Each weight is halved for every epoch by which its row trails the window's last."""
    totals = np.zeros(len(windows.starts))
    _TOTAL_WEIGHTS_INTO.pick(1e-5 * len(totals))(totals, weights, windows, np.empty(len(weights)))
    return totals
