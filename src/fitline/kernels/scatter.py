"""Adding many double-double values to the places that they name, in whole-array NumPy, for uncompiled kernels."""

from __future__ import annotations

import numpy as np

from fitline.kernels import double
from fitline.kernels.vector import Array, Pointer


def add_at(high: Pointer, low: Pointer, places: Array, values: tuple[Array, Array]) -> None:
    """`double.add_into` for each place and value, and no less accurate. Places may repeat.

    Values rounded to one grid add up exactly, so each is cut into such parts (Rump, Ogita and Oishi 2008).
    """
    used, index = np.unique(places.ravel(), return_inverse=True)
    rest, result = values[0].ravel(), (high[used], low[used])
    for _ in range(2):
        large = 4.0 * np.bincount(index, abs(rest))[index]
        part = (large + rest) - large
        rest = rest - part
        result = double.add(result, (np.bincount(index, part), 0.0))
    high[used], low[used] = double.add(result, (np.bincount(index, rest + values[1].ravel()), 0.0))
