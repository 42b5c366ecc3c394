"""From a line's SSE to its slope's standard error, test and interval."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction

from fitline.estimators.distributions import critical_t, t_p
from fitline.estimators.result import Result
from fitline.moments.textbook import as_float, root
from fitline.show.steps.document import Block, Formulas, Prose, Step
from fitline.show.steps.numerals import FEWEST_DIGITS, Numerals, digits_lost
from fitline.show.text import p_value


def uncertainty_steps(
    fit: Result, slope: Fraction, sse: Fraction, sxx: Fraction, level: float
) -> Iterator[Step]:
    """There are none for a fit that is exact. Roots have no exact form, so all is in decimals."""
    if fit.n <= 2 or not sse:
        return
    df, shown = fit.n - 2, Numerals(FEWEST_DIGITS + 1)
    s = root(sse / df)
    stderr = s / root(sxx)
    why = (
        "The line was chosen to make SSE least, so its errors are smaller than those of the true line. Finding a "
        "and b put two conditions on the errors, which leaves n - 2 of them free. Dividing by n - 2, not by n, "
        "makes up for that exactly: on average, s² is the true variance about the line."
    )
    formula = f"s² = frac{{SSE}}{{n - 2}} = frac{{{shown(sse)}}}{{{df}}} = {shown(sse / df)}"
    yield Step(
        "The scatter about the line",
        [Prose(why), Formulas(formula, f"s = sqrt{{{shown(sse / df)}}} = {shown(s)}")],
    )

    t, critical = slope / stderr, Fraction(critical_t(level, df))
    p = p_value(float(t_p(as_float(t), df))).replace("<", "below ")
    percent = f"{100 * level:g}%"
    ends = Numerals(FEWEST_DIGITS + int(digits_lost(slope, stderr)))
    b, reach = Numerals(ends.digits + 1), f"{shown(critical)} · {shown.factor(stderr)}"
    blocks: list[Block] = [
        Prose("The slope is surer where the scatter is small and the values of x are far apart."),
        Formulas(
            f"SE(b) = frac{{s}}{{sqrt{{Ssub{{xx}}}}}} = frac{{{shown(s)}}}{{sqrt{{{shown(sxx)}}}}} = {shown(stderr)}",
            f"t = frac{{b}}{{SE(b)}} = frac{{{shown(slope)}}}{{{shown(stderr)}}} = {Numerals(FEWEST_DIGITS)(t)}",
        ),
        Prose(
            f"If the true slope were 0, t would follow Student's distribution with {df:,} degrees of freedom, and the "
            f"chance of a t this far from 0 would be the p-value, {p}. "
            f"That distribution has {percent} of its values within {shown(critical)} of 0, which gives the interval."
        ),
        Formulas(
            f"b - tsub{{c}} SE(b) = {b(slope)} - {reach} = {ends(slope - critical * stderr)}",
            f"b + tsub{{c}} SE(b) = {b(slope)} + {reach} = {ends(slope + critical * stderr)}",
        ),
    ]
    if fit.robust or fit.design.has_sigma:
        own = "robust errors" if fit.robust else "errors from the known sigma"
        blocks.append(
            Prose(f"These are the classical figures. The fit's own summary has {own} in their place.")
        )
    yield Step("The slope's standard error, test and interval", blocks)
