"""Each row's residual from the fit of its group."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from fitline.kernels.group_residuals import residualise_groups, sorted_places
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.many.batched import MOST_TERMS
from fitline.many.fits import Detail
from fitline.many.groups import fit_each_group
from fitline.many.held_rows import joined_numbers, numbered_rows
from fitline.many.tables import Statuses
from fitline.moments.design import Design
from fitline.moments.reading import CACHED_ROWS, Reading
from fitline.moments.subset import Subset
from fitline.sources import Role, Source

# Groups are taken one at a time if their mean size, and the largest one's, are within these.
FEWEST_ROWS, MOST_ROWS = 64, 1 << 17
# The most values that are copied to bring each group's rows together.
MOST_COPIED = 1 << 27


def residuals_by_group(source: Source, design: Design, by: Mapping[str, Role]) -> dict[str, Any]:
    """The columns `residual` and `status`, with a row for each row of the data."""
    found = _one_at_a_time(source, design, by) if source.in_memory and _is_plain(design) else None
    if found is None:
        return _in_two_passes(source, design, by)
    residuals, left = found
    statuses = np.zeros(len(residuals), np.uint8)
    if left is not None:
        rest = Subset(source, lambda batch, first: left[first : first + batch.n_rows], {})
        theirs = _in_two_passes(rest, design, by)
        residuals[left], statuses[left] = theirs["residual"], theirs["status"].codes
    return {"residual": residuals, "status": Statuses(statuses)}


def _in_two_passes(source: Source, design: Design, by: Mapping[str, Role]) -> dict[str, Any]:
    fits, groups = fit_each_group(source, design, by, Detail.LINE)
    return groups.residuals(fits)


def _is_plain(design: Design) -> bool:
    """Whether the fit is unweighted, with each variable as a term and no other."""
    plan = design.plan
    own = [()] * plan.intercept + [((variable, 1),) for variable in range(len(plan.variables))]
    return (
        [term.powers for term in plan.terms] == own
        and len(own) <= MOST_TERMS
        and not plan.factors
        and design.weights is None
        and design.counts is None
        and design.missing != "raise"
    )


def _one_at_a_time(
    source: Source, design: Design, by: Mapping[str, Role]
) -> tuple[Array, Array | None] | None:
    """The residuals, and any rows whose groups are not proved. None if this way does not suit the data."""
    reading, n_rows = Reading.of(source, design, also=by), cast(int, source.n_rows)
    if n_rows < CACHED_ROWS // 4:
        return None
    batches = list(source.batches(reading.wanted))
    codes, keys = numbered_rows(batches, list(by))
    is_new = codes[1:] != codes[:-1]
    together = np.count_nonzero(is_new) < len(keys)
    edges = (
        np.r_[0, np.flatnonzero(is_new) + 1, n_rows] if together else np.r_[0, np.bincount(codes).cumsum()]
    )
    is_too_large = (len(batches) > 1 or not together) and n_rows * len(design.plan.terms) > MOST_COPIED
    if n_rows < FEWEST_ROWS * len(keys) or np.diff(edges).max() > MOST_ROWS or is_too_large:
        return None
    parts = [reading.recipe.rows(batch).variables for batch in batches]
    if any(variable.ticks_per_day or variable.missing is not None for part in parts for variable in part):
        return None
    places = None if together else sorted_places(codes, edges)

    def gather(start: int, stop: int) -> list[Array]:
        joined = (joined_numbers([part[j] for part in parts]).values for j in range(start, stop))
        return [values if places is None else _moved(values, places) for values in joined]

    columns, out = fold_range(len(parts[0]), gather, operator.add, fewest=1, most=1), np.empty(n_rows)
    step = max(CACHED_ROWS * len(keys) // n_rows, 1)
    proved = fold_range(
        len(keys),
        lambda start, stop: residualise_groups(columns, design.plan.intercept, edges[start : stop + 1], out),
        np.append,
        fewest=step,
        most=8 * step,
    )
    if 2 * np.count_nonzero(proved) < len(proved):
        return None
    left = None if proved.all() else np.repeat(~proved, np.diff(edges)) if together else ~proved[codes]
    return out if places is None else _moved_back(out, places), left


def _moved(values: Array, places: Array) -> Array:
    moved = np.empty(len(values), values.dtype)
    moved[places] = values
    return moved


def _moved_back(moved: Array, places: Array) -> Array:
    values = np.empty_like(moved)

    def take(start: int, stop: int) -> None:
        moved.take(places[start:stop], out=values[start:stop], mode="clip")  # "raise" would make a copy

    fold_range(len(places), take, lambda *_: None, fewest=CACHED_ROWS, most=16 * CACHED_ROWS)
    return values
