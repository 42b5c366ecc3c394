"""A least-squares fit for each of many windows on the same rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline.kernels import program
from fitline.kernels.lane_line import Sliding, slide_lines
from fitline.kernels.lane_solve import IN_DOUBT, OK, Job
from fitline.kernels.packed import choose_scalings
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.kernels.windows import Blocks, Windows, fit_windows, in_blocks
from fitline.many.batched import Inputs, Model
from fitline.many.fits import Detail, Fits, solve_on_threads
from fitline.many.refinement import refined
from fitline.moments.reading import CACHED_ROWS
from fitline.moments.rows import as_floats

MOST_ROUNDS = 12
# Sliding lines keep sums for every row of several blocks at once, which must fit in the cache and fill the lanes.
LONGEST_SLIDING, FEWEST_BLOCKS = 2048, 8
# Where weights decay, a refined scaling suits the windows of only this many half-lives.
EPOCHS_PER_SCALING = 64.0


@dataclass(frozen=True)
class WindowFitter:
    """`inputs` holds complete, finite rows."""

    model: Model
    inputs: Inputs
    min_rows: int

    def fit(self, windows: Windows, detail: Detail) -> Fits:
        blocks = in_blocks(windows)
        scalings = self._at_last_rows(windows.take(blocks.leaders[:-1]))
        fits = self._run(blocks, scalings, detail, borrowed=len(windows.epochs) > 0)
        doubted = fits.in_doubt()
        for _ in range(MOST_ROUNDS):
            if not len(doubted):
                break
            doubted = self._refine(windows, doubted, fits, detail)
        for places in fits.collinear() if self.model.levels and detail is not Detail.ALL else ():
            fits.replace(places, self.fit(windows.take(places), Detail.ALL))
        return fits

    def fit_sliding(self, windows: Windows, length: int) -> Fits:
        """For a window at every row, most of them `length` rows long. A plain line has a quicker kernel."""
        model, count = self.model, self.inputs.n_rows
        x, y = self.inputs.variables[0].values, self.inputs.variables[-1].values
        is_plain = model.plain.is_line and not self.inputs.multipliers and x.dtype == y.dtype == np.float64
        if not is_plain or not self.min_rows <= length <= min(LONGEST_SLIDING, count // FEWEST_BLOCKS):
            return self.fit(windows, Detail.NONE)
        fits = Fits.room_for(model, count, Detail.NONE, n=False)
        values, outcomes, _ = fits.answers
        outcomes[:] = IN_DOUBT
        addresses, strides = (x.ctypes.data, y.ctypes.data), (x.strides[0], y.strides[0])
        roundoff = float(model.selection.rounding[:, 1].sum())
        job = Sliding(addresses, strides, length, roundoff, values, outcomes)
        n_blocks, fewest = (count + 1) // length - 1, CACHED_ROWS // length
        fold_range(n_blocks, partial(slide_lines, job), lambda *_: None, fewest=fewest, most=16 * fewest)
        rest = np.flatnonzero((outcomes != OK) | (windows.sizes != length))
        fits.replace(rest, self.fit(windows.take(rest), Detail.NONE))
        return fits

    def _refine(self, windows: Windows, doubted: Array, fits: Fits, detail: Detail) -> Array:
        """Refine each block of these windows for its first, which holds no later row. Gives those left in doubt."""
        blocks = in_blocks(windows.take(doubted), EPOCHS_PER_SCALING)
        leaders = blocks.leaders[:-1]
        first = blocks.windows.take(leaders)

        def attempt(places: Array, scalings: Array) -> Fits:
            return self._run(Blocks(first.take(places), np.arange(len(places) + 1)), scalings, Detail.ALL)

        own = refined(attempt, self._scaled(first))
        again = self._run(blocks, own.refined_scalings(), detail)
        done = again.answers.outcomes < IN_DOUBT
        # A leader has had all the refining that it can use, and keeps the better of its two answers.
        unsure = np.flatnonzero(~done[leaders])
        again.replace(leaders[unsure], own, unsure)
        done[leaders] = True
        fits.replace(doubted[done], again, done)
        return doubted[~done]

    def _at_last_rows(self, leaders: Windows) -> Array:
        """Bases whose origins are each leader's last row, which is in every window of its block."""
        scalings = self.model.plain_scalings(len(leaders.stops))
        if self.inputs.n_rows:
            last = np.maximum(leaders.stops - 1, 0)
            for slot, rule in enumerate(self.model.shift_rules, 1):
                if rule != program.NEVER_SHIFT:
                    scalings[slot] = as_floats(self.inputs.variables[slot - 1].take(last))
        return scalings

    def _scaled(self, leaders: Windows) -> Array:
        """The same, and scaled to suit each leader's rows."""
        scalings, first = self._at_last_rows(leaders), leaders.starts[0]
        origins = scalings[: self.model.n_slots]
        values = np.pad(self.inputs.take(slice(first, leaders.stops[-1])).slot_values(), ((0, 0), (0, 1)))
        edges = np.column_stack([leaders.starts, leaders.stops]).ravel() - first
        least, most = (
            extreme.reduceat(values, edges, axis=1)[:, ::2] for extreme in (np.minimum, np.maximum)
        )
        with np.errstate(over="ignore"):
            peaks = np.maximum(most - origins, origins - least)
        peaks = np.minimum(np.where(peaks > 0, peaks, np.abs(origins)), 2.0**1022)
        scalings[len(origins) :] = choose_scalings(self.model.plain, -peaks, peaks)[len(origins) :]
        return scalings

    def _run(self, blocks: Blocks, scalings: Array, detail: Detail, *, borrowed: bool = False) -> Fits:
        model, (windows, leaders) = self.model, blocks
        fits = Fits.room_for(model, len(windows.starts), detail, n=False)
        job = Job(
            model.packing(scalings),
            model.rules(borrowed=borrowed, min_rows=self.min_rows),
            scalings,
            fits.answers,
        )

        def fit_piece(start: int, stop: int) -> None:
            fit_windows(job, self.inputs.workspace(job.packing), blocks, start, stop)

        # A piece first sums the rest of the block that it starts in, so it must not be much the shorter.
        longest = int(np.diff(windows.stops[leaders[:-1]], append=self.inputs.n_rows).max(initial=0))
        solve_on_threads(model, len(windows.starts), fit_piece, longest)
        fits.finish(scalings, lambda: np.repeat(np.arange(len(leaders) - 1), np.diff(leaders)))
        return fits
