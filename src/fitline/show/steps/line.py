"""The derivation of the least-squares line, from the table to a prediction."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from fitline.line.worked_example import WorkedExample, without_dust
from fitline.moments.textbook import Figures, root
from fitline.show.steps.document import Block, Formulas, Name, Prose, Step
from fitline.show.steps.numerals import FEWEST_DIGITS, Numerals, digits_lost
from fitline.show.steps.shared import DATA_DIGITS, Steps, about_prediction
from fitline.show.steps.uncertainty import uncertainty_steps


class LineSteps(Steps):
    def __init__(self, example: WorkedExample) -> None:
        super().__init__(example)
        line, exact = Figures.of(example.sums), example.exact_coef
        self.a, self.b = example.coef
        self.sd_x, self.sd_y = root(line.var_x), root(line.var_y)
        if not exact:
            self.a = without_dust(self.a, 4 * (abs(line.mean_y) + self.sd_y))
            line = replace(line, cov=without_dust(line.cov, self.sd_x * self.sd_y))
            self.b *= bool(line.cov)
        self.line = line
        (_, self.sum_x, self.sum_y), (_, self.sum_xx, self.sum_xy), (_, _, self.sum_yy) = example.sums
        self.xx, self.xy, self.yy = (value / line.total for value in (self.sum_xx, self.sum_xy, self.sum_yy))

        # Each subtraction loses digits, so whatever goes into one is shown with that many more.
        rise = self.b * line.mean_x
        lost = int(max(digits_lost(rise, self.a), digits_lost(rise, self.sd_y)))
        digits = min(FEWEST_DIGITS + lost, DATA_DIGITS)
        pairs = (self.xx, line.var_x), (self.xy, line.cov), (self.yy, line.var_y)
        xx, xy, yy = (digits + math.ceil(digits_lost(*pair)) for pair in pairs)
        self.of_x, self.of_y, self.of_xx, self.of_xy, self.of_yy = (
            Numerals(count, exact) for count in (max(xx, xy), max(yy, xy), xx, xy, yy)
        )
        self.slopes = Numerals(digits, exact)
        self.heights = Numerals(max(digits - int(digits_lost(rise, self.a)), 1), exact)

    def steps(self, level: float) -> Iterator[Step]:
        yield Step("The data", list(self._data()))
        yield self.why_squares("a + b x")
        yield from (self._derivatives(), self._normal_equations(), self._elimination(), self._spreads())
        yield from (self._slope(), self._intercept(), self._error())
        yield from uncertainty_steps(self.fit, self.b, self.sse, self.line.var_x * self.line.total, level)
        if self.line.var_y:
            yield self._reverse()
        if self.example.points:
            yield Step("A prediction", list(self._predictions()))

    def _data(self) -> Iterator[Block]:
        x, y = (variable.text for variable in self.design.variables)
        if (x, y) != ("x", "y"):
            yield Prose("Write x for ", Name(x), " and y for ", Name(y), ".")
        yield from self.about_the_data()
        cells = [
            list(
                map(
                    self.given, (row.columns[1], row.y, row.columns[1] ** 2, row.columns[1] * row.y, row.y**2)
                )
            )
            for row in self.example.rows
        ]
        sums = list(map(self.given, (self.sum_x, self.sum_y, self.sum_xx, self.sum_xy, self.sum_yy)))
        yield from self.table(["x", "y", "x²", "xy", "y²"], cells, sums)

    def _derivatives(self) -> Step:
        w = self.w
        chain_rule = (
            "SSE is least where its slope is zero in both a and b. By the chain rule, the derivative of e² is 2e "
            "times that of e = y - a - b x, which is -1 for a and -x for b."
        )
        formulas = Formulas(
            f"SSE = Σ{w}(y - a - b x)²",
            f"frac{{∂SSE}}{{∂a}} = -2 Σ{w}(y - a - b x) = 0",
            f"frac{{∂SSE}}{{∂b}} = -2 Σ{w}x (y - a - b x) = 0",
        )
        return Step("Set both derivatives to zero", [Prose(chain_rule), formulas])

    def _normal_equations(self) -> Step:
        line, sign = self.line, "-" if self.line.mean_x < 0 else "+"
        sums = {
            "x": (self.sum_x, self.of_x),
            "y": (self.sum_y, self.of_y),
            "x²": (self.sum_xx, self.of_xx),
            "xy": (self.sum_xy, self.of_xy),
            "y²": (self.sum_yy, self.of_yy),
        }
        worked = (
            f"mean{{{name}}} = frac{{Σ{self.w}{name}}}{{{self.total}}} = "
            f"frac{{{means(value)}}}{{{means(line.total)}}} = {means(value / line.total)}"
            for name, (value, means) in sums.items()
        )
        blocks: list[Block] = [
            Prose(
                f"Divide each by -2 {self.total}, which turns the sums into means, and move y to the left."
            ),
            Formulas("mean{y} = a + b mean{x}", "mean{xy} = a mean{x} + b mean{x²}"),
            Prose("The means are these; the last is for later."),
            Formulas(*worked),
            Prose("So there are two equations for a and b."),
            Formulas(
                f"{self.of_y(line.mean_y)} = a {sign} {self.of_x.factor(abs(line.mean_x))} b",
                f"{self.of_xy(self.xy)} = {self.of_x.sum([(line.mean_x, 'a')])} + {self.of_xx.factor(self.xx)} b",
            ),
        ]
        return Step("The normal equations", blocks)

    def _elimination(self) -> Step:
        formulas = Formulas(
            "mean{x} mean{y} = a mean{x} + b mean{x}²",
            "mean{xy} - mean{x} mean{y} = b (mean{x²} - mean{x}²)",
        )
        prose = Prose("Multiply the first equation by the mean of x, and subtract it from the second.")
        return Step("Eliminate a", [prose, formulas])

    def _spreads(self) -> Step:
        line, shown = self.line, self.slopes
        x, y = self.of_x.factor(line.mean_x), self.of_y.factor(line.mean_y)
        formulas = Formulas(
            f"cov(x, y) = mean{{xy}} - mean{{x}} mean{{y}} = {self.of_xy(self.xy)} - {x} · {y} = {shown(line.cov)}",
            f"var(x) = mean{{x²}} - mean{{x}}² = {self.of_xx(self.xx)} - {x}² = {shown(line.var_x)}",
            f"var(y) = mean{{y²}} - mean{{y}}² = {self.of_yy(self.yy)} - {y}² = {shown(line.var_y)}",
        )
        prose = (
            "The left side is the covariance, and the bracket is the variance of x. Both divide by "
            f"{self.total}; any other divisor, such as n - 1, would cancel in the slope."
        )
        return Step("The covariance and the variances", [Prose(prose), formulas])

    def _slope(self) -> Step:
        line, shown, rough = self.line, self.slopes, Numerals(FEWEST_DIGITS)
        ratio = f"frac{{{shown(line.cov)}}}{{{shown(line.var_x)}}}"
        blocks: list[Block] = [
            Formulas(f"b = frac{{cov(x, y)}}{{var(x)}} = {ratio} = {shown.result(self.b)}")
        ]
        blocks += self._from_sums_of_squares()
        if not line.var_y:
            return Step("The slope", [*blocks, Prose("As y does not vary, the correlation is undefined.")])
        r, about = line.cov / (self.sd_x * self.sd_y), "≈" if shown.exact else "="
        sd_x, sd_y, cov = rough(self.sd_x), rough(self.sd_y), shown(line.cov)
        formulas = Formulas(
            f"ssub{{x}} = sqrt{{var(x)}} = sqrt{{{shown(line.var_x)}}} {about} {sd_x}",
            f"ssub{{y}} = sqrt{{var(y)}} = sqrt{{{shown(line.var_y)}}} {about} {sd_y}",
            f"r = frac{{cov(x, y)}}{{ssub{{x}} ssub{{y}}}} {about} "
            f"frac{{{cov}}}{{{sd_x} · {sd_y}}} {about} {rough(r)}",
            f"b = r frac{{ssub{{y}}}}{{ssub{{x}}}} {about} "
            f"{rough(r)} · frac{{{sd_y}}}{{{sd_x}}} {about} {rough(self.b)}",
        )
        prose = Prose("The same slope comes from the standard deviations and the correlation r.")
        return Step("The slope", [*blocks, prose, formulas])

    def _from_sums_of_squares(self) -> list[Block]:
        line, shown, w, n = self.line, self.slopes, self.w, self.total
        sxx, sxy = shown(line.var_x * line.total), shown(line.cov * line.total)
        x, y, total = self.of_x.factor(self.sum_x), self.of_y.factor(self.sum_y), self.of_x(line.total)
        formulas = Formulas(
            f"Ssub{{xx}} = Σ{w}x² - frac{{(Σ{w}x)²}}{{{n}}} = "
            f"{self.of_xx(self.sum_xx)} - frac{{{x}²}}{{{total}}} = {sxx}",
            f"Ssub{{xy}} = Σ{w}xy - frac{{Σ{w}x Σ{w}y}}{{{n}}} = "
            f"{self.of_xy(self.sum_xy)} - frac{{{x} · {y}}}{{{total}}} = {sxy}",
            f"b = frac{{Ssub{{xy}}}}{{Ssub{{xx}}}} = frac{{{sxy}}}{{{sxx}}} = {shown.result(self.b)}",
        )
        return [Prose(f"Many books multiply both by {n}, and work straight from the table's sums."), formulas]

    def _intercept(self) -> Step:
        line, means = self.line, replace(self.slopes, digits=self.slopes.digits + 1)
        worked = f"{means(line.mean_y)} - {self.slopes.factor(self.b)} · {means.factor(line.mean_x)}"
        blocks: list[Block] = [
            Prose("The first normal equation says that the line passes through the point of means."),
            Formulas(
                f"a = mean{{y}} - b mean{{x}} = {worked} = {self.heights.result(self.a)}",
                f"ŷ = {self._line_at('x')}",
            ),
        ]
        return Step("The intercept", blocks)

    def _line_at(self, x: str) -> str:
        return f"{self.heights(self.a)} {'-' if self.b < 0 else '+'} {self.slopes.factor(abs(self.b))} {x}"

    def _error(self) -> Step:
        line, mse = self.line, self.sse / self.fit.n
        blocks: list[Block] = [Formulas(self.mse())]
        if line.var_y:
            unexplained = self.sse / line.total / line.var_y
            r2 = replace(self.short, digits=FEWEST_DIGITS + math.ceil(digits_lost(Fraction(1), unexplained)))
            scale = scaled = ""
            if self.design.weights is not None:
                scale, scaled = "frac{Σw}{n} · ", f"frac{{{self.short(line.total)}}}{{{self.fit.n}}} · "
            worked = f"{scaled}{self.slopes.factor(line.var_y)} · (1 - {r2(1 - unexplained)})"
            blocks += [
                Prose(
                    "No line does better. The share r² of the variance of y is explained, and the rest is left."
                ),
                Formulas(f"MSE = {scale}var(y) (1 - r²) = {worked} = {self.short(mse)}"),
            ]
        return Step("The mean squared error", blocks)

    def _reverse(self) -> Step:
        line = self.line
        d = line.cov / line.var_y
        c = line.mean_x - d * line.mean_y
        if not self.slopes.exact:
            c = without_dust(c, 4 * (abs(line.mean_x) + self.sd_x))
        lost = int(digits_lost(d * line.mean_y, c))
        slopes = replace(self.slopes, digits=max(self.slopes.digits, FEWEST_DIGITS + lost))
        heights, inputs = (
            replace(slopes, digits=slopes.digits - lost),
            replace(slopes, digits=slopes.digits + 1),
        )
        prose = (
            "To guess x from y, swap their roles and fit x = c + d y, which makes the horizontal errors least. "
            "That is not the first line turned around: the slopes multiply to r², not to 1. The two lines cross "
            "at the point of means."
        )
        formulas = Formulas(
            f"d = frac{{cov(x, y)}}{{var(y)}} = "
            f"frac{{{slopes(line.cov)}}}{{{slopes(line.var_y)}}} = {slopes.result(d)}",
            f"c = mean{{x}} - d mean{{y}} = "
            f"{inputs(line.mean_x)} - {slopes.factor(d)} · {inputs.factor(line.mean_y)} = {heights.result(c)}",
            f"r² = b d = {self.slopes.factor(self.b)} · {slopes.factor(d)} = {self.short.result(self.b * d)}",
        )
        return Step("The line of x on y", [Prose(prose), formulas])

    def _predictions(self) -> Iterator[Block]:
        for point in self.example.points:
            x = Numerals(DATA_DIGITS, self.slopes.exact).factor(point.columns[1])
            worked = self._line_at(f"· {x}")
            yield Formulas(f"ŷ = a + b x = {worked} = {self.predicted(point, self.slopes.digits)}")
            yield from about_prediction(point, of_mean=not self.design.knows_noise_at_points)
