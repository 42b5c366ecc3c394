import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fitline import FitlineError, FitlineWarning
from fitline.sklearn import LinearRegression, LogisticRegression, Ridge

rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=(80, 3)) + 5, rng.uniform(0.5, 2, 80)
Y = X @ rng.normal(size=(3, 2)) + rng.normal(size=(80, 2))
LABELS = np.where(Y[:, 0] + rng.normal(size=80) > Y[:, 0].mean(), "yes", "no")


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@parametrize_with_checks([LinearRegression(), Ridge(), LogisticRegression()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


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


def test_solver_settings_are_taken_and_other_models_refused():
    tuned = LogisticRegression(None, max_iter=1000, random_state=0, n_jobs=-1, solver="saga").fit(X, LABELS)
    assert (tuned.coef_ == LogisticRegression(C=math.inf).fit(X, LABELS).coef_).all()
    assert LinearRegression(n_jobs=2).fit(X, Y).rank_ == 3
    for other in (LogisticRegression("l1"), LogisticRegression(l1_ratio=0.5), Ridge(positive=True)):
        with pytest.raises(FitlineError, match="does not fit the model"):
            other.fit(X, Y[:, 0] > 0)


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


def test_a_collinear_column_gets_zero_and_a_warning():
    with pytest.warns(FitlineWarning, match="'x4' is collinear with 'x1', so its coefficient is 0"):
        model = LinearRegression().fit(np.column_stack([X, 2 * X[:, 0]]), Y[:, 0])
    np.testing.assert_allclose(model.coef_, [*linear_model.LinearRegression().fit(X, Y[:, 0]).coef_, 0])
