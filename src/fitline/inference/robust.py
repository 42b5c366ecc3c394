"""Sandwich covariances. Each sums the scores, weight × residual × row, along the solution's directions."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from fitline.errors import DataError, FitlineError
from fitline.inference.clusters import cluster_keys
from fitline.inference.estimates import Covariance
from fitline.inference.zero_variance import least_variance, variances_of
from fitline.kernels.keyed import KeyedSums
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.design import Design
from fitline.moments.levels import listed
from fitline.moments.merging import merge
from fitline.moments.projection import Combination, Projection
from fitline.moments.reading import Reading, require_rereadable, rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments
from fitline.sources import Source

CovKind: TypeAlias = Literal["HC0", "HC1", "HC2", "HC3", "HAC"]

# A row with 1 - leverage below this is fitted exactly whatever its response.
FULL_LEVERAGE = 1e-12
# Only a row whose squared residual is below this share of the variance can be one of those.
NO_RESIDUAL = 1e-16


@dataclass(frozen=True)
class Sandwich:
    """A checked request for robust errors."""

    kind: str
    lags: int | None

    @staticmethod
    def asked(cov: str | None, lags: int | None, design: Design, source: Source) -> Sandwich | None:
        kind = cov.upper() if isinstance(cov, str) else cov
        if kind is not None and kind not in get_args(CovKind):
            raise FitlineError(f'cov must be "HC0", "HC1", "HC2", "HC3" or "HAC", not {cov!r}.')
        if lags is not None and kind != "HAC":
            raise FitlineError('lags= goes with cov="HAC".')
        if lags is not None and not (isinstance(lags, Integral) and lags >= 0):
            raise FitlineError(f"lags must be a whole number, 0 or more, not {lags!r}.")
        if design.clusters and kind is not None:
            raise FitlineError(
                "Choose cov= or cluster=, not both: cluster errors already allow for unequal variance."
            )
        if len(design.clusters) > 2:
            raise FitlineError(f"cluster takes one or two columns, not {len(design.clusters)}.")
        if kind == "HAC" and design.counts is not None:
            raise FitlineError(
                'cov="HAC" needs a row for each moment in time, so it cannot be used with counts=.'
            )
        if kind is None and not design.clusters:
            return None
        require_rereadable(source, "A fit with robust errors")
        return Sandwich(kind or "cluster", lags)

    def covariance(
        self, solution: Solution, source: Source, adjust: Callable[[Rows], Rows] | None = None
    ) -> Covariance:
        """`adjust` turns the rows as read into those that `solution` was fitted to."""
        if not solution.df_resid:
            return Covariance(self.kind, math.nan, 0)
        reading = Reading.of(source, solution.moments.design, solution.moments.levels, adjust=adjust)
        if self.kind == "cluster":
            found = _clustered(solution, reading)
        elif self.kind == "HAC":
            found = _newey_west(solution, reading, self.lags)
        else:
            found = _heteroscedastic(solution, reading, self.kind)
        return replace(found, notes=(*found.notes, *_zero_variance_notes(solution, found)))


def _zero_variance_notes(solution: Solution, covariance: Covariance) -> list[str]:
    is_zero = np.isnan(variances_of(solution, covariance.spread, solution.loadings))
    if not (names := [solution.selection.names[column] for column in np.flatnonzero(is_zero)]):
        return []
    if covariance.label == "cluster":
        reason = "the model fits each cluster's own mean, so no variation between clusters is left to measure"
    else:
        reason = "the rows that they rest on are fitted exactly"
    return [
        f"The errors and tests of {listed(names)} are NaN: their robust variance is zero, because {reason}."
    ]


def _heteroscedastic(solution: Solution, reading: Reading, kind: str) -> Covariance:
    """White (1980); MacKinnon and White (1985). The sum is itself a weighted summary of the rows."""
    power, moments = {"HC2": 1, "HC3": 2}.get(kind, 0), solution.moments
    directions = projection.directions(solution)
    project = Projection(solution, _scaled_residual(solution), squared=directions if power else None)
    scale, rough = 2.0**solution.weight_exponent, solution.can_be_rough
    no_residual = NO_RESIDUAL * solution.scaled_sse / solution.df_resid

    def summarise_scores(rows: Rows) -> tuple[Moments, int]:
        values = project(rows)
        residuals = values[0] * scale
        weights, n_exact = rows.weighted(residuals) ** 2, 0
        # HC0 and HC1 need leverages only for the note, so they work them out only where one may be 1.
        if power or (rows.weighted(residuals) * residuals < no_residual).any():
            leverage = values[1] if power else Projection(solution, squared=directions)(rows)[0]
            room = 1 - rows.weighted(leverage)
            n_exact = int(np.count_nonzero(room < FULL_LEVERAGE))
            weights /= np.where(room < FULL_LEVERAGE, np.inf, room) ** power
        return moments.summarise_alike(rows.reweighted(weights), rough=rough), n_exact

    most = max(rows_at_a_time(8), moments.fewest_rows_at_a_time)
    scores, n_exact = reading.fold(summarise_scores, lambda a, b: (merge(a[0], b[0]), a[1] + b[1]), most)
    spread = solution.along_directions(scores) * (scores.tally.n_rows > 0)
    if kind == "HC1":
        spread *= solution.moments.tally.n / solution.df_resid
    notes = [f"Standard errors are robust to unequal variance ({kind})."]
    if n_exact:
        notes.append(
            f"{n_exact:,} row(s) have leverage 1 and show nothing of their variance, so the standard errors of the "
            "terms that rest on them are too small."
        )
    return Covariance(kind, spread, solution.df_resid, tuple(notes))


def _scaled_residual(solution: Solution) -> Combination:
    """Times a row's weight, this is the product of its scaled weight and its scaled residual."""
    residual = projection.residual(solution, scaled=True)
    return Combination(residual.coefficients, np.ldexp(residual.scales, -2 * solution.weight_exponent))


