"""Poisson fits with absorbed effects, against Newton's method on the dummy columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fitline
from fitline import DataError, FitlineError, FitlineWarning

FORMULA = "y ~ x + z | firm + year"


def counts(level=1.0):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(
        {"firm": np.arange(120) // 6, "year": np.arange(120) % 6, "time": rng.uniform(1, 3, 120)}
    )
    d["x"], d["z"] = rng.normal(size=120).round(3) + d["firm"] // 8, rng.normal(size=120)
    return d.assign(y=rng.poisson(d["time"] * np.exp(level + d["x"] / 2 + np.sin(d["firm"]))))


def newton(d, offset=0.0):
    x = np.column_stack(
        [d["x"], d["z"], pd.get_dummies(d["firm"]), pd.get_dummies(d["year"], drop_first=True)]
    )
    coef = np.linalg.lstsq(x, np.log(d["y"] + 0.5) - offset)[0]
    for _ in range(30):
        mu = np.exp(x @ coef + offset)
        inverse = np.linalg.inv(x.T * np.asarray(mu) @ x)
        coef += inverse @ x.T @ (d["y"] - mu)
    return [*coef[:2], *np.sqrt(inverse.diagonal()[:2])], np.asarray(mu)


def poisson(formula, d, **options):
    return fitline.fit_glm(formula, d, family="poisson", **options)


@pytest.mark.parametrize("level", [1, 20])
def test_the_dummy_variable_fit(level):
    d = counts(level)
    expected, mu = newton(d, np.log(d["time"]))
    m = poisson(FORMULA.replace("|", "+ offset(log(time)) |"), d)
    assert [*m.coef, *m.stderr] == pytest.approx(expected, rel=1e-10, abs=1e-15)
    assert m.loglik == pytest.approx(stats.poisson.logpmf(d["y"], mu).sum())
    again = pickle.loads(pickle.dumps(m))
    assert str(again) == str(m)
    assert again.predict(d) == pytest.approx(mu, rel=1e-10)


def test_an_offset_in_a_column_costs_no_digits():
    d = counts().assign(x=lambda d: (d["x"] * 1024).round())
    m = poisson(FORMULA, d.assign(x=d["x"] + 1e12 * d["firm"]))
    assert [*m.coef, *m.stderr] == pytest.approx(newton(d)[0], rel=1e-10)


def test_levels_of_zeros_and_singletons_are_dropped():
    more = pd.DataFrame(
        {"firm": [50, 50, 51, 52, 52], "year": [0, 1, 0, 9, 0], "y": [0, 0, 3, 2, 0], "x": 1, "z": 2}
    )
    m = poisson(FORMULA, pd.concat([counts(), more]))
    assert (m.n, m.n_singletons) == (120, 3)
    assert [*m.coef, *m.stderr] == pytest.approx(newton(counts())[0], rel=1e-10)


def test_separated_rows_are_dropped_and_their_term_is_nan():
    d = counts(0).assign(rare=0.0)
    zeros = d.index[d["y"] == 0][[0, 5, 9]]
    d.loc[zeros, "rare"] = [1, 2, 40]
    with pytest.warns(FitlineWarning, match="'rare'"):
        m = poisson(FORMULA.replace("|", "+ rare |"), d)
    assert m.n == 117
    assert [*m.coef[:2], *m.stderr[:2]] == pytest.approx(newton(d.drop(zeros))[0], rel=1e-10)


def test_zeros_that_the_effects_alone_separate():
    """Firm 50's counts are all in a year of its own, whose effect can rise as the firm's falls."""
    more = pd.DataFrame({"firm": [50, 50, 50, 50], "year": [9, 9, 0, 1], "y": [2, 2, 0, 0], "x": 1, "z": 2})
    m = poisson(FORMULA, pd.concat([counts(), more]))
    assert m.n == 122
    assert [*m.coef, *m.stderr] == pytest.approx(newton(counts())[0], rel=1e-10)


def test_a_zero_at_a_wild_value_is_not_taken_for_separation():
    d = counts(0)
    d.loc[d.index[d["y"] == 0][0], "x"] = 1e9
    m = poisson(FORMULA, d)
    assert m.n == 120
    assert abs(m.coef[0]) < 1e-7


def test_what_is_refused():
    with pytest.raises(DataError, match="is -1 in row 0"):
        poisson(FORMULA, counts().assign(y=-1))
    with pytest.raises(DataError, match="nothing is left"):
        poisson(FORMULA, counts().assign(y=0))
    with pytest.raises(FitlineError, match="only fixed effects"):
        poisson("y ~ 1 | firm | x ~ z", counts())
    with pytest.raises(FitlineError, match="offset"):
        fitline.compare(poisson("y ~ x | firm + year", counts()), poisson(FORMULA, counts(), exposure="time"))
