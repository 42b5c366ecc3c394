"""A fit's derivation, worked on its own numbers."""

from __future__ import annotations

from fitline.estimators.linear import require_least_squares
from fitline.estimators.result import Result
from fitline.estimators.summary_figures import BareLine, SummaryResult
from fitline.line.straight import plain_line
from fitline.line.worked_example import work, worked_points
from fitline.moments.fitted_rows import FittedRows
from fitline.show.steps.document import Explanation
from fitline.show.steps.from_summary import FigureSteps
from fitline.show.steps.general import GeneralSteps
from fitline.show.steps.line import LineSteps
from fitline.sources import Source


def explain(
    result: Result,
    rows: FittedRows | None,
    at: Source | None = None,
    exact: bool = False,
    level: float = 0.95,
) -> Explanation:
    """`level` is that of the slope's interval."""
    if isinstance(result, BareLine | SummaryResult) and rows is None:
        return Explanation(tuple(FigureSteps(result, worked_points(result, at), exact).steps(level)))
    fit = require_least_squares(result, "A worked example")
    example = work(fit, rows, at, exact)
    return Explanation(
        tuple(LineSteps(example).steps(level) if plain_line(fit) else GeneralSteps(example).steps())
    )
