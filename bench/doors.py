"""A fit through every interface, at three sizes, and on shapes that the kernels were not tuned for."""

from functools import partial
from statistics import linear_regression

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn import linear_model

import fitline
from bench.common import array_peers, coefficients, columns, linear_regressions, results, table
from bench.files import saved
from bench.harness import Contest, Job, at_each_size
from fitline import scipy as our_scipy
from fitline import sklearn as our_sklearn


def polars_ds(frame):
    import polars_ds

    fitted = polars_ds.lin_reg(*frame.columns[:-1], target="y", add_bias=True)
    return np.roll(frame.lazy().select(fitted).collect().item(), 1)


def from_lists(n):
    x, y = (values.tolist() for values in table(n, 1))
    peers = {
        "numpy.polyfit": lambda: np.polyfit(x, y, 1)[::-1],
        "statistics": lambda: linear_regression(x, y)[::-1],
    }
    return Contest(lambda: fitline.fit(x, y).coef, peers)


def from_arrays(n, width=3, change=lambda x: x):
    x, y = table(n, width)
    x = change(x)
    y = y.astype(x.dtype) if x.dtype == np.float32 else y
    return Contest(lambda: results(fitline.fit(x, y)), array_peers(x, y), 1e-6 if y.dtype == float else 1e-2)


def from_frame(n, make):
    data, formula = columns(*table(n, 3))
    frame, names = make(data), list(data)[:-1]
    if make is pd.DataFrame:
        peers = {
            name: lambda kind=kind: coefficients(kind().fit(frame[names], frame["y"]))
            for name, kind in linear_regressions().items()
        }
        peers["statsmodels"] = lambda: smf.ols(formula, frame).fit().params
    else:
        peers = {
            "polars-ds": lambda: polars_ds(
                frame if make is pl.DataFrame else pl.from_arrow(frame, rechunk=False)
            )
        }
    return Contest(lambda: results(fitline.fit(formula, frame)), peers)


def formula_against_statsmodels():
    data, formula = columns(*table(100, 3))
    frame = pd.DataFrame(data)
    return Contest(
        lambda: results(fitline.fit(formula, frame)),
        {"statsmodels": lambda: smf.ols(formula, frame).fit().params},
    )


def from_file(n, suffix):
    path, formula = saved(n, 5, suffix)
    peers = {"polars + polars-ds": lambda: polars_ds(getattr(pl, f"read_{suffix}")(path))}
    return Contest(lambda: results(fitline.fit(formula, path)), peers)


def estimator(n, name):
    x, y = table(n, 3)
    tolerance = 1e-6
    if name == "LogisticRegression":
        y, tolerance = y > 1, 1e-2
    kinds = {"scikit-learn": getattr(linear_model, name)}
    if "scikit-learn-intelex" in linear_regressions():
        from sklearnex import linear_model as accelerated

        kinds["scikit-learn-intelex"] = getattr(accelerated, name)
    peers = {peer: lambda kind=kind: coefficients(kind().fit(x, y)) for peer, kind in kinds.items()}
    return Contest(lambda: coefficients(getattr(our_sklearn, name)().fit(x, y)), peers, tolerance)


def linregress(n):
    x, y = table(n, 1)
    return Contest(lambda: our_scipy.linregress(x, y), {"scipy": lambda: stats.linregress(x, y)})


def with_gaps(n):
    x, y = table(n, 7)
    x[np.random.default_rng(0).random(n) < 0.05, 2] = np.nan

    def complete(kind):
        keep = ~np.isnan(x).any(axis=1)
        return coefficients(kind().fit(x[keep], y[keep]))

    return Contest(
        lambda: results(fitline.fit(x, y)),
        {name: partial(complete, kind) for name, kind in linear_regressions().items()},
    )


def weighted(n):
    x, y = table(n, 7)
    w = np.random.default_rng(0).uniform(0.5, 2, n)
    peers = array_peers(x, y, w)
    peers["numpy by hand"] = lambda: np.linalg.solve(
        *(lambda a: (a.T * w @ a, a.T @ (w * y)))(sm.add_constant(x))
    )
    return Contest(lambda: results(fitline.fit(x, y, weights=w)), peers)


