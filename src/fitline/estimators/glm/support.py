"""Refusing a response that a family cannot have, and a fit that runs into the edge of its range."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fitline.errors import DataError, FitlineError
from fitline.estimators import least_squares
from fitline.estimators.glm.families import Family
from fitline.estimators.glm.irls import NotConverged
from fitline.estimators.glm.model import Model, offsets
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.design import Design
from fitline.moments.levels import listed
from fitline.moments.merging import merge
from fitline.moments.projection import Projection
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows, as_floats, factor_labels
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments, summarise
from fitline.sources import Source

# A fitted mean this close to an end of its range, against the response's mean, is on it.
EDGE = 1e-7


def summarise_response(
    source: Source, design: Design, family: Family, *, whole: bool = False
) -> tuple[Solution, bool]:
    """The response's least-squares fit, and whether it is all whole numbers, as `whole` says that it must be."""

    def look(rows: Rows) -> tuple[Moments, bool]:
        moments, y = summarise(rows), as_floats(rows.variables[-1])
        if family.has_zeros:
            _refuse_any(rows, y < family.means[0], f"The {family.name} family has no negative values.")
        else:
            _refuse_any(rows, y <= 0, _ABOVE_ZERO.format(family.name))
        fractions = np.floor(y) < y
        if whole:
            _refuse_any(rows, fractions, _WHOLE.format(family.name))
        return moments, not fractions.any()

    data, is_whole = Reading.of(source, design).fold(look, lambda a, b: (merge(a[0], b[0]), a[1] and b[1]))
    least_squares.refuse_unusable(data)
    if family.means[0] == 0 and not data.ranges()[:, -1].any():
        raise DataError(f"{design.response.text!r} is 0 in every row used, so there are no events to fit.")
    return least_squares.solve(data, source), is_whole


_ABOVE_ZERO = (
    'This {} fit needs values above 0. For amounts that may be 0, use family="tweedie", with a power below 2.'
)
_WHOLE = (
    "The {} family is for counts, which are whole numbers. For a rate, fit its count and give exposure=. For "
    'other amounts, use family="quasipoisson", or robust errors (cov= or cluster=).'
)


def _refuse_any(rows: Rows, wrong: Array, rule: str) -> None:
    if wrong.any() and (wrong := wrong & rows.used()).any():
        row, name = int(wrong.argmax()), rows.design.response.text
        raise DataError(
            f"{name!r} is {as_floats(rows.variables[-1])[row]:.15g} in {rows.batch.locate(row)}. {rule}"
        )


def uniform_levels(reading: Reading, model: Model) -> str:
    """A sentence that names the levels with no events, or with nothing else; or nothing, if there are none."""
    design, most = reading.recipe.design, model.family.means[1]

    def levels_with(rows: Rows) -> list[list[set[str]]]:
        """For each factor, the levels that have an event, and those that have anything else."""
        y, used = as_floats(rows.variables[-1]), rows.used()
        return [
            [
                {str(labels.levels[code]) for code in np.unique(labels.codes[used & has])}
                for has in (y > 0, y < most)
            ]
            for labels in (factor_labels(factor, rows.batch) for factor in design.plan.factors)
        ]

    def join(a: list[list[set[str]]], b: list[list[set[str]]]) -> list[list[set[str]]]:
        return [[one | other for one, other in zip(*pair, strict=True)] for pair in zip(a, b, strict=True)]

    found = reading.fold(levels_with, join, rows_at_a_time(4)) if design.plan.factors else []
    return "".join(
        f" There are {what} where {factor.name!r} is {listed(sorted(levels))}."
        for factor, (events, others) in zip(design.plan.factors, found, strict=True)
        for what, levels in (("no events", others - events), ("only events", events - others))
        if levels
    )


def not_converged(error: NotConverged, reading: Reading, model: Model, moving: list[str]) -> FitlineError:
    which = f" The estimate for {listed(moving)} was still moving." if moving else ""
    if model.has_edges:
        which += f" {_edge_advice(model)}"
    elif model.family.is_binomial and model.is_canonical:
        which += " A penalty may help: fit_logistic with ridge= or firth=True."
    return NotConverged(f"{error}{which}{uniform_levels(reading, model)}")


def _edge_advice(model: Model) -> str:
    family = model.family
    outside = "a probability outside 0 to 1" if family.is_binomial else "a mean below 0"
    return (
        f"The {model.link.name} link can give {outside}, and where the best fit is on that edge it has no "
        f"standard errors. The {family.links[0].name} link has no edge."
    )


def refuse_edges(reading: Reading, model: Model, solution: Solution, data: Moments) -> None:
    """A row's mean may be on an end of the family's range, or its predictor past where the link is known."""
    link, (least, most), near = model.link, model.family.means, EDGE * data.response_mean

    def on_edge(eta: Array, y: Array) -> Array:
        mu = link.inverse(eta)
        return ((y == least) & (mu < near) & link.has_units) | ((y == most) & (mu > most - near))  # type: ignore[no-any-return]

    def past_limit(eta: Array, y: Array) -> Array:
        return ((y > least) & (eta < link.limits[0])) | ((y < most) & (eta > link.limits[1]))

    if model.has_edges and model.family.has_zeros and (row := _first_row(reading, solution, on_edge)):
        raise DataError(
            f"The fit runs into the edge of the {model.family.name} family's range in {row}. {_edge_advice(model)}"
            + uniform_levels(reading, model)
        )
    if not link.has_straight_tails and (row := _first_row(reading, solution, past_limit)):
        raise DataError(
            f"The outcome in {row} is too unlikely under the {link.name} link for its pull on the fit to be worked "
            "out. Look there for a wild value, or use the logit link."
        )


def _first_row(reading: Reading, solution: Solution, is_wrong: Callable[[Array, Array], Array]) -> str:
    project = Projection(solution, projection.fitted(solution))

    def look(rows: Rows) -> str:
        eta = project(rows.without_response())[0] + offsets(rows)
        with np.errstate(all="ignore"):
            wrong = is_wrong(eta, as_floats(rows.variables[-1])) & rows.used()
        return rows.batch.locate(int(wrong.argmax())) if wrong.any() else ""

    return reading.fold(look, lambda earlier, later: earlier or later, rows_at_a_time(8))
