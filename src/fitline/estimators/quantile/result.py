"""Quantile regression (Koenker and Bassett 1978), at one quantile or several, as quantreg's `rq` makes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from fitline.estimators.blas import single_threaded_blas
from fitline.estimators.held_rows import gather
from fitline.estimators.notes import spoken
from fitline.estimators.orthonormal import FirstLook
from fitline.estimators.quantile.simplex import TIE
from fitline.estimators.quantile.solver import Solver
from fitline.estimators.result import Labels, Result, Statistic, Table
from fitline.estimators.scores import Scores
from fitline.estimators.stacked import (
    Estimates,
    Part,
    StackedResult,
    StackedScores,
    inverse_and_null,
    read_estimates,
)
from fitline.fields import Fields
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.levels import listed
from fitline.moments.reading import require_rereadable
from fitline.moments.rows import Rows
from fitline.sources import Level, Source

# Two fits that are closer than this at a row, against their own size, meet there.
MEETING = 1e-10


def quantile(source: Source, design: Design, quantiles: tuple[float, ...]) -> QuantileResult:
    require_rereadable(source, "A quantile fit")
    look = FirstLook.of(source, design)
    gathered = gather(source, look, look.solution(source), "A quantile fit")
    rows, basis, n = gathered.weighted_rows(), gathered.basis, look.data.tally.n
    size, count = rows.rank, len(quantiles)
    bread, blind, parameters, figures = np.zeros((count * size, count * size)), [], [], []
    with single_threaded_blas():
        solver = Solver(rows)
        for place, q in enumerate(quantiles):
            vertex, own = solver.solve(q), slice(place * size, (place + 1) * size)
            bread[own, own], unseen, n_crossed = _bread(solver, q, n, vertex.parameters)
            blind.append(np.kron(np.eye(count)[:, [place]], unseen))
            parameters.append(vertex.parameters)
            loss = rows.counts @ check_loss(rows.residuals(vertex.parameters), q) / n * basis.unit
            figures.append([loss, n_crossed, not solver.is_unique(q, vertex)])
        weights = gathered.weights
        meat = n * np.eye(size) if weights is None else rows.gram(lambda piece: weights[piece])
    # Koenker (2005), section 3.2.2.
    variance = (
        bread @ np.kron(np.minimum.outer(quantiles, quantiles) - np.outer(quantiles, quantiles), meat) @ bread
    )
    unseen = np.hstack(blind)
    found = Estimates(
        look.data, basis.centre, basis.unit, np.array(parameters), variance, unseen if unseen.size else None
    )
    return QuantileResult(basis.solution, found, quantiles, bread, *np.array(figures, float).T)


def check_loss(residuals: Array, q: Array | float) -> Array:
    return residuals * (q - (residuals < 0))  # type: ignore[no-any-return]


def bandwidth(q: float, n: int) -> float:
    """Hall and Sheather (1988), halved until it fits between 0 and 1."""
    normal = NormalDist()
    z = normal.inv_cdf(q)
    width: float = (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / n) ** (1 / 3)
    while width > min(q, 1 - q):
        width /= 2
    return width


def _bread(solver: Solver, q: float, n: int, parameters: Array) -> tuple[Array, Array, int]:
    """Each row's density is read from the gap between the fits on either side (Hendricks and Koenker 1992).

    Gives the sandwich's bread, the directions in which no row has a gap, and how many rows have none.
    """
    width, rows = bandwidth(q, n), solver.rows
    lower = solver.solve(q - width, parameters).parameters
    upper = solver.solve(q + width, 2 * parameters - lower).parameters
    gaps = rows.fitted(upper - lower)
    gaps[has_none := gaps <= MEETING * max(np.linalg.norm(parameters), np.abs(gaps).max())] = np.inf
    return *inverse_and_null(rows.gram(lambda piece: 2 * width / gaps[piece]), 0.0), int(has_none.sum())


def _prefixes(quantiles: Sequence[float]) -> list[str]:
    return [f"q{q!r}:" for q in quantiles] if len(quantiles) > 1 else [""]


@dataclass(eq=False)
class QuantileResult(StackedResult):
    MODEL = "quantile"
    STATISTICS = ("q", "pinball")
    PREDICTS_MEAN = False
    PART = "q"

    quantiles: tuple[float, ...]
    bread: Array
    # These have a value for each quantile.
    losses: Array
    n_crossed: Array  # the rows that gave no density
    has_ties: Array  # whether other coefficients fit as well

    @property
    def kind(self) -> str:
        return f"quantile (q = {listed(self.quantiles)})"

    @property
    def q(self) -> float | tuple[float, ...]:
        return self.quantiles if len(self.quantiles) > 1 else self.quantiles[0]

    @property
    def pinball(self) -> float:
        """The mean of the loss that the fit minimises, over the rows and the quantiles."""
        return float(self.losses.mean())

    @property
    def prefixes(self) -> list[str]:
        return _prefixes(self.quantiles)

    @property
    def covariance_label(self) -> str:
        return "nid"

    def refitted(self, source: Source, design: Design) -> Result:
        return quantile(source, design, self.quantiles)

    def parts(self, scale: str = "response") -> dict[Level, Result]:
        several = self.quantiles if len(self.quantiles) > 1 else ()
        return {q: Part(self, place, self._labels(f"{q!r} quantile")) for place, q in enumerate(several)}

    def _labels(self, what: str) -> Labels:
        name = f"{'median' if what == '0.5 quantile' else what} of {self.design.response.text}"
        return Labels(name, name, f"fitted {name}")

    @property
    def labels(self) -> Labels:
        return self._labels("quantiles" if len(self.quantiles) > 1 else f"{self.q!r} quantile")

    def pinball_losses(self, errors: Array) -> Array:
        return check_loss(np.atleast_2d(errors), np.array(self.quantiles)[:, None]).mean(axis=0)  # type: ignore[no-any-return]

    def scores(self) -> Scores:
        """A row on the fit counts as below it (Parente and Santos Silva 2016)."""
        found, mean_weight = self.estimates, self.data.total_weight / self.n
        ties = 100 * TIE * found.unit * np.linalg.norm(found.parameters, axis=1, keepdims=True)
        ties += np.spacing(abs(found.centre))

        def factors(rows: Rows) -> Array:
            return (
                rows.weighted(np.array(self.quantiles)[:, None] - (self.residuals(rows) <= ties))
                / mean_weight
            )

        return StackedScores(self.basis, self.bread, factors)

    def summary_statistics(self) -> list[list[Statistic]]:
        return [[Statistic("n", self.n, "count"), Statistic("pinball loss", self.pinball)]]

    def summary_tables(self) -> list[Table]:
        rows: Table = [[repr(q), loss] for q, loss in zip(self.quantiles, self.losses.tolist(), strict=True)]
        return [[["q", "pinball loss"], *rows]] if len(rows) > 1 else []

    def own_notes(self) -> Iterator[str]:
        if tied := [q for q, has_ties in zip(self.quantiles, self.has_ties, strict=True) if has_ties]:
            yield f"At q = {listed(tied)}, other coefficients fit equally well. These give the lowest such fit."
        if self.robust is None:
            yield "Standard errors allow the spread to change with the predictors (nid)."
        yield from self.unknown_errors(
            "the fits at nearby quantiles are the same, because the rows are too few or their responses are tied"
        )
        if self.estimates.blind is None and (count := int(self.n_crossed.max())):
            yield (
                f"The fits at nearby quantiles meet or cross at {count:,} row(s), which then add nothing to the "
                "precision. If those are many, the standard errors are rough."
            )
        if self.design.weights is not None:
            yield f"The fit is weighted by {spoken(self.design.weights)}, which multiplies each row's loss."
        yield from super().own_notes()

    def document(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in ("bread", "losses", "n_crossed", "has_ties")}
        return {"quantile": {"q": list(self.quantiles), **arrays}, **super().document()}

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        own = fields.part("quantile")
        quantiles = tuple(own.numbers("q", (None,)).tolist())
        own.require(quantiles and 0 < min(quantiles) <= max(quantiles) < 1, "q", "be between 0 and 1")
        solution, found = read_estimates(fields, design, _prefixes(quantiles))
        figures = (own.numbers(name, (len(quantiles),)) for name in ("losses", "n_crossed", "has_ties"))
        return cls(solution, found, quantiles, own.numbers("bread", (found.parameters.size,) * 2), *figures)