def with_factor(n, levels):
    import pyfixest

    data, formula = columns(*table(n, 3))
    labels = np.array([f"level {code}" for code in range(levels)])
    frame = pd.DataFrame(
        data | {"g": pd.Categorical.from_codes(np.random.default_rng(0).integers(0, levels, n), labels)}
    )
    peers = {"pyfixest": lambda: pyfixest.feols(formula + " | g", frame, vcov="iid").coef()}
    if n * levels < 1e7:
        peers["statsmodels"] = lambda: smf.ols(formula + " + g", frame).fit().params[-3:]
    return Contest(lambda: fitline.fit(formula + " + g", frame).coef[1:4], peers)


def on_timestamps(n):
    times = np.datetime64("2026-01-01", "ns") + np.arange(n) * np.timedelta64(3, "s")
    y = np.arange(n) / n + table(n, 1)[0]
    frame, days = pl.DataFrame({"t": times, "y": y}), pl.col("t").dt.epoch("ns") / 86400e9
    return Contest(
        lambda: fitline.fit("y ~ t", frame).slope,
        {"polars": lambda: frame.select(pl.cov(days, "y") / days.var()).item()},
    )


def ill_conditioned(n):
    x, y = table(n, 7)
    x[:, -1] = x[:, 0] + 1e-9 * x[:, -1]
    # The normal equations fail here, so the peer is the fastest that gets the answer.
    return Contest(
        lambda: results(fitline.fit(x, y)),
        {"numpy.lstsq": lambda: np.linalg.lstsq(sm.add_constant(x), y, 1e-15)[0]},
        1e-3,
    )


def robust(n, **options):
    x, y = table(n, 3)
    theirs = (
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 5, "use_correction": True}}
        if "lags" in options
        else {"cov_type": options["cov"]}
    )
    peer = {"statsmodels": lambda: sm.OLS(y, sm.add_constant(x)).fit(**theirs).bse}
    return Contest(lambda: fitline.fit(x, y, **options).stderr, peer)


JOBS = [
    Job("pandas formula against ols, 100 rows", 10, formula_against_statsmodels),
    *at_each_size("lists", from_lists),
    *at_each_size("NumPy x 3", from_arrays),
    *at_each_size("pandas x 3", from_frame, make=pd.DataFrame),
    *at_each_size("polars x 3", from_frame, make=pl.DataFrame),
    *at_each_size("Arrow x 3", from_frame, make=pa.table),
    *at_each_size("CSV x 5", from_file, suffix="csv"),
    *at_each_size("Parquet x 5", from_file, suffix="parquet"),
    *(
        job
        for name in ("LinearRegression", "Ridge", "LogisticRegression")
        for job in at_each_size(name, estimator, name=name)
    ),
    *at_each_size("linregress", linregress),
    *at_each_size("2 predictors", from_arrays, width=2),
    *at_each_size("7 predictors", from_arrays, width=7),
    *at_each_size("33 predictors", from_arrays, width=33),
    *at_each_size("130 predictors", from_arrays, ["10k"], width=130),
    Job("130 predictors, 1M rows", 2, partial(from_arrays, 1_000_000, 130)),
    *at_each_size("float32 x 7", from_arrays, width=7, change=lambda x: x.astype(np.float32)),
    *at_each_size("integers x 7", from_arrays, width=7, change=lambda x: (100 * x).astype(np.int64)),
    *at_each_size("Fortran order x 7", from_arrays, width=7, change=np.asfortranarray),
    *at_each_size("5% missing x 7", with_gaps),
    *at_each_size("weights x 7", weighted),
    *at_each_size("factor of 10 levels", with_factor, levels=10),
    Job("factor of 1,000 levels, 1M rows", 2, partial(with_factor, 1_000_000, 1000)),
    *at_each_size("timestamps", on_timestamps),
    *at_each_size("ill-conditioned x 7", ill_conditioned),
    *at_each_size("HC1 x 3", robust, cov="HC1"),
    *at_each_size("Newey-West x 3", robust, cov="HAC", lags=5),
]
