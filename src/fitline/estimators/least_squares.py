"""Least squares: sum the rows, solve, and go over them again if the promised digits are in doubt."""

from __future__ import annotations

import math
from dataclasses import replace

from fitline.errors import DataError
from fitline.estimators.ridge import Penalty, RidgeSolution
from fitline.moments.design import Design
from fitline.moments.layout import too_many_levels
from fitline.moments.levels import listed
from fitline.moments.merging import merge
from fitline.moments.reading import Reading
from fitline.moments.solution import PROMISED_ERROR, Solution
from fitline.moments.summary import Moments, Refinement, data_changed, summarise
from fitline.sources import Source

MOST_REFINEMENTS = 3
# More levels than this take many seconds to solve, and are better absorbed.
MOST_LEVELS = 2000

# A factor with a level for this share of the rows, or more, names the rows rather than grouping them.
IDENTIFIER_SHARE = 0.9
FEWEST_ROWS_TO_TELL = 8


def least_squares(source: Source, design: Design, ridge: Penalty = 0.0) -> Solution:
    moments = moments_of(source, design)
    if moments.levels and not ridge:
        _refuse_large_factors(moments)
    return solve(moments, source, ridge)


def _refuse_large_factors(moments: Moments) -> None:
    plan, n_levels = moments.design.plan, list(map(len, moments.selection.levels))
    for term in plan.terms:
        factors = [factor for factor, _ in term.factors]
        if not term.powers and math.prod(n_levels[factor] for factor in factors) > MOST_LEVELS:
            raise too_many_levels(plan, n_levels, factors, f"{MOST_LEVELS:,} dummy columns for one term")


def moments_of(source: Source, design: Design) -> Moments:
    return Reading.of(source, design).fold(summarise, merge)


def extended(moments: Moments, more: Source, design: Design) -> Moments:
    """The moments with more rows. A nearly exact fit keeps its digits if those rows can be refined too."""
    added = moments_of(more, design)
    if design.weights is not None:  # earlier rows without weights have weight 1
        moments = replace(moments, design=design)
    if moments.refinement and more.rereadable and added.tally.n_rows:
        merged = merge(moments, added)
        if merged.refinement and merged.selection.names == moments.selection.names:
            return merge(moments, _refined(replace(merged, design=design), merged.refinement, more))
    return merge(moments, added)


def solve(moments: Moments, source: Source | None = None, ridge: Penalty = 0.0) -> Solution:
    """As `best_solution`, but refuses a fit in which no predictor varies."""
    solution = best_solution(moments, source, ridge)
    if solution.rank <= moments.design.plan.intercept:
        refuse_constant_predictors(solution)
    return solution


def best_solution(moments: Moments, source: Source | None, ridge: Penalty) -> Solution:
    """Solve, refining on `source` if it is needed and the rows can be read again."""
    refuse_unusable(moments)
    if ridge:
        return RidgeSolution(moments, ridge)
    solution = Solution(moments)
    return _improved(solution, source) if solution.error > PROMISED_ERROR else solution


def _improved(solution: Solution, source: Source | None) -> Solution:
    if solution.moments.refinement:  # made for fewer rows, it may not suit them all
        solution = min(solution, Solution(solution.moments.unrefined()), key=lambda found: found.error)
    for _ in range(MOST_REFINEMENTS if source is not None and source.rereadable else 0):
        assert source is not None
        if solution.error <= PROMISED_ERROR:
            break
        refined = _refined(solution.moments, solution.refinement(), source)
        if not refined.has_same_rows(solution.moments):
            raise data_changed()
        solution = Solution(refined)
    return solution


def _refined(moments: Moments, refinement: Refinement, source: Source) -> Moments:
    """The source's moments with this refinement, centred, scaled and coded as `moments` are."""
    refined = Reading.of(source, moments.design, moments.levels).fold(
        lambda rows: moments.summarise_alike(rows, refinement), merge
    )
    return replace(refined, refinement=refinement)


def refuse_unusable(moments: Moments) -> None:
    tally, design = moments.tally, moments.design
    if not tally.n_rows:
        if tally.n_dropped:
            raise DataError(
                f"No row can be used: {tally.n_dropped:,} have a missing value in one of "
                f"{listed(list(design.roles))}. Fill those in, or leave out a column that is empty."
            )
        if design.where is not None and not design.weight_columns:
            raise DataError("No row meets the condition in where=.")
        raise DataError(
            "There are no rows to fit" + (" with a weight above zero." if design.weight_columns else ".")
        )
    if not moments.levels:
        return
    for factor, levels in zip(design.plan.factors, moments.selection.levels, strict=True):
        if factor.base not in (None, str(levels[0])):
            raise DataError(
                f"{factor.name!r} has no level {factor.base!r} to use as its baseline. "
                f"Its levels are {listed(levels)}."
            )
        if tally.n >= FEWEST_ROWS_TO_TELL and len(levels) >= IDENTIFIER_SHARE * tally.n:
            raise DataError(
                f"{factor.name!r} has {len(levels):,} different values in {tally.n:,} rows, so it is an "
                "identifier, not a category. Leave it out of the formula."
            )


def refuse_constant_predictors(solution: Solution) -> None:
    predictors = list(solution.moments.design.plan.predictor_columns)
    if not predictors:
        return
    if solution.moments.tally.n_rows == 1:
        raise DataError(f"Only one row can be used, so {listed(predictors)} cannot vary. A line needs two.")
    verb = "does" if len(predictors) == 1 else "do"
    raise DataError(
        f"{listed(predictors)} {verb} not vary (beyond rounding error), so no slope can be found. "
        "Use a predictor that takes at least two values."
    )
