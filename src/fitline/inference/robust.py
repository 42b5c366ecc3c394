"""Sandwich covariances. Each sums the rows' scores in its own way."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from fitline.errors import DataError, FitlineError
from fitline.estimators.covariance import Covariance, rounding_floor
from fitline.estimators.result import Result
from fitline.estimators.scores import Scores
from fitline.kernels.keyed import KeyedSums
from fitline.kernels.vector import Array
from fitline.moments.clusters import cluster_keys
from fitline.moments.design import Design
from fitline.moments.levels import listed
from fitline.moments.reading import Reading, require_rereadable
from fitline.moments.rows import Rows
from fitline.options import FitOptions
from fitline.sources import Source

R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Sandwich:
    """A request for robust errors."""

    kind: str
    lags: int | None

    @staticmethod
    def asked(options: FitOptions, design: Design, source: Source) -> Sandwich | None:
        if options.cov is None and not design.clusters:
            return None
        if len(design.clusters) > 2:
            raise FitlineError(f"cluster takes one or two columns, not {len(design.clusters)}.")
        require_rereadable(source, "A fit with robust errors")
        return Sandwich(options.cov or "cluster", options.lags)

    def applied(self, result: R, source: Source) -> R:
        """The result with these errors. `source` has its rows."""
        return self.applied_by(result, result.scores(), Reading.of(source, result.design, result.data.levels))

    def covariance(self, result: Result, scores: Scores, reading: Reading) -> Covariance:
        if not result.df_resid:
            return Covariance(self.kind, math.nan, 0)
        if self.kind == "cluster":
            return _clustered(result, scores, reading)
        if self.kind == "HAC":
            return _newey_west(result, scores, reading, self.lags)
        return _heteroscedastic(result, scores, reading, self.kind)

    def applied_by(self, result: R, scores: Scores, reading: Reading) -> R:
        """As `applied`, for a model whose scores come from other rows than those that it predicts."""
        found = self.covariance(result, scores, reading)
        if not result.df_resid:
            return result.with_robust(found)
        robust = result.with_robust(found)
        if not (is_unknown := np.isnan(robust.stderr) & np.isfinite(robust.coef)).any():
            return robust
        note = _unknown_errors([result.names[column] for column in np.flatnonzero(is_unknown)], self.kind)
        return result.with_robust(replace(found, notes=(*found.notes, note)))


def _unknown_errors(names: list[str], kind: str) -> str:
    if kind == "cluster":
        reason = "the model fits each cluster's own mean, so no variation between clusters is left to measure"
    else:
        reason = "the rows that they rest on are fitted exactly"
    return (
        f"The errors and tests of {listed(names)} are NaN: their robust variance is zero, because {reason}."
    )


def _heteroscedastic(result: Result, scores: Scores, reading: Reading, kind: str) -> Covariance:
    """White (1980); MacKinnon and White (1985)."""
    meat, n_exact = scores.meat(reading, {"HC2": 1, "HC3": 2}.get(kind, 0))
    if kind == "HC1":
        meat *= result.n / result.df_resid
    notes = [f"Standard errors are robust to unequal variance ({kind})."]
    if n_exact:
        notes.append(
            f"{n_exact:,} row(s) have leverage 1 and show nothing of their variance, so the standard errors of the "
            "terms that rest on them are too small."
        )
    return Covariance(kind, meat, result.df_resid, tuple(notes))


def _used(scores: Scores, rows: Rows) -> tuple[Array, Array, Array | slice]:
    """The scores of the rows that are used, each times its count, and which rows those are."""
    (directions, factors), used = scores.of(rows), rows.used()
    chosen = slice(None) if used.all() else used
    return directions[:, chosen], rows.counted(factors)[chosen], chosen


def _clustered(result: Result, scores: Scores, reading: Reading) -> Covariance:
    """Liang and Zeger (1986); two ways by Cameron, Gelbach and Miller (2011)."""
    plan, names = result.data.design.plan, result.design.clusters

    def sum_by_cluster(rows: Rows) -> list[KeyedSums]:
        directions, factors, used = _used(scores, rows)
        columns = [rows.batch.columns[name].take(used) for name in names]
        return [KeyedSums.of(keys, directions, factors) for keys in cluster_keys(columns)]

    ways = reading.fold(sum_by_cluster, lambda a, b: list(map(KeyedSums.merge, a, b)), scores.rows_at_a_time)
    totals = [way.totals() for way in ways]
    n_clusters, name = min((len(sums), name) for sums, name in zip(totals, names, strict=False))
    if n_clusters < 2:
        raise DataError(f"{name!r} has only one value, but cluster errors need at least two clusters.")
    meat = np.sum([sign * (sums.T @ sums) for sign, sums in zip((1, 1, -1), totals, strict=False)], axis=0)
    meat *= n_clusters / (n_clusters - 1) * result.cluster_correction
    counts = " and ".join(
        f"{name!r} ({len(sums):,} clusters)" for sums, name in zip(totals, names, strict=False)
    )
    notes = [f"Standard errors are clustered by {counts}."]
    if n_clusters <= len(meat) - plan.intercept:
        notes.append(
            f"{n_clusters} clusters are too few to test all the terms at once, so there is no F test."
        )
    for factor in plan.factors:
        if factor.expression.column in names:
            left = (
                " Its own errors and the intercept's allow only for the other way." if len(names) == 2 else ""
            )
            notes.append(
                f"{factor.name!r} is both a term and the clusters, so each level has one cluster.{left}"
            )
    if len(names) == 2:
        # Along orthonormal directions, the repair does not depend on the columns' units, origins or order.
        variances, axes = np.linalg.eigh(meat)
        if variances[0] < -rounding_floor(meat, result.classical):
            meat = axes * np.maximum(variances, 0.0) @ axes.T
            notes.append(
                "The two-way covariance gave some combination of the terms a negative variance, so its negative "
                "eigenvalues were set to 0."
            )
    return Covariance("cluster", meat, n_clusters - 1, tuple(notes))


class _Stretch(NamedTuple):
    """Consecutive scores: their own Bartlett sum, and those at each end that reach their neighbours."""

    total: Array
    head: Array
    tail: Array


def _newey_west(result: Result, scores: Scores, reading: Reading, lags: int | None) -> Covariance:
    """Newey and West (1987), with their 1994 rule for the lags."""
    n = result.n
    reach = int(4 * (n / 100) ** (2 / 9)) if lags is None else int(lags)
    if reach >= n:
        raise FitlineError(f"lags is {reach:,}, but it must be less than the {n:,} rows.")

    def bartlett(series: Array) -> Array:
        # Two rows that are l apart share reach + 1 - l windows of a moving sum, which is Bartlett's weight.
        running = np.cumsum(np.pad(series, ((0, 0), (reach + 1, reach))), axis=1)
        moving = running[:, reach + 1 :] - running[:, : -reach - 1]
        return moving @ moving.T / (reach + 1)  # type: ignore[no-any-return]

    def last(series: Array) -> Array:
        return series[:, max(series.shape[1] - reach, 0) :].copy()

    def stretch(rows: Rows) -> _Stretch:
        directions, factors, _ = _used(scores, rows)
        series = directions * factors
        return _Stretch(bartlett(series), series[:, :reach].copy(), last(series))

    def join(a: _Stretch, b: _Stretch) -> _Stretch:
        across = bartlett(np.hstack([a.tail, b.head])) - bartlett(a.tail) - bartlett(b.head)
        head, tail = np.hstack([a.head, b.head])[:, :reach], last(np.hstack([a.tail, b.tail]))
        return _Stretch(a.total + b.total + across, head, tail)

    meat = reading.fold(stretch, join, max(scores.rows_at_a_time, 8 * reach)).total * n / result.df_resid
    note = f"Standard errors are Newey-West, with {reach} lag(s), taking the rows in the order given."
    return Covariance("HAC", meat, result.df_resid, (note,), reach)
