"""Worked steps as a document: prose, formulas and tables, in text, Markdown and LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from fitline.show.markup import latex_text
from fitline.show.steps.maths import LATEX_SIGNS, as_latex, as_text, broken
from fitline.show.text import WIDTH, aligned, printable, wrapped

INDENT = "    "
TYPESET_WIDTH = 84  # characters of a formula's text that fit a page when it is set


class Name(str):
    """The user's own text, which is shown as it is and never read as markup."""


class Prose:
    def __init__(self, *parts: str) -> None:
        self.parts = parts


class Formulas:
    def __init__(self, *lines: str) -> None:
        # Putting the numbers in may give the result at once.
        self.lines = [re.sub(r"( = \S+)\1(?= [=≈]|$)", r"\1", line) for line in lines]


class Table(NamedTuple):
    rows: list[list[str]]  # the header first
    has_total: bool = False


Block: TypeAlias = Prose | Formulas | Table


class Step(NamedTuple):
    title: str
    blocks: list[Block]


@dataclass(frozen=True, repr=False)
class Explanation:
    steps: tuple[Step, ...]

    def __repr__(self) -> str:
        return self._joined("{}. {}".format, _text)

    def markdown(self) -> str:
        """With formulas between `$$`, as GitHub and Jupyter set them."""
        return self._joined("### {}. {}".format, _markdown)

    def latex(self) -> str:
        """The body of a document, which needs the packages amsmath and fontenc (T1)."""
        return self._joined(lambda number, title: rf"\subsection*{{{number}. {_latex_words(title)}}}", _latex)

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def _joined(self, heading: Callable[[int, str], str], lines_of: Callable[[Block], Iterator[str]]) -> str:
        parts = []
        for number, step in enumerate(self.steps, 1):
            parts += [heading(number, step.title), *("\n".join(lines_of(block)) for block in step.blocks)]
        return "\n\n".join(parts)


def _text(block: Block) -> Iterator[str]:
    if isinstance(block, Prose):
        yield from wrapped("".join(block.parts))
    elif isinstance(block, Table):
        yield from (INDENT + line for line in aligned(block.rows))
    else:
        for formula in block.lines:
            left, rest = broken(formula, WIDTH - len(INDENT))
            left = as_text(left)
            for place, line in enumerate(rest):
                yield f"{INDENT}{' ' * len(left) if place else left} {as_text(line)}".rstrip()


def _typeset(block: Formulas) -> str:
    lines = []
    for formula in block.lines:
        left, rest = broken(formula, TYPESET_WIDTH)
        for place, line in enumerate(rest):
            gap = "" if line.startswith(("=", "≈")) else r"\quad {}"
            lines.append(f"{'' if place else as_latex(left)} &{gap}{as_latex(line)}")
    return " \\\\\n".join(lines)


def _markdown(block: Block) -> Iterator[str]:
    if isinstance(block, Prose):
        yield "".join(map(_markdown_words, block.parts))
    elif isinstance(block, Table):
        header, *rows = ([_markdown_words(cell).replace("|", r"\|") for cell in row] for row in block.rows)
        for row in (header, [":--"] + ["--:"] * (len(header) - 1), *rows):
            yield f"| {' | '.join(row)} |"
    else:
        yield from ("$$", r"\begin{aligned}", _typeset(block), r"\end{aligned}", "$$")


def _markdown_words(text: str) -> str:
    if not isinstance(text, Name):
        return text
    # Neither Markdown nor MathJax reads anything inside a code span.
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def _latex(block: Block) -> Iterator[str]:
    if isinstance(block, Prose):
        yield "".join(map(_latex_words, block.parts))
    elif isinstance(block, Table):
        is_wide = len(aligned(block.rows)[0]) > 62
        yield r"\begin{center}" + r"\scriptsize" * is_wide
        yield rf"\begin{{tabular}}{{l{'r' * (len(block.rows[0]) - 1)}}}"
        for place, row in enumerate(block.rows):
            is_ruled = place == 0 or (block.has_total and place == len(block.rows) - 2)
            yield " & ".join(map(_latex_words, row)) + r" \\" + r" \hline" * is_ruled
        yield from (r"\end{tabular}", r"\end{center}")
    else:
        yield from (r"\begin{align*}", _typeset(block), r"\end{align*}")


def _latex_words(text: str) -> str:
    if isinstance(text, Name):
        return rf"\texttt{{{latex_text(text)}}}"
    return "".join(f"${LATEX_SIGNS[c]}$" if c in LATEX_SIGNS else c for c in text.replace("%", r"\%"))
