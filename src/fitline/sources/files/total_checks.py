"""Tells by arithmetic whether a row sums up other rows, or is data like them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fitline.errors import DataError
from fitline.sources.batch import Batch, Numbers
from fitline.sources.files.total_labels import is_bare, statistic_of
from fitline.sources.options import spelled

Floats: TypeAlias = NDArray[np.float64]
Verdict: TypeAlias = Literal["summary", "doubtful", "data"]


@dataclass
class Labelled:
    """A row with a label such as Total. `above` has the power sums of the unlabelled rows above it."""

    row: int
    column: str
    label: str
    place: str
    values: Floats
    above: Floats
    at_edge: bool = False
    agreement: float = 0.0
    verdict: Verdict = "data"


def power_sums(table: Floats, starts: Sequence[int]) -> Floats:
    """The count, sum and sum of squares of each column, in the rows from each start to the next."""
    known = np.where(np.isnan(table), 0, table)
    return np.stack(
        [np.add.reduceat(power, starts, dtype=float) for power in (np.isfinite(table), known, known**2)], 1
    )


def judge(
    rows: list[Labelled], whole: Floats, extremes: Floats, n_rows: int, valued: Collection[str]
) -> list[Labelled]:
    """The rows that may be summaries. A label in a `valued` column, among numbers or dates, always marks one.

    `whole` and `extremes` are the power sums, and the least and greatest values, of the unlabelled rows.
    """
    if not rows:
        return []
    by_label, by_statistic = defaultdict(list), defaultdict(list)
    for position, row in enumerate(rows):
        row.at_edge = row.row - position in (0, n_rows - len(rows))
        by_label[row.column, row.label.casefold()].append(row)
        by_statistic[row.column, statistic_of(row.label)].append(row)
    # A row may sum up the table, with or without the other labelled rows, or the rows above or below it as far
    # as the next of its kind.
    own = power_sums(np.array([row.values for row in rows]), range(len(rows)))
    with_labelled = whole + own.sum(axis=0)
    stretches = {row.row: [whole, others] for row, others in zip(rows, with_labelled - own, strict=True)}
    none = np.zeros_like(whole)
    for kind in (*by_label.values(), *by_statistic.values()):
        between = [end - start for start, end in pairwise([none, *(row.above for row in kind), whole])]
        for row, above, below in zip(kind, between, between[1:], strict=False):
            stretches[row.row] += above, below
    for (_, statistic), kind in by_statistic.items():
        values, sums = np.array([row.values for row in kind]), np.array([stretches[row.row] for row in kind])
        shares = _agreement(statistic, values, sums.transpose(2, 1, 0, 3), extremes)
        for row, share in zip(kind, shares.tolist(), strict=True):
            row.agreement = share
    # Rows with one label share a verdict, since a category adds up now and then by chance.
    for group in by_label.values():
        verdict: Verdict = "summary" if group[0].column in valued else "data"
        is_run = any(third.row - first.row == 2 for first, third in zip(group, group[2:], strict=False))
        if verdict == "data" and not is_run and len(group) < n_rows:
            verdict = _verdict(group, whole, extremes)
        for row in group:
            row.verdict = verdict
    # Next to a summary, "Median" and "n" are summaries too, but a product named "Total Care" is not.
    runs = {row.row: (row.row - position, row.column) for position, row in enumerate(rows)}
    sure = {runs[row.row] for row in rows if row.verdict == "summary"}
    for group in by_label.values():
        if is_bare(group[0].label) and all(runs[row.row] in sure for row in group):
            for row in group:
                row.verdict = "summary"
    return [row for row in rows if row.verdict != "data"]


def _verdict(group: list[Labelled], whole: Floats, extremes: Floats) -> Verdict:
    label, shares = group[0].label.casefold(), [row.agreement for row in group]
    is_sum, at_edge = statistic_of(label) == "sum", all(row.at_edge for row in group)
    # One "Average" between "Fair" and "Good" is a grade, however near the mean it is.
    if not (is_sum or at_edge or len(group) > 1):
        return "data"
    if min(shares) >= (0.5 if is_sum and at_edge else 1):
        return "summary"
    # What does not add up may yet be a weighted mean, or the total of more rows than the table shows.
    values = np.array([row.values for row in group])
    is_far = np.abs(values - _figures("mean", whole)[0]) > _figures("sd", whole)[0]
    is_central = is_bare(label) and (not is_far.any() or not np.nan_to_num(values).any())
    is_likely = at_edge and is_central and statistic_of(label) in ("sum", "mean", "median")
    if is_sum:
        is_likely |= label.startswith(("sub", "grand total")) or 2 * shares.count(0) < len(shares)
        is_likely |= at_edge and (max(shares) > 0 or bool((values > extremes[1]).any()))
    return "data" if not is_likely else "summary" if values.size and np.isnan(values).all() else "doubtful"


def _agreement(statistic: str, values: Floats, stretches: Floats, extremes: Floats) -> Floats:
    """The greatest share of each row's numbers that are this statistic of one of its stretches."""
    unit = _last_digit(values)
    figures = {"min": [extremes[0]], "max": [extremes[1]]}.get(statistic) or _figures(statistic, stretches)
    error = np.fmin.reduce([np.abs(values - figure) for figure in figures]) - 1e-9 * np.abs(values)
    if statistic == "sum":
        agrees = error <= _rounding_of_sum(values, unit, stretches[0])
        # A row of totals may give a mean in some columns, and repeat the year in another.
        counted = agrees | (np.abs(values - stretches[1] / stretches[0]) <= unit / 2)
    else:
        # Agreement to a twentieth of the standard deviation is hardly chance.
        counted = agrees = (error <= np.fmin(unit / 2, _figures("sd", stretches)[0] / 20)) & (
            stretches[0] > 1
        )
    n_agreeing = counted.sum(axis=-1) * (agrees & (values != 0)).any(axis=-1)
    return np.asarray(n_agreeing.max(axis=0) / np.isfinite(values).sum(axis=1).clip(1))


