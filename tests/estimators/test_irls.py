"""The IRLS loop with families and weights that are defined here, against R (`reference/irls.R`)."""

import json
from pathlib import Path

import numpy as np
import pytest
from opening import open_model

from fitline.estimators.glm.families import POISSON, Family
from fitline.estimators.glm.irls import Start, irls
from fitline.estimators.glm.links import IDENTITY, LOG
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.result import glm
from fitline.estimators.glm.steps import Coefficients, WeightedLeastSquares
from fitline.estimators.least_squares import least_squares
from fitline.moments.reading import Reading
from fitline.moments.rows import as_floats

R = json.loads((Path(__file__).parents[1] / "reference" / "irls.json").read_text())


def test_a_family_defined_elsewhere():
    """The inverse Gaussian is the Tweedie family with a power of 3, but these formulas are its own."""
    family = Family(
        "inverse_gaussian",
        (LOG,),
        variance=lambda mu, *_: mu**3,
        deviance=lambda y, mu, *_: (y - mu) ** 2 / (mu**2 * y),
        has_zeros=False,
        has_dispersion=True,
        compiles=False,
    )
    fit = glm(*open_model("loss ~ air + water + acid", R["stackloss"], None), Model(family, LOG))
    np.testing.assert_allclose([fit.coef, fit.stderr], R["inverse_gaussian"], rtol=1e-8)


def test_a_step_to_negative_means_is_halved():
    x, y = np.arange(8.0), np.array([3, 0, 4, 9, 6, 4, 8, 10])
    source, design = open_model(x, y, None)
    first, model = least_squares(source, design), Model(POISSON, IDENTITY)
    safe = Coefficients.of(first).constant(5.0)
    step = (Coefficients.of(first) - safe) * 4.0
    bold = safe - step * -1.0
    assert bold.raw[0] < 0
    last, _ = irls(WeightedLeastSquares(Reading.of(source, design), model.reweight, first), Start(bold, step))
    ratios = y / (last.fit.coef[0] + last.fit.coef[1] * x)
    np.testing.assert_allclose([ratios.sum(), x @ ratios], [8, x.sum()], rtol=1e-8)


def huber(size):
    return np.minimum(1, 1.345 / size), np.where(size < 1.345, size**2 / 2, 1.345 * (size - 1.345 / 2))


def bisquare(size):
    inside = np.maximum(1 - (size / 4.685) ** 2, 0)
    return inside**2, 1 - inside**3


@pytest.mark.parametrize("weights_and_losses", [huber, bisquare])
def test_robust_weights(weights_and_losses):
    answer = R[weights_and_losses.__name__]

    def reweight(rows, values):
        weights, losses = weights_and_losses(abs(as_floats(rows.variables[-1]) - values) / answer["scale"])
        return rows.reweighted(weights), losses.sum()

    source, design = open_model("loss ~ air + water + acid", R["stackloss"], None)
    first = least_squares(source, design)
    method = WeightedLeastSquares(Reading.of(source, design), reweight, first, unit=answer["scale"])
    last, _ = irls(method, Start(Coefficients.of(first)))
    np.testing.assert_allclose(last.fit.coef, answer["coef"], rtol=1e-8)
