"""Tells by arithmetic whether a row labelled Total or Mean sums up other rows, or is data like them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fitline.sources.files.summary_words import STATISTIC_OF, word_of

Verdict: TypeAlias = Literal["summary", "doubtful", "data"]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

# A sum of rounded numbers may be this far from their rounded sum.
_ROUNDING_OF_SUMS = 0.005
# Agreement to a smaller share of the column's standard deviation is hardly chance.
_CONVINCING = 0.05


class Suspect(NamedTuple):
    """A row with a label such as Total. `row` counts the table's rows from 0."""

    row: int
    column: str
    label: str
    place: str
    among_values: bool  # The label is in a column of numbers or dates.
    is_hollow: bool  # The row leaves empty a cell that the others fill.
    is_companion: bool

    @property
    def statistic(self) -> str | None:
        return None if self.is_companion else STATISTIC_OF[word_of(self.label)]


def power_sums(values: Floats) -> Floats:
    """Each row's part in the count, sum and sum of squares of each column: rows by 3 by columns."""
    present = np.isfinite(values)
    known = np.where(present, values, 0.0)
    return np.stack([present, known, known**2], axis=1)


@dataclass
class Evidence:
    """The suspects' numbers, and the `power_sums` of the other rows: those above each suspect, and all."""

    suspects: list[Suspect]
    values: Floats
    above: Floats
    whole: Floats
    lowest: Floats
    highest: Floats
    n_rows: int

    def verdicts(self) -> list[Verdict]:
        """Suspects that prove to be data belong in the sums, so the others are then judged again."""
        verdicts = _Trial(self).verdicts()
        is_data = np.array([verdict == "data" for verdict in verdicts])
        if is_data.any() and not is_data.all():
            left = np.flatnonzero(~is_data)
            cleared = np.where(is_data[:, None], self.values, np.nan)
            more = power_sums(cleared).cumsum(axis=0)
            again = Evidence(
                [self.suspects[i] for i in left],
                self.values[left],
                (self.above + more)[left],
                self.whole + more[-1],
                np.fmin(self.lowest, np.fmin.reduce(cleared)),
                np.fmax(self.highest, np.fmax.reduce(cleared)),
                self.n_rows,
            )
            for position, verdict in zip(left, _Trial(again).verdicts(), strict=True):
                verdicts[position] = verdict
        return verdicts


