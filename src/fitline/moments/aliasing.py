"""Collinear columns: which of them to leave out, and what can still be estimated.

A dependency is a combination of the design columns that is zero in every row. Each one costs a coefficient,
but any of its columns may be the one to go: the fitted values stay the same (Searle 1971, chapter 5).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from fitline.formula import Term
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.moments.selection import Selection

# A difference this small, against the two numbers, is zero.
CANCELLED = 1e-7


def containing(terms: Sequence[Term], own: Sequence[int]) -> list[int]:
    """Given each column's term, the columns of the interactions that contain those in `own`."""
    parts = {term: _parts(term) for term in set(terms)}
    inner = {parts[terms[column]] for column in own}
    outer = {term for term, whole in parts.items() if any(part < whole for part in inner)}
    return [column for column, term in enumerate(terms) if term in outer] if outer else []


def _parts(term: Term) -> frozenset[tuple[int, int]]:
    """Each power counts as a predictor of its own, as in R; a factor's power is 0."""
    return frozenset({*term.powers, *((factor, 0) for factor, _ in term.factors)})


def eliminate(dependencies: Array, columns: Iterable[int]) -> tuple[dict[int, Array], Array]:
    """Solve a dependency for each of `columns` in turn, where one is left that holds it.

    Gives those dependencies by their columns, and the rest, which then hold none of `columns`.
    """
    solved, rest = {}, dependencies.copy()
    for column in columns:
        if len(holders := np.flatnonzero(rest[:, column])):
            chosen = holders[np.count_nonzero(rest[holders], axis=1).argmin()]
            solved[column] = rest[chosen] / rest[chosen, column]
            before = rest[holders]
            after = before - np.outer(before[:, column], solved[column])
            rest[holders] = np.where(np.abs(after) > CANCELLED * np.abs(before), after, 0.0)
    return solved, rest[rest.any(axis=1)]


def columns_to_leave_out(selection: Selection, dependencies: Array) -> list[int]:
    """A column for each dependency.

    First go the baselines' columns in interactions, which the other levels are then measured against. Then go
    the narrowest terms, so that one which is constant within a factor's levels does not cost the factor a
    level. Ties go to the last. A term is never left out for an interaction that contains it.
    """
    terms, baselines = selection.terms, selection.n_baselines
    involved = np.abs(dependencies).sum(axis=0) > 0
    columns_of: dict[Term, list[int]] = {}
    for column in sorted(range(len(terms)), key=lambda column: (baselines[column], column), reverse=True):
        columns_of.setdefault(terms[column], []).append(column)
    in_interactions = (own for term, own in columns_of.items() if len(_parts(term)) > 1)
    solved, rest = eliminate(dependencies, (j for own in in_interactions for j in own if baselines[j]))
    left_out = list(solved)
    for term, own in sorted(columns_of.items(), key=lambda pair: (len(pair[1]), -max(pair[1]))):
        if _parts(term) and involved[own].any():
            spanned, _ = eliminate(eliminate(rest, containing(terms, own))[1], own)
            solved, rest = eliminate(rest, spanned)
            left_out += solved
    return sorted(left_out)


def without_columns(rows: Array, dependencies: Array, columns: Sequence[int]) -> tuple[Array, Array]:
    """Subtract dependencies, one for each of `columns`, until the rows are zero there. All are double-double.

    Also gives the dependencies, each solved for its own column.
    """
    # Each step is done twice, because its multipliers are only floats.
    for _ in range(2):
        inverse = np.linalg.inv(dependencies[0][:, columns])
        dependencies = matrices.product(matrices.widened(inverse), dependencies)
    for _ in range(2):
        rows = matrices.added(rows, matrices.product(-rows[:, :, columns], dependencies))
    rows[:, :, columns] = 0.0
    return rows, dependencies


def estimable_contrasts(dependencies: Array, columns: Sequence[int]) -> Array:
    """Columns that span the contrasts of some coefficients which no choice of what to leave out changes."""
    solved, _ = eliminate(dependencies, reversed(columns))
    free = [column for column in columns if column not in solved]
    contrasts = np.zeros((dependencies.shape[1], len(free)))
    contrasts[free, range(len(free))] = 1.0
    for column, dependency in reversed(solved.items()):
        contrasts[column] = -dependency @ contrasts
    return contrasts
