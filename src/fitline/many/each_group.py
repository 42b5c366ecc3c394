"""Any model for each group of rows: one call of its verb per group, unless the verb can fit them all at once."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitline.errors import FitlineError, FitlineWarning, FormulaError, warn
from fitline.estimators.result import Result
from fitline.formula import Factor
from fitline.kernels.vector import Array
from fitline.many.batched import measured_from_baseline
from fitline.many.group_rows import SortedColumns, SortedRows
from fitline.many.tables import STATUSES, Estimates, Statuses
from fitline.moments.levels import Levels
from fitline.sources import Level

Verb: TypeAlias = Callable[..., Any]


class GroupResults(NamedTuple):
    """Each array has a row for each group."""

    names: list[str]
    coef: Array
    stderr: Array
    n: Array
    df: Array  # of the tests
    r2: Array
    sigma: Array
    done: Array  # false for a group that is left to a call of its own, which finds what is wrong with it


# A verb's way to fit all the groups at once: `(formula, rows, edges, **options)`, where `rows` is a source in
# memory, and group g is its rows from edges[g] up to edges[g + 1]. It gives None for options that it cannot take.
ALL_AT_ONCE: dict[Verb, Callable[..., GroupResults | None]] = {}


class _Fitted(NamedTuple):
    """What the table needs of one group's result, which may itself be large."""

    names: list[str]
    coef: Array
    stderr: Array
    figures: tuple[float, ...]  # n, df, r2 and sigma
    status: str
    factors: Mapping[Factor, Levels]  # those with a baseline, and their fitted levels with that one first
    from_baseline: list[int]
    classes: frozenset[Level]

    @staticmethod
    def of(result: Result) -> _Fitted:
        plan, status = result.design.plan, "ok"
        if np.isnan(result.coef).any():
            status = "collinear"
        elif result.covariance is not None and result.df_resid > 0 and np.isnan(result.stderr).any():
            status = "no robust error" if result.robust else "no standard error"
        contrasted = {factor for term in plan.terms for factor, contrast in term.factors if contrast}
        factors = {
            plan.factors[f]: Levels(result.levels[f], result.data.levels[f].declared) for f in contrasted
        }
        figures = result.n, result.df_tests, *(getattr(result, name, np.nan) for name in ("r2", "sigma"))
        return _Fitted(
            result.names, result.coef, result.stderr, figures, status, factors,
            measured_from_baseline(result.terms) if factors else [], frozenset(result.design.classes or ()),
        )  # fmt: skip


