"""Opening the FILE and FORMULA that a command is given."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import click

from fitline.cli.console import progress_bar
from fitline.cli.flags import EVERY_OPTION, READING, TYPED, number_or_text, refuse_others
from fitline.errors import FormulaError
from fitline.formula import parse, quote
from fitline.options import OPTIONS
from fitline.show.text import aligned, printable
from fitline.sources import Source, open_source

COLUMNS_LISTED = 40


@contextmanager
def opened(
    files: str | list[str], mentioned: Collection[str], flags: dict[str, Any], every_row: bool = False
) -> Iterator[Source]:
    with progress_bar() as progress:
        yield open_source(
            files, mentioned=mentioned, progress=progress, every_row=every_row, **READING.given(flags)
        )


def files_and_formulas(arguments: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The arguments are files, since a shell expands a pattern into several, and then any formulas."""
    files, formulas = list(arguments), list[str]()
    while files and "~" in files[-1] and not os.path.exists(os.path.expanduser(files[-1])):
        formulas.insert(0, files.pop())
    if len(files) > 1 and not formulas and not os.path.isfile(files[-1]):
        formulas.append(files.pop())  # a mistyped formula, which gets the parser's message
    if any("~" in name[1:] and not os.path.exists(name) for name in files):
        raise FormulaError("The file comes first, and then the formula.")
    return files, formulas


@contextmanager
def opened_with_formula(arguments: tuple[str, ...], flags: dict[str, Any]) -> Iterator[tuple[Source, str]]:
    with opened_with_formulas(arguments, flags) as (source, (formula, *others)):
        if others:
            raise click.UsageError("Give one formula here.")
        yield source, formula


@contextmanager
def opened_with_formulas(
    arguments: tuple[str, ...], flags: dict[str, Any]
) -> Iterator[tuple[Source, list[str]]]:
    files, formulas = files_and_formulas(arguments)
    if typed := TYPED.given(flags):
        if files or len(typed) < 2:
            raise click.UsageError("Give --x and --y together, in place of a file.")
        refuse_others(READING.given(flags), (), "without a file")
        yield (
            open_source({name: _typed_values(name, text) for name, text in typed.items()}),
            formulas or ["y ~ x"],
        )
        return
    if not files:
        if formulas:
            raise FormulaError("The file comes first, and then the formula.")
        raise click.UsageError("Give a FILE to fit, or the values themselves, as in --x 1,2,3 --y 2,4,5.")
    named = [value for name, value in EVERY_OPTION.given(flags).items() if OPTIONS[name].columns]
    set_aside = [name for value in named for name in (value if isinstance(value, tuple) else [str(value)])]
    mentioned = [name for formula in formulas[-1:] for name in parse(formula).mentioned]
    with opened(files, [*mentioned, *set_aside], flags) as source:
        yield source, formulas or [_obvious_formula(source, set_aside)]


def _typed_values(name: str, text: str) -> list[Any]:
    values = [number_or_text(item.strip()) for item in text.split(",")]
    if wrong := [value for value in values if isinstance(value, str)]:
        raise click.UsageError(f"--{name} takes numbers parted by commas, and {wrong[0]!r} is not one.")
    return values


def _obvious_formula(source: Source, set_aside: list[str]) -> str:
    names = [name for name in source.names if name not in set_aside] or list(source.names)
    kinds = {name: source.kind(name) for name in names[:COLUMNS_LISTED]}
    if len(names) == 2 and kinds[names[0]] in ("number", "date") and kinds[names[1]] in ("number", "boolean"):
        return f"{quote(names[1])} ~ {quote(names[0])}"
    numeric = [name for name, kind in kinds.items() if kind == "number"] or names
    predictors = [name for name in dict.fromkeys([*numeric, *names]) if name != numeric[-1]][:2] or ["x"]
    sample = printable(f"{quote(numeric[-1])} ~ {' + '.join(map(quote, predictors))}")
    lines = aligned(list(kinds.items()), n_left=2)
    if len(names) > COLUMNS_LISTED:
        lines.append(f"and {len(names) - COLUMNS_LISTED:,} more")
    listing = "".join(f"\n  {line}" for line in lines)
    raise FormulaError(
        f"Say what to fit with a formula after the file, such as {shlex.quote(sample)}. The columns are:{listing}"
    )
