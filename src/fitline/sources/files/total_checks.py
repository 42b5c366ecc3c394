"""Tells by arithmetic whether a row sums up other rows, or is data like them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fitline.errors import DataError
from fitline.sources.batch import Batch, Numbers
from fitline.sources.files.total_labels import STATISTIC_OF
from fitline.sources.options import spelled

Verdict: TypeAlias = Literal["summary", "doubtful", "data"]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


class Labelled(NamedTuple):
    """A row with a label such as Total. `row` counts from 0, and `above` sums the unlabelled rows above it."""

    row: int
    column: str
    label: str
    statistic: str
    place: str
    values: Floats
    above: Floats


def power_sums(values: Floats) -> Floats:
    """Each row's part in the count, sum and sum of squares of each column: rows by 3 by columns."""
    known = np.where(np.isfinite(values), values, 0.0)
    return np.stack([np.isfinite(values), known, known**2], axis=1)


def judge(rows: list[Labelled], whole: Floats, extremes: Floats, n_rows: int) -> list[Verdict]:
    """`whole` and `extremes` are the power sums, and the least and greatest values, of the unlabelled rows.

    Rows with one label share a verdict, since a category matches now and then by chance.
    """
    values, numbers = np.array([row.values for row in rows]), np.array([row.row for row in rows])
    # Adjacent rows form a run, and have the same number of unlabelled rows above them.
    runs = numbers - np.arange(len(rows))
    at_edge = (runs == 0) | (runs == n_rows - len(rows))
    matches, nears = _agreement(rows, values, whole, extremes, at_edge)
    mean, sd = _figures("mean", whole[None])[0], _figures("sd", whole[None])[0]
    is_central, is_largest = ~(np.abs(values - mean) > sd).any(axis=1), (values > extremes[1]).any(axis=1)
    groups = defaultdict(list)
    for position, row in enumerate(rows):
        groups[row.column, row.label.casefold()].append(position)
    verdicts: list[Verdict] = ["data"] * len(rows)
    for (_, label), group in groups.items():
        statistic, near, edge = rows[group[0]].statistic, nears[group], at_edge[group]
        is_category = len(group) == n_rows or (numbers[group[2:]] - numbers[group[:-2]] == 2).any()
        # One "Average" between "Fair" and "Good" is a grade, however near the mean it is.
        if is_category or (statistic != "sum" and len(group) == 1 and not edge[0]):
            continue
        # It may be a weighted mean, or the total of more rows than the table shows.
        is_overall = _is_bare(label) and (is_central | ~np.nan_to_num(values).any(axis=1))[group].all()
        if statistic == "sum":
            is_overall |= is_largest[group].all()
            near |= (
                2 * near.sum() > len(group) or (near & edge).any() or label.startswith(("sub", "grand total"))
            )
        if matches[group].all() or (
            _is_bare(label) and edge.all() and np.isnan(values[group]).all() and values.size
        ):
            verdict: Verdict = "summary"
        elif near.all() or (edge.all() and is_overall and statistic in ("sum", "mean", "median")):
            verdict = "doubtful"
        else:
            continue
        for position in group:
            verdicts[position] = verdict
    # Next to a summary, "Median" and "n" are summaries too, but a product named "Total Care" is not.
    sure = {(runs[i], row.column) for i, row in enumerate(rows) if verdicts[i] == "summary"}
    for (column, label), group in groups.items():
        if (_is_bare(label) or rows[group[0]].statistic not in ("sum", "mean")) and all(
            (runs[i], column) in sure for i in group
        ):
            for position in group:
                verdicts[position] = "summary"
    return verdicts


def _is_bare(label: str) -> bool:
    return label.partition("(")[0].strip(" :.") in STATISTIC_OF


def _agreement(
    rows: list[Labelled], values: Floats, whole: Floats, extremes: Floats, at_edge: Mask
) -> tuple[Mask, Mask]:
    """Whether each row equals its statistic of some stretch of rows beyond chance, and whether it comes near."""
    matches, nears = np.zeros((2, len(rows)), bool)
    statistics, n_filled = np.array([row.statistic for row in rows]), np.isfinite(values).sum(axis=1)
    unit, sd = _last_digit(values), _figures("sd", whole[None])[0]
    for statistic in set(statistics):
        own = statistics == statistic
        # Rows with other labels may be summaries themselves, or categories that count.
        for span in (*_spans(rows, values, whole, np.ones_like(own)), *_spans(rows, values, whole, own)):
            n_rows = span[:, 0].max(axis=1, initial=0)
            figures = {"min": [extremes[0]], "max": [extremes[1]]}.get(statistic) or _figures(statistic, span)
            error = np.fmin.reduce([np.abs(values - figure) for figure in figures]) - 1e-9 * np.abs(values)
            if statistic == "sum":
                agrees = (error <= _rounding_of_sum(values, unit, span[:, 0])) & (span[:, 0] > 0)
                near = (agrees & (values != 0)).any(axis=1) & (n_rows > 2)
                # A row of totals may give a mean in some columns, and repeat the year in another.
                n_agreeing = (agrees | (np.abs(values - _figures("mean", span)[0]) <= unit / 2)).sum(axis=1)
            else:
                # Agreement to a twentieth of the standard deviation is hardly chance.
                agrees = (error <= np.fmin(unit / 2, sd / 20)) & (n_rows > 1)[:, None]
                near = ((error <= unit / 2).sum(axis=1) == n_filled) & (n_filled > 0) & (n_rows > 1)
                n_agreeing = agrees.sum(axis=1)
            is_enough = (n_agreeing == n_filled) | (at_edge & near & (2 * n_agreeing >= n_filled))
            matches |= own & is_enough & (agrees & (values != 0)).any(axis=1)
            nears |= own & near
    return matches, nears | matches