class _Trial:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._suspects, self._values = evidence, evidence.suspects, evidence.values
        self._statistics = np.array([suspect.statistic or "" for suspect in self._suspects])
        self._filled = np.isfinite(self._values)
        rows = np.array([suspect.row for suspect in self._suspects])
        # Suspects in one run have the same number of other rows above them.
        self._run = rows - np.arange(len(rows))
        self._at_edge = (self._run == 0) | (self._run == evidence.n_rows - len(rows))
        _, self._mean, self._sd = _count_mean_sd(evidence.whole[None])
        self._half_unit = _half_of_last_digit(self._values)
        self._exact, self._near = self._agreement()

    def verdicts(self) -> list[Verdict]:
        """Rows with one label share a verdict, since a category matches now and then by chance."""
        alike = defaultdict(list)
        for position, suspect in enumerate(self._suspects):
            alike[suspect.column, suspect.label.casefold()].append(position)
        groups = list(alike.values())
        sure = [group for group in groups if self._is_summary(group)]
        sure_runs = {self._run_in_column(i) for group in sure for i in group}
        named = defaultdict(set)
        for position in np.flatnonzero(self._at_edge & (self._statistics != "")).tolist():
            named[self._run_in_column(position)].add(self._statistics[position])
        verdicts: list[Verdict] = ["data"] * len(self._suspects)
        for group in groups:
            runs = [self._run_in_column(i) for i in group]
            if self._is_summary(group) or (sure_runs.issuperset(runs) and self._may_join_a_run(group)):
                verdict: Verdict = "summary"
            elif self._is_doubtful(group) or all(len(named[run]) > 1 for run in runs):
                verdict = "doubtful"
            else:
                verdict = "data"
            for position in group:
                verdicts[position] = verdict
        return verdicts

    def _run_in_column(self, position: int) -> tuple[int, str]:
        return self._run[position], self._suspects[position].column

    def _may_join_a_run(self, group: list[int]) -> bool:
        """A product named "Total Care" may stand next to the total."""
        label = self._suspects[group[0]].label
        return _is_bare(label) or self._statistics[group[0]] not in ("sum", "mean")

    def _is_summary(self, group: list[int]) -> bool:
        suspects = [self._suspects[i] for i in group]
        is_sum, at_edge = self._statistics[group[0]] == "sum", self._at_edge[group].all()
        if suspects[0].among_values:
            return bool(is_sum or at_edge or self._near[group].all())
        is_hollow = all(suspect.is_hollow for suspect in suspects)
        return self._stands_like_one(group) and bool((self._near if is_hollow else self._exact)[group].all())

    def _stands_like_one(self, group: list[int]) -> bool:
        """One "Average" between "Fair" and "Good" is a grade, however near the mean it is."""
        return bool(self._statistics[group[0]] == "sum" or self._at_edge[group].all() or len(group) > 1)

    def _is_doubtful(self, group: list[int]) -> bool:
        suspect, statistic = self._suspects[group[0]], self._statistics[group[0]]
        near, at_edge = self._near[group], self._at_edge[group]
        if not self._stands_like_one(group):
            return False
        if near.all() or any(
            word in suspect.label.casefold() for word in ("subtotal", "sub-total", "sub total", "grand total")
        ):
            return True
        if statistic == "sum" and (2 * near.sum() > len(group) or (near & at_edge).any()):
            return True
        if statistic in ("sum", "mean") and all(self._suspects[i].is_hollow for i in group):
            return True
        return bool(at_edge.all()) and _is_bare(suspect.label) and self._could_be_overall(group[-1])

    def _could_be_overall(self, position: int) -> bool:
        """As a weighted mean is, or the total of more rows than the table shows."""
        values, statistic = self._values[position], self._statistics[position]
        is_central = not (np.abs(values - self._mean[0]) > self._sd[0]).any()
        if statistic == "sum":
            # A workbook's formulas read as 0 until a spreadsheet has worked them out.
            return (
                is_central
                or not np.nan_to_num(values).any()
                or bool((values >= np.fmax(self._evidence.highest, 0.9 * self._evidence.whole[1])).any())
            )
        return is_central and statistic in ("mean", "median")

    def _spans(self) -> list[Floats]:
        """For each suspect, the sums of each stretch of rows that it might sum up."""
        above, whole = self._evidence.above, self._evidence.whole
        bounds = np.concatenate([np.zeros_like(whole)[None], above, whole[None]])
        own = power_sums(self._values)
        starts = (
            np.searchsorted(self._run, self._run),
            _after_last_alike([suspect.column for suspect in self._suspects]),
            _after_last_alike([suspect.label for suspect in self._suspects]),
        )
        return [
            *(above - bounds[start] for start in starts),
            bounds[np.searchsorted(self._run, self._run, "right") + 1] - above,
            whole + own.sum(axis=0) - own,
            np.broadcast_to(whole, above.shape),
        ]

    def _agreement(self) -> tuple[Mask, Mask]:
        """Whether each suspect equals its statistic beyond chance, and whether it at least comes near."""
        is_sum = self._statistics == "sum"
        tight = np.fmin(self._half_unit, _CONVINCING * self._sd)
        exact, near = np.zeros((2, len(is_sum)), bool)
        n_filled = self._filled.sum(axis=1)
        for span in self._spans():
            count, mean, _ = _count_mean_sd(span)
            n_rows = count.max(axis=1, initial=0)
            error = self._error(span)
            loose = np.maximum(self._half_unit, _ROUNDING_OF_SUMS * np.abs(self._values) * is_sum[:, None])
            for found, tolerance in ((exact, tight), (near, loose)):
                tolerance = tolerance + 1e-9 * np.abs(self._values)
                agrees = (error <= tolerance) & (count > 0)
                # A row of totals may give a mean in some columns, and repeat the year in another.
                averages = is_sum[:, None] & (np.abs(self._values - mean) <= tolerance)
                telling = (agrees & (self._values != 0)).any(axis=1)
                n_agreeing = (agrees | averages).sum(axis=1)
                found |= telling & (n_agreeing == n_filled) & ((n_rows > 1) | is_sum)
                enough = (self._at_edge & (2 * n_agreeing >= n_filled)) | ((found is near) & is_sum)
                found |= (
                    telling
                    & enough
                    & (n_rows > 2)
                    & (is_sum | ((found is near) & (error <= tight).any(axis=1)))
                )
        return exact, near

    def _error(self, span: Floats) -> Floats:
        """How far each cell is from the statistic that its row's label names."""
        count, mean, sd = _count_mean_sd(span)
        population_sd = sd * np.sqrt(1 - 1 / count)
        readings = {
            "sum": [span[:, 1]],
            "mean": [mean],
            "sd": [sd, population_sd],
            "variance": [sd**2, population_sd**2],
            "count": [count],
            "min": [self._evidence.lowest],
            "max": [self._evidence.highest],
        }
        error = np.full(self._values.shape, np.inf)
        for statistic, figures in readings.items():
            applies = self._statistics == statistic
            if statistic in ("min", "max"):
                applies &= self._at_edge
            for figure in figures if applies.any() else ():
                error[applies] = np.fmin(error, np.abs(self._values - figure))[applies]
        return error


def _is_bare(label: str) -> bool:
    return label.casefold().partition("(")[0].strip(" :.") in STATISTIC_OF


def _count_mean_sd(sums: Floats) -> tuple[Floats, Floats, Floats]:
    count, total, squares = sums.swapaxes(0, 1)
    mean = total / count
    return count, mean, np.sqrt(np.maximum(squares - total * mean, 0) / (count - 1))


def _half_of_last_digit(values: Floats) -> Floats:
    half = np.zeros(values.shape)
    for decimals in range(9, -1, -1):
        half[values.round(decimals) == values] = 0.5 * 10.0**-decimals
    return half


def _after_last_alike(keys: Sequence[Hashable]) -> list[int]:
    """For each key, one more than the position where it last occurred; 0 if it did not."""
    last: dict[Hashable, int] = {}
    starts = []
    for position, key in enumerate(keys, 1):
        starts.append(last.get(key, 0))
        last[key] = position
    return starts
