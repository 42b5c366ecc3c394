"""Telling when a fit has no finite solution (Albert and Anderson 1984; Santos Silva and Tenreyro 2010).

The outcomes are separated if some direction helps a row and hurts none. The coefficients themselves come to be
such a direction under complete separation. Under quasi-complete separation Newton's steps do: the harm that a
step does falls geometrically to rounding error. With a strong but finite effect it levels off instead. Among
counts only a 0 can be helped for ever, and any other row is harmed by a move either way.

Beside one wild value, real harm to the other rows looks like rounding error too. So the verdict is checked: the
rows that a separating direction does not help lie on a plane, and their columns must have lost rank.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np

from fitline.errors import DataError
from fitline.estimators.glm.families import BERNOULLI
from fitline.estimators.glm.irls import Trial
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.steps import Coefficients, WeightedLeastSquares
from fitline.estimators.glm.support import uniform_levels
from fitline.kernels.vector import Array
from fitline.moments.levels import listed
from fitline.moments.merging import merge
from fitline.moments.projection import Projection
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments, summarise
from fitline.moments.working import with_plain_response

# A step's greatest harm over its greatest help: what counts as none at once, while falling, and at the end.
NO_HARM, VANISHING_HARM, SLIGHT_HARM = 1e-15, 1e-11, 1e-7
FALLS = 5
# A row whose log odds gain more than this is helped.
HELP = 1e-4
# Past these log odds, a row's gain is measured against them, so that a wild row's does not dwarf the rest.
FAR = 100.0
# Past these, a row has no say in which columns are blamed.
WILD = 1e4


def _margins_and_gains(model: Model, project: Projection, rows: Rows) -> tuple[Array, Array, Array]:
    """Each row's log odds; the same in favour of its outcome; and what those gained by the last step."""
    log_odds, change = project(rows.without_response())
    signs = model.sides(rows)
    gains = np.where(signs == 0, -np.abs(change), signs * change)
    return log_odds, signs * log_odds, gains / np.maximum(np.abs(log_odds) / FAR, 1.0)


def _standard_deviations(fit: Solution) -> dict[str, float]:
    """Of the columns that vary, by name."""
    sizes = np.ldexp(fit.centred_lengths / fit.moments.scaled_total_weight**0.5, fit.exponents)
    return {name: size for name, size in zip(fit.selection.names, sizes, strict=False) if size > 0}


class Margins(NamedTuple):
    least: float
    least_gain: float
    most_gain: float
    n_helped: int

    @staticmethod
    def of(margins: Array, gains: Array) -> Margins:
        least_gain, most_gain = gains.min(initial=np.inf), gains.max(initial=-np.inf)
        return Margins(
            margins.min(initial=np.inf), least_gain, most_gain, int(np.count_nonzero(gains > HELP))
        )

    def join(self, other: Margins) -> Margins:
        least_gain, most_gain = min(self.least_gain, other.least_gain), max(self.most_gain, other.most_gain)
        return Margins(min(self.least, other.least), least_gain, most_gain, self.n_helped + other.n_helped)


class _Look(NamedTuple):
    harm: float
    n_helped: int
    project: Projection
    step: Coefficients