def _figures(statistic: str, sums: Floats) -> list[Floats]:
    """What a statistic may be, given power sums; NaN for one that they do not give."""
    count, total, squares = sums
    variances = [np.maximum(squares - total**2 / count, 0) / divisor for divisor in (count - 1, count)]
    figures = {"sum": [total], "mean": [total / count], "count": [count], "variance": variances}
    return list(np.sqrt(variances)) if statistic == "sd" else figures.get(statistic, [count * np.nan])


def _last_digit(values: Floats) -> Floats:
    return np.select([values.round(n) == values for n in range(10)], [10.0**-n for n in range(10)])


def _rounding_of_sum(total: Floats, unit: Floats, count: Floats | int) -> Floats:
    """How far a sum of rounded numbers may be from their rounded sum: three standard deviations, or 1%."""
    return np.fmin(unit * np.sqrt(count), 0.01 * np.abs(total))


def refusing_a_last_total(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Passes on one file's batches, and catches a row of totals whose label is blank, foreign or a category."""
    sums: dict[str, float] = defaultdict(float)
    tails: dict[str, list[float]] = defaultdict(list)
    n_rows, last = 0, Batch({}, 0)
    for batch in batches:
        for name, column in batch.columns.items() if batch.n_rows else ():
            if isinstance(column, Numbers) and not column.ticks_per_day and column.values.dtype != bool:
                with np.errstate(all="ignore"):
                    total = column.values.sum(dtype=np.float64)
                    sums[name] += float(np.nansum(column.values) if np.isnan(total) else total)
                last, tails[name] = batch, [*tails[name], *column.values[-6:].tolist()][-6:]
        n_rows += batch.n_rows
        yield batch
    is_near = all(abs(sums[name] - 2 * tail[-1]) < 0.01 * abs(tail[-1]) for name, tail in tails.items())
    # With fewer rows or columns, toy data such as 1, 2, 3, 6 matches by chance.
    if n_rows < 6 or len(sums) < 2 or not is_near:
        return
    tail = np.array(list(tails.values()), np.float64)
    value, unit = tail[:, -1], _last_digit(np.nan_to_num(tail)).min(axis=1)
    # In a doubling series, such as of dilutions, each row is nearly the sum of those above it.
    rounding = 0 if np.allclose(value, 2 * tail[:, -2], 0.1, 0) else _rounding_of_sum(value, unit, n_rows)
    if (np.abs(np.array(list(sums.values())) - 2 * value) <= rounding + 1e-9 * np.abs(value)).all():
        raise DataError(
            f"The last row, at {last.locate(last.n_rows - 1)}, is the sum of the rows above it. "
            f"Remove it, or if it is data, pass {spelled('summary_rows', 'keep')}."
        )
