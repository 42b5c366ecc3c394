"""Four-parameter logistic curves, against SciPy's curve_fit. Where there is a start, both get the same one."""

import numpy as np
from scipy.optimize import curve_fit

import fitline
from bench.harness import Contest, Job

FORMULA = "y ~ logistic4(x)"
TRUTH = 0.1, 2.0, 3.0, 1.2
START = {"bottom": 0.0, "top": 1.5, "ec50": 1.0, "hill": 1.0}
DOSES = np.geomspace(0.03, 300, 8).repeat(3)
# curve_fit stops at about this many digits.
TOLERANCE = 1e-3


def logistic4(x, bottom, top, ec50, hill):
    return bottom + (top - bottom) / (1 + (ec50 / x) ** hill)


def theirs(x, y):
    return curve_fit(logistic4, x, y, list(START.values()))[0]


def one_curve(x, start):
    y = logistic4(x, *TRUTH) + np.random.default_rng(0).normal(0, 0.05, len(x))
    peers = {"curve_fit": lambda: theirs(x, y)} if start else {}
    return Contest(lambda: fitline.fit_curve(FORMULA, {"x": x, "y": y}, start=start).coef, peers, TOLERANCE)


def long_curve():
    return one_curve(np.exp(np.random.default_rng(1).uniform(-3.5, 5.7, 1_000_000)), START)


def plate(n_curves, start):
    random = np.random.default_rng(0)
    truths = np.array(TRUTH)[:, None, None] * random.uniform(0.7, 1.4, (4, n_curves, 1))
    y = logistic4(DOSES, *truths) + random.normal(0, 0.05, (n_curves, len(DOSES)))
    data = {"well": np.arange(n_curves).repeat(len(DOSES)), "x": np.tile(DOSES, n_curves), "y": y.ravel()}

    def ours():
        table = fitline.fit_groups(FORMULA, data, by="well", using=fitline.fit_curve, start=start)
        return table.select(f"coef_{name}" for name in START).to_numpy()

    return Contest(ours, {"curve_fit": lambda: [theirs(DOSES, own) for own in y]} if start else {}, TOLERANCE)


JOBS = [
    Job("logistic curve, 1M rows", 2, long_curve),
    Job("5,000 logistic curves of 24 points", 3, lambda: plate(5000, START)),
    Job("logistic curve of 24 points, no start", 0, lambda: one_curve(DOSES, None)),
    Job("384 logistic curves of 24 points, no start", 0, lambda: plate(384, None)),
]
