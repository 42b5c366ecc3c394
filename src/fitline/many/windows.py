"""A least-squares fit for each of many windows on the same rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitline.kernels import program
from fitline.kernels import windows as kernel
from fitline.kernels.lane_solve import IN_DOUBT, NO_VARIATION
from fitline.kernels.packed import choose_bases
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.kernels.windows import Windows
from fitline.many.batched import Inputs, Model
from fitline.many.fits import Fits, rules, work_to_solve
from fitline.many.refinement import refined
from fitline.moments.reading import LEAST_WORK, MOST_WORK
from fitline.moments.rows import as_floats

MOST_ROUNDS = 12
# Where rows fade, a refined basis suits the windows of only this many half-lives.
EPOCHS_PER_BASIS = 64.0


@dataclass(frozen=True)
class WindowFitter:
    """`inputs` holds complete, finite rows. With `keep_lines`, each fit's line is kept in its own basis."""

    model: Model
    inputs: Inputs
    min_rows: int
    keep_lines: bool

    def fit(self, windows: Windows) -> tuple[Fits, Array]:
        """The fits, and their lines as `residuals` takes them."""
        leaders = kernel.find_leaders(windows)
        bases = self._at_last_rows(_chosen(windows, leaders[:-1]))
        fits = self._run(windows, leaders, bases, borrowed=len(windows.epochs) > 0)
        lines = self._lines(fits, leaders, bases)
        doubted = fits.in_doubt()
        for _ in range(MOST_ROUNDS):
            if not len(doubted):
                break
            doubted = self._settle(windows, doubted, fits, lines)
        lines[-1:, fits.answers.outcomes % IN_DOUBT >= NO_VARIATION if self.keep_lines else []] = np.nan
        return fits, lines

    def _settle(self, windows: Windows, doubted: Array, fits: Fits, lines: Array) -> Array:
        """Refine each block of these windows for its first, which holds no later row. Gives those left in doubt."""
        some = _chosen(windows, doubted)
        leaders = kernel.find_leaders(some, EPOCHS_PER_BASIS)
        first = _chosen(some, leaders[:-1])

        def attempt(places: Array, bases: Array) -> Fits:
            return self._run(_chosen(first, places), np.arange(len(places) + 1), bases, teach=True)

        own, bases = refined(attempt, self._scaled(first))
        again = self._run(some, leaders, bases)
        done = again.answers.outcomes < IN_DOUBT
        # A leader has had all the refining that it can use, and keeps the better of its two answers.
        unsure = np.flatnonzero(~done[leaders[:-1]])
        again.replace(leaders[unsure], own, unsure)
        done[leaders[:-1]] = True
        fits.replace(doubted[done], again, done)
        if self.keep_lines:
            lines[:, doubted[done]] = self._lines(again, leaders, bases)[:, done]
        return doubted[~done]

    def _at_last_rows(self, leaders: Windows) -> Array:
        """Bases whose origins are each leader's last row, which is in every window of its block."""
        bases = self.model.plain_bases(len(leaders.stops))
        if self.inputs.n_rows:
            last = np.maximum(leaders.stops - 1, 0)
            for slot, rule in enumerate(self.model.shift_rules, 1):
                if rule != program.NEVER_SHIFT:
                    bases[slot] = as_floats(self.inputs.variables[slot - 1].take(last))
        return bases

    def _scaled(self, leaders: Windows) -> Array:
        """The same, and scaled to suit each leader's rows."""
        bases, first = self._at_last_rows(leaders), leaders.starts[0]
        origins = bases[: self.model.n_slots]
        values = np.pad(self.inputs.take(slice(first, leaders.stops[-1])).slot_values(), ((0, 0), (0, 1)))
        edges = np.column_stack([leaders.starts, leaders.stops]).ravel() - first
        least, most = (
            extreme.reduceat(values, edges, axis=1)[:, ::2] for extreme in (np.minimum, np.maximum)
        )
        with np.errstate(over="ignore"):
            peaks = np.maximum(most - origins, origins - least)
        peaks = np.minimum(np.where(peaks > 0, peaks, np.abs(origins)), 2.0**1022)
        bases[len(origins) :] = choose_bases(self.model.plain, -peaks, peaks)[len(origins) :]
        return bases

    def _run(
        self, windows: Windows, leaders: Array, bases: Array, *, borrowed: bool = False, teach: bool = False
    ) -> Fits:
        model, count = self.model, len(windows.starts)
        first_taught = 0 if teach else model.n_terms if self.keep_lines else None
        fits, packing = Fits.room_for(model, count, first_taught=first_taught, n=False), model.packing(bases)
        judged, work = rules(model, borrowed=borrowed, min_rows=self.min_rows), work_to_solve(model)

        def fit_piece(start: int, stop: int) -> None:
            space = self.inputs.workspace(packing)
            kernel.fit_windows(packing, judged, space, windows, leaders, bases, fits.answers, start, stop)

        # A piece first sums the rest of the block that it starts in, so it must not be much the shorter.
        most = max(
            int(MOST_WORK / work),
            int(np.diff(windows.stops[leaders[:-1]], append=self.inputs.n_rows).max(initial=0)),
        )
        fold_range(count, fit_piece, lambda *_: None, fewest=int(LEAST_WORK / work) + 8, most=most)
        if model.is_scaled(bases):
            fits.unscale(bases, _blocks(leaders))
        return fits

    def _lines(self, fits: Fits, leaders: Array, bases: Array) -> Array:
        if not self.keep_lines:
            return np.empty((0, 0))
        return np.vstack([bases[: 2 * self.model.n_slots, _blocks(leaders)], fits.answers.lessons])


def residuals(model: Model, inputs: Inputs, lines: Array) -> Array:
    """Each row's response less the value there of the line in the same place; NaN if a value is missing."""
    out, unweighted = np.empty(inputs.n_rows), Inputs(inputs.variables, [], inputs.marks, inputs.n_rows)

    def fill(start: int, stop: int) -> None:
        piece = unweighted.take(slice(start, stop))
        kernel.residuals(model.plain, piece.workspace(model.plain), lines, start, out[start:stop])

    fold_range(len(out), fill, lambda *_: None, fewest=1 << 14, most=1 << 20)
    return out / lines[model.n_slots + model.response + 1, : len(out)]


def _chosen(windows: Windows, places: Array) -> Windows:
    return Windows(windows.starts[places], windows.stops[places], windows.sizes[places], windows.epochs)


def _blocks(leaders: Array) -> Array:
    """The block of each window."""
    return np.repeat(np.arange(len(leaders) - 1), np.diff(leaders))