def _spans(rows: list[Labelled], values: Floats, whole: Floats, is_apart: Mask) -> Iterator[Floats]:
    """For each row, the power sums of each stretch that it might sum up, without the rows that are set apart."""
    own = power_sums(values)
    counted = (own * ~is_apart[:, None, None]).cumsum(axis=0)
    above = np.array([row.above for row in rows]) + counted
    apart = [row for row, is_set_apart in zip(rows, is_apart, strict=True) if is_set_apart]
    bounds = np.concatenate([np.zeros_like(whole)[None], above[is_apart], (whole + counted[-1])[None]])
    runs = np.array([row.row for row in apart]) - np.arange(len(apart))
    nearest = np.maximum(is_apart.cumsum() - 1, 0)
    for starts in (
        np.searchsorted(runs, runs),
        _after_last(r.column for r in apart),
        _after_last(r.label for r in apart),
    ):
        yield above - bounds[starts[nearest]]
    yield bounds[np.searchsorted(runs, runs, "right")[nearest] + 1] - above
    yield np.broadcast_to(bounds[-1], above.shape)
    yield whole + own.sum(axis=0) - own


def _after_last(keys: Iterable[str]) -> NDArray[np.intp]:
    """For each key, one more than the position where it last occurred; 0 if it did not."""
    last: dict[str, int] = {}
    starts = []
    for position, key in enumerate(keys, 1):
        starts.append(last.get(key, 0))
        last[key] = position
    return np.array(starts)


def _figures(statistic: str, sums: Floats) -> list[Floats]:
    """What a statistic may be, given power sums; NaN for one that they do not give."""
    count, total, squares = sums.swapaxes(0, 1)
    variances = [np.maximum(squares - total**2 / count, 0) / divisor for divisor in (count - 1, count)]
    figures = {"sum": [total], "mean": [total / count], "count": [count], "variance": variances}
    return list(np.sqrt(variances)) if statistic == "sd" else figures.get(statistic, [count * np.nan])


def _last_digit(values: Floats) -> Floats:
    unit = np.zeros(values.shape)
    for decimals in range(9, -1, -1):
        unit[values.round(decimals) == values] = 10.0**-decimals
    return unit


def _rounding_of_sum(total: Floats, unit: Floats, count: Floats | int) -> Floats:
    """How far a sum of rounded numbers may be from their rounded sum: over three standard deviations, or 1%."""
    return np.fmin(unit * np.sqrt(count), 0.01 * np.abs(total))


def refusing_a_last_total(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Passes on one file's batches, and catches a row of totals whose label is blank, foreign or a category."""
    sums: dict[str, float] = defaultdict(float)
    n_rows, last = 0, Batch({}, 0)
    for batch in batches:
        for name, column in batch.columns.items():
            if isinstance(column, Numbers) and not column.ticks_per_day and column.values.dtype != bool:
                with np.errstate(all="ignore"):
                    total = column.values.sum(dtype=np.float64)
                    sums[name] += float(np.nansum(column.values) if np.isnan(total) else total)
        n_rows, last = n_rows + batch.n_rows, batch if batch.n_rows else last
        yield batch
    # With fewer, toy data such as 1, 2, 3, 6 matches by chance.
    if n_rows < 6 or len(sums) < 2:
        return
    tail = np.array(
        [c.values[-6:] for name in sums if isinstance(c := last.columns[name], Numbers)], np.float64
    )
    with np.errstate(all="ignore"):
        value = tail[:, -1]
        error = np.abs(np.array(list(sums.values())) - 2 * value) - 1e-9 * np.abs(value)
        if not (error < 0.01 * np.abs(value)).all():
            return
        # In a doubling series, such as of dilutions, each row is nearly the sum of those above it.
        doubles = tail.shape[1] > 1 and np.allclose(value, 2 * tail[:, -2], rtol=0.1, atol=0)
        is_total = (
            error <= (0 if doubles else _rounding_of_sum(value, _last_digit(tail).min(axis=1), n_rows))
        ).all()
    if is_total:
        raise DataError(
            f"The last row, at {last.locate(last.n_rows - 1)}, is the sum of the rows above it. "
            f"Remove it, or if it is data, pass {spelled('summary_rows', 'keep')}."
        )
