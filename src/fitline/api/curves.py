"""Fitting a curve that is not linear in its parameters."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fitline.api.fitting import fitted
from fitline.api.model_frame import columns_named, model_frame
from fitline.api.verbs import checked, with_options
from fitline.errors import FitlineError
from fitline.estimators.curve.groups import fit_each
from fitline.estimators.curve.result import nonlinear
from fitline.estimators.curve.settings import by_name, start_and_box
from fitline.formula.curve import Curve, bind_curve, parse_curve
from fitline.kernels.vector import Array
from fitline.many.each_group import ALL_AT_ONCE, GroupResults
from fitline.models.fit import Fit
from fitline.moments.design import Design
from fitline.moments.reading import Reading
from fitline.options import FitOptions
from fitline.sources import Source, open_source

_AT_ONCE_OPTIONS = frozenset({"start", "bounds", "weights", "sigma"})


@with_options
def fit_curve(formula: str, data: Any, **options: Any) -> Fit:
    """Fit a curve by least squares. The names in the formula that are not columns are its parameters.

    >>> rates = {"conc": [1, 2, 4, 8], "rate": [3.4, 4.9, 6.7, 8.0]}
    >>> fit_curve("rate ~ vmax * conc / (k + conc)", rates).coef.round(2)
    array([10.01,  2.01])

    No starting values are needed. These shapes stand for their formulas: exponential(x), power(x),
    michaelis_menten(x), logistic4(x) and gaussian(x).
    """
    asked = checked("fit_curve", options)
    curve, source, design = _curve_frame(formula, data, asked)
    start, box = start_and_box(curve, asked.start, asked.bounds)
    return Fit(fitted(lambda *_: nonlinear(curve, source, design, start, box), source, design, asked))


def _curve_frame(formula: str, data: Any, options: FitOptions) -> tuple[Curve, Source, Design]:
    if not isinstance(formula, str):
        raise FitlineError('The first argument is a formula, as in fit_curve("y ~ a * exp(b * x)", data).')
    mentioned = (*parse_curve(formula)[0].mentioned, *columns_named(options))
    source = open_source(data, mentioned=mentioned, **options.reading)
    declared = [*by_name("start", options.start), *by_name("bounds", options.bounds)]
    curve = bind_curve(formula, source.names, source.kind, declared)
    options.reading = {}  # the source has them
    return curve, *model_frame(curve.reading_formula, source, None, options)


def _fit_curves(formula: str, rows: Source, edges: Array, **options: Any) -> GroupResults | None:
    asked = checked("fit_curve", options)
    if not _AT_ONCE_OPTIONS.issuperset(asked.given):
        return None
    curve, source, design = _curve_frame(formula, rows, asked)
    start, box = start_and_box(curve, asked.start, asked.bounds)
    reading = Reading.of(source, replace(design, refuses_rows=False))
    (batch,) = source.batches(reading.wanted)
    found = fit_each(curve, reading.recipe.rows(batch), edges, start, box)
    with np.errstate(all="ignore"):
        df: Array = found.n - np.count_nonzero(box.lower < box.upper)
        sigma, r2 = np.sqrt(found.sse / df), 1 - found.sse / found.total
    stderr, df = (found.reach, df + np.inf) if design.has_sigma else (found.reach * sigma[:, None], df)
    done = ~np.isnan(found.sse)
    return GroupResults(list(curve.parameters), found.theta, stderr, found.n, df, r2, sigma, done)


ALL_AT_ONCE[fit_curve] = _fit_curves
