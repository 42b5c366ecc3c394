"""`fitline fit` by group, by window or by response, which give a table."""

from __future__ import annotations

from typing import Any

import fitline
from fitline.cli.inputs import opened_with_formula
from fitline.cli.tables import check_output, write_table


def fit_many(verb: str, arguments: tuple[str, ...], options: dict[str, Any], flags: dict[str, Any]) -> None:
    check_output(flags["output"], flags["as_json"])
    if "responses" in options:
        options["responses"] = None if options["responses"] == "all" else options["responses"].split(",")
    if options.get("window") == "expanding":
        options["window"] = None
    if "using" in options:
        options["using"] = getattr(fitline, options["using"])
    if "by" in options:
        options["by"] = list(options["by"])

    with opened_with_formula(arguments, flags) as (source, formula):
        table = getattr(fitline, verb)(formula, source, **options)
    try:
        if flags["plot"]:
            from fitline.show.coefficients import plot_coefficients
            from fitline.show.figures import headless, save_figure

            keys = table.columns[: table.columns.index("n")]
            with headless():
                axes = plot_coefficients(table, keys, flags["level"], over_time=verb == "fit_rolling")
                save_figure(axes, flags["plot"], inputs=source.paths)
    finally:
        write_table([table], flags["output"], flags["as_json"], source.paths)
