"""Ridge with more columns than rows, and ridge on standardised columns."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

import fitline
from fitline import FormulaError, fit, fit_logistic
from fitline.api import wide


def data(n, p):
    rng = np.random.default_rng(p)
    x = rng.standard_normal((n, p)) + rng.standard_normal((n, 1)) + 2
    return x, x[:, :3] @ [3.0, -2.0, 1.0] + rng.standard_normal(n)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, 1 + np.arange(30) % 4])
def test_wide_fits_are_scikit_learns(intercept, weights):
    x, y = data(30, 250)
    peer = Ridge(3.0, fit_intercept=intercept, solver="svd").fit(x, y, weights)
    m = fit(x, y, ridge=3.0, intercept=intercept, weights=weights)
    assert_allclose([m.intercept, *m.coef[intercept:]], [peer.intercept_, *peer.coef_], atol=1e-11)
    assert_allclose(m.predict(x + 1), peer.predict(x + 1), atol=1e-10)
    peer = LogisticRegression(C=0.5, fit_intercept=intercept, solver="newton-cholesky", tol=1e-13)
    peer.fit(x, y > 4, weights)
    m = fit_logistic(x, y > 4, ridge=2.0, intercept=intercept, weights=weights)
    assert_allclose(m.predict(x + 1), peer.predict_proba(x + 1)[:, 1], atol=1e-10)


def test_columns_in_very_different_units_and_repeated_rows_keep_their_digits():
    x, y = data(6, 210)
    x[:, 7], x[:, 100], x[5] = x[:, 7] * 1e9, x[:, 100] * 1e5 + 1e9, 0
    x[5] = x[2]
    rows = np.vectorize(Fraction, [object])(x)
    rows, target = rows - rows.sum(axis=0) / 6, np.array(list(map(Fraction, y)))
    system = np.column_stack([rows @ rows.T + np.eye(6, dtype=int).astype(object), target - target.sum() / 6])
    for i in range(6):
        pivot = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot)
        system[i] = pivot
    assert_allclose(fit(x, y, ridge=1).coef[1:], (system[:, -1] @ rows).astype(float), rtol=1e-9)


@pytest.mark.parametrize(
    "options", [{"ridge": 0.5}, {"ridge": "auto"}, {"ridge": "auto", "standardize": True}]
)
def test_the_rows_and_the_sums_give_one_fit(options, monkeypatch):
    x, y = data(20, 40)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y, g=list("abcd") * 5, w=np.arange(20) % 3)
    frame.loc[4, "x0"] = np.nan
    summed = fit("y ~ . + x1:g", frame, weights="w", **options)
    monkeypatch.setattr(wide, "FEW_COLUMNS", 10)
    m = fit("y ~ . + x1:g", frame, weights="w", **options)
    assert (m.kind, m.names, m.n, m.n_dropped) == ("wide ridge", summed.names, summed.n, summed.n_dropped)
    assert_allclose(m.coef, summed.coef, rtol=1e-5 if options["ridge"] == "auto" else 1e-10)
    assert_allclose([m.ridge, m.r2, m.df_resid], [summed.ridge, summed.r2, summed.df_resid], rtol=1e-4)


def test_a_wide_fit_that_has_its_rows_can_take_more(monkeypatch):
    monkeypatch.setattr(wide, "FEW_COLUMNS", 10)
    x, y = data(30, 20)
    first, second, whole = (fit(x[rows], y[rows], ridge=2) for rows in (slice(15), slice(15, 30), slice(30)))
    assert_allclose(first.update(x[15:], y[15:]).coef, whole.coef, rtol=1e-11)
    assert_allclose(fitline.merge([first, second]).coef, whole.coef, rtol=1e-11)


def test_past_the_limit_of_the_sums_a_fit_is_saved_and_needs_a_penalty(tmp_path):
    x, y = data(8, 4200)
    m = fit(x, y, ridge=1.0)
    m.save(tmp_path / "m.json")
    loaded = fitline.load(tmp_path / "m.json")
    assert (tmp_path / "m.json").stat().st_size < 400 * 4200
    assert repr(loaded) == repr(m)
    assert_allclose(loaded.predict(x + 1), Ridge().fit(x, y).predict(x + 1), rtol=1e-9)
    with pytest.raises(FormulaError, match=r"4,200 terms.*ridge="):
        fit(x, y)
    with pytest.raises(FormulaError, match="limit is 100,000"):
        fit(np.zeros((2, 100_001)), [0, 1], ridge=1.0)


@pytest.mark.parametrize("shape", [(80, 4), (20, 220)])
def test_standardize_is_the_fit_to_standardised_columns(shape):
    x, y = data(*shape)
    x *= np.geomspace(1e-3, 1e3, shape[1])
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    m = fit(x, y, ridge=5.0, standardize=True)
    assert_allclose(m.coef[1:] * x.std(axis=0), Ridge(5.0).fit(z, y).coef_, rtol=1e-8)
    assert fit(x, y, ridge="auto", standardize=True).ridge == pytest.approx(
        fit(z, y, ridge="auto").ridge, 1e-3
    )
    peer = LogisticRegression(C=0.2, solver="newton-cholesky", tol=1e-13).fit(z, y > 4)
    for fitted, expected in (
        (m, Ridge(5.0).fit(z, y).predict(z)),
        (fit_logistic(x, y > 4, ridge=5.0, standardize=True), peer.predict_proba(z)[:, 1]),
    ):
        assert_allclose(pickle.loads(pickle.dumps(fitted)).predict(x), expected, rtol=1e-8)


def test_an_update_standardises_all_the_rows():
    x, y = data(60, 3)
    x[30:] *= 4
    updated = fit(x[:30], y[:30], ridge=5.0, standardize=True).update(x[30:], y[30:])
    assert_allclose(updated.coef, fit(x, y, ridge=5.0, standardize=True).coef, rtol=1e-12)


def test_ridge_from_the_rows_has_diagnostics_and_is_updated_once_loaded(tmp_path):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(30, 205)), random.normal(size=30)
    m, centred = fitline.fit(x[:20], y[:20], ridge=50.0), x[:20] - x[:20].mean(axis=0)
    products = centred @ centred.T
    leverage = 1 / 20 + np.linalg.solve(products + 50 * np.eye(20), products).diagonal()
    assert_allclose(m.diagnostics()["leverage"], leverage, rtol=1e-9)
    m.save(tmp_path / "m.json")
    updated = fitline.load(tmp_path / "m.json").update(x[20:], y[20:])
    assert_allclose(updated.coef, fitline.fit(x, y, ridge=50.0).coef, rtol=1e-9)


def test_a_penalised_classifier_is_scored_and_has_a_likelihood():
    random = np.random.default_rng(0)
    x = random.normal(size=(24, 205))
    y = x[:, 0] > 0
    for m in (
        fitline.fit_logistic(x, y, ridge=30.0),
        fitline.fit_lasso(x, y, family="binomial", penalty=0.2),
    ):
        chances = np.where(y, m.predict(x), 1 - m.predict(x))
        score = m.score(x, y)
        assert_allclose([m.loglik, -24 * score.log_loss], np.log(chances).sum())
        assert_allclose(score.accuracy, np.mean(chances > 0.5))
