"""HTML from templates that escape everything, and a fit's summary for a notebook."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from fitline.estimators.result import Result
from fitline.show import summary
from fitline.show.lettering import in_place

if TYPE_CHECKING:
    from jinja2 import Environment
    from markupsafe import Markup

_BREAKABLE = re.compile(r"(-?[\d.]{1,30}(?:e[-+]\d+|(?:-\d+){1,2})|-\d[\d.]{0,30})")


@cache
def _environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("fitline.show"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: in_place(value) if type(value) is str else value,
    )
    environment.filters |= {"unbroken": _unbroken, "letters": _letters}
    return environment


def _letters(rows: Sequence[Sequence[str]]) -> int:
    """Across a table, in which only a long name can wrap."""
    return sum(min(max(map(len, column)), 25) + 2 for column in zip(*rows, strict=False))


def _unbroken(text: str) -> Markup:
    """Escaped, with each number that a line could break in kept whole."""
    from markupsafe import Markup, escape

    pieces = _BREAKABLE.split(in_place(text))
    whole = Markup('<span style="white-space: nowrap">{}</span>')
    return Markup().join(
        whole.format(piece) if place % 2 else escape(piece) for place, piece in enumerate(pieces)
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
