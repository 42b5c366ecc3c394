"""How well a fit predicts rows that it has not seen: other rows, or its own by cross-validation."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError, FitlineError
from fitline.estimators import least_squares
from fitline.estimators.glm.auc import auc_of, ranks_of
from fitline.estimators.influence import one_minus_leverage
from fitline.estimators.linear import LinearResult
from fitline.estimators.result import Result
from fitline.inference.scales import Scale
from fitline.kernels.keyed import KeyedSums
from fitline.kernels.vector import Array
from fitline.moments.cells import floats_in
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.folds import Folds, by_fold, moments_by_fold
from fitline.moments.merging import merge
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows, as_floats, prepare, used_rows
from fitline.moments.subset import without_fold
from fitline.moments.summary import Moments, data_changed
from fitline.options import whole_number

MOST_REFITS = 1000


@dataclass(frozen=True)
class Score:
    """Each observation counts once, whatever its weight. A figure that does not suit the model is NaN."""

    n: int
    n_unscored: int  # complete rows that the fit could not predict, such as the only one with its level
    rmse: float
    mae: float
    r2: float  # against predicting the scored rows' own mean, so it can be negative
    log_loss: float
    auc: float  # for several classes, the mean of each one's against the rest
    accuracy: float
    pinball: float = math.nan  # the loss that a quantile fit minimises

    def __str__(self) -> str:
        has_classes = not math.isnan(self.log_loss)
        labels = ("log loss", "AUC", "accuracy") if has_classes else ("RMSE", "MAE", "R²")
        values = (self.log_loss, self.auc, self.accuracy) if has_classes else (self.rmse, self.mae, self.r2)
        pairs = [("pinball loss", self.pinball), *zip(labels, values, strict=True)]
        # The AUC of streamed rows is from narrow bins, which can move its fourth digit.
        figures = [
            f"{label} = {value:.{3 if label == 'AUC' else 6}g}" for label, value in pairs if value == value
        ]
        left_out = f"\n{self.n_unscored:,} more could not be predicted." if self.n_unscored else ""
        return "   ".join([f"n = {self.n:,}", *figures]) + left_out


class _Errors(NamedTuple):
    # Of the count, the unscored, the errors' squares and sizes, the log loss, the right classes and the pinball loss.
    totals: Array
    mean: float  # of the response
    squares: float  # of the response about that mean
    ranks: list[KeyedSums]  # for each class that has a probability

    def join(self, later: _Errors) -> _Errors:
        """Chan, Golub and LeVeque (1979)."""
        share = later.totals[0] / max(self.totals[0] + later.totals[0], 1)
        gap = later.mean - self.mean
        squares = self.squares + later.squares + gap**2 * self.totals[0] * share
        ranks = list(map(KeyedSums.merge, self.ranks, later.ranks))
        return _Errors(self.totals + later.totals, self.mean + gap * share, squares, ranks)

    def score(self) -> Score:
        n, n_unscored, squares, sizes, loss, right, pinball = self.totals.tolist()
        if not n:
            raise DataError("No row could be scored: each has a missing value, or cannot be predicted.")
        r2 = 1 - squares / float(self.squares) if self.squares else math.nan
        auc = float(np.mean([auc_of(ranks, exact=True).value for ranks in self.ranks] or math.nan))
        return Score(
            int(n),
            int(n_unscored),
            math.sqrt(squares / n),
            sizes / n,
            r2,
            loss / n,
            auc,
            right / n,
            pinball / n,
        )


class _Scorer:
    def __init__(self, result: Result, scale: str, exact_ranks: bool) -> None:
        if scale == "link":
            raise FitlineError('A score is on the scale "response" or "original".')
        self._result, self._scale, self._exact_ranks = result, Scale(result, scale), exact_ranks
        each = list(enumerate(result.parts().values())) or [(1, result)]
        self._ranked = [(code, part) for code, part in each if part.is_binary]

    def __call__(self, rows: Rows, complete: Array | None = None, errors: Array | None = None) -> _Errors:
        """`complete` marks the rows that should be scored. `errors` stand in for the fit's own residuals."""
        result = self._result
        y = as_floats(rows.variables[-1])
        if self._scale.undoes_transform:
            y = floats_in(rows.batch, result.design.response.columns[0])
            errors = y - self._scale.value(result.linear_predictor(rows))
        elif errors is None:
            errors = result.residuals(rows)
        # A missing predictor makes its row's error NaN, so without one the predictors need no search.
        searched = rows.variables if np.isnan(errors).any() else rows.variables[-1:]
        used = used_rows(searched, rows.multipliers, rows.codes)
        complete = used if complete is None else complete
        losses, pinball = result.class_losses(rows), result.pinball_losses(errors)
        scored = used & ~np.isnan(np.atleast_2d(errors)[0] if losses is None else losses[0])
        if errors.ndim > 1:  # several predictions have no one error
            errors = np.full(rows.n_rows, np.nan)
        if (unknown := result.not_estimable(rows)) is not None:
            scored &= ~unknown
        every_count, chosen = (
            rows.counted(np.ones(rows.n_rows) if rows.trials is None else rows.trials),
            slice(None) if scored.all() else scored,
        )
        counts, y, errors = every_count[chosen], y[chosen], errors[chosen]
        n = counts.sum()
        classes = [math.nan] * 2 if losses is None else [(counts * values[chosen]).sum() for values in losses]
        classes.append(math.nan if pinball is None else (counts * pinball[chosen]).sum())
        ranks = [
            ranks_of(
                part.linear_predictor(rows)[chosen],
                y if result.is_binary else 1.0 * (y == code),
                counts,
                exact=self._exact_ranks,
            )
            for code, part in self._ranked
        ]
        totals = [
            n,
            every_count[complete & ~scored].sum(),
            (counts * errors**2).sum(),
            (counts * np.abs(errors)).sum(),
        ]
        mean = float((counts * y).sum() / max(n, 1))
        return _Errors(np.array(totals + classes), mean, float((counts * (y - mean) ** 2).sum()), ranks)


