"""Telling when a multinomial fit has no finite solution (Albert and Anderson 1984).

The classes are separated if some move of the parameters raises a row's log odds for its own class against another,
and lowers none. When Newton's steps go on and on, they come to be such a move.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.estimators.glm.multinomial.likelihood import with_baseline
from fitline.estimators.glm.multinomial.newton import Newton, Passes, Piece, Step
from fitline.estimators.glm.steps import USUAL_STEPS
from fitline.estimators.orthonormal import Orthonormal
from fitline.estimators.ridge import deviations
from fitline.kernels.vector import Array
from fitline.moments.levels import listed
from fitline.sources import Level

# Against a move's greatest gain: the greatest loss that counts as none, and the least gain that counts.
NO_HARM, HELP = 1e-10, 1e-6
# The likelihood is flat in a direction whose information is under this share of the greatest.
FLAT = 1e-9


class _Gains(NamedTuple):
    """Of the rows of each class (down) against each class (across), for each of some moves."""

    least: Array
    most: Array

    @staticmethod
    def of(piece: Piece, moves: Array) -> _Gains:
        # Each row is given the same length, so that a wild one's gain does not dwarf the others' losses.
        changes = moves @ (piece.x / np.maximum(np.abs(piece.x).max(axis=0, initial=0.0), 1e-300))
        count = moves.shape[1]
        least, most = np.empty((2, len(moves), count, count))
        for own in range(count):
            gains = changes[:, [own]][:, :, piece.y == own] - changes[:, :, piece.y == own]
            least[:, own], most[:, own] = (
                gains.min(axis=2, initial=np.inf),
                gains.max(axis=2, initial=-np.inf),
            )
        return _Gains(least, most)

    def join(self, other: _Gains) -> _Gains:
        return _Gains(np.minimum(self.least, other.least), np.maximum(self.most, other.most))


class WatchedNewton(Newton):
    """Once the fit is slow, each step also looks for a move that separates the classes."""

    def __init__(
        self, passes: Passes, total_weight: float, basis: Orthonormal, classes: Sequence[Level]
    ) -> None:
        super().__init__(passes, np.zeros((basis.solution.rank * (len(classes) - 1),) * 2), total_weight)
        self._basis, self._classes, self._n_steps = basis, classes, 0

    def next_coef(self, coef: Array, fit: Step) -> Array | None:
        target = super().next_coef(coef, fit)
        self._n_steps += 1
        if target is None or (self._n_steps > USUAL_STEPS and np.abs(target - coef).max() > 1e-3):
            values, axes = np.linalg.eigh(fit.matrix)
            flat = axes[:, values < FLAT * values[-1]]
            moves = [coef] if target is None else [target - coef, coef]
            moves += [(flat @ (move.ravel() @ flat)).reshape(coef.shape) for move in moves if flat.size]
            self._refuse_if_separating(np.array([with_baseline(move) for move in moves]))
        return target

    def _refuse_if_separating(self, moves: Array) -> None:
        gains = self.passes.fold(lambda piece: _Gains.of(piece, moves), _Gains.join)
        for move, least, most in zip(moves, *gains, strict=True):
            if most.max() > 0 and least.min() >= -NO_HARM * most.max():
                raise self._separated(move, least > HELP * most.max(), most > HELP * most.max())

    def _separated(self, move: Array, all_gain: Array, some_gain: Array) -> DataError:
        basis, is_apart = self._basis, some_gain | some_gain.T
        worst = int(np.argmax((all_gain & all_gain.T).sum(axis=1) * len(move) + is_apart.sum(axis=1)))
        others = np.flatnonzero(is_apart[worst])
        moments = basis.solution.moments.unrefined()
        parts = np.nan_to_num(np.abs(basis.coef(move[others] - move[worst])).max(axis=0)) * deviations(
            moments
        )
        parts[: moments.design.plan.intercept] = 0.0
        names = [moments.selection.names[j] for j in np.flatnonzero(parts > 1e-4 * parts.max())]
        kind = "complete" if (all_gain & all_gain.T)[worst, others].all() else "quasi-complete"
        labels = [self._classes[j] for j in others.tolist()]
        return DataError(
            f"The class {self._classes[worst]!r} is separated from {listed(labels)} by "
            f"{listed(names)} ({kind} separation): in some rows a class can be ruled out without error, so the "
            "coefficients would be infinite. Use ridge= (--ridge) for a finite fit, merge rare classes or levels, or "
            "leave that out of the model."
        )
