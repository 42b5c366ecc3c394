"""Telling when a logistic fit has no finite solution (Albert and Anderson 1984).

The outcomes are separated if some direction helps a row and hurts none. The coefficients themselves come to be
such a direction under complete separation. Under quasi-complete separation Newton's steps do: the harm that a
step does falls geometrically to rounding error. With a strong but finite effect it levels off instead.
"""

from __future__ import annotations

from typing import NamedTuple, NoReturn

import numpy as np

from fitline.errors import DataError
from fitline.kernels.vector import Array
from fitline.moments.levels import listed
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.moments.solution import Solution
from fitline.sources import Source

# Most fits are done within this many steps, and are spared the looking.
FIRST_LOOK = 6
# A step's greatest harm over its greatest help: what counts as none at once, while falling, and at the end.
NO_HARM, VANISHING_HARM, SLIGHT_HARM = 1e-15, 1e-11, 1e-7
FALLS = 5


class Margins(NamedTuple):
    """Log odds in favour of the outcomes that were seen."""

    least: float
    least_gain: float  # from the last step
    most_gain: float

    @staticmethod
    def of(log_odds_and_gains: Array, rows: Rows) -> Margins:
        signs = 2.0 * as_floats(rows.variables[-1]) - 1.0
        margins, gains = (signs * log_odds_and_gains).compress(rows.used(), axis=1)
        return Margins(margins.min(initial=np.inf), gains.min(initial=np.inf), gains.max(initial=-np.inf))

    def join(self, other: Margins) -> Margins:
        least_gain, most_gain = min(self.least_gain, other.least_gain), max(self.most_gain, other.most_gain)
        return Margins(min(self.least, other.least), least_gain, most_gain)


class SeparationWatch:
    def __init__(self, source: Source, linear: Solution) -> None:
        self._source, self._linear = source, linear
        self._harms: list[float] = []
        self._step = np.zeros(0)

    @staticmethod
    def is_due(count: int) -> bool:
        return count >= FIRST_LOOK

    def see(self, margins: Margins, coef: Array, step: Array) -> None:
        if margins.least > 1e-9:
            self._refuse("complete", coef)
        if margins.least_gain > 1e-9 * max(margins.most_gain, 1.0):
            self._refuse("complete", step)
        harm = max(-margins.least_gain, 0.0) / margins.most_gain if margins.most_gain > 0.1 else np.inf
        self._harms.append(harm)
        self._step = step
        recent = np.array(self._harms[-FALLS - 1 :])
        falling = len(recent) > FALLS and (recent[1:] < 0.7 * recent[:-1]).all()
        if harm <= NO_HARM or (falling and harm <= VANISHING_HARM):
            self._refuse("quasi-complete", step)

    def give_up(self) -> None:
        """The steps did not settle, so slighter evidence will do."""
        if min(self._harms, default=1.0) <= SLIGHT_HARM:
            self._refuse("quasi-complete", self._step)

    def _refuse(self, kind: str, direction: Array) -> NoReturn:
        linear = self._linear
        parts = np.abs(np.ldexp(direction, linear.exponents[:-1])) * linear.centred_lengths[:-1]
        parts[: linear.moments.design.plan.intercept] = 0.0
        names = self._separating_alone() or [
            linear.selection.names[j] for j in np.flatnonzero(parts > 1e-4 * parts.max())
        ]
        rows = "every row" if kind == "complete" else "some rows"
        raise DataError(
            f"The outcomes are separated by {listed(names)} ({kind} separation): {rows} can be predicted without "
            "error, so the coefficients would be infinite. Use firth=True (--firth) or ridge= (--ridge) for a "
            "finite fit, or leave that out of the model."
        )

    def _separating_alone(self) -> list[str]:
        """The predictors on which the two outcomes' ranges do not overlap."""
        moments = self._linear.moments
        plan = moments.design.plan
        alone = [
            term.powers[0][0]
            for term in plan.terms
            if [p for _, p in term.powers] == [1] and not term.factors
        ]
        if not (alone and plan.intercept):
            return []

        def highest(rows: Rows) -> Array:
            """Per variable and outcome, the greatest value and the greatest negated value."""
            used, outcomes = rows.used(), as_floats(rows.variables[-1])
            groups = [[as_floats(rows.variables[v])[used & (outcomes == y)] for y in (0, 1)] for v in alone]
            return np.array(
                [[[g.max(initial=-np.inf), -g.min(initial=np.inf)] for g in pair] for pair in groups]
            )

        found = Reading.of(self._source, moments.design, moments.levels).fold(
            highest, lambda a, b: np.maximum(a, b), rows_at_a_time(1)
        )
        most, least = found[:, :, 0], -found[:, :, 1]
        apart = (most <= least[:, ::-1]).any(axis=1) & (least.min(axis=1) < most.max(axis=1))
        return [
            plan.variables[variable].text for variable, is_apart in zip(alone, apart, strict=True) if is_apart
        ]
