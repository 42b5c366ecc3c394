"""`fitline fit` for a single model: the fit, what is printed with it, and the files that it writes."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import click

import fitline
from fitline.cli.extras import extras
from fitline.cli.flags import MODELS, refuse_if_given, refuse_others
from fitline.cli.inputs import opened, opened_with_formulas
from fitline.cli.points import points_at
from fitline.cli.results import rendered
from fitline.cli.side_by_side import side_by_side, write_models
from fitline.sources import Source

# The option of `plot` that each flag sets.
PLOT_OPTIONS = {name: name for name in ("residuals", "both", "deming", "terms", "bands")} | {
    "plot_kind": "kind",
    "color": "colors",
}


def fit_one(
    verb: str,
    arguments: tuple[str, ...],
    options: dict[str, Any],
    asked: dict[str, Any],
    flags: dict[str, Any],
) -> None:
    def fitted(formula: str) -> Any:
        model = getattr(fitline, verb)(formula, source, **options)
        return model.reverse() if "reverse" in asked else model

    if flags["output"]:
        from fitline.show.model_table import checked_suffix

        checked_suffix(flags["output"])
    with ExitStack() as reading:
        if "update" in asked:
            given = MODELS.given(flags) | options | asked
            refuse_others(
                given, ("update", "save", "anova", "test", "vif", "at", "estimate", "score"), "with --update"
            )
            earlier = fitline.load(asked["update"])
            source = reading.enter_context(opened(list(arguments), earlier.design.plan.columns, flags))
            model = earlier.update(source)
        else:
            source, formulas = reading.enter_context(opened_with_formulas(arguments, flags))
            if len(formulas) > 1:
                refuse_others(
                    asked | {name: True for name in ["plot"] if flags[name]},
                    ("reverse",),
                    "with several formulas",
                )
                if not flags["as_json"]:
                    refuse_if_given("level", "a single fit or --json; this table has no intervals")
                side_by_side(list(map(fitted, formulas)), flags, source.paths)
                return
            model = fitted(formulas[0])
        if not flags["output"]:
            refuse_if_given("keep", "several formulas, or --output")
        added = dict(extras(model, fitted, asked, flags))
        results = rendered(model, added, flags["level"], flags["as_json"])
        # The files come first, so that a closed pipe cannot lose them; a failure there cannot lose the fit.
        try:
            _write_files(model, source, asked, flags)
        finally:
            reading.close()
            click.echo(results)


def _write_files(model: Any, source: Source, asked: dict[str, Any], flags: dict[str, Any]) -> None:
    if flags["output"]:
        write_models([model], flags, source.paths)
    if "save" in asked:
        from fitline.models.saving import save

        save(model.result, asked["save"], source.paths)
    marks: dict[str, Any] = {name: asked[flag] for flag, name in PLOT_OPTIONS.items() if flag in asked}
    marks |= {"at": points_at(model, flags["at"], flags), "level": flags["level"], "scale": flags["scale"]}
    if "x_axis" in asked:
        marks["log_x"] = asked["x_axis"] == "log"
    if flags["plot"] or "plot_diagnostics" in asked:
        from fitline.show.figures import headless, save_figure

        with headless():
            if flags["plot"]:
                save_figure(model.plot(**marks), flags["plot"], inputs=source.paths)
            if "plot_diagnostics" in asked:
                save_figure(model.plot_diagnostics(), asked["plot_diagnostics"], inputs=source.paths)
    if "report" in asked:
        model.report(asked["report"], **marks)
    if "diagnostics" in asked:
        from fitline.cli.applying import rows_with
        from fitline.cli.tables import check_output, write_table

        check_output(asked["diagnostics"])
        influence = model.result.influence()
        write_table(
            rows_with(model.result.rows().reading(), influence), asked["diagnostics"], False, source.paths
        )
