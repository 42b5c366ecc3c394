"""Random values for a curve's parameters, on the scales that the data and the expression imply.

The expression is walked from its root, and each part is asked for a size: the whole should be about as large as the
response, the argument of exp() about 1, and the terms of a sum about equal. A parameter takes the size that reaches
it. So k in `k + x` gets a value of x, and in `exp(k * x)` about 1/x, whatever the units.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from fitline.estimators.curve.points import Points
from fitline.formula.derivative import nodes_of
from fitline.kernels.vector import Array

PERIODIC = (np.sin, np.cos, np.tan)
_LOGARITHMS = {np.log: 1.0, np.log1p: 1.0, np.log2: np.log(2), np.log10: np.log(10)}
# Operations whose size follows from their operands'. The others have a size of their own, of about 1.
_SCALING = (np.add, np.subtract, np.multiply, np.divide, np.power, np.negative, np.absolute, np.sqrt)


@np.errstate(all="ignore")
def guess(
    points: Points,
    random: np.random.Generator,
    count: int,
    kept: Mapping[str, Array],
    most_cycles: Array,
) -> Array:
    """Parameters indexed (group, guess, parameter). Those in `kept` keep its values, except where they are NaN."""
    guesser = _Guesser(points, random, count, kept, most_cycles)
    root = len(guesser.nodes) - 1
    # The functions come first, since their arguments say most about a parameter that is used twice.
    for place, (step, operands, _) in enumerate(guesser.nodes):
        if operands and step not in _SCALING and step not in _LOGARITHMS:
            guesser.aim(place, np.ones(count))
    guesser.aim(root, points.response[:, guesser.rows()])
    shape = (points.n_groups, count)
    return np.stack([np.broadcast_to(guesser.values[name], shape) for name in points.curve.parameters], -1)


class _Guesser:
    def __init__(
        self,
        points: Points,
        random: np.random.Generator,
        count: int,
        kept: Mapping[str, Array],
        most_cycles: Array,
    ) -> None:
        self.nodes = nodes_of(points.curve.mean)
        self.values: dict[str, Array] = {}
        self._points, self._random, self._count = points, random, count
        self._kept, self._most_cycles = kept, most_cycles
        self._unset = set(points.curve.parameters)
        self._is_phase = False  # if so, a size is the change across all the rows

    def aim(self, place: int, size: Array) -> None:
        """Give values to the parameters under this operation, so that it comes to about `size`."""
        step, operands, names = self.nodes[place]
        if names.isdisjoint(self._unset):
            return
        if isinstance(step, str):
            kept = self._kept.get(step, np.nan)
            size = np.where(np.isfinite(size), size, self._spread(0.1, 10))
            self.values[step] = np.where(np.isnan(kept), size, kept)
            self._unset.remove(step)
        elif step is np.power:
            base, exponent = operands
            self.aim(exponent, self._spread(0.2, 6) * self._signs(0.3))
            self.aim(
                base, np.abs(size) ** (1 / self._typical(exponent)) * self._either(1.0, self._spread(0.1, 10))
            )
        elif len(operands) == 2:
            self._aim_both(step, *operands, size)
        elif step in PERIODIC:
            highest = 2 * np.pi * self._most_cycles
            fraction = self._either(self._uniform(0, 1), (0.5 / highest) ** self._uniform(0, 1))
            self._is_phase = True
            self.aim(operands[0], fraction * highest)
            self._is_phase = False
        elif step in _LOGARITHMS:
            self.aim(operands[0], self._either(np.exp(size * _LOGARITHMS[step]), self._spread(0.1, 10)))
        elif step in _SCALING:
            self.aim(operands[0], size * size if step is np.sqrt else -size)
        else:
            self.aim(operands[0], self._spread(0.03, 30) * self._signs(0.5))

    def _aim_both(self, step: object, first: int, second: int, size: Array) -> None:
        columns = self._points.curve.inputs
        ranks = [(self._firmness(at), not self.nodes[at].names.isdisjoint(columns)) for at in (first, second)]
        swapped = ranks[1] > ranks[0]
        if swapped:
            first, second = second, first
        if step is np.multiply or step is np.divide:
            self.aim(first, self._spread(0.3, 3))
            other = self._scale(first)
            self.aim(
                second, size / other if step is np.multiply else size * other if swapped else other / size
            )
            return
        # A sum or a comparison: the second term matches the first somewhere, is of its order, or of the sum's.
        self.aim(first, size)
        other = self._typical(first)
        change = other - self._typical(first)
        near = (other + change * self._spread(0.01, 3)) * self._signs(0.6 if step is np.add else 0.2)
        alike = self._either(other * self._spread(0.03, 30), size) * self._signs(0.3)
        self.aim(second, np.where(change == 0, alike, self._either(near, alike, 0.6)))

    def _firmness(self, place: int) -> int:
        """2 if the operation's values are known, 1 if it has a size of its own, and 0 if it can take any."""
        step, operands, names = self.nodes[place]
        if names.isdisjoint(self._unset):
            return 2
        if step not in _SCALING:
            return int(bool(operands))
        inner = [min(self._firmness(at), 1) for at in operands]
        return max(inner) if step in (np.add, np.subtract) else inner[0] if step is np.power else min(inner)

    def _typical(self, place: int) -> Array:
        return self._value(place, self.rows())

    def _scale(self, place: int) -> Array:
        """The value at a random row, or its change between rows, which matters more if it is far from 0."""
        values = np.stack([self._typical(place) for _ in range(16 if self._is_phase else 2)])
        change = np.ptp(values, axis=0)
        return np.where(
            change > 0, self._either(change, values[0], 1.0 if self._is_phase else 0.5), values[0]
        )

    def _value(self, place: int, rows: Array) -> Array:
        step, operands, _ = self.nodes[place]
        if isinstance(step, str):
            return self.values[step] if step in self.values else self._points.columns[step][:, rows]
        if isinstance(step, float):
            return np.asarray(step)
        return step(*[self._value(at, rows) for at in operands])

    def rows(self) -> Array:
        return self._random.integers(self._points.n_rows, size=self._count)

    def _uniform(self, low: float, high: float) -> Array:
        return self._random.uniform(low, high, self._count)

    def _spread(self, low: float, high: float) -> Array:
        return np.exp(self._uniform(np.log(low), np.log(high)))

    def _either(self, first: Array | float, second: Array | float, chance: float = 0.5) -> Array:
        return np.where(self._uniform(0, 1) < chance, first, second)

    def _signs(self, chance_of_minus: float) -> Array:
        return self._either(-1.0, 1.0, chance_of_minus)