def score(result: Result, rows: FittedRows, scale: str) -> Score:
    return rows.fold(_Scorer(result, scale, rows.source.in_memory), _Errors.join, rows_at_a_time(4)).score()


def cross_validate(result: Result, rows: FittedRows, count: int | str, seed: int, scale: str) -> Score:
    count, seed = whole_number(2, "loo")("folds", count), whole_number(0)("seed", seed)
    n_rows = result.data.tally.n_rows + result.n_dropped
    is_from_sums = type(result) is LinearResult and not Scale(result, scale).undoes_transform
    if count == "loo" or int(count) >= n_rows:
        if is_from_sums:
            return _leave_one_out(result, rows, scale)
        count = n_rows
    if int(count) > MOST_REFITS:
        raise FitlineError(
            f"That would take {count:,} fits, and the limit is {MOST_REFITS:,}. Use fewer folds."
        )
    folds = Folds(int(count), seed)
    try:
        if is_from_sums:
            assert isinstance(result, LinearResult)
            trained = _from_sums(result, rows, folds)
        else:
            trained = [_refitted(result, rows, folds, fold, scale) for fold in range(folds.count)]
    except FitlineError as error:
        raise DataError(f"The model cannot be fitted without one of the folds. {error}") from None
    scorers = [_Scorer(own, scale, rows.source.in_memory) for own in trained]
    design, levels = result.design, [own.fitted_levels_only() for own in trained]

    def held_out(rows: Rows, fold: int) -> _Errors:
        if not levels[fold]:
            return scorers[fold](rows)
        return scorers[fold](prepare(design, rows.batch, levels[fold]), rows.used())

    return reduce(_Errors.join, by_fold(rows.reading(), folds, held_out, _Errors.join)).score()


def _refitted(result: Result, rows: FittedRows, folds: Folds, fold: int, scale: str) -> Result:
    source = without_fold(rows.source, folds, fold)
    trained = result.refitted(source, result.design)
    return replace(trained, held=source).detached() if scale == "original" else trained


def _from_sums(result: LinearResult, rows: FittedRows, folds: Folds) -> list[Result]:
    """One pass sums each fold, and a fold's training set is the merge of those before it and after it."""
    parts = moments_by_fold(rows.reading(), folds)
    before = list(accumulate(parts, merge))
    after = list(accumulate(reversed(parts), lambda later, earlier: merge(earlier, later)))[::-1]
    if not before[-1].has_same_rows(result.data):
        raise data_changed()
    sets: list[Moments] = [after[1], *map(merge, before[:-2], after[2:]), before[-2]]
    return [LinearResult(least_squares.best_solution(own, None, result.asked_ridge)) for own in sets]


def _leave_one_out(result: Result, rows: FittedRows, scale: str) -> Score:
    """Left out, a row's residual grows by 1 / (1 - leverage) (Allen 1974)."""
    scorer, influence = _Scorer(result, scale, True), result.influence()

    def held_out(rows: Rows) -> _Errors:
        _, residuals, leverage, *_ = influence(rows)
        return scorer(rows, errors=residuals / one_minus_leverage(leverage))

    return rows.fold(held_out, _Errors.join, influence.rows_at_a_time).score()
