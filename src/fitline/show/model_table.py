"""Several fits side by side, as a paper sets them, in each format that a reader may want."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fitline.errors import FitlineError
from fitline.estimators.result import Result
from fitline.formula.names import NameIndex
from fitline.output import path_text, whole_file
from fitline.show.markup import latex_text, markdown_text
from fitline.show.text import aligned, number, wrapped

STARS = (0.1, 0.05, 0.01)
SUFFIXES = (".txt", ".md", ".tex", ".html", ".csv", ".xlsx")
# Each is shown if some fit has it.
STATISTICS = {
    "r2": "R²",
    "r2_adj": "Adjusted R²",
    "r2_within": "Within R²",
    "first_stage_f": "First-stage F",
    "pseudo_r2": "Pseudo R²",
    "deviance": "Deviance",
}


class Cell(NamedTuple):
    text: str = ""
    is_number: bool = False
    stars: int = 0

    def __str__(self) -> str:
        return self.text + "*" * self.stars


Row = list[Cell]


@dataclass(frozen=True)
class ModelTable:
    """Print it, ask for a format, or save it."""

    header: list[Row]
    terms: list[Row]
    statistics: list[Row]
    note: str

    @property
    def _rows(self) -> list[Row]:
        return [*self.header, *self.terms, *self.statistics]

    def __repr__(self) -> str:
        # Stars hang to the right, so that the digits line up.
        room = max(cell.stars for row in self._rows for cell in row)
        lines = aligned(
            [[str(row[0]), *(str(c) + " " * (room - c.stars) for c in row[1:])] for row in self._rows]
        )
        rule, top, bottom = "-" * max(map(len, lines)), len(self.header), len(self.header) + len(self.terms)
        return "\n".join(
            [*lines[:top], rule, *lines[top:bottom], rule, *lines[bottom:], rule, *wrapped(self.note)]
        )

    def markdown(self) -> str:
        first, *rest = ([markdown_text(str(cell)) for cell in row] for row in self._rows)
        rows = (first, [":--"] + ["--:"] * (len(first) - 1), *rest)
        return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", markdown_text(self.note)])

    def latex(self) -> str:
        """A `tabular`, with the note below it. It needs no package but fontenc (T1)."""
        lines = [rf"\begin{{tabular}}{{l{'c' * (len(self.header[0]) - 1)}}}", r"\hline"]
        for rows in (self.header, self.terms, self.statistics):
            lines += [*(" & ".join(map(_latex_cell, row)) + r" \\" for row in rows), r"\hline"]
        return "\n".join(
            [*lines, r"\end{tabular}", "", rf"\smallskip{{\footnotesize {latex_text(self.note)}}}"]
        )

    def html(self) -> str:
        from fitline.show.html import render

        return render("model_table.html", table=self)

    _repr_html_ = html

    def csv(self) -> str:
        import polars as pl

        from fitline.show.frames import kept_as_text

        rows = [[str(cell) or None for cell in row] for row in (*self._rows, [Cell(self.note)])]
        frame = pl.DataFrame(
            [row + [None] * (len(rows[0]) - len(row)) for row in rows], orient="row", infer_schema_length=None
        )
        return frame.select(kept_as_text(pl.all().cast(pl.String)).name.keep()).write_csv(
            include_header=False
        )

    def save(self, path: str | os.PathLike[str], *, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
        """The format follows the name: .txt, .md, .tex, .html, .csv or .xlsx. `inputs` are never written over."""
        suffix = checked_suffix(path)
        with whole_file(path, inputs=inputs) as target:
            if suffix == ".xlsx":
                self._write_workbook(target)
                return
            text = {
                ".txt": self.__repr__,
                ".md": self.markdown,
                ".tex": self.latex,
                ".html": self._page,
                ".csv": self.csv,
            }[suffix]()
            target.write_text(text.rstrip("\n") + "\n", encoding="utf-8")

    def _page(self) -> str:
        return f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>Regression table</title>\n{self.html()}'

    def _write_workbook(self, target: Path) -> None:
        """Every cell is text, so that no name is run, and no error in brackets is taken for a negative number."""
        from xlsxwriter import Workbook

        ruled = {len(self.header) - 1, len(self.header) + len(self.terms) - 1, len(self._rows) - 1}
        with target.open("wb") as file, Workbook(file, {"in_memory": True}) as book:
            sheet = book.add_worksheet("Models")
            for line, row in enumerate(self._rows):
                for place, cell in enumerate(row):
                    style = {"align": "center" if place else "left", "bottom": int(line in ruled)}
                    sheet.write_string(line, place, str(cell), book.add_format(style))
            sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
            sheet.autofit()
            sheet.write_string(len(self._rows), 0, self.note)


def checked_suffix(path: str | os.PathLike[str]) -> str:
    if (suffix := Path(path_text(path)).suffix.lower()) not in SUFFIXES:
        raise FitlineError(
            f"Cannot tell what to write to {path_text(path)!r}. End its name in {', '.join(SUFFIXES)}."
        )
    return suffix


def _latex_cell(cell: Cell) -> str:
    if not cell.is_number:
        return latex_text(cell.text)
    digits, _, exponent = cell.text.strip("()").replace(",", "{,}").partition("e")
    text = rf"{digits}\times10^{{{int(exponent)}}}" if exponent else digits
    stars = f"{{}}^{{{'*' * cell.stars}}}" if cell.stars else ""
    return f"$({text})$" if cell.text.startswith("(") else f"${text}{stars}$"


def model_table(
    fits: Mapping[str, Result],
    keep: Sequence[str] | None,
    labels: Mapping[str, str],
    digits: int,
    stars: bool,
) -> ModelTable:
    results = list(fits.values())
    header = [
        _words("", fits),
        _words("", (labels.get(f.design.response.text, f.design.response.text) for f in results)),
    ]
    if len(kinds := [fit.kind for fit in results]) > 1 and len(set(kinds)) > 1:
        header.append(_words("", kinds))
    names = _kept(results, keep)
    if unknown := set(labels) - {*names, *(fit.design.response.text for fit in results)}:
        raise FitlineError(f"labels= names {min(unknown)!r}, which is not in the table.")
    terms: list[Row] = []
    columns = [dict(zip(fit.names, _estimates(fit, digits, stars), strict=True)) for fit in results]
    for name in names:
        above, below = zip(*(column.get(name, (Cell(), Cell())) for column in columns), strict=True)
        terms.append([Cell(labels.get(name, name)), *above])
        if any(cell.text for cell in below):
            terms.append([Cell(), *below])
    note = (
        "Standard errors are in brackets."
        if any(fit.covariance for fit in results)
        else "There are no standard errors."
    )
    if stars and any(fit.covariance for fit in results):
        note += " " + ", ".join(f"{'*' * count} p < {level}" for count, level in enumerate(STARS, 1)) + "."
    return ModelTable(header, terms, list(_statistics(results, set(names), digits)), note)


def _words(label: str, texts: Iterable[str]) -> Row:
    return [Cell(label), *map(Cell, texts)]


def _term_labels(fit: Result) -> list[str]:
    """For each coefficient, the formula's term, such as the factor that a level belongs to."""
    return [term.label for term in fit.terms] if fit.IS_LINEAR_IN_TERMS else fit.names


