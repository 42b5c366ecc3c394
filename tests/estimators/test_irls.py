"""The IRLS loop with families and weights that are defined here, against R (`reference/irls.R`)."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fitline import FitlineError
from fitline.api.model_frame import open_model
from fitline.estimators.glm.families import Family, Link
from fitline.estimators.glm.fitting import glm
from fitline.estimators.glm.irls import Start, irls
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.steps import Coefficients, WeightedLeastSquares
from fitline.estimators.least_squares import least_squares
from fitline.moments.reading import Reading
from fitline.moments.rows import as_floats

R = json.loads((Path(__file__).parents[1] / "reference" / "irls.json").read_text())


def y_log_ratio(y, mu):
    return np.where(y > 0.0, y * np.log(y / mu), 0.0)


LOG = Link("log", lambda mu: np.log(mu), lambda eta: np.exp(eta), lambda eta: np.exp(eta), limit=200.0)
POISSON = Family(
    "poisson",
    LOG,
    variance=lambda mu, _, __: mu,
    deviance=lambda y, mu, _, __: 2.0 * (y_log_ratio(y, mu) - (y - mu)),
    start=lambda y: y + 0.1,
)

NEGATIVE_BINOMIAL = Family(
    "negative binomial",
    LOG,
    variance=lambda mu, _, theta: mu + mu * mu / theta,
    deviance=lambda y, mu, _, theta: 2.0 * (y_log_ratio(y, mu) - y_log_ratio(y + theta, mu + theta)),
    start=POISSON.start,
    parameter=3.0,
    compiles=False,
)
GAMMA = Family(
    "gamma",
    Link("inverse", np.reciprocal, np.reciprocal, lambda eta: -(eta**-2)),
    variance=lambda mu, *_: mu**2,
    deviance=lambda y, mu, *_: 2 * ((y - mu) / mu - np.log(y / mu)),
    start=lambda y: y,
    compiles=False,
)


def fitted(formula, data, family, offset=None):
    source, design = open_model(formula, data, None, weights="w")
    if offset:
        offset = open_model(f"{offset} ~ year", data, None).design.response
    return glm(source, design, Model(family, family.link, offset))


def assert_as_in_r(fit, answer):
    unscaled = fit.solution.unscaled(np.linalg.norm(fit.solution.loadings, axis=0))
    np.testing.assert_allclose(fit.solution.coef, answer["coef"], rtol=1e-8)
    np.testing.assert_allclose(
        np.ldexp(unscaled, -fit.solution.residual_exponent), answer["stderr"], rtol=1e-8
    )
    np.testing.assert_allclose(
        [fit.deviance, fit.null_deviance], [answer["deviance"], answer["null_deviance"]], rtol=1e-10
    )


@pytest.mark.parametrize(
    ("name", "formula", "family", "offset"),
    [
        ("rates", "incidents ~ type + year", POISSON, "log(service)"),
        ("no_intercept", "incidents ~ 0 + year", POISSON, "log(service)"),
        ("counts", "incidents ~ type + year", POISSON, None),
        ("theta_3", "incidents ~ type + year", NEGATIVE_BINOMIAL, "log(service)"),
    ],
)
def test_counts(name, formula, family, offset):
    assert_as_in_r(fitted(formula, R["ships"], family, offset), R[name])


def test_a_file_with_gaps_and_idle_rows(tmp_path):
    ships = pl.DataFrame(R["ships"])
    first = ships.head(1)
    gaps = [first.with_columns(pl.lit(None, int).alias(name)) for name in ("incidents", "year", "w")]
    idle = first.with_columns(w=pl.lit(0, int), service=pl.lit(None, int))
    pl.concat([*gaps, ships, idle]).write_parquet(tmp_path / "t.parquet", row_group_size=9)
    fit = fitted("incidents ~ type + year", tmp_path / "t.parquet", POISSON, "log(service)")
    assert_as_in_r(fit, R["rates"])


def test_an_infinite_offset_is_refused_with_its_row():
    ships = R["ships"] | {"service": [1, 1, 0, *R["ships"]["service"][3:]]}
    with pytest.raises(FitlineError, match=r"offset 'log\(service\)' is missing or infinite in row 2"):
        fitted("incidents ~ year", ships, POISSON, "log(service)")


@pytest.mark.parametrize("unit", [1, 1e-15, 1e15])
def test_a_link_in_the_units_of_the_response(unit):
    data = R["stackloss"] | {"loss": np.array(R["stackloss"]["loss"]) * unit}
    answer = R["gamma"] | {name: np.array(R["gamma"][name]) / unit for name in ("coef", "stderr")}
    assert_as_in_r(fitted("loss ~ air + water + acid", data, GAMMA), answer)


def test_a_step_to_negative_means_is_halved():
    identity = Link("identity", lambda mu: mu, lambda eta: eta, np.ones_like, compiles=False)
    x, y = np.arange(8.0), np.array([3, 0, 4, 9, 6, 4, 8, 10])
    assert np.polyfit(x, y, 1, w=(y + 0.1) ** -0.5)[1] < 0  # the first step
    fit = fitted("y ~ x", {"x": x, "y": y, "w": np.ones(8)}, replace(POISSON, link=identity))
    ratios = y / (fit.solution.coef[0] + fit.solution.coef[1] * x)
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
