"""`fitline fit` by group, by window or by response, which give a table."""

from __future__ import annotations

import inspect
from typing import Any

from fitline.api import many
from fitline.cli.flags import refuse_others
from fitline.cli.inputs import opened_with_formula
from fitline.cli.tables import check_output, write_table


def fit_many(arguments: tuple[str, ...], options: dict[str, Any], flags: dict[str, Any]) -> None:
    check_output(flags["output"])
    verb: Any
    if "responses" in options:
        verb, context = many.fit_many, "with --responses"
        options["responses"] = None if options["responses"] == "all" else options["responses"].split(",")
    elif options.keys() & {"window", "half_life"}:
        verb, context = many.fit_rolling, "with windows"
        options["window"] = None if options.get("window") == "expanding" else options.get("window")
    else:
        verb, context = (
            many.fit_groups,
            "without --window"
            if options.keys() & {"on", "min_rows", "residual", "forecast"}
            else "with --by",
        )
    refuse_others(options, tuple(inspect.signature(verb).parameters), context)
    if "by" in options:
        options["by"] = list(options["by"])

    with opened_with_formula(arguments, flags) as (source, formula):
        table = verb(formula, source, **options)
    try:
        if flags["plot"]:
            from fitline.show.coefficients import plot_coefficients
            from fitline.show.figures import headless, save_figure

            keys = table.columns[: table.columns.index("n")]
            with headless():
                axes = plot_coefficients(table, keys, flags["level"], over_time=verb is many.fit_rolling)
                save_figure(axes, flags["plot"], inputs=source.paths)
    finally:
        write_table([table], flags["output"], flags["as_json"], source.paths)
