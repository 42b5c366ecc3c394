"""Data and peers that several groups of benchmarks share."""

import atexit
import shutil
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np


def table(n, width):
    """Predictors, as a vector if there is one, and a response."""
    rng = np.random.default_rng(n + width)
    x = rng.standard_normal((n, width))
    y = 1 + x @ rng.uniform(0.5, 1.5, width) + rng.standard_normal(n)
    return (x.ravel() if width == 1 else x), y


def columns(x, y):
    """The table as a dict, and its formula."""
    named = {f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(x.reshape(len(x), -1).T)}
    return named | {"y": y}, "y ~ " + " + ".join(named)


def results(m):
    return m.coef, m.stderr


def coefficients(model):
    return np.append(model.intercept_, model.coef_)


def linear_regressions():
    from sklearn.linear_model import LinearRegression

    try:
        from sklearnex.linear_model import LinearRegression as Accelerated
    except ImportError:  # it is built only for x86
        return {"scikit-learn": LinearRegression}
    return {"scikit-learn-intelex": Accelerated, "scikit-learn": LinearRegression}


def fastest_linear_regression(x, y, weights=None):
    """Plain scikit-learn is tried only where it might win: it is ten times slower on large tables."""
    kinds = list(linear_regressions().items())[: 1 if np.size(x) > 1e7 else 2]
    return {name: lambda kind=kind: coefficients(kind().fit(x, y, weights)) for name, kind in kinds}


def lstsq(x, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), x]), y)[0]


def array_peers(x, y, weights=None):
    peers = fastest_linear_regression(x, y, weights)
    if np.size(x) < 1e7 and weights is None:
        peers["numpy.lstsq"] = partial(lstsq, x, y)
    return peers


@cache
def scratch_folder():
    folder = Path(tempfile.mkdtemp(prefix="fitline-bench-"))
    atexit.register(shutil.rmtree, folder)
    return folder
