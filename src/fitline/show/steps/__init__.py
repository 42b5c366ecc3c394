"""A fit's derivation, worked on its own numbers."""

from __future__ import annotations

from fitline.estimators.linear import require_least_squares
from fitline.estimators.result import Result
from fitline.line.straight import plain_line
from fitline.line.worked_example import work
from fitline.moments.fitted_rows import FittedRows
from fitline.show.steps.document import Explanation
from fitline.show.steps.general import GeneralSteps
from fitline.show.steps.line import LineSteps
from fitline.sources import Source


def explain(
    result: Result, rows: FittedRows | None, at: Source | None = None, exact: bool = False
) -> Explanation:
    fit = require_least_squares(result, "A worked example")
    working = work(fit, rows, at, exact)
    return Explanation(tuple((LineSteps if plain_line(fit) else GeneralSteps)(working).steps()))
