"""Plain sentences on what a fit did with the data, and how to read it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias
from unicodedata import normalize

import numpy as np

from fitline.estimators.smearing import can_be_smeared
from fitline.moments.design import Design
from fitline.moments.learning import learned_notes
from fitline.moments.levels import LISTED, listed
from fitline.moments.solution import Solution
from fitline.moments.where import GIVEN
from fitline.sources import Level

FittedLevels: TypeAlias = tuple[tuple[Level, ...], ...]


def data_notes(design: Design, n_dropped: int, levels: FittedLevels) -> Iterator[str]:
    if n_dropped:
        rows = "row with a missing value was" if n_dropped == 1 else "rows with missing values were"
        cause = f" (missing in {listed(design.incomplete)})" if design.incomplete else ""
        yield f"{n_dropped:,} {rows} dropped{cause}."
    if design.where is not None:
        condition = design.where.text if design.where.column else design.where.text[2:-1]
        yield f"Only {'selected rows' if condition == GIVEN else f'the rows where {condition}'} were used."
    yield from design.notes
    yield from learned_notes(design.plan)
    with_baseline = {factor for term in design.plan.terms for factor, contrast in term.factors if contrast}
    for index in sorted(with_baseline):
        yield f"The baseline of {design.plan.factors[index].name!r} is {levels[index][0]!r}."
    for variable in design.plan.variables:
        if design.is_date(variable):
            yield f"{variable.text!r} is a date: its coefficients are per day, from 1970-01-01."
        elif variable.is_local or variable.source.startswith("ns("):
            continue
        elif dates := [name for name in variable.columns if design.kind_of[name] == "date"]:
            yield f"In {variable.text}, {dates[0]!r} counts days from 1970-01-01."
    if design.response.column is None and not design.response.is_condition:
        way = ' unless scale="original" asks for that' if can_be_smeared(design.response) else ""
        yield f"Predictions are on the scale of {design.response.text}, and are not transformed back{way}."
    elif design.is_date(design.response):
        yield f"{design.response.text!r} is a date: predictions are in days since 1970-01-01."
    if design.counts is not None:
        yield f"Each row stands for as many observations as {spoken(design.counts)} says, and n is their total."


def weighting_notes(design: Design) -> Iterator[str]:
    if design.weights is not None:
        yield (
            f"The fit is weighted by {spoken(design.weights)}, taken as 1/variance up to a common factor. For rows "
            "that stand for several observations, use counts=."
        )


def spoken(column: str) -> str:
    """A column of weights or counts, which has no name of the user's if it was given as values."""
    return f"the {column[1:-1]} array" if column in ("(weights)", "(sigma)", "(counts)") else repr(column)


def level_warnings(design: Design, fitted: FittedLevels) -> Iterator[str]:
    for factor, levels in zip(design.plan.factors, fitted, strict=True):
        if len(levels) == 1:
            yield f"{factor.name!r} has only one level, {levels[0]!r}, so its effect cannot be estimated."
        if alike := _look_alikes(levels):
            yield (
                f"{factor.name!r} has the levels {listed(alike)}, which are fitted apart. If they are one, "
                "spell them the same."
            )


def collinear_warnings(solution: Solution) -> Iterator[str]:
    names, collinear = solution.selection.names, np.flatnonzero(~solution.kept).tolist()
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
