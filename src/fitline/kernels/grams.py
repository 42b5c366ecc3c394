"""The sums of products of some columns under each of several sets of weights, in plain float64."""

from __future__ import annotations

import numpy as np

from fitline.kernels.jit import Kernel
from fitline.kernels.vector import Array, at, fma, lanes, load, pointer, splat, total

SETS_AT_A_TIME = 6  # their running sums fill the registers
TILE_ROWS = 512
# Outside these, BLAS is as quick.
MOST_COLUMNS, FEWEST_ROWS = 64, 2000


def grams_into(x: Array, weights: Array, out: Array) -> None:
    """`x` and `weights` are tiles, each with a row for each column or set. `out` gets the lower triangles."""
    size, n_sets = x.shape[1], weights.shape[1]
    for tile in range(x.shape[0]):
        columns = at(pointer(x), tile * size * TILE_ROWS)
        for first in range(0, n_sets, SETS_AT_A_TIME):
            w = at(pointer(weights), (tile * n_sets + first) * TILE_ROWS)
            for i in range(size):
                for j in range(i + 1):
                    a = b = c = d = e = f = splat(0.0)
                    for row in range(0, TILE_ROWS, lanes()):
                        both = load(columns, i * TILE_ROWS + row) * load(columns, j * TILE_ROWS + row)
                        a = fma(both, load(w, row), a)
                        b = fma(both, load(w, TILE_ROWS + row), b)
                        c = fma(both, load(w, 2 * TILE_ROWS + row), c)
                        d = fma(both, load(w, 3 * TILE_ROWS + row), d)
                        e = fma(both, load(w, 4 * TILE_ROWS + row), e)
                        f = fma(both, load(w, 5 * TILE_ROWS + row), f)
                    for place, running in enumerate((a, b, c, d, e, f)):
                        pointer(out)[((first + place) * size + i) * size + j] += total(running)


_GRAMS_INTO = Kernel(grams_into)


def _tiles(values: Array, multiple: int) -> Array:
    """Padded with zeros to whole tiles, and to a multiple of so many rows."""
    whole, rest = divmod(values.shape[1], TILE_ROWS)
    count = len(values)
    tiles = np.empty((whole + 1, -(-count // multiple) * multiple, TILE_ROWS))
    tiles[:, count:] = tiles[-1] = 0.0
    tiles[:-1, :count] = values[:, : whole * TILE_ROWS].reshape(count, whole, TILE_ROWS).swapaxes(0, 1)
    tiles[-1, :count, :rest] = values[:, whole * TILE_ROWS :]
    return tiles


def grams(x: Array, weights: Array) -> Array:
    """For each row w of `weights`, (x * w) @ x.T."""
    # BLAS is nearly quick enough, so this alone never makes a process start compiling.
    suits = len(x) <= MOST_COLUMNS and x.shape[1] >= FEWEST_ROWS
    compiled = _GRAMS_INTO.compiled_for(0.0, (np.empty((0, 0, 0)),) * 3) if suits else None
    if compiled is None:
        return np.array([(x * own) @ x.T for own in weights])
    padded = _tiles(weights, SETS_AT_A_TIME)
    out = np.zeros((padded.shape[1], len(x), len(x)))
    compiled(_tiles(x, 1), padded, out)
    return (out + np.tril(out, -1).swapaxes(1, 2))[: len(weights)]