class WatchedForSeparation(WeightedLeastSquares):
    """Plain steps that, once a fit is slow to converge, also see which rows each step helps and harms."""

    def __init__(self, reading: Reading, model: Model, first: Solution) -> None:
        super().__init__(reading, model.reweight, first, first.moments.refinement)
        self.model, self.frame = model, with_plain_response(first.moments)
        # Only the logit's steps stay large, and only among 0s and 1s is no row harmed by rounding error.
        is_logistic = model.is_canonical and model.family == BERNOULLI
        self._least_gain, self._no_harm = (0.1, NO_HARM) if is_logistic else (10 * HELP, SLIGHT_HARM)
        self._looks: list[_Look] = []
        self._cleared: _Look | None = None

    def try_out(self, coef: Coefficients, step: Coefficients | None) -> Trial[Solution] | None:
        if step is None or not self.is_slow or self.model.link.has_units:
            return super().try_out(coef, step)
        project, reweight = Projection(self.first, coef.combination(), step.combination()), self.reweight
        model = self.model

        def work(rows: Rows) -> tuple[Rows, float, Margins]:
            (log_odds, margins, gains), used = _margins_and_gains(model, project, rows), rows.used()
            return *reweight(rows, log_odds), Margins.of(margins[used], gains[used])

        trial, margins = self.one_pass(coef, work, Margins.join)
        if margins.least > 1e-9 or margins.least_gain > 1e-9 * max(margins.most_gain, 1.0):
            tame = self._fit_of_some(project, lambda margins, _: margins < WILD)
            self._refuse("complete", (coef if margins.least > 1e-9 else step).raw, tame)
        harm = (
            max(-margins.least_gain, 0.0) / margins.most_gain
            if margins.most_gain > self._least_gain
            else np.inf
        )
        self._looks.append(_Look(harm, margins.n_helped, project, step))
        recent = np.array([look.harm for look in self._looks[-FALLS - 1 :]])
        falling = len(recent) > FALLS and (recent[1:] < 0.7 * recent[:-1]).all()
        if harm <= self._no_harm or (falling and harm <= VANISHING_HARM):
            self._refuse_if_confirmed(self._looks[-1])
        return trial

    def refuse_on_slighter_evidence(self) -> None:
        """For when the steps did not converge."""
        suspects = [look for look in self._looks if look.harm <= SLIGHT_HARM]
        if suspects:
            self._cleared = None
            self._refuse_if_confirmed(min(suspects, key=lambda look: look.harm))

    def _refuse_if_confirmed(self, look: _Look) -> None:
        if self._cleared and self._cleared.n_helped == look.n_helped:
            return  # a wild row is helped many times over, and one pass is enough to clear it
        unhelped = self._fit_of_some(look.project, lambda _, gains: gains <= HELP)
        if unhelped is None or unhelped.rank < self.rank:
            self._refuse("quasi-complete", look.step.raw, unhelped)
        self._cleared = look

    def _fit_of_some(self, project: Projection, choose: Callable[[Array, Array], Array]) -> Solution | None:
        """Least squares on the rows that are chosen by their margins and gains, if there are any."""
        model = self.model

        def summarise_chosen(rows: Rows) -> Moments:
            chosen = choose(*_margins_and_gains(model, project, rows)[1:])
            return summarise(rows.reweighted(rows.weighted(chosen.astype(float))))

        moments = self.reading.fold(summarise_chosen, merge, rows_at_a_time(8))
        return Solution(moments) if moments.tally.n_rows else None

    def blamed(self, direction: Array, tame: Solution | None, least: float = 1e-4) -> list[str]:
        """The columns with a part in a direction, which is judged among the `tame` rows if they vary there."""
        linear = self.first
        sizes = _standard_deviations(linear) | (_standard_deviations(tame) if tame else {})
        parts = np.abs(direction) * [sizes.get(name, 0.0) for name in linear.selection.names]
        parts[: linear.moments.design.plan.intercept] = 0.0
        return [linear.selection.names[j] for j in np.flatnonzero(parts > least * parts.max())]

    def _refuse(self, kind: str, direction: Array, tame: Solution | None) -> NoReturn:
        model, design = self.model, self.first.moments.design
        levels, is_binary = (
            uniform_levels(self.reading, model),
            model.family.is_binomial and not design.trials,
        )
        names = (is_binary and self._separating_alone()) or self.blamed(direction, tame)
        if not model.family.is_binomial:
            raise DataError(
                f"The estimate for {listed(names)} does not exist: it would be infinite, since some rows where "
                f"{design.response.text!r} is 0 can be predicted without error (separation).{levels} Leave those "
                "rows out with where=, merge their level with another, or drop the term."
            )
        verb = "" if model.is_canonical else "the logit link, in fit_logistic, with "
        rows = "every row" if kind == "complete" else "some rows"
        raise DataError(
            f"The outcomes are separated by {listed(names)} ({kind} separation): {rows} can be predicted without "
            f"error, so the coefficients would be infinite.{levels} Use {verb}firth=True (--firth) or "
            "ridge= (--ridge) for a finite fit, or leave that out of the model."
        )

    def _separating_alone(self) -> list[str]:
        """The predictors on which the two outcomes' ranges do not overlap."""
        moments = self.first.moments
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

        found = self.reading.fold(highest, lambda a, b: np.maximum(a, b), rows_at_a_time(1))
        most, least = found[:, :, 0], -found[:, :, 1]
        apart = (most <= least[:, ::-1]).any(axis=1) & (least.min(axis=1) < most.max(axis=1))
        return [
            plan.variables[variable].text for variable, is_apart in zip(alone, apart, strict=True) if is_apart
        ]
