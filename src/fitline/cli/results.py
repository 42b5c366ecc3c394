"""A fit, and whatever else was asked of it, as text or as JSON."""

from __future__ import annotations

import dataclasses
import shutil
import sys
from itertools import takewhile
from typing import Any

import click

from fitline.cli.console import strict_json
from fitline.cli.flags import refuse_if_given
from fitline.estimators.result import Result
from fitline.models.fit import Fit
from fitline.show.summary import summary_text
from fitline.show.text import aligned, cell_text, p_value, printable

# One that a kind of fit does not have is null.
STATISTICS = (
    *("formula", "n", "n_dropped", "df_resid", "r2", "r2_adj", "sigma", "sse", "mse", "f", "f_p"),
    *("loglik", "aic", "bic", "deviance", "null_deviance", "log_loss", "auc", "auc_error", "ridge", "digits"),
)

SCATTER_WIDTH, SCATTER_HEIGHT = 72, 14


def rendered(model: Fit, extras: dict[str, Any], level: float, as_json: bool) -> str:
    if model.result.covariance is None:
        refuse_if_given("level", "a fit that has intervals, which a penalised one does not")
    if as_json:
        return strict_json(
            plain(model, level) | {name: plain(extra, level) for name, extra in extras.items()}
        )
    equation, rest = summary_text(model.result, most_terms=None, level=level).split("\n\n", 1)
    blocks = [click.style(equation, bold=True), rest, *(_text(extra, level) for extra in extras.values())]
    if sys.stdout.isatty() and sys.stdout.encoding.lower().startswith("utf"):
        from fitline.show.terminal import scatter

        if lines := scatter(
            model.result, min(shutil.get_terminal_size().columns, SCATTER_WIDTH), SCATTER_HEIGHT
        ):
            blocks.insert(1, "\n".join(lines))
    return "\n\n".join(blocks)


def _text(result: Any, level: float) -> str:
    if isinstance(result, Fit):
        return summary_text(result.result, level=level)
    if isinstance(result, list):
        return "\n".join(_text(item, level) for item in result)
    if dataclasses.is_dataclass(result):
        return "\n".join(map(printable, str(result).splitlines()))
    rows = [
        [p_value(v) if k == "p" and v is not None and v == v else cell_text(v) for k, v in row.items()]
        for row in result.to_dicts()
    ]
    return "\n".join(
        aligned(
            [result.columns, *rows],
            n_left=sum(1 for _ in takewhile(lambda kind: not kind.is_numeric(), result.dtypes)),
        )
    )


def plain(result: Any, level: float) -> Any:
    if isinstance(result, Fit):
        return _fit_document(result.result, level)
    if isinstance(result, list):
        return [plain(item, level) for item in result]
    if dataclasses.is_dataclass(result) and not isinstance(result, type):
        return dataclasses.asdict(result)
    return result.to_dicts()


def _fit_document(result: Result, level: float) -> dict[str, Any]:
    columns = result.table_columns(level)
    document = dict.fromkeys(STATISTICS) | result.statistics()
    return document | {
        "model": result.MODEL,
        "cov": result.covariance.label if result.covariance else "ridge" if document["ridge"] else None,
        "terms": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
        "degree_trials": [trial._asdict() for trial in document.get("degree_trials") or ()],
        "notes": result.notes,
    }
