"""The main job: least squares on arrays. Our time runs from the call to reading `coef` and `stderr`."""

from functools import partial

import numpy as np
import polars as pl
from scipy import stats

import fitline
from bench.common import fastest_linear_regression, results, table
from bench.harness import Contest, Job


def long_line():
    x, y = table(20_000_000, 1)
    frame = pl.DataFrame({"x": x, "y": y})
    slope = pl.cov("x", "y") / pl.col("x").var()
    return Contest(
        lambda: [values[1] for values in results(fitline.fit(x, y))],
        {"polars": lambda: frame.select(slope).item()},
    )


def short_line():
    x, y = table(100, 1)

    def scipy():
        line = stats.linregress(x, y)
        return line.intercept, line.slope, line.intercept_stderr, line.stderr

    return Contest(lambda: results(fitline.fit(x, y)), {"scipy": scipy})


def short_slope():
    x, y = table(100, 1)
    return Contest(lambda: fitline.fit(x, y).slope, {"numpy.polyfit": lambda: np.polyfit(x, y, 1)[0]})


def wide(n, width):
    x, y = table(n, width)
    return Contest(lambda: results(fitline.fit(x, y)), fastest_linear_regression(x, y))


def quintic():
    x, y = table(5_000_000, 1)
    peer = {"numpy": lambda: np.polynomial.Polynomial.fit(x, y, 5).convert().coef}
    return Contest(lambda: results(fitline.fit(x, y, degree=5)), peer)


JOBS = [
    Job("line, 20M rows", 2.5, long_line),
    Job("line with errors, 100 rows", 8, short_line),
    Job("slope, 100 rows", 2, short_slope),
    Job("2M x 10", 2, partial(wide, 2_000_000, 10)),
    Job("1M x 50", 2, partial(wide, 1_000_000, 50)),
    Job("100k x 500", 1, partial(wide, 100_000, 500)),
    Job("degree 5, 5M rows", 20, quintic),
]
