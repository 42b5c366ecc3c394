"""`fitline fit`: its flags, and which verb they ask for."""

from __future__ import annotations

from typing import Any

import click

from fitline.cli.extras import EXTRAS
from fitline.cli.flags import (
    EVERY_OPTION,
    JSON,
    LEVEL,
    MODELS,
    OUTPUT,
    READING,
    SCALE,
    TYPED,
    Flags,
    flag_of,
    option,
    refuse_if_given,
    refuse_others,
    refuse_shared_paths,
    switch,
    with_headings,
)
from fitline.cli.side_by_side import KEEP
from fitline.options import MANY_FITS, OPTIONS, options_of

# The verb that each flag asks for; the first that is given counts. With none, it is `fit`.
VERBS = {
    "window": "fit_rolling",
    "half_life": "fit_rolling",
    "responses": "fit_many",
    "by": "fit_groups",
    "logistic": "fit_logistic",
    "curve": "fit_curve",
    "robust": "fit_robust",
    "lasso": "fit_lasso",
    "q": "fit_quantile",
    "family": "fit_glm",
}

# A flag that does nothing without one of some others.
NEEDS = {
    **dict.fromkeys(("residuals", "plot_kind", "terms", "bands", "color", "x_axis"), ("plot", "report")),
    "pairwise": ("means",),
    "hold": ("effects", "effects_by", "means"),
    "scale": ("at", "effects", "effects_by", "means", "score", "cross_validate", "plot", "report"),
}

ONE_FIT = Flags(
    update=option("Add these rows to a saved model; give no formula.", "M.json"),
    save=option("Save the model, for 'fitline predict'.", "M.json"),
    report=option("Write a report to open in a browser.", "R.html"),
    plot_diagnostics=option("Draw the four diagnostic plots.", "P.png"),
    diagnostics=option("Write each row's residual, leverage and influence.", "OUT"),
    reverse=switch("Fit x on y instead."),
    residuals=switch("Draw the residuals on the plot."),
    plot_kind=option("Draw effects, added-variable panels, coefficients or the fitted values.", "KIND"),
    terms=option("Draw only this predictor; repeat it for more.", "NAME", multiple=True),
    bands=option("The bands to draw.", "[confidence|prediction|both|none]"),
    color=option("The line's colour; repeat it for each group's.", "COLOUR", multiple=True),
    x_axis=option("The scale of the plot's x axis.", None, click.Choice(["log", "linear"])),
)


HEADINGS = {
    "logistic": "Other models than least squares (also --family and --quantile)",
    "degree": "Terms, rows and errors",
    "family": "Counts, rates and classes",
    "method": "Robust and quantile fits",
    "penalty": "The lasso",
    "start": "Curves",
    "by": "Many fits",
    "update": "Saving and reporting one fit",
    "anova": "More to print for one fit",
    "x": "Typed values, and the output",
    "sheet": "Reading the file",
}


@click.command(cls=with_headings(HEADINGS), short_help="Fit a model to a table, and print it.")
@click.argument("arguments", metavar="FILE... [FORMULA...]", nargs=-1)
@JSON
@click.option("--plot", metavar="P.png", help="Draw the fit, as PNG, SVG or PDF.")
@LEVEL
@MODELS
@EVERY_OPTION
@ONE_FIT
@EXTRAS
@SCALE
@TYPED
@KEEP
@OUTPUT
@READING
def fit(arguments: tuple[str, ...], **flags: Any) -> None:
    """Fit FORMULA to FILE: CSV or other text, Excel, Parquet, Arrow, JSON Lines, a pattern, or - for standard input.

    With no formula, a table of two numeric columns fits the second on the first.

    \b
      fitline fit heights.csv --plot line.png
      fitline fit homes.xlsx "log(price) ~ area + district" --cov HC3
      fitline fit wages.csv "wage ~ educ" "wage ~ educ + exper" --output table.tex
      fitline fit --x 1,2,3 --y 2,4,5
      fitline fit users.csv "churned ~ tenure + plan" --logistic
      fitline fit sales.parquet "units ~ date" --by store --output trends.csv
      fitline fit plate.csv "od ~ logistic4(dose)" --curve --by well
      fitline fit returns.csv "stock ~ market" --window 250
      fitline fit returns.csv "~ market" --responses all
    """
    options, asked = EVERY_OPTION.given(flags), ONE_FIT.given(flags) | EXTRAS.given(flags)
    if "cross_validate" in asked and not any(flags[name] for name in ("lasso", "robust", "curve")):
        options.pop("seed", None)
    _refuse_idle(flags)
    given = options | MODELS.given(flags)
    if using := _verb_for_each_group(given):
        verb, chosen_by, options["using"] = "fit_groups", "--by", using
    else:
        verb, chosen_by = _verb_for(given)
    refuse_shared_paths(flags, ("save", "plot", "plot_diagnostics", "report", "diagnostics", "output"))
    for picture in filter(None, (flags["plot"], flags["plot_diagnostics"])):
        from fitline.show.figures import check_format

        check_format(picture)
    if verb in MANY_FITS:
        from fitline.cli.many_fits import fit_many

        refuse_others(asked, (), f"with {chosen_by}")
        refuse_if_given("keep", "a table of single fits")
        if verb == "fit_groups" and options.get("residual"):
            refuse_if_given("plot", "a table of fits, which --by --residual does not give")
        if not flags["plot"]:
            refuse_if_given("level", "a single fit or --plot; this table has no intervals")
        fit_many(verb, arguments, options, flags)
    else:
        from fitline.cli.one_fit import fit_one

        fit_one(verb, arguments, options, asked, flags)


def _refuse_idle(flags: dict[str, Any]) -> None:
    for name, partners in NEEDS.items():
        if not any(flags[partner] not in (None, ()) for partner in partners):
            refuse_if_given(name, " or ".join(map(flag_of, partners)))


def _verb_for_each_group(given: dict[str, Any]) -> str | None:
    """With --by, the verb that the other flags ask for, unless plain least squares will do."""
    others = {name: value for name, value in given.items() if name not in ("by", "p_values", "residual")}
    if "by" not in given or others.keys() <= options_of("fit_groups").keys():
        return None
    is_many = any(VERBS.get(name) in MANY_FITS for name in others)
    return None if is_many else _verb_for(others)[0]


def _verb_for(given: dict[str, Any]) -> tuple[str, str]:
    """The library's verb, and the flag that chose it. A flag that the verb would not use is refused."""
    choice = next((name for name in VERBS if name in given), "")
    verb = VERBS.get(choice, "fit")
    for name in given:
        if name == choice or name in options_of(verb):
            continue
        if choice and (name in VERBS or name in options_of("fit")):
            raise click.UsageError(f"{flag_of(name)} cannot be used with {flag_of(choice)}.")
        ways = [flag_of(flag) for flag, other in VERBS.items() if other in OPTIONS[name].verbs]
        raise click.UsageError(f"{flag_of(name)} goes with {' or '.join(ways)}.")
    return verb, flag_of(choice)
