import inspect
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fitline.sklearn
from fitline import FitlineError
from fitline.sklearn import LinearRegression, LogisticRegression, Ridge

rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=(80, 3)) + 5, rng.uniform(0.5, 2, 80)
Y = X @ rng.normal(size=(3, 2)) + rng.normal(size=(80, 2))
LABELS = np.where(Y[:, 0] + rng.normal(size=80) > Y[:, 0].mean(), "yes", "no")


pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
NAMES = fitline.sklearn.__all__


@pytest.mark.parametrize("name", NAMES)
def test_scikit_learns_own_checks(name):
    estimator = getattr(fitline.sklearn, name)()
    if name.startswith(("LassoCV", "ElasticNetCV")):
        estimator.set_params(alphas=10, cv=3)
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("name", NAMES)
def test_signatures_are_those_of_the_installed_scikit_learn(name):
    ours, theirs = getattr(fitline.sklearn, name), getattr(linear_model, name)
    for method in ("__init__", "fit", "predict"):
        found, expected = (
            {
                own.name: (own.kind, own.default)
                for own in inspect.signature(getattr(kind, method)).parameters.values()
            }
            for kind in (ours, theirs)
        )
        extras = ("penalty", "n_jobs", "params") if name == "LogisticRegression" else ()
        assert [item for item in found.items() if item[0] in expected or item[0] not in extras] == [
            *expected.items()
        ]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("y", [Y, Y[:, 0], Y[:, :1]])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(LinearRegression, linear_model.LinearRegression), (Ridge, linear_model.Ridge)]
)
def test_regressors_match_also_a_row_at_a_time(ours, theirs, y, intercept):
    weights = np.where(np.arange(80) < 40, 1, WEIGHTS)
    expected, stepwise = theirs(fit_intercept=intercept).fit(X, y, weights), ours(fit_intercept=intercept)
    for row in range(80):
        stepwise.partial_fit(X[row : row + 1], y[row : row + 1], None if row < 40 else weights[row])
    for found in (ours(fit_intercept=intercept).fit(X, y, weights), stepwise):
        np.testing.assert_allclose(found.coef_, expected.coef_, rtol=1e-10, strict=True)
        np.testing.assert_allclose(found.intercept_, expected.intercept_, rtol=1e-10)
        np.testing.assert_allclose(found.predict(X), expected.predict(X), rtol=1e-10, strict=True)


@pytest.mark.parametrize(
    "options", [{}, {"C": 0.01}, {"C": math.inf}, {"class_weight": "balanced"}, {"fit_intercept": False}]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_logistic_regression_matches(options):
    expected = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-14, **options).fit(X, LABELS)
    found = LogisticRegression(**options).fit(X, LABELS)
    np.testing.assert_allclose(found.coef_, expected.coef_, rtol=1e-9)
    np.testing.assert_allclose(found.predict_proba(X), expected.predict_proba(X), rtol=1e-9)
    assert found.predict(X).tolist() == expected.predict(X).tolist()


def test_balanced_classes_go_by_the_samples_weights():
    expected = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-14, class_weight="balanced")
    weights = WEIGHTS * np.where(LABELS == "yes", 5, 1)
    found = LogisticRegression(class_weight="balanced").fit(X, LABELS, weights)
    np.testing.assert_allclose(found.intercept_, expected.fit(X, LABELS, weights).intercept_, rtol=1e-9)


def test_solver_settings_change_nothing():
    tuned = LogisticRegression(penalty=None, max_iter=1000, random_state=0, n_jobs=-1, solver="saga")
    assert (clone(tuned).fit(X, LABELS).coef_ == LogisticRegression(C=math.inf).fit(X, LABELS).coef_).all()
    assert LinearRegression(n_jobs=2).fit(X, Y).rank_ == 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LinearRegression", {"positive": True}),
        ("LinearRegression", {"tol": 0.9}),
        ("Ridge", {"positive": True}),
        ("RidgeCV", {"cv": 3}),
        ("RidgeCV", {"scoring": "neg_mean_absolute_error"}),
        ("Lasso", {"positive": True, "alpha": 0.01}),
        ("LassoCV", {"positive": True}),
        ("LogisticRegression", {"solver": "liblinear", "random_state": 0}),
        ("LogisticRegression", {"solver": "liblinear", "random_state": 0, "intercept_scaling": 9}),
    ],
)
def test_parameters_that_ask_for_another_model_get_it(name, options):
    y = LABELS if name == "LogisticRegression" else Y[:, 0]
    found = getattr(fitline.sklearn, name)().fit(X, y).set_params(**options).fit(X, y)
    np.testing.assert_allclose(
        found.coef_, getattr(linear_model, name)(**options).fit(X, y).coef_, rtol=1e-10
    )
    assert not hasattr(found, "fit_")


@pytest.mark.parametrize("solver", ["liblinear", "saga"])
def test_penalty_is_a_parameter_in_every_version(solver):
    found = LogisticRegression(penalty="l1", C=0.02, solver=solver).fit(X, LABELS)
    assert (
        np.count_nonzero(found.coef_)
        < 3
        == np.count_nonzero(found.set_params(penalty="l2").fit(X, LABELS).coef_)
    )


