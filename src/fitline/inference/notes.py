"""Plain sentences on what a fit did with the data, and how to read it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from unicodedata import normalize

import numpy as np

from fitline.moments.levels import LISTED, listed
from fitline.moments.solution import Solution
from fitline.sources import Level


def shared_notes(solution: Solution) -> Iterator[str]:
    design, tally = solution.moments.design, solution.moments.tally
    if tally.n_dropped:
        rows = "row with a missing value was" if tally.n_dropped == 1 else "rows with missing values were"
        cause = f" (missing in {listed(design.incomplete)})" if design.incomplete else ""
        yield f"{tally.n_dropped:,} {rows} dropped{cause}."
    yield from design.notes
    yield from warnings_of(solution)
    if solution.rank < len(solution.selection.names):
        yield "A new row is predicted as NaN if its prediction would depend on which column was left out."
    with_baseline = {factor for term in design.plan.terms for factor, contrast in term.factors if contrast}
    for index in sorted(with_baseline):
        yield f"The baseline of {design.plan.factors[index].name!r} is {solution.selection.levels[index][0]!r}."
    for factor in design.plan.factors:
        if factor.expression.column in design.clusters:
            yield (
                f"{factor.name!r} is both a term and the clusters, so each of its levels has one cluster. Do not "
                "trust the errors or tests of its own coefficients or the intercept, or intervals of predictions."
            )
    for variable in design.plan.variables:
        if design.is_date(variable):
            yield f"{variable.text!r} is a date: its coefficients are per day, from 1970-01-01."
        elif dates := [name for name in variable.columns if design.kind_of[name] == "date"]:
            yield f"In {variable.text}, {dates[0]!r} counts days from 1970-01-01."


def warnings_of(solution: Solution) -> Iterator[str]:
    """Terms that were asked for but have no coefficient, and levels that may be one."""
    names, plan = solution.selection.names, solution.moments.design.plan
    for factor, levels in zip(plan.factors, solution.selection.levels, strict=True):
        if len(levels) == 1:
            yield f"{factor.name!r} has only one level, {levels[0]!r}, so its effect cannot be estimated."
        if alike := _look_alikes(levels):
            yield (
                f"{factor.name!r} has the levels {listed(alike)}, which are fitted apart. If they are one, "
                "spell them the same."
            )
    if solution.rank == len(names):
        return
    collinear = np.flatnonzero(~solution.kept).tolist()
    for column in collinear[:LISTED]:
        causes = solution.dependency(column)
        reason = f"is collinear with {listed(causes)}" if causes else "does not vary"
        yield f"{names[column]!r} {reason}, so its coefficient is NaN."
    if rest := collinear[LISTED:]:
        yield f"So are those of {listed([names[column] for column in rest])}."


@lru_cache(maxsize=32)
def _look_alikes(levels: tuple[Level, ...]) -> list[str]:
    """The first words that differ only in letter case, width or a full stop."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        if isinstance(level, str):
            spellings.setdefault(normalize("NFKC", level).casefold().removesuffix("."), []).append(level)
    return next((alike for word, alike in spellings.items() if len(alike) > 1 and not _is_genotype(word)), [])


def _is_genotype(word: str) -> bool:
    """As Aa and aa are, where the case is meant."""
    return len(word) == 2 and word[0] == word[1]
