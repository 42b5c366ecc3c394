"""`fitline fit`: its flags, and which verb they ask for."""

from __future__ import annotations

from typing import Any

import click

from fitline.cli.flags import (
    JSON,
    LEVEL,
    MODEL,
    OUTPUT,
    READING,
    Flags,
    flag_of,
    model_options,
    number_or_text,
    option,
    refuse_if_given,
    refuse_others,
    refuse_shared_paths,
    switch,
)

ONE_FIT = Flags(
    logistic=switch("Fit the probability of a two-valued response."),
    firth=switch("With --logistic, use Firth's penalty."),
    update=option("Add these rows to a saved model; give no formula.", "M.json"),
    save=option("Save the model, for 'fitline predict'.", "M.json"),
    report=option("Write a report to open in a browser.", "R.html"),
    plot_diagnostics=option("Draw the four diagnostic plots.", "P.png"),
    diagnostics=option("Write each row's residual, leverage and influence.", "OUT"),
    anova=option(
        "Add a sequential (1) or type II ANOVA table.",
        "[1|2]",
        click.IntRange(1, 2),
        is_flag=False,
        flag_value=1,
    ),
    test=option("Test a hypothesis, such as 'a = b, c = 0'.", "TEXT", multiple=True),
    compare=option("Test against this smaller model.", "FORMULA"),
    vif=switch("Add the variance inflation factors."),
    reverse=switch("Fit x on y instead."),
    both=switch("Add the line of x on y, also to the plot."),
    deming=option("Add the line for errors in both, given var(y error) / var(x error).", "RATIO", float),
    mse_of=option("Split the mean squared error of another line.", "SLOPE INTERCEPT", float, nargs=2),
    at=option("Predict at this x, and mark it on the plot; repeat it for more.", "X", multiple=True),
    residuals=switch("Draw the residuals on the plot."),
)

GROUPS = Flags(by=option("Fit each group of this column; repeat it for more keys.", "COL", multiple=True))

WINDOWS = Flags(
    window=option(
        "Fit rolling windows: rows (250), time (30d, with --on) or 'expanding'.", "SIZE", number_or_text
    ),
    on=option("The column of times for the windows.", "COL"),
    min_rows=option("The fewest complete rows that a window needs.", "N", int),
    half_life=option("Forget old rows at this rate, in rows or time.", "SIZE", number_or_text),
    residual=switch("Add each row's residual in its own window."),
    forecast=switch("Add each row's forecast from the window before."),
)

RESPONSES = Flags(
    responses=option("Fit each of these columns (a,b,c or 'all') on a formula such as '~ x'.", "COLS")
)


@click.command(short_help="Fit a model to a table, and print it.")
@click.argument("arguments", metavar="FILE... [FORMULA]", nargs=-1, required=True)
@JSON
@click.option("--plot", metavar="P.png", help="Draw the fit, as PNG, SVG or PDF.")
@LEVEL
@MODEL
@ONE_FIT
@GROUPS
@WINDOWS
@RESPONSES
@OUTPUT
@READING
def fit(arguments: tuple[str, ...], **flags: Any) -> None:
    """Fit FORMULA to FILE: CSV or other text, Excel, Parquet, Arrow, JSON Lines, a pattern, or - for standard input.

    With no formula, a table of two numeric columns fits the second on the first.

    \b
      fitline fit heights.csv --plot line.png
      fitline fit homes.xlsx "log(price) ~ area + district" --cov HC3
      fitline fit users.csv "churned ~ tenure + plan" --logistic
      fitline fit sales.parquet "units ~ date" --by store --output trends.csv
      fitline fit returns.csv "stock ~ market" --window 250
    """
    options, many = model_options(flags), GROUPS.given(flags) | WINDOWS.given(flags) | RESPONSES.given(flags)
    refuse_shared_paths(flags, ("save", "plot", "plot_diagnostics", "report", "diagnostics", "output"))
    for picture in filter(None, (flags["plot"], flags["plot_diagnostics"])):
        from fitline.show.figures import check_format

        check_format(picture)
    if not many:
        from fitline.cli.one_fit import fit_one

        if flags["output"]:
            raise click.UsageError(
                "--output goes with --by, --window or --responses. For one fit, use --save."
            )
        if not flags["plot"]:
            refuse_if_given("residuals", "--plot")
        fit_one(arguments, options, ONE_FIT.given(flags), flags)
        return
    from fitline.cli.many_fits import fit_many

    refuse_others(ONE_FIT.given(flags), (), f"with {flag_of(next(iter(many)))}")
    if not flags["plot"]:
        refuse_if_given("level", "a single fit or --plot; this table has no intervals")
    fit_many(arguments, options | many, flags)
