"""Robust standard errors for many fits, by the conventions of `inference/robust.py`.

Scores are summed along each fit's orthonormal directions, in units of the root of its SSE. Arrays have a fit, or a
row, along their last axis.
"""

from __future__ import annotations

import operator
from typing import NamedTuple

import numpy as np

from fitline.estimators.covariance import OF_CLASSICAL, OF_LARGEST
from fitline.estimators.scores import FULL_LEVERAGE
from fitline.inference.robust import Sandwich
from fitline.kernels.keyed import KeyedSums
from fitline.kernels.vector import Array
from fitline.many.batched import Model
from fitline.many.fits import Fits
from fitline.many.passes import Piece, Rereading
from fitline.moments.clusters import cluster_keys
from fitline.sources import Numbers


def use_robust_errors(fits: Fits, sandwich: Sandwich, rows: Rereading) -> None:
    """Replace the classical errors of fits that have all their details."""
    df = fits.df = (fits.n - fits.rank).astype(np.float64)
    fits.lacks_error, places = np.zeros(len(df), bool), np.flatnonzero((fits.stderr > 0).any(axis=0))
    for start in range(0, len(places), rows.at_a_time):
        chosen = places[start : start + rows.at_a_time]
        some = fits.take(chosen)
        scores = _Scores(some, sandwich.kind, _reciprocal(np.sqrt(some.measures.pivots)))
        # Each meat is relative to the classical one, the identity times the residual variance.
        if sandwich.kind == "cluster":
            meat, n_clusters = _clustered(scores, rows, chosen)
            df[chosen] = np.where(n_clusters > 1, n_clusters - 1, np.nan)
            meat *= n_clusters / df[chosen] * (some.n - 1)
        elif sandwich.kind == "HAC":
            meat = _newey_west(scores, rows, chosen, sandwich.lags) * some.n
        else:
            meat = _heteroscedastic(scores, rows, chosen) * (some.n if sandwich.kind == "HC1" else df[chosen])
        loadings = some.measures.raw[0, :-1, :-1] * scores.per_length[:-1, None]
        loadings *= _reciprocal(np.sqrt((loadings * loadings).sum(axis=0)))
        ratios = (loadings * np.einsum("ijf,jkf->ikf", meat, loadings)).sum(axis=0)
        has_error = ratios >= OF_LARGEST * np.abs(meat).max(axis=(0, 1)) + OF_CLASSICAL
        has_error[_levels_of_clusters(fits.model)] = False
        fits.lacks_error[chosen] = (~has_error & (some.stderr > 0)).any(axis=0)
        fits.stderr[:, chosen] *= np.sqrt(np.where(has_error, ratios, np.nan))


def _levels_of_clusters(model: Model) -> list[int]:
    """The columns of a factor that is also the clusters, with the intercept. One cluster shows no variance."""
    plan, clusters = model.design.plan, model.design.clusters
    factors = [f for f, factor in enumerate(plan.factors) if (factor.expression.column,) == clusters]
    own = [
        column
        for column, term in enumerate(model.selection.terms)
        if len(term.factors) == 1 and not term.powers and term.factors[0][0] in factors
    ]
    return [0, *own] if own and plan.intercept else own


class _Scores(NamedTuple):
    fits: Fits
    kind: str
    per_length: Array  # the reciprocal of each residualised column's length, or 0 if it is collinear

    def of(self, piece: Piece) -> tuple[Array, Array, Array | slice]:
        """The used rows' scores, their fits, and which rows those are."""
        columns = self.fits.residualised(piece.inputs, piece.owners, len(self.per_length))
        columns *= self.per_length.take(piece.owners, axis=1)
        present = columns[-1] == columns[-1]
        used = slice(None) if present.all() else present
        directions, residuals = columns[:-1, used], columns[-1, used]
        if self.kind.startswith("HC"):
            # A row that stands for several has had its weight multiplied by their count.
            counts = piece.inputs.multipliers[-1][used] if self.fits.model.design.counts else 1.0
            residuals = residuals / np.sqrt(counts)
            if power := {"HC2": 0.5, "HC3": 1}.get(self.kind):
                room = 1 - np.einsum("ij,ij->j", directions, directions) / counts
                residuals /= np.where(room < FULL_LEVERAGE, np.inf, room) ** power
        return directions * residuals, piece.owners[used], used


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _products_by_fit(scores: Array, owners: Array, count: int) -> Array:
    sums = np.empty((len(scores), len(scores), count))
    for i, j in zip(*np.triu_indices(len(scores)), strict=True):
        sums[i, j] = sums[j, i] = np.bincount(owners, scores[i] * scores[j], count)
    return sums


def _heteroscedastic(scores: _Scores, rows: Rereading, chosen: Array) -> Array:
    """White (1980); MacKinnon and White (1985)."""
    return rows.fold(chosen, lambda piece: _products_by_fit(*scores.of(piece)[:2], len(chosen)), np.add)


def _clustered(scores: _Scores, rows: Rereading, chosen: Array) -> tuple[Array, Array]:
    """Liang and Zeger (1986); two ways by Cameron, Gelbach and Miller (2011). Also counts each fit's clusters."""

    def sum_by_cluster(piece: Piece) -> list[KeyedSums]:
        values, owners, used = scores.of(piece)
        # A key is a hash of the fit and the cluster, so the fit's place goes along as a mean.
        columns = np.vstack([np.ones(len(owners)), owners, values])
        ways = cluster_keys([column.take(used) for column in piece.clusters])
        return [KeyedSums.of(cluster_keys([Numbers(way), Numbers(owners)])[-1], columns) for way in ways]

    meats, counts = [], []
    ways = rows.fold(chosen, sum_by_cluster, lambda a, b: list(map(KeyedSums.merge, a, b)))
    for way in ways:
        sums = way.totals().T
        owners = np.rint(sums[1] / sums[0]).astype(np.int64)
        meats.append(_products_by_fit(sums[2:], owners, len(chosen)))
        counts.append(np.bincount(owners, minlength=len(chosen)))
    if len(ways) == 1:
        return meats[0], counts[0]
    variances, axes = np.linalg.eigh((meats[0] + meats[1] - meats[2]).T)
    return ((axes * np.maximum(variances, 0.0)[:, None]) @ axes.swapaxes(1, 2)).T, np.minimum(
        counts[0], counts[1]
    )


def _newey_west(scores: _Scores, rows: Rereading, chosen: Array, lags: int | None) -> Array:
    """Newey and West (1987), with their 1994 rule for the lags. The scores are held in memory."""
    pieces = rows.fold(chosen, lambda piece: [scores.of(piece)[:2]], operator.add)
    values, owners = map(np.hstack, zip(*pieces, strict=True))
    order, n = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(chosen))
    reach = (
        (4 * (n / 100) ** (2 / 9)).astype(np.int64) if lags is None else np.minimum(min(lags, len(order)), n)
    )
    # Two rows that are l apart share reach + 1 - l windows of a moving sum, which is Bartlett's weight.
    n_windows = n + reach
    fit = np.repeat(np.arange(len(n)), n_windows)
    first, last = (np.cumsum(n) - n)[fit], np.arange(len(fit)) - (np.cumsum(n_windows) - n_windows)[fit]
    starts, stops = first + np.maximum(last - reach[fit], 0), first + np.minimum(last + 1, n[fit])
    running = np.cumsum(np.pad(values[:, order], ((0, 0), (1, 0))), axis=1)
    squares = _products_by_fit(running[:, stops] - running[:, starts], fit, len(n))
    return np.where(reach < n, squares / (reach + 1), np.nan)
