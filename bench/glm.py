"""Generalised linear models. Ours includes the standard errors, which the peers leave out."""

from functools import partial

import numpy as np

import fitline
from bench.common import coefficients, results, table
from bench.harness import Contest, Job

N, WIDTH = 1_000_000, 20


def log_link(family, skewed=False):
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import GammaRegressor, PoissonRegressor

    x, _ = table(N, WIDTH)
    rng = np.random.default_rng(0)
    if skewed:  # and correlated, which slows any method that does without the information
        x = (np.exp(0.5 * x) - 1) @ (np.eye(WIDTH) + 0.5 * np.eye(WIDTH, k=1))
    mean = np.exp(0.3 + x @ rng.uniform(-0.2, 0.2, WIDTH))
    y = rng.poisson(mean).astype(float) if family == "poisson" else rng.gamma(2, mean / 2)
    regressor = {"poisson": PoissonRegressor, "gamma": GammaRegressor}[family]
    models = {
        "scikit-learn": regressor(alpha=0),
        "scikit-learn, newton-cholesky": regressor(alpha=0, solver="newton-cholesky"),
        "glum": GeneralizedLinearRegressor(family=family, link="log", alpha=0),
    }
    peers = {name: lambda model=model: coefficients(model.fit(x, y)) for name, model in models.items()}
    # The peers run at their default tolerances, which stop at three or four digits.
    return Contest(lambda: results(fitline.fit_glm(x, y, family=family)), peers, tolerance=1e-2)


JOBS = [
    Job("Poisson, 1M x 20", 2, partial(log_link, "poisson")),
    Job("gamma, 1M x 20", 2, partial(log_link, "gamma")),
    Job("Poisson, 1M x 20 skewed columns", 2, partial(log_link, "poisson", skewed=True)),
]
