"""Tells by arithmetic whether a row sums up other rows, or is data like them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fitline.errors import DataError
from fitline.sources.batch import Batch, Numbers
from fitline.sources.files.total_labels import STATISTIC_OF
from fitline.sources.options import spelled

Floats: TypeAlias = NDArray[np.float64]


@dataclass
class Labelled:
    """A row with a label such as Total. `row` counts from 0, and `above` sums the unlabelled rows above it."""

    row: int
    column: str
    label: str
    statistic: str
    place: str
    values: Floats
    above: Floats
    verdict: Literal["summary", "doubtful", "data"] = "data"

    @property
    def is_bare(self) -> bool:
        return self.label.casefold().partition("(")[0].strip(" :.") in STATISTIC_OF


def power_sums(values: Floats) -> Floats:
    """Each row's part in the count, sum and sum of squares of each column: rows by 3 by columns."""
    known = np.where(np.isfinite(values), values, 0.0)
    return np.stack([np.isfinite(values), known, known**2], axis=1)


def judge(rows: list[Labelled], whole: Floats, extremes: Floats, n_rows: int) -> None:
    """`whole` and `extremes` are the power sums, and the least and greatest values, of the unlabelled rows."""
    values, numbers = np.array([row.values for row in rows]), np.array([row.row for row in rows])
    # Adjacent rows form a run, and have the same number of unlabelled rows above them.
    runs = numbers - np.arange(len(rows))
    at_edge = (runs == 0) | (runs == n_rows - len(rows))
    shares, nears = _agreement(rows, values, whole, extremes)
    mean, sd = _figures("mean", whole[None])[0], _figures("sd", whole[None])[0]
    # As a weighted mean would be, or the total of more rows than the table shows.
    is_central, is_largest = ~(np.abs(values - mean) > sd).any(axis=1), (values > extremes[1]).any(axis=1)
    # Rows with one label share a verdict, since a category matches now and then by chance.
    groups = defaultdict(list)
    for position, row in enumerate(rows):
        groups[row.column, row.label.casefold()].append(position)
    for (_, label), group in groups.items():
        first, near, edge = rows[group[0]], nears[group], at_edge[group]
        is_category = len(group) == n_rows or (numbers[group[2:]] - numbers[group[:-2]] == 2).any()
        is_blank = not np.nan_to_num(values[group]).any()
        is_likely = first.is_bare and edge.all() and (is_blank or is_central[group].all())
        if first.statistic == "sum":
            is_likely |= (
                (edge & near).any() or (edge & is_largest[group]).all() or 2 * near.sum() > len(group)
            )
            is_likely |= label.startswith(("sub", "grand total"))
        else:
            is_likely = near.all() or (is_likely and first.statistic in ("mean", "median"))
            # One "Average" between "Fair" and "Good" is a grade, however near the mean it is.
            is_category |= len(group) == 1 and not edge[0]
        is_sure = (shares[group] >= np.where(edge & near, 0.5, 1)).all()
        is_sure |= is_likely and values.size > 0 and np.isnan(values[group]).all()
        for position in group:
            rows[position].verdict = (
                "data" if is_category else "summary" if is_sure else "doubtful" if is_likely else "data"
            )
    # Next to a summary, "Median" and "n" are summaries too, but a product named "Total Care" is not.
    sure = {(run, row.column) for run, row in zip(runs, rows, strict=True) if row.verdict == "summary"}
    for (column, _), group in groups.items():
        may_join = rows[group[0]].is_bare or rows[group[0]].statistic not in ("sum", "mean")
        for position in group if may_join and all((run, column) in sure for run in runs[group]) else ():
            rows[position].verdict = "summary"


def _agreement(
    rows: list[Labelled], values: Floats, whole: Floats, extremes: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """The share of each row's numbers that are its statistic of some stretch of rows, and whether it comes near."""
    shares, nears = np.zeros(len(rows)), np.zeros(len(rows), bool)
    statistics, n_filled = np.array([row.statistic for row in rows]), np.isfinite(values).sum(axis=1)
    unit, sd = _last_digit(values), _figures("sd", whole[None])[0]
    for span in _spans(rows, values, whole):
        n_rows = span[:, 0].max(axis=1, initial=0)
        for statistic in set(statistics):
            figures = {"min": [extremes[0]], "max": [extremes[1]]}.get(statistic) or _figures(statistic, span)
            error = np.fmin.reduce([np.abs(values - figure) for figure in figures]) - 1e-9 * np.abs(values)
            if statistic == "sum":
                agrees = error <= _rounding_of_sum(values, unit, span[:, 0])
                near = (agrees & (values != 0)).any(axis=1) & (n_rows > 2)
                # A row of totals may give a mean in some columns, and repeat the year in another.
                counted = agrees | (np.abs(values - _figures("mean", span)[0]) <= unit / 2)
            else:
                # Agreement to a twentieth of the standard deviation is hardly chance.
                counted = agrees = (error <= np.fmin(unit / 2, sd / 20)) & (n_rows > 1)[:, None]
                near = ((error <= unit / 2).sum(axis=1) == n_filled) & (n_filled > 0) & (n_rows > 1)
            applies = statistics == statistic
            shares = np.fmax(
                shares, applies * (agrees & (values != 0)).any(axis=1) * counted.sum(axis=1) / n_filled
            )
            nears |= applies & near
    return shares, nears | (shares == 1)


def _spans(rows: list[Labelled], values: Floats, whole: Floats) -> Iterator[Floats]:
    """For each row, the power sums of each stretch that it might sum up."""
    above, own = np.array([row.above for row in rows]), power_sums(values)
    bounds = np.concatenate([np.zeros_like(whole)[None], above, whole[None]])
    for keys in ([(row.column, row.statistic) for row in rows], [row.label for row in rows]):
        # Back to the last row like it, or on to the next.
        previous, following, last = np.zeros(len(rows), int), np.full(len(rows) + 1, -1), {}
        for position, key in enumerate(keys, 1):
            previous[position - 1] = last.get(key, 0)
            following[last.get(key, 0)] = last[key] = position
        yield above - bounds[previous]
        yield bounds[following[1:]] - above
    yield np.broadcast_to(whole, above.shape)
    # The other labelled rows may be categories, which count.
    yield whole + own.sum(axis=0) - own


def _figures(statistic: str, sums: Floats) -> list[Floats]:
    """What a statistic may be, given power sums; NaN for one that they do not give."""
    count, total, squares = sums.swapaxes(0, 1)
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
    n_rows, last, tails = 0, Batch({}, 0), {}
    for batch in batches:
        for name, column in batch.columns.items() if batch.n_rows else ():
            if isinstance(column, Numbers) and not column.ticks_per_day and column.values.dtype != bool:
                with np.errstate(all="ignore"):
                    total = column.values.sum(dtype=np.float64)
                    sums[name] += float(np.nansum(column.values) if np.isnan(total) else total)
                last, tails[name] = batch, [*tails.get(name, ()), *column.values[-6:].tolist()][-6:]
        n_rows += batch.n_rows
        yield batch
    # With fewer, toy data such as 1, 2, 3, 6 matches by chance.
    if (
        n_rows < 6
        or len(sums) < 2
        or not all(abs(sums[n] - 2 * t[-1]) < 0.01 * abs(t[-1]) for n, t in tails.items())
    ):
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
