"""The normal equations of any least-squares model, and their solution."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from fitline.line.worked_example import MOST_TERMS, WorkedExample
from fitline.show.steps.document import Block, Formulas, Name, Prose, Step, Table
from fitline.show.steps.numerals import Numerals, digits_lost
from fitline.show.steps.shared import DATA_DIGITS, Steps, about_prediction
from fitline.show.summary import TERMS_IN_TABLE

# With more digits than this in its equation, a model's terms cancel too much to solve for by hand.
CANCELLING_DIGITS = 6


def _digits_in_common(example: WorkedExample) -> int:
    """How many leading digits all the fitted values share."""
    if not (example.sums and example.fit.design.plan.intercept):
        return 0
    mean, mean_square = (example.sums[i][-1] / example.sums[0][0] for i in (0, -1))
    return min(int(digits_lost(mean * mean, mean_square - mean * mean) / 2), 10)


class GeneralSteps(Steps):
    def __init__(self, example: WorkedExample) -> None:
        super().__init__(example)
        self._first = int(self.design.plan.intercept)
        self._indexes = range(1 - self._first, len(example.coef) + 1 - self._first)
        self._is_delicate = self.fitted.digits > CANCELLING_DIGITS + 2
        self._coefs = Numerals(self.fitted.digits + 1 + 2 * self._is_delicate, example.exact_coef)
        self._sums = Numerals(self.fitted.digits + 2, example.exact_sums)
        self.fitted = replace(self.short, digits=self.short.digits + _digits_in_common(example))

    def steps(self) -> Iterator[Step]:
        yield Step("The data", list(self._data()))
        terms = [f"bsub{{{i}}}" + f" xsub{{{i}}}" * bool(i) for i in self._indexes]
        yield self.why_squares(" + ".join(terms if len(terms) <= 4 else [*terms[:2], "…", terms[-1]]))
        yield self._derivatives()
        yield Step("The normal equations", list(self._normal_equations()))
        yield Step("The solution", list(self._solution()))
        yield Step("The mean squared error", [Formulas(self.mse())])
        if self.example.points:
            yield Step("A prediction", list(self._predictions()))

    def _data(self) -> Iterator[Block]:
        example, first = self.example, self._first
        parts = ["Write y for ", Name(self.design.response.text)]
        for index, name in enumerate(example.names[first:MOST_TERMS], 1):
            parts += [f", x{index} for ", Name(name)]
        parts.append(", and so on." if len(example.names) > MOST_TERMS else ".")
        if self.design.plan.factors:
            parts.append(" A level in brackets is 1 in the rows that have it, and 0 in the others.")
        if lost := len(self.fit.coef) - len(example.coef):
            parts.append(f" Terms that are collinear with earlier ones ({lost:,}) are left out.")
        yield Prose(*parts)
        yield from self.about_the_data()
        if example.sums and (example.rows or first):
            header = [*(f"x{index}" for index in self._indexes if index), "y"]
            cells = [list(map(self.given, [*row.columns[first:], row.y])) for row in example.rows]
            sums = list(map(self.given, example.sums[0][1:])) if first else [""] * len(header)
            yield from self.table(header, cells, sums)

    def _derivatives(self) -> Step:
        constant = " For the intercept, x0 is 1 in every row." * self._first
        prose = (
            "SSE is least where its slope is zero in every coefficient. By the chain rule, the derivative of e² "
            f"is 2e times that of e, which is minus the coefficient's own column.{constant}"
        )
        formula = Formulas(f"frac{{∂SSE}}{{∂bsub{{j}}}} = -2 Σ{self.w}xsub{{j}} (y - ŷ) = 0")
        return Step("Set each derivative to zero", [Prose(prose), formula])

    def _normal_equations(self) -> Iterator[Block]:
        terms = [f"bsub{{{i}}} Σ{self.w}xsub{{j}} xsub{{{i}}}" for i in self._indexes]
        right = " + ".join(terms if len(terms) <= 3 else [terms[0], "…", terms[-1]])
        yield Prose("Divide by -2 and move y to the left. There is one equation for each column j.")
        yield Formulas(f"Σ{self.w}xsub{{j}} y = {right}")
        if not self.example.sums:
            yield Prose(f"With {len(terms):,} terms, they are too many to write out.")
            return
        unknowns = [f"bsub{{{i}}}" for i in self._indexes]
        yield Prose("With the sums put in:")
        yield Formulas(
            *(
                f"{self._sums(row[-1])} = {self._sums.sum(zip(row[:-1], unknowns, strict=True))}"
                for row in self.example.sums[:-1]
            )
        )

    def _solution(self) -> Iterator[Block]:
        example, coefs = self.example, self._coefs
        if len(example.coef) == 1:
            squares, products = map(self._sums, example.sums[0])
            yield Formulas(
                f"bsub{{{self._indexes[0]}}} = frac{{{products}}}{{{squares}}} = {coefs.result(example.coef[0])}"
            )
            return
        prose = "Eliminate one unknown at a time, and substitute back."
        if self._is_delicate:
            prose += (
                " These equations are nearly the same as each other, so solving them from rounded sums would go "
                "badly wrong. The fit moves each column's origin to its middle first, and keeps about 30 digits."
            )
        if example.exact_sums and not example.exact_coef:
            prose += " The solution's fractions are too long to be of use, so it is given in decimals."
        yield Prose(prose)
        rows = [
            [f"b{index}", Name(name), coefs.cell(value)]
            for index, name, value in zip(
                self._indexes, example.names[:TERMS_IN_TABLE], example.coef, strict=False
            )
        ]
        yield Table([["", "term", "value"], *rows, *[["…"] * 3] * (len(example.coef) > len(rows))])
        if example.sums and not self._is_delicate:
            *sums, target = example.sums[0]
            yield Prose("As a check, put them into the first equation.")
            yield Formulas(f"{self.short(target)} = {self._products(sums, self._sums)}")

    def _products(self, values: list[Fraction], numerals: Numerals) -> str:
        factors = (f"· {numerals.factor(value)}" for value in values)
        return self._coefs.sum(zip(self.example.coef, factors, strict=True))

    def _predictions(self) -> Iterator[Block]:
        values = Numerals(max(self._sums.digits + 2, DATA_DIGITS), self._coefs.exact)
        for point in self.example.points:
            worked = f"{self._products(point.columns, values)} = " if point.columns else ""
            yield Formulas(f"ŷ = {worked}{self.predicted(point, self._coefs.digits)}")
            yield from about_prediction(point, of_mean=not self.design.knows_noise_at_points)
