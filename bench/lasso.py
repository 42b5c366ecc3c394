"""The lasso with 100 penalties and 10 folds, and ridge with more columns than rows. The columns are correlated."""

import atexit
import shutil
import subprocess
from functools import partial

import numpy as np
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit

import fitline
from bench.common import coefficients, scratch_folder
from bench.harness import Contest, Job
from fitline.moments.folds import Folds

# Runs once for each line that it is sent, so that neither starting R nor reading the data is timed.
GLMNET = """
suppressMessages(library(glmnet))
all <- matrix(readBin("{path}", "double", {size}), {n})
x <- all[, -(1:2)]; y <- all[, 1]; folds <- all[, 2]; input <- file("stdin", "r")
while (length(readLines(input, 1))) {{ cat(cv.glmnet(x, y, foldid = folds)$cvm, "\\n"); flush(stdout()) }}
"""


def correlated(n, width):
    rng = np.random.default_rng(n + width)
    x = rng.standard_normal((n, width)) + rng.standard_normal((n, 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    return x, x[:, :10] @ rng.standard_normal(10) + 2 * rng.standard_normal(n)


def cv_glmnet(x, y, folds):
    """None if R or its glmnet is not installed."""
    has_r = shutil.which("Rscript")
    if not has_r or subprocess.run(["Rscript", "-e", "library(glmnet)"], capture_output=True).returncode:
        return None
    table, path = np.vstack([y, folds + 1, x.T]), scratch_folder() / "lasso.bin"
    table.tofile(path)
    script = scratch_folder() / "lasso.R"
    script.write_text(GLMNET.format(path=path.as_posix(), size=table.size, n=len(y)))
    r = subprocess.Popen(["Rscript", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(r.communicate)

    def call():
        print(file=r.stdin, flush=True)
        return np.array(r.stdout.readline().split(), float)

    return call


def lasso(n, width):
    x, y = correlated(n, width)
    folds = Folds(10).of_rows(0, n).astype(int)
    if n > width:
        peer = LassoCV(eps=1e-4, cv=PredefinedSplit(folds))
        peers = {"scikit-learn": lambda: peer.fit(x, y).mse_path_.mean(axis=1)}
    else:  # where LassoCV is many times slower than glmnet
        peers = {"cv.glmnet": call} if (call := cv_glmnet(x, y, folds)) else {}
    # The peers stop short of the optimum, by their default tolerances.
    return Contest(lambda: fitline.fit_lasso(x, y).path["cv_error"], peers, tolerance=0.02)


def wide_ridge():
    x, y = correlated(100, 2000)
    return Contest(
        lambda: fitline.fit(x, y, ridge=1.0).coef, {"scikit-learn": lambda: coefficients(Ridge().fit(x, y))}
    )


def wide_logistic():
    x, y = correlated(100, 1000)
    y = y > 0
    return Contest(
        lambda: fitline.fit_logistic(x, y, ridge=1.0).predict(x),
        {"scikit-learn": lambda: LogisticRegression().fit(x, y).predict_proba(x)[:, 1]},
        tolerance=0.02,
    )


def cross_validation():
    """The goal is at most three times one fit, which stands as the peer."""
    x, y = correlated(1_000_000, 20)
    m = fitline.fit(x, y)
    return Contest(lambda: m.cross_validate().r2, {"one fit": lambda: fitline.fit(x, y).r2}, tolerance=1e-3)


JOBS = [
    Job("lasso, 200,000 x 100", 10, partial(lasso, 200_000, 100)),
    Job("lasso, 500 x 5,000", 2, partial(lasso, 500, 5000)),
    Job("ridge, 100 x 2,000", 2, wide_ridge),
    Job("logistic ridge, 100 x 1,000", 2, wide_logistic),
    Job("10-fold cross-validation, 1M x 20", 0.33, cross_validation),
]
