"""The line worked from a textbook's figures, as they were given."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction

from fitline.estimators.summary_figures import BareLine, SummaryResult
from fitline.line.worked_example import WorkedPoint
from fitline.show.steps.document import Block, Formulas, Prose, Step
from fitline.show.steps.numerals import FEWEST_DIGITS, Numerals, digits_lost
from fitline.show.steps.shared import DATA_DIGITS, about_prediction
from fitline.show.steps.uncertainty import uncertainty_steps

SYMBOLS = {
    "n": "n", "mean_x": "mean{x}", "mean_y": "mean{y}", "sd_x": "ssub{x}", "sd_y": "ssub{y}", "r": "r",
    "sum_x": "Σx", "sum_y": "Σy", "sum_xx": "Σx²", "sum_xy": "Σxy",
}  # fmt: skip
GIVEN = Numerals(DATA_DIGITS)


class FigureSteps:
    def __init__(self, fit: BareLine | SummaryResult, points: list[WorkedPoint], exact: bool) -> None:
        self.fit, self.points, self.given = fit, points, (given := dict(fit.given))
        if "r" in given:
            self.b = given["r"] * given["sd_y"] / given["sd_x"]
        else:
            given["mean_x"], given["mean_y"] = given["sum_x"] / given["n"], given["sum_y"] / given["n"]
            self.sxx = given["sum_xx"] - given["sum_x"] * given["mean_x"]
            self.sxy = given["sum_xy"] - given["sum_x"] * given["mean_y"]
            self.b = self.sxy / self.sxx
        self.a = given["mean_y"] - self.b * given["mean_x"]
        self.short = Numerals(FEWEST_DIGITS, exact)
        self.long = Numerals(FEWEST_DIGITS + 1 + int(digits_lost(self.b * given["mean_x"], self.a)), exact)

    def steps(self, level: float) -> Iterator[Step]:
        listed = (
            f"{symbol} = {GIVEN(self.fit.given[name])}"
            for name, symbol in SYMBOLS.items()
            if name in self.fit.given
        )
        yield Step("The figures", [Formulas(*listed)])
        yield Step("The slope", self._slope_from_r() if "r" in self.given else self._slope_from_sums())
        yield self._intercept()
        if self.given.get("sd_y"):
            yield self._reverse()
        if isinstance(self.fit, BareLine):
            lacking = "n" if self.fit.lacking == "n" else "the sum of y²"
            yield Step("The errors", [Prose(f"The slope's standard error and interval need {lacking} too.")])
        else:
            yield from self._errors(level)
        if self.points:
            yield Step("A prediction", list(self._predictions()))

    def _written(self, *names: str) -> list[str]:
        return [(GIVEN if name in self.fit.given else self.long).factor(self.given[name]) for name in names]

    def _slope_from_r(self) -> list[Block]:
        r, sy, sx = self._written("r", "sd_y", "sd_x")
        why = "One standard deviation more of x goes with r standard deviations more of y."
        return [
            Prose(why),
            Formulas(f"b = r · ssub{{y}} / ssub{{x}} = {r} · {sy} / {sx} = {self.long.result(self.b)}"),
        ]

    def _slope_from_sums(self) -> list[Block]:
        n, x, y, xx, xy = self._written("n", "sum_x", "sum_y", "sum_xx", "sum_xy")
        sxx, sxy = self.long(self.sxx), self.long(self.sxy)
        formulas = Formulas(
            f"Ssub{{xx}} = Σx² - frac{{(Σx)²}}{{n}} = {xx} - frac{{{x}²}}{{{n}}} = {sxx}",
            f"Ssub{{xy}} = Σxy - frac{{Σx Σy}}{{n}} = {xy} - frac{{{x} · {y}}}{{{n}}} = {sxy}",
            f"b = frac{{Ssub{{xy}}}}{{Ssub{{xx}}}} = frac{{{sxy}}}{{{sxx}}} = {self.long.result(self.b)}",
        )
        return [Prose("These are the sums of squares and products about the means."), formulas]

    def _mean(self, name: str) -> str:
        total, mean = self.given[f"sum_{name}"], self.given[f"mean_{name}"]
        return f"mean{{{name}}} = frac{{{GIVEN(total)}}}{{{self.given['n']}}} = {self.long(mean)}"

    def _intercept(self) -> Step:
        x, y = self._written("mean_x", "mean_y")
        means = [] if "r" in self.given else [self._mean("x"), self._mean("y")]
        formulas = Formulas(
            *means,
            f"a = mean{{y}} - b mean{{x}} = {y} - {self.long.factor(self.b)} · {x} = {self.short.result(self.a)}",
            f"ŷ = {self.short.sum([(self.a, ''), (self.b, 'x')])}",
        )
        return Step("The intercept", [Prose("The line passes through the point of means."), formulas])

    def _reverse(self) -> Step:
        given, (r, sx, sy, x, y) = self.given, self._written("r", "sd_x", "sd_y", "mean_x", "mean_y")
        d = given["r"] * given["sd_x"] / given["sd_y"]
        c = given["mean_x"] - d * given["mean_y"]
        slope = Numerals(FEWEST_DIGITS + 1 + int(digits_lost(d * given["mean_y"], c)), self.short.exact)
        formulas = Formulas(
            f"d = r · ssub{{x}} / ssub{{y}} = {r} · {sx} / {sy} = {slope.result(d)}",
            f"c = mean{{x}} - d mean{{y}} = {x} - {slope.factor(d)} · {y} = {self.short.result(c)}",
        )
        why = "To guess x from y, swap their roles and fit x = c + d y. That is not the first line turned around."
        return Step("The line of x on y", [Prose(why), formulas])

    def _errors(self, level: float) -> Iterator[Step]:
        given, (r, sx, sy) = self.given, self._written("r", "sd_x", "sd_y")
        count, divisor = given["n"] - given["ddof"], "(n - 1)" if given["ddof"] else "n"
        sxx, sse = (
            count * given["sd_x"] ** 2,
            count * given["sd_y"] ** 2 * max(1 - given["r"] ** 2, Fraction(0)),
        )
        formulas = Formulas(
            f"Ssub{{xx}} = {divisor} ssub{{x}}² = {count} · {sx}² = {self.long.result(sxx)}",
            f"SSE = {divisor} ssub{{y}}² (1 - r²) = {count} · {sy}² · (1 - {r}²) = {self.long.result(sse)}",
        )
        why = (
            "The line explains the share r² of the variation in y, and the rest is the sum of squared errors."
        )
        yield Step("The sums of squares", [Prose(why), formulas])
        yield from uncertainty_steps(self.fit, self.b, sse, sxx, level)

    def _predictions(self) -> Iterator[Block]:
        for point in self.points:
            x = point.columns[1]
            line = self.long.sum([(self.a, ""), (self.b, f"· {GIVEN.factor(x)}")])
            yield Formulas(f"ŷ = a + b x = {line} = {self.short.result(self.a + self.b * x)}")
            yield from about_prediction(point, of_mean=False)
