"""HTML from templates that escape everything, and a fit's summary for a notebook."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from fitline.estimators.result import Result
from fitline.show import summary

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def _environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(
        loader=PackageLoader("fitline.show"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def summary_values(fit: Result, level: float = 0.95) -> dict[str, Any]:
    """What the printed summary holds, for a template."""
    header, *rows = summary.term_table(fit, level)
    return {
        "equation": summary.equation(fit),
        "terms": [header, *rows[: summary.TERMS_IN_TABLE]],
        "n_more_terms": max(len(rows) - summary.TERMS_IN_TABLE, 0),
        "statistics": [summary.stated(statistic) for line in summary.statistics(fit) for statistic in line],
        "tables": summary.other_tables(fit),
        "notes": fit.notes,
    }


def summary_html(fit: Result) -> str:
    return render("notebook.html", summary=summary_values(fit))
