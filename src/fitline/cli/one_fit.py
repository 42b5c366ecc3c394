"""`fitline fit` for a single model: the fit, what is printed with it, and the files that it writes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import click

from fitline.api import fitting
from fitline.cli.flags import refuse_others
from fitline.cli.inputs import opened, opened_with_formula
from fitline.cli.points import points_at, predictions_at
from fitline.cli.results import rendered
from fitline.sources import Source

FOR_LOGISTIC = ("logistic", "firth", "save", "report", "plot_diagnostics", "test", "compare", "vif", "at")


def fit_one(
    arguments: tuple[str, ...], options: dict[str, Any], asked: dict[str, Any], flags: dict[str, Any]
) -> None:
    if "logistic" in asked:
        refuse_others(asked, FOR_LOGISTIC, "with --logistic")
    elif "firth" in asked:
        raise click.UsageError("--firth goes with --logistic.")
    with ExitStack() as reading:
        if "update" in asked:
            from fitline.models.saving import load

            refuse_others(options | asked, ("update", "save", "anova", "test", "vif", "at"), "with --update")
            earlier = load(asked["update"])
            source = reading.enter_context(opened(list(arguments), earlier.design.plan.columns, flags))
            model = earlier.update(source)
        else:
            source, formula = reading.enter_context(opened_with_formula(arguments, flags))
            model = _fit(formula, source, options, asked)
        extras = dict(_extras(model, source, options, asked, flags))
        results = rendered(model, extras, flags["level"], flags["as_json"])
        # The files come first, so that a closed pipe cannot lose them; a failure there cannot lose the fit.
        try:
            _write_files(model, source, asked, flags)
        finally:
            reading.close()
            click.echo(results)


def _fit(formula: str, source: Source, options: dict[str, Any], asked: dict[str, Any]) -> Any:
    if "logistic" in asked:
        return fitting.fit_logistic(formula, source, firth="firth" in asked, **options)
    model = fitting.fit(formula, source, **options)
    return model.reverse() if "reverse" in asked else model


def _extras(
    model: Any, source: Source, options: dict[str, Any], asked: dict[str, Any], flags: dict[str, Any]
) -> Iterator[tuple[str, Any]]:
    if "both" in asked:
        yield "reverse", model.reverse()
    if "deming" in asked:
        yield "deming", model.deming(asked["deming"], level=flags["level"])
    if "mse_of" in asked:
        yield "mse_of", model.mse_of(*asked["mse_of"])
    if "at" in asked:
        yield "prediction", predictions_at(model, asked["at"], flags)
    if "anova" in asked:
        yield "anova", model.anova(asked["anova"])
    if "vif" in asked:
        yield "vif", model.vif()
    if "test" in asked:
        yield "tests", [model.test(hypothesis) for hypothesis in asked["test"]]
    if "compare" in asked:
        yield "comparison", fitting.compare(_fit(asked["compare"], source, options, asked), model)


def _write_files(model: Any, source: Source, asked: dict[str, Any], flags: dict[str, Any]) -> None:
    if "save" in asked:
        from fitline.models.saving import save

        save(model, asked["save"], source.paths)
    if flags["plot"] or "plot_diagnostics" in asked:
        from fitline.show.figures import headless, save_figure

        with headless():
            if flags["plot"]:
                marks: dict[str, Any] = {name: asked[name] for name in ("residuals", "both") if name in asked}
                marks["at"] = points_at(model, flags["at"], flags)
                save_figure(model.plot(level=flags["level"], **marks), flags["plot"], inputs=source.paths)
            if "plot_diagnostics" in asked:
                save_figure(model.plot_diagnostics(), asked["plot_diagnostics"], inputs=source.paths)
    if "report" in asked:
        model.report(asked["report"])
    if "diagnostics" in asked:
        from fitline.cli.applying import rows_with
        from fitline.cli.tables import check_output, write_table
        from fitline.inference.diagnostics import Influence

        check_output(asked["diagnostics"])
        influence = Influence(model)
        write_table(rows_with(model.rows().reading(), influence), asked["diagnostics"], False, source.paths)
