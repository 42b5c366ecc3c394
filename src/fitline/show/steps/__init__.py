"""A fit's derivation, worked on its own numbers."""

from __future__ import annotations

from fitline.methods.fitted_rows import FittedRows
from fitline.methods.line import is_plain_line
from fitline.methods.linear import LinearResults
from fitline.methods.working import work
from fitline.show.steps.document import Explanation
from fitline.show.steps.general import GeneralSteps
from fitline.show.steps.line import LineSteps
from fitline.sources import Source


def explain(
    fit: LinearResults, rows: FittedRows | None, at: Source | None = None, exact: bool = False
) -> Explanation:
    working = work(fit, rows, at, exact)
    return Explanation(tuple((LineSteps if is_plain_line(fit) else GeneralSteps)(working).steps()))