@dataclass(frozen=True)
class EachGroup:
    verb: Verb
    formula: str
    options: Mapping[str, Any]  # those with a value per row name a column
    table: SortedColumns
    hidden: frozenset[str]

    def estimates(self) -> Estimates:
        edges, together = self.table.edges, None
        if self.verb in ALL_AT_ONCE and len(edges) > 1:
            together = ALL_AT_ONCE[self.verb](self.formula, self._rows(0, edges[-1]), edges, **self.options)
        done = np.zeros(len(edges) - 1, bool) if together is None else together.done
        fits, statuses = self._one_by_one(np.flatnonzero(~done), lambda fit: _Fitted.of(fit.result))
        lists = (
            [together.names]
            if together
            else sorted((fit.names for fit in fits.values()), key=len, reverse=True)
        )
        names = list(dict.fromkeys(name for own in lists for name in own))
        coef, stderr = np.full((2, len(names), len(done)), np.nan)
        figures, place = np.full((4, len(done)), np.nan), {name: row for row, name in enumerate(names)}
        if together:
            coef[:, done], stderr[:, done] = together.coef[done].T, together.stderr[done].T
            figures[:, done] = [own[done] for own in (together.n, together.df, together.r2, together.sigma)]
        for group in _lacking_a_class(fits):
            statuses[group] = "missing level"
            del fits[group]
        baselines = _baselines(list(fits.values()))
        for group, fit in fits.items():
            rows = np.array([place[name] for name in fit.names], int)
            coef[rows, group], stderr[rows, group], figures[:, group] = fit.coef, fit.stderr, fit.figures
            statuses[group] = "missing level" if len(rows) < len(names) and fit.factors else fit.status
            if any(str(levels.values[0]) != baselines[factor] for factor, levels in fit.factors.items()):
                coef[rows[fit.from_baseline], group] = stderr[rows[fit.from_baseline], group] = np.nan
                statuses[group] = "no baseline"
        n, df, r2, sigma = figures
        n = np.nan_to_num(n).astype(np.int64)
        return Estimates(names, coef, stderr, n, df, r2, sigma, _coded(statuses))

    def residuals(self) -> dict[str, Any]:
        """The columns `residual` and `status`, with a row for each row of the data."""
        edges, order = self.table.edges, self.table.order
        found, statuses = self._one_by_one(
            np.arange(len(edges) - 1), lambda fit: (fit.residuals(), _Fitted.of(fit.result).status)
        )
        residuals, owners = np.full(len(order), np.nan), np.empty(len(order), np.int64)
        for group, (own, statuses[group]) in found.items():
            if np.ndim(own) > 1:
                raise FitlineError(
                    "residual=True needs one residual for each row, and this model has one for each quantile or "
                    "class. Fit one at a time."
                )
            residuals[order[edges[group] : edges[group + 1]]] = own
        owners[order] = np.repeat(np.arange(len(statuses)), np.diff(edges))
        codes, labels = _coded(statuses)
        return {"residual": residuals, "status": Statuses(codes[owners], labels)}

    def _rows(self, start: int, stop: int) -> SortedRows:
        return SortedRows(self.table, int(start), int(stop), self.hidden)

    def _one_by_one(self, groups: Array, keep: Callable[[Any], Any]) -> tuple[dict[int, Any], list[str]]:
        """What is kept of each of these groups' fits, and every group's status so far."""
        edges, kept, first_error = self.table.edges, {}, None
        statuses = ["ok"] * (len(edges) - 1)
        cautions = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitlineWarning)  # One warning is given for all the groups.
            for group in groups.tolist():
                try:
                    fit = self.verb(self.formula, self._rows(*edges[group : group + 2]), **self.options)
                    kept[group] = keep(fit)
                    # Any other status already says what is wrong.
                    if (text := " ".join(fit.result.warnings())) and _Fitted.of(fit.result).status == "ok":
                        cautions.append(text)
                except FitlineError as error:
                    if isinstance(error, FormulaError) or self.table.reading_error:
                        raise
                    statuses[group], first_error = (
                        f"failed: {str(error).partition('. ')[0].rstrip('.')}",
                        first_error or error,
                    )
        if first_error and not kept and len(groups) == len(statuses):
            raise type(first_error)(f"No group could be fitted. For the first: {first_error}") from None
        if cautions:
            warn(
                f"There is a warning for {len(cautions):,} of {len(statuses):,} groups. The first: {cautions[0]}"
            )
        return kept, statuses


def _lacking_a_class(fits: Mapping[int, _Fitted]) -> list[int]:
    """The groups whose coefficients would be about other outcomes than those of the rest."""
    every = frozenset[Level]().union(*(fit.classes for fit in fits.values()))
    return [group for group, fit in fits.items() if fit.classes != every]


def _baselines(fits: Sequence[_Fitted]) -> dict[Factor, str]:
    """The baseline that each factor would have in a fit to all the rows."""
    baselines = {}
    for factor in {factor for fit in fits for factor in fit.factors}:
        every = reduce(Levels.joined, (fit.factors[factor] for fit in fits if factor in fit.factors))
        baselines[factor] = str(every.values[every.in_order(list(range(len(every.values))), factor)[0]])
    return baselines


def _coded(statuses: list[str]) -> Statuses:
    places = {label: place for place, label in enumerate(dict.fromkeys([*STATUSES, *statuses]))}
    return Statuses(np.array([places[status] for status in statuses], np.uint32), tuple(places))
