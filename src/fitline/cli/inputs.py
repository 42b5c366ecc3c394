"""Opening the FILE and FORMULA that a command is given."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from fitline.cli.console import progress_bar
from fitline.cli.flags import EVERY_OPTION, READING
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


@contextmanager
def opened_with_formula(arguments: tuple[str, ...], flags: dict[str, Any]) -> Iterator[tuple[Source, str]]:
    """The arguments are files, since a shell expands a pattern into several, and then perhaps a formula."""
    *files, last = arguments
    formula: str | None = last
    if not files or ("~" not in last and os.path.isfile(last)):
        files, formula = list(arguments), None
        if "~" in files[0][1:] and not os.path.exists(files[0]):
            raise FormulaError("The file comes first, and then the formula.")
    named = [value for name, value in EVERY_OPTION.given(flags).items() if OPTIONS[name].columns]
    set_aside = [name for value in named for name in ([value] if isinstance(value, str) else value)]
    with opened(files, [*(parse(formula).mentioned if formula else ()), *set_aside], flags) as source:
        yield source, formula or _obvious_formula(source, set_aside)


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
