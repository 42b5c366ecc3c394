"""The parts of the worked steps that a line and a larger model have in common."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from fitline.line.worked_example import WorkedExample, WorkedPoint, WorkedRow
from fitline.show.steps.document import Block, Formulas, Name, Prose, Step, Table
from fitline.show.steps.numerals import FEWEST_DIGITS, Numerals, decimal, digits_lost

DATA_DIGITS = 15


class Steps:
    """`w` is the weight as it stands before a term of a sum, and `total` the sum of the weights."""

    def __init__(self, example: WorkedExample) -> None:
        self.example, self.fit, self.design = example, example.fit, example.fit.design
        self.is_weighted = self.design.is_weighted
        self.w, self.total = ("w ", "Σw") if self.is_weighted else ("", "n")
        self.short = Numerals(FEWEST_DIGITS, example.exact_coef)
        self.fitted = Numerals(self.fit.shown_digits + 2, example.exact_coef)
        squares = example.sums[-1][-1] if example.sums else 0
        self.sse = example.sse if example.exact_coef or example.sse > squares / 2**104 else Fraction(0)

    def about_the_data(self) -> Iterator[Block]:
        design, tally = self.design, self.fit.solution.moments.tally
        parts = [f"There are n = {self.fit.n:,} observations. "]
        if tally.n_dropped:
            parts.append(f"Rows with a missing value ({tally.n_dropped:,}) are left out. ")
        if self.is_weighted:
            options = [option for option in ("weight", "count") if getattr(design, option + "s") is not None]
            parts.append(
                f"Each row enters every sum and mean w times, where w is its {' times its '.join(options)}. "
            )
        for variable in filter(design.is_date, design.variables):
            parts += [Name(variable.text), " is counted in days since 1970-01-01. "]
        if not self.example.exact_coef:
            parts.append("Numbers are rounded only to be shown, so a last digit worked by hand may differ.")
        yield Prose(*parts[:-1], parts[-1].rstrip())

    def table(
        self, header: Sequence[str], cells: Sequence[Sequence[str]], sums: Sequence[str]
    ) -> Iterator[Block]:
        """The given columns, then the fitted value, the error and its square."""
        rows, n_rows = self.example.rows, self.fit.solution.moments.tally.n_rows
        weight = ["w"] * self.is_weighted
        table = [["row", *weight, *header, "ŷ", "e", "e²"]]
        table += [
            [str(i), *self._row(row, own)] for i, (row, own) in enumerate(zip(rows, cells, strict=True), 1)
        ]
        if 0 < len(rows) < n_rows:
            table.append(["…"] * len(table[0]))
        total, balanced = [""] * self.is_weighted, ["", ""]
        if self.design.plan.intercept:
            total = [self.given(self.example.sums[0][0])] * self.is_weighted
            balanced = [self.fitted.cell(self.example.sums[0][-1]), "0"]
        table.append(["Σ" + " w" * self.is_weighted, *total, *sums, *balanced, self.short.cell(self.sse)])
        note = "The last three columns use the answer found below: ŷ is the fitted value, and e = y - ŷ the error."
        if not rows:
            note += " The fit does not have its rows, but the sums are all that it needs."
        elif len(rows) < n_rows:
            note += f" The first {len(rows)} rows are shown; the sums are over all {n_rows:,}."
        yield from (Table(table, has_total=True), Prose(note))

    def _row(self, row: WorkedRow, own: Sequence[str]) -> list[str]:
        errors = map(self.short.cell, (row.error, row.error**2))
        return [*[self.given(row.weight)] * self.is_weighted, *own, self.fitted.cell(row.fitted), *errors]

    def given(self, value: Fraction) -> str:
        """A data value, as it was typed unless it is very long."""
        if self.example.exact_sums or (value.denominator == 1 and abs(value) < 10**21):
            return decimal(value, 2 * DATA_DIGITS)
        if (written := decimal(value, 10)) == decimal(value, DATA_DIGITS - 1):
            return written
        return decimal(value, max(self.fitted.digits, 8))

    def why_squares(self, model: str) -> Step:
        cancel = (
            "Errors above and below cancel: they add up to zero for any fit through the means, however bad. "
            "Their squares cannot cancel, and have a derivative everywhere. So the best fit is taken to be the "
            "one with the least sum of squared errors."
        )
        return Step(
            "Why the errors are squared",
            [Prose(cancel), Formulas(f"ŷ = {model}", f"SSE = Σ{self.w}e² = Σ{self.w}(y - ŷ)²")],
        )

    def mse(self) -> str:
        sse, n = self.sse, self.fit.n
        return f"MSE = frac{{SSE}}{{n}} = frac{{{self.short(sse)}}}{{{n}}} = {self.short.result(sse / n)}"

    def predicted(self, point: WorkedPoint, coef_digits: int) -> str:
        """To no more digits than are left when the terms, as they are shown, have cancelled."""
        terms = (abs(coef * value) for coef, value in zip(self.example.coef, point.columns, strict=False))
        lost = int(digits_lost(sum(terms, Fraction(0)), point.fitted))
        return replace(self.fitted, digits=max(min(self.fitted.digits, coef_digits - lost), 2)).result(
            point.fitted
        )


def about_prediction(point: WorkedPoint, *, of_mean: bool) -> Iterator[Block]:
    if point.interval is not None:
        digits = 4 + int(digits_lost(point.fitted, Fraction(point.interval[1]) - point.fitted))
        lower, upper = (decimal(Fraction(end), digits) for end in point.interval)
        what = "the mean" if of_mean else "a new observation"
        beyond = " This point lies outside the data that was fitted." * point.extrapolated
        yield Prose(f"The 95% interval for {what} there is {lower} to {upper}.{beyond}")