@pytest.mark.skipif(
    "alpha" not in linear_model.LogisticRegression().get_params(), reason="needs scikit-learn 1.10"
)
def test_alpha_is_one_over_c_and_poisson_has_an_l1_share():
    assert (
        LogisticRegression(alpha=4).fit(X, LABELS).coef_ == LogisticRegression(C=0.25).fit(X, LABELS).coef_
    ).all()
    with pytest.raises(ValueError, match="not both"):
        LogisticRegression(alpha=4, C=2).fit(X, LABELS)
    counts, options = np.exp(Y[:, 0] - Y[:, 0].mean()).round(), {"alpha": 0.5, "l1_ratio": 0.8}
    expected = linear_model.PoissonRegressor(tol=1e-12, max_iter=1000, **options).fit(X, counts)
    found = fitline.sklearn.PoissonRegressor(**options).fit(X, counts)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-6)


def test_grid_search_over_a_pipeline():
    def search(ridge):
        return GridSearchCV(make_pipeline(StandardScaler(), ridge), {"ridge__alpha": [0.1, 3, 100]}).fit(
            X, Y[:, 0]
        )

    scores = [search(ridge).cv_results_["mean_test_score"] for ridge in (Ridge(), linear_model.Ridge())]
    np.testing.assert_allclose(*scores, rtol=1e-10)


def test_the_fit_is_exposed_with_names_and_without_rows():
    frame = pd.DataFrame(np.tile(X, (100, 1)), columns=["a", "b", "y"])
    model = LinearRegression().fit(frame, np.tile(Y[:, 0], 100))
    assert model.fit_.names == ["Intercept", "a", "b", "y"]
    assert len(pickle.dumps(model)) < 5000


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(40, 6), (10, 30), (12, 210)])
def test_collinear_columns_get_the_solution_of_least_norm(shape, intercept):
    x, y = rng.integers(9, size=shape).astype(float), rng.normal(size=shape[0])
    x[:, 0], x[:, 1], x[:, 2] = 7, 100 * x[:, 3], x[:, 4] - x[:, 5] + 2
    expected = linear_model.LinearRegression(fit_intercept=intercept).fit(x, y)
    stepwise = LinearRegression(fit_intercept=intercept).partial_fit(x[:4], y[:4]).partial_fit(x[4:], y[4:])
    for found in (LinearRegression(fit_intercept=intercept).fit(x, y), stepwise):
        np.testing.assert_allclose(
            found.coef_, np.linalg.pinv(x - intercept * x.mean(0), 1e-12) @ y, atol=1e-9
        )
        np.testing.assert_allclose(found.predict(x + 1), expected.predict(x + 1), atol=1e-8)
        np.testing.assert_allclose(found.singular_, expected.singular_, atol=1e-9)
        assert found.rank_ == expected.rank_


def test_a_column_in_small_units_is_kept_and_one_of_rounding_error_is_not():
    units = np.array([1e15, 1, 1e-3])
    expected = linear_model.LinearRegression().fit(X, Y[:, 0]).coef_
    np.testing.assert_allclose(LinearRegression().fit(X * units, Y[:, 0]).coef_ * units, expected)
    noisy = np.column_stack([X, 1e-17 * rng.normal(size=80)])
    np.testing.assert_allclose(LinearRegression().fit(noisy, Y[:, 0]).coef_, [*expected, 0], atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_any_column_name_and_edited_coefficients(name):
    frame, y = (
        pd.DataFrame(X, columns=["Intercept", "Intercept_", "(weights)"]),
        (Y[:, 0] > Y[0, 0]).astype(int),
    )
    model, plain = (getattr(fitline.sklearn, name)().fit(x, y, WEIGHTS) for x in (frame, X))
    np.testing.assert_allclose(model.coef_, plain.coef_)
    model.coef_ *= 0
    model.intercept_ = 0 * model.intercept_ + 1
    assert set(model.predict(frame).round(3)) == {2.718 if name == "PoissonRegressor" else 1}


def test_a_large_sparse_matrix_is_never_made_dense():
    n = 200_000
    x = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) // 2)))  # 160 GB if it were
    y = rng.normal(size=n)
    np.testing.assert_allclose(Ridge().fit(x, y).coef_, linear_model.Ridge().fit(x, y).coef_)


def test_pickles_are_small_unless_more_rows_are_expected():
    x, y = rng.normal(size=(120, 50)), rng.normal(size=120)
    whole = Ridge().fit(x, y)
    assert len(pickle.dumps(whole)) < 1.2 * len(pickle.dumps(linear_model.Ridge().fit(x, y)))
    assert whole.fit_.n == 120
    with pytest.raises(FitlineError, match="first rows by partial_fit"):
        pickle.loads(pickle.dumps(whole)).partial_fit(x, y)
    resumed = pickle.loads(pickle.dumps(Ridge().partial_fit(x[:70], y[:70]))).partial_fit(x[70:], y[70:])
    np.testing.assert_allclose(resumed.coef_, whole.coef_)


def test_ridge_can_choose_its_penalty():
    expected = fitline.fit(X, Y[:, 0], ridge="auto").coef[1:]
    np.testing.assert_allclose(Ridge(alpha="auto").fit(X, Y[:, 0]).coef_, expected)


@pytest.mark.parametrize(
    ("name", "count"), [("LogisticRegression", 2), ("LogisticRegression", 3), ("PoissonRegressor", 5)]
)
def test_more_columns_than_rows(name, count):
    x, y, weights = rng.normal(size=(15, 201)), np.arange(15) % count, np.arange(15) % 4
    expected = getattr(linear_model, name)(solver="newton-cholesky", tol=1e-12).fit(x, y, weights)
    np.testing.assert_allclose(
        getattr(fitline.sklearn, name)().fit(x, y, weights).coef_, expected.coef_, atol=1e-8
    )
