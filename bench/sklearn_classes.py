"""The scikit-learn classes against their originals, each with its default settings."""

from functools import partial

import numpy as np
from sklearn import linear_model
from sklearn.preprocessing import OneHotEncoder

import fitline.sklearn
from bench.common import linear_regressions, table
from bench.harness import Contest, Job

# The peers stop iterating early, so their answers agree with ours to only a few digits.
TOLERANCE = 2e-2


def contest(name, x, y, **options):
    kinds = {"scikit-learn": getattr(linear_model, name)}
    if "scikit-learn-intelex" in linear_regressions():
        from sklearnex import linear_model as accelerated

        if hasattr(accelerated, name):
            kinds["scikit-learn-intelex"] = getattr(accelerated, name)

    def fit(kind):
        return kind(**options).fit(x, y)

    def answer(model):
        return getattr(model, "predict_proba", model.predict)(x[:100])

    peers = {peer: partial(fit, kind) for peer, kind in kinds.items()}
    return Contest(partial(fit, getattr(fitline.sklearn, name)), peers, TOLERANCE, answer)


def regression(name, n, width, **options):
    return contest(name, *table(n, width), **options)


def counts(n, width):
    x, y = table(n, width)
    return contest("PoissonRegressor", x, np.random.default_rng(0).poisson(np.exp(y / y.std())))


def classes(n, width, count, **options):
    x, y = table(n, width)
    labels = np.digitize(y, np.quantile(y, np.arange(1, count) / count))
    return contest("LogisticRegression", x, labels, **options)


def one_hot(n, width):
    codes = np.random.default_rng(0).integers(width // 5, size=(n, 5))
    return contest("Ridge", OneHotEncoder().fit_transform(codes), codes.sum(axis=1) + table(n, 1)[0])


KINDS = {
    "LinearRegression": partial(regression, "LinearRegression"),
    "Ridge": partial(regression, "Ridge"),
    "RidgeCV": partial(regression, "RidgeCV"),
    "Lasso": partial(regression, "Lasso", alpha=0.1),
    "ElasticNet": partial(regression, "ElasticNet", alpha=0.1),
    "LassoCV": partial(regression, "LassoCV"),
    "ElasticNetCV": partial(regression, "ElasticNetCV"),
    "PoissonRegressor": counts,
    "LogisticRegression": partial(classes, count=2),
    "LogisticRegression, 4 classes": partial(classes, count=4),
    "LogisticRegression, L1": partial(classes, count=2, l1_ratio=1, solver="saga"),
    "LogisticRegression, L1, 4 classes": partial(classes, count=4, l1_ratio=1, solver="saga"),
    "Ridge, sparse one-hot": one_hot,
}
JOBS = [
    Job(f"{title}, {n:,} x {width:,}", 2, partial(set_up, n, width))
    for title, set_up in KINDS.items()
    for n, width in [(200, 10), (200_000, 20), (100, 1000)]
    if width < n or title in ("LinearRegression", "Ridge", "Lasso", "LogisticRegression")
]
