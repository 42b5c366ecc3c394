import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import table
from reference.robust import cases, data_of, first_case, options_of
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from fitline import FitlineError, compare, fit_logistic

CASE = first_case("multinomial")
WOMEN, WORK = data_of(CASE), CASE["formula"]
IRIS = table({"dataset": "datasets/iris"})


@cases("multinomial")
def test_it_is_multinom(case):
    data, options = data_of(case), options_of(case)
    m = fit_logistic(case["formula"], data, **options)
    assert list(m.classes) == case["classes"]
    assert (np.abs(m.coef - case["as_given"]) < 1e-4 * m.stderr).all()
    assert_allclose([m.coef, m.stderr], [case["coef"], case["stderr"]], rtol=1e-8)
    assert_allclose([m.deviance, m.aic], [case["deviance"], case["aic"]], rtol=1e-10)
    assert_allclose(m.predict(data[:1])[0], case["first_row"], rtol=1e-8)
    for name, asked in {"HC0": {"cov": "HC0"}, "clustered": {"cluster": "k"}}.items():
        assert_allclose(fit_logistic(case["formula"], data, **options, **asked).stderr, case[name], rtol=1e-8)


def test_means_and_effects_are_those_of_emmeans_and_marginaleffects():
    m = fit_logistic(WORK, WOMEN)
    means, expected = m.means("children"), CASE["means_table"]
    assert_allclose(
        [means["estimate"], means["stderr"]], [expected["estimate"], expected["stderr"]], rtol=1e-5
    )
    theirs = pd.DataFrame(CASE["effects"]).rename(columns={"group": "class"})
    both = m.effects().to_pandas().merge(theirs, on=["class", "term", "contrast"])
    assert len(both) == len(theirs) == 18
    assert_allclose(both[["estimate_x", "stderr"]], both[["estimate_y", "std.error"]], rtol=1e-3)


def test_predictions_scores_and_comparisons():
    m, smaller = fit_logistic(WORK, WOMEN), fit_logistic("partic ~ hincome", WOMEN)
    p, odds, score = m.fitted(), np.exp(m.predict(WOMEN, scale="link")), m.score(WOMEN)
    assert_allclose(odds, p / p[:, :1])
    assert_allclose(m.residuals(), pd.get_dummies(WOMEN.partic) - p, atol=1e-14)
    expected = log_loss(WOMEN.partic, p), roc_auc_score(WOMEN.partic, p, multi_class="ovr")
    assert (score.log_loss, score.auc) == pytest.approx(expected)
    assert score.accuracy == pytest.approx(np.mean(p.argmax(axis=1) == WOMEN.partic.cat.codes))
    tested = compare(smaller, m)
    assert (tested.df, tested.statistic) == pytest.approx((10, smaller.deviance - m.deviance))
    assert len(m.predict_interval(WOMEN[:0])) == 0


@pytest.mark.parametrize("standardize", [False, True])
def test_ridge_is_scikit_learns_penalty(standardize):
    x = IRIS.iloc[:, :4].assign(twice=2 * IRIS["Sepal.Width"]).to_numpy()
    seen = x / x.std(axis=0) if standardize else x
    theirs = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-13).fit(seen, IRIS.Species)
    m = fit_logistic(x, IRIS.Species, ridge=2, standardize=standardize)
    assert_allclose(m.predict(x), theirs.predict_proba(seen), atol=1e-8)
    assert np.isnan(m.stderr).all()
    assert_allclose(pickle.loads(pickle.dumps(m)).predict(x), m.predict(x), rtol=1e-10)


def test_many_rows_in_memory_are_fitted_as_a_file_is(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((20_000, 2)), columns=["a", "b"])
    data["y"] = (data.to_numpy() @ rng.standard_normal((2, 5)) / 2 + rng.gumbel(size=(20_000, 5))).argmax(
        axis=1
    )
    data["w"], data["rare"] = rng.uniform(1, 2, 20_000), data.groupby("y").cumcount() < 2
    data.to_parquet(tmp_path / "t.parquet")
    m, streamed = (fit_logistic("y ~ a + b + rare", d, weights="w") for d in (data, tmp_path / "t.parquet"))
    assert_allclose([m.coef, m.stderr], [streamed.coef, streamed.stderr], rtol=1e-7)
    x, p = np.column_stack([np.ones(20_000), data[["a", "b", "rare"]].astype(float)]), m.fitted()[:, 1:]
    spread = (p[:, :, None] * (np.eye(4) - p[:, None])) * data.w.to_numpy()[:, None, None]
    information = np.einsum("ijk,il,im->jlkm", spread, x, x, optimize=True).reshape(16, 16)
    assert_allclose(m.cov, np.linalg.inv(information), rtol=1e-7, atol=1e-14)


def test_offsets_and_units_change_nothing():
    moved = WOMEN.assign(hincome=(WOMEN.hincome + 1e9) * 2.0**400)
    assert_allclose(*(fit_logistic(WORK, data)["parttime:hincome"].t for data in (WOMEN, moved)), rtol=1e-9)


def test_separation_is_refused_by_name():
    with pytest.raises(FitlineError, match=r"'setosa' is separated from .* by 'Petal.Length' \(complete"):
        fit_logistic("Species ~ Petal.Length", IRIS)
    with pytest.raises(FitlineError, match=r"'parttime' is separated .* by 'region\[BC\]' \(quasi"):
        fit_logistic(WORK, WOMEN.query("not (region == 'BC' and partic == 'parttime')"))


def test_one_wild_value_is_not_taken_for_separation():
    wild = WOMEN.assign(hincome=WOMEN.hincome.where(WOMEN.index != 0, -1e8))
    wild.loc[0, "partic"] = "fulltime"
    assert_allclose(fit_logistic(WORK, wild).coef, fit_logistic(WORK, WOMEN[1:]).coef, rtol=1e-7)


def test_refusals():
    with pytest.raises(FitlineError, match="HC2 and HC3"):
        fit_logistic(WORK, WOMEN, cov="HC3")
    with pytest.raises(FitlineError, match="'partic' is 'parttime' can be used"):
        fit_logistic(WORK, WOMEN, weights=(WOMEN.partic != "parttime") * 1.0)
    with pytest.raises(FitlineError, match="single slope"):
        _ = fit_logistic("partic ~ hincome", WOMEN).slope