def _kept(fits: list[Result], keep: Sequence[str] | None) -> list[str]:
    every = list(dict.fromkeys(fit.names[place] for fit in fits for place in fit.shown_terms))
    if keep is None:
        return every
    choices: dict[str, list[str]] = {}
    for fit in fits:
        for name, label in zip(fit.names, _term_labels(fit), strict=True):
            choices.setdefault(label, []).append(name)
    choices |= {name: [name] for fit in fits for name in fit.names}
    index = NameIndex(list(choices), "term")
    return list(dict.fromkeys(name for asked in keep for name in choices[index.match(asked)]))


def _estimates(fit: Result, digits: int, stars: bool) -> Iterator[tuple[Cell, Cell]]:
    for coef, stderr, p in zip(fit.shown_coef.tolist(), fit.stderr.tolist(), fit.p.tolist(), strict=True):
        if not math.isfinite(coef):
            yield Cell("omitted" if math.isnan(coef) else str(coef)), Cell()
            continue
        stderr *= not fit.is_exact
        # A coefficient goes on to the second digit of its error, so that a precise one is not rounded away.
        reach = (
            math.floor(math.log10(abs(coef))) - math.floor(math.log10(stderr)) + 2
            if coef and 0 < stderr < math.inf
            else 0
        )
        count = sum(p < level for level in STARS) if stars else 0
        error = (
            Cell(f"({_padded(stderr, digits)})", True)
            if math.isfinite(stderr)
            else Cell("(NaN)" if fit.covariance else "")
        )
        yield Cell(_padded(coef, min(max(digits, reach), 15)), True, count), error


def _padded(value: float, digits: int) -> str:
    """With its trailing zeros."""
    if not value or abs(value) >= 10.0 ** (digits - 1):
        return number(value, digits + 1) if abs(value) >= 1e9 else f"{value + 0.0:.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def _statistics(fits: list[Result], shown: set[str], digits: int) -> Iterator[Row]:
    # A reader must see what was controlled for, even where its coefficients are not shown.
    hidden = [
        set(_term_labels(fit)[fit.design.plan.intercept :])
        - {label for label, name in zip(_term_labels(fit), fit.names, strict=True) if name in shown}
        if fit.IS_LINEAR_IN_TERMS
        else set()  # a curve's parameters are not controls
        for fit in fits
    ]
    unshown = [
        label for fit, own in zip(fits, hidden, strict=True) for label in _term_labels(fit) if label in own
    ]
    for label in dict.fromkeys(unshown if not any(fit.penalty_search for fit in fits) else ()):
        yield _words(f"Controls for {label}", ("Yes" if label in own else "No" for own in hidden))
    for effect in dict.fromkeys(effect for fit in fits for effect in fit.design.plan.absorbed):
        absorbs = ("Yes" if effect in fit.design.plan.absorbed else "No" for fit in fits)
        yield _words(f"{':'.join(effect)} effects", absorbs)
    yield [Cell("Observations"), *(Cell(f"{fit.n:,}", True) for fit in fits)]
    figures = [fit.statistics() for fit in fits]
    for own in figures:
        if "deviance" in own and "r2" in own:
            own["pseudo_r2"] = own.pop("r2")
    for key, label in STATISTICS.items():
        values = [own.get(key) for own in figures]
        cells = [
            Cell(_padded(v, digits), True) if isinstance(v, float) and math.isfinite(v) else Cell()
            for v in values
        ]
        if any(cell.text for cell in cells):
            yield [Cell(label), *cells]
    if any(fit.robust for fit in fits):
        yield _words("Standard errors", map(_errors, fits))


def _errors(fit: Result) -> str:
    if fit.covariance is None:
        return ""
    if fit.design.clusters:
        return "by " + " and ".join(
            "cluster" if name.startswith("(") else name for name in fit.design.clusters
        )
    return fit.covariance.label
