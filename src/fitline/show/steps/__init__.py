"""A fit's derivation, worked on its own numbers."""

from __future__ import annotations

from fitline.inference.fitted_rows import FittedRows
from fitline.inference.linear import LinearResults
from fitline.line.straight import is_plain_line
from fitline.line.worked_example import work
from fitline.show.steps.document import Explanation
from fitline.show.steps.general import GeneralSteps
from fitline.show.steps.line import LineSteps
from fitline.sources import Source


def explain(
    fit: LinearResults, rows: FittedRows | None, at: Source | None = None, exact: bool = False
) -> Explanation:
    working = work(fit, rows, at, exact)
    return Explanation(tuple((LineSteps if is_plain_line(fit) else GeneralSteps)(working).steps()))
