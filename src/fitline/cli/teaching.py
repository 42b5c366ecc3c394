"""Commands that look into a fit: its working, and its assumptions."""

from __future__ import annotations

from typing import Any

import click

from fitline.cli.flags import (
    JSON,
    LEAST_SQUARES,
    READING,
    TYPED,
    Flags,
    flag_of,
    option,
    refuse_if_given,
    refuse_others,
)

COUNT = Flags(n=option("With no file: the number of points. With --r, only the errors need it.", "N", int))
SUMMARY = Flags(
    mean_x=option("With no file: the mean of x.", "X", float),
    mean_y=option("The mean of y.", "Y", float),
    sd_x=option("The standard deviation of x.", "SD", float),
    sd_y=option("The standard deviation of y.", "SD", float),
    r=option("The correlation.", "R", float),
    ddof=option("1 if those divide by n - 1, or 0 if by n.  [default: 1]", "[0|1]", int),
)
SUMS = Flags(
    sum_x=option("Or, in place of those: the sum of x.", "SUM", float),
    sum_y=option("The sum of y.", "SUM", float),
    sum_xx=option("The sum of x squared.", "SUM", float),
    sum_xy=option("The sum of x times y.", "SUM", float),
    sum_yy=option("The sum of y squared, which only the errors need.", "SUM", float),
)


@click.command(short_help="Work a fit through, step by step.")
@click.argument("arguments", metavar="[FILE... [FORMULA]]", nargs=-1)
@click.option("--at", metavar="X", multiple=True, help="End with a prediction at this x; repeat it for more.")
@click.option("--exact", is_flag=True, help="Show fractions, for a small table.")
@click.option(
    "--format", "form", type=click.Choice(["text", "markdown", "latex"]), default="text", show_default=True
)
@COUNT
@SUMMARY
@SUMS
@TYPED
@LEAST_SQUARES
@READING
def explain(arguments: tuple[str, ...], at: tuple[str, ...], exact: bool, form: str, **flags: Any) -> None:
    """Derive the least-squares fit of FILE in its own numbers, or of a textbook's summary figures.

    \b
      fitline explain heights.csv --at 70
      fitline explain --n 10 --mean-x 5 --mean-y 20 --sd-x 2 --sd-y 6 --r 0.8
    """
    import fitline
    from fitline.cli.inputs import opened_with_formula
    from fitline.cli.points import points_at

    figures = COUNT.given(flags) | SUMMARY.given(flags) | SUMS.given(flags)
    if not at:
        for name in ("cov", "lags", "cluster"):
            refuse_if_given(name, "--at, whose interval is all that it would change")
    if arguments or TYPED.given(flags):
        refuse_others(figures, (), "with a file")
        with opened_with_formula(arguments, flags) as (source, formula):
            model = fitline.fit(formula, source, **LEAST_SQUARES.given(flags))
            steps = model.explain(at=points_at(model, at, flags), exact=exact)
    else:
        group, verb = (SUMS, fitline.from_sums) if SUMS.given(flags) else (SUMMARY, fitline.from_summary)
        refuse_others(LEAST_SQUARES.given(flags) | figures, ("n", *group.names), "with these figures")
        needed = ("n", *SUMS.names[:-1]) if group is SUMS else SUMMARY.names[:-1]
        if "n" not in figures:
            refuse_if_given("ddof", "--n")
        if lacking := [name for name in needed if name not in figures]:
            wanted = ", ".join(map(flag_of, lacking))
            raise click.UsageError(f"Give a FILE, or the summary figures: {wanted}.")
        refuse_others(READING.given(flags), (), "without a file")
        model = verb(**figures)
        steps = model.explain(at=points_at(model, at, flags), exact=exact)
    click.echo(str(steps) if form == "text" else getattr(steps, form)())


@click.command(short_help="Check a fit's assumptions, and say what to do.")
@click.argument("arguments", metavar="FILE... [FORMULA]", nargs=-1, required=True)
@JSON
@click.option("--plot", metavar="P.png", help="Draw the four diagnostic plots.")
@LEAST_SQUARES
@READING
def check(arguments: tuple[str, ...], as_json: bool, plot: str | None, **flags: Any) -> None:
    """Look for curvature, unequal variance, autocorrelation, non-normal errors, outliers and influential rows."""
    from dataclasses import asdict

    import fitline
    from fitline.cli.console import strict_json
    from fitline.cli.inputs import opened_with_formula
    from fitline.show.summary import equation
    from fitline.show.text import printable, wrapped

    with opened_with_formula(arguments, flags) as (source, formula):
        model = fitline.fit(formula, source, **LEAST_SQUARES.given(flags))
        checks = model.check()
        if plot:
            from fitline.show.figures import headless, save_figure

            with headless():
                save_figure(model.plot_diagnostics(), plot, inputs=source.paths)
    if as_json:
        click.echo(strict_json({"formula": model.formula, "n": model.n, "checks": list(map(asdict, checks))}))
        return
    click.echo(click.style(printable(equation(model.result)), bold=True) + "\n")
    for finding, line in zip(checks, str(checks).splitlines(), strict=True):
        click.secho("\n".join(wrapped(line, rest="   ")), fg="yellow" if finding.flagged else None)
