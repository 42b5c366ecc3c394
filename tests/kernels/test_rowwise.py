"""Row formulas, compiled and not."""

import numpy as np
import pytest
from opening import open_model

from fitline.estimators.glm.logistic import LOGISTIC
from fitline.kernels.rowwise import RowFormula
from fitline.moments.reading import Reading


@pytest.fixture(params=["always", "never"], autouse=True)
def mode(request, jit_mode):
    jit_mode(request.param)


def elementary(x, y, z, power, term, parameter):
    logs = np.where(parameter > 0.0, np.log1p(y), np.log(y))
    return np.where(power == 0.0, np.exp(x), np.power(y, power)), np.maximum(z, logs), term


ELEMENTARY = RowFormula(elementary)
ENDS = [0, 1, -1, -2, np.inf, -np.inf, np.nan]


def test_the_elementary_functions_agree_with_numpy():
    rng = np.random.default_rng(0)
    x = np.array([*rng.uniform(-700, 700, 500), *rng.normal(size=499), 800, -800, *ENDS])
    near = rng.uniform(-1, 1, 250) * 10 ** rng.uniform(-17, 0, 250)
    y = np.array([*10 ** rng.uniform(-300, 300, 250), *rng.uniform(-1, 3, 251), *near, *(1 + near), *ENDS])
    with np.errstate(all="ignore"):
        for parameter, log in [(0.0, np.log), (1.0, np.log1p)]:
            exps, logs, summed = ELEMENTARY((x[1:], y[1:], -np.inf, 0.0, np.arange(1007)), parameter)
            np.testing.assert_allclose([exps, logs], [np.exp(x[1:]), log(y[1:])], rtol=1e-15)
            assert summed == 1007 * 1006 / 2
    y = rng.uniform(0, 9, 20)
    powers, largest, _ = ELEMENTARY((y, y, np.nan, 1.5, y), 0.0)
    np.testing.assert_allclose([powers, largest], [y**1.5, y * np.nan], rtol=4e-15)


def test_a_changed_formula_is_not_taken_from_the_cache():
    def scaled_by(factor):
        return RowFormula(lambda x, _, __, ___, ____, _____: (x * factor, x, x))

    assert [scaled_by(factor)((np.ones(1), 0.0, 0.0, 0.0, 0.0), 0.0)[0][0] for factor in (2.0, 3.0)] == [2, 3]


def test_logistic_working_rows_keep_their_digits():
    rng = np.random.default_rng(3)
    log_odds = np.concatenate([rng.uniform(-25, 25, 297), [0, 1e-300, -1e-9]])
    outcomes, weights = rng.random(300) < 0.5, rng.uniform(0.1, 9, 300)
    rows = Reading.of(*open_model(log_odds, outcomes, None, weights=weights)).fold(lambda rows: rows, None)
    working, deviance = LOGISTIC.reweight(rows, log_odds)
    yes, no = 1 / (1 + np.exp(-log_odds)), 1 / (1 + np.exp(log_odds))
    np.testing.assert_allclose(working.weights, weights * yes * no, rtol=4e-15)
    response = log_odds + np.where(outcomes, 1 / yes, -1 / no)
    np.testing.assert_allclose(working.variables[-1].values, response, rtol=1e-14)
    losses = np.logaddexp(0, np.where(outcomes, -log_odds, log_odds))
    assert deviance == pytest.approx(2 * weights @ losses, rel=1e-14)