class _Scores:
    def __init__(self, solution: Solution) -> None:
        directions = Combination(solution.directions, 1 / solution.lengths, solution.can_be_rough)
        self._project = Projection(solution, _scaled_residual(solution), directions)
        self.rows_at_a_time = rows_at_a_time(self._project.n_outputs)

    def __call__(self, rows: Rows) -> tuple[Array, Array, Array | slice]:
        """The used rows' directions (a row each), the factors that make scores of them, and which rows those are."""
        values, used = self._project(rows), rows.used()
        chosen = slice(None) if used.all() else used
        return values[1:, chosen], rows.counted(rows.weighted(values[0]))[chosen], chosen


def _clustered(solution: Solution, reading: Reading) -> Covariance:
    """Liang and Zeger (1986); two ways by Cameron, Gelbach and Miller (2011)."""
    names, scores = solution.moments.design.clusters, _Scores(solution)

    def sum_by_cluster(rows: Rows) -> list[KeyedSums]:
        directions, factors, used = scores(rows)
        columns = [rows.batch.columns[name].take(used) for name in names]
        return [KeyedSums.of(keys, directions, factors) for keys in cluster_keys(columns)]

    ways = reading.fold(sum_by_cluster, lambda a, b: list(map(KeyedSums.merge, a, b)), scores.rows_at_a_time)
    totals = [way.totals() for way in ways]
    n_clusters, name = min((len(sums), name) for sums, name in zip(totals, names, strict=False))
    if n_clusters < 2:
        raise DataError(f"{name!r} has only one value, but cluster errors need at least two clusters.")
    spread = sum(sign * (sums.T @ sums) for sign, sums in zip((1, 1, -1), totals, strict=False))
    spread *= n_clusters / (n_clusters - 1) * (solution.moments.tally.n - 1) / solution.df_resid
    counts = " and ".join(
        f"{name!r} ({len(sums):,} clusters)" for sums, name in zip(totals, names, strict=False)
    )
    notes = [f"Standard errors are clustered by {counts}."]
    if n_clusters <= solution.rank - solution.moments.design.plan.intercept:
        notes.append(
            f"{n_clusters} clusters are too few to test all the terms at once, so there is no F test."
        )
    if len(names) == 2:
        # Along orthonormal directions, the repair does not depend on the columns' units, origins or order.
        variances, axes = np.linalg.eigh(spread)
        if variances[0] < -least_variance(solution, spread):
            spread = axes * np.maximum(variances, 0.0) @ axes.T
            notes.append(
                "The two-way covariance gave some combination of the terms a negative variance, so its negative "
                "eigenvalues were set to 0."
            )
    return Covariance("cluster", spread, n_clusters - 1, tuple(notes))


class _Stretch(NamedTuple):
    """Consecutive scores: their own Bartlett sum, and those at each end that reach their neighbours."""

    total: Array
    head: Array
    tail: Array


def _newey_west(solution: Solution, reading: Reading, lags: int | None) -> Covariance:
    """Newey and West (1987), with their 1994 rule for the lags."""
    n, scores = solution.moments.tally.n, _Scores(solution)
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
        directions, factors, _ = scores(rows)
        series = directions * factors
        return _Stretch(bartlett(series), series[:, :reach].copy(), last(series))

    def join(a: _Stretch, b: _Stretch) -> _Stretch:
        across = bartlett(np.hstack([a.tail, b.head])) - bartlett(a.tail) - bartlett(b.head)
        head, tail = np.hstack([a.head, b.head])[:, :reach], last(np.hstack([a.tail, b.tail]))
        return _Stretch(a.total + b.total + across, head, tail)

    spread = reading.fold(stretch, join, max(scores.rows_at_a_time, 8 * reach)).total * n / solution.df_resid
    note = f"Standard errors are Newey-West, with {reach} lag(s), taking the rows in the order given."
    return Covariance("HAC", spread, solution.df_resid, (note,), reach)
