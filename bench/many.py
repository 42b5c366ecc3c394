"""Many fits in one call: by group, over rolling windows, and of many responses."""

from functools import partial

import duckdb
import numpy as np
import polars as pl
import polars_ds

import fitline
from bench.harness import Contest, Job

LINE = ["coef_Intercept", "coef_x", "se_Intercept", "se_x", "r2", "sigma"]
PREDICTORS = [f"x{number}" for number in range(1, 6)]
TERMS = [*PREDICTORS, "Intercept"]
WINDOW = 250


def frame(n_rows, predictors, n_groups=1):
    random = np.random.default_rng(0)
    columns = {name: random.normal(size=n_rows) for name in predictors}
    y = 1 + 2 * sum(columns.values()) + random.normal(size=n_rows)
    return pl.DataFrame({"key": random.integers(0, n_groups, n_rows), **columns, "y": y})


def line_from_moments(n, mean_x, mean_y, sxx, sxy, syy):
    """The columns of `LINE`, from expressions, series or arrays."""
    slope = sxy / sxx
    variance = (syy - slope * sxy) / (n - 2)
    errors = (variance * (1 / n + mean_x * mean_x / sxx)) ** 0.5, (variance / sxx) ** 0.5
    return dict(
        zip(LINE, (mean_y - slope * mean_x, slope, *errors, slope * sxy / syy, variance**0.5), strict=True)
    )


def line_per_group(n_rows, n_groups, text=False):
    data = frame(n_rows, ["x"], n_groups)
    if text:
        data = data.with_columns(key="store " + pl.col("key").cast(pl.String))
    x, y, n = pl.col("x"), pl.col("y"), pl.col("n")

    def with_polars():
        moments = {"mx": x.mean(), "my": y.mean(), "vx": x.var(), "cxy": pl.cov(x, y), "vy": y.var()}
        sums = (pl.col(name) * (n - 1) for name in ("vx", "cxy", "vy"))
        line = line_from_moments(n, pl.col("mx"), pl.col("my"), *sums)
        grouped = data.lazy().group_by("key").agg(n=pl.len().cast(pl.Int64), **moments)
        return grouped.select("key", "n", **line).sort("key").collect()

    database = duckdb.connect()
    database.register("data", data.to_arrow())
    query = """
        with moments as (
            select key, count(*) n, avg(x) mx, avg(y) my,
                regr_sxx(y, x) sxx, regr_sxy(y, x) sxy, regr_syy(y, x) syy
            from data group by key
        ), lines as (select *, sxy / sxx slope, greatest(syy - slope * sxy, 0) / (n - 2) v from moments)
        select key, n, my - slope * mx coef_Intercept, slope coef_x,
            sqrt(abs(v * (1 / n + mx * mx / sxx))) se_Intercept, sqrt(abs(v / sxx)) se_x,
            slope * sxy / syy r2, sqrt(abs(v)) sigma
        from lines order by key
    """
    return Contest(
        lambda: fitline.fit_groups("y ~ x", data, by="key"),
        {"polars": with_polars, "DuckDB": lambda: database.sql(query).pl()},
        # With fewer rows the peers' errors are rounding dust.
        answer=lambda table: table.filter(n > 3).select(LINE).to_numpy(),
    )


def five_per_group():
    data = frame(2_000_000, PREDICTORS, 10_000)
    report = polars_ds.lin_reg_report(*PREDICTORS, target="y", add_bias=True)

    def answer(table):
        if "report" not in table.columns:
            return table.select(f"{kind}_{term}" for kind in ("coef", "se") for term in TERMS).to_numpy()
        rows = table["report"].explode().struct.unnest()
        return np.hstack([rows[name].to_numpy().reshape(-1, len(TERMS)) for name in ("beta", "std_err")])

    return Contest(
        lambda: fitline.fit_groups("y ~ .", data, by="key"),
        {"polars-ds": lambda: data.group_by("key").agg(report=report).sort("key")},
        answer=answer,
    )


def residuals_by_date(in_order):
    names = [f"x{number}" for number in range(10)]
    data = frame(5_000_000, names, 2500)
    data = data.sort("key") if in_order else data
    line = polars_ds.lin_reg(*names, target="y", add_bias=True, return_pred=True)
    return Contest(
        lambda: fitline.fit_groups("y ~ .", data, by="key", residual=True),
        {"polars-ds": lambda: data.select(residual=line.over("key").struct.field("resid"))},
        answer=lambda table: table["residual"].to_numpy(),
    )


def rolling_line(n_rows):
    data = frame(n_rows, ["x"]).drop("key")
    in_pandas = data.to_pandas()

    def with_polars():
        x, y = pl.col("x"), pl.col("y")
        moments = data.lazy().select(
            mx=x.rolling_mean(WINDOW),
            my=y.rolling_mean(WINDOW),
            vx=x.rolling_var(WINDOW),
            cxy=pl.rolling_cov(x, y, window_size=WINDOW),
            vy=y.rolling_var(WINDOW),
        )
        sums = (pl.col(name) * (WINDOW - 1) for name in ("vx", "cxy", "vy"))
        return moments.select(**line_from_moments(WINDOW, pl.col("mx"), pl.col("my"), *sums)).collect()

    def with_pandas():
        x, y = in_pandas["x"].rolling(WINDOW), in_pandas["y"].rolling(WINDOW)
        sums = (moment * (WINDOW - 1) for moment in (x.var(), x.cov(in_pandas["y"]), y.var()))
        return line_from_moments(WINDOW, x.mean(), y.mean(), *sums)

    return Contest(
        lambda: fitline.fit_rolling("y ~ x", data, window=WINDOW),
        {"polars": with_polars, "pandas": with_pandas},
        answer=lambda table: [table[name].to_numpy() for name in LINE],
    )


def rolling_five():
    data = frame(500_000, PREDICTORS).drop("key")
    rolling = polars_ds.rolling_lin_reg(*PREDICTORS, target="y", window_size=WINDOW, add_bias=True)

    def answer(table):
        if "fit" not in table.columns:
            return table[WINDOW:].select(f"coef_{term}" for term in TERMS).to_numpy()
        return table["fit"][WINDOW:].struct["coeffs"].list.to_array(len(TERMS)).to_numpy()

    return Contest(
        lambda: fitline.fit_rolling("y ~ .", data, window=WINDOW),
        {"polars-ds": lambda: data.select(fit=rolling)},
        answer=answer,
    )


def many_responses(n_rows, n_responses):
    random = np.random.default_rng(0)
    x = random.normal(size=n_rows)
    ys = x[:, None] * random.normal(size=n_responses) + random.normal(size=(n_rows, n_responses))

    def by_hand():
        mean_x, mean_y = x.mean(), ys.mean(axis=0)
        dx, dy = x - mean_x, ys - mean_y
        return line_from_moments(len(x), mean_x, mean_y, dx @ dx, dx @ dy, np.einsum("ij,ij->j", dy, dy))

    return Contest(
        lambda: fitline.fit_many(x, ys),
        {"NumPy": by_hand},
        answer=lambda table: [np.asarray(table[name]) for name in LINE],
    )


JOBS = [
    Job("line per group, 10M rows, 100k integer keys", 4, partial(line_per_group, 10**7, 100_000)),
    Job("line per group, 10M rows, 100k text keys", 2, partial(line_per_group, 10**7, 100_000, text=True)),
    Job("line per group, 10M rows, 10 groups", 2, partial(line_per_group, 10**7, 10)),
    Job("line per group, 10M rows, 2M groups", 2, partial(line_per_group, 10**7, 2_000_000)),
    Job("5 predictors per group, 2M rows, 10k groups", 4, five_per_group),
    Job("residuals by date, 5M rows, 2,500 dates, 10 predictors", 5, partial(residuals_by_date, True)),
    Job("residuals by date, the same rows in no order", 5, partial(residuals_by_date, False)),
    Job("rolling line with errors and R², 2M rows, window 250", 2, partial(rolling_line, 2_000_000)),
    Job("rolling, 5 predictors, 500k rows", 5, rolling_five),
    Job("1,000 rows x 20,000 responses", 2, partial(many_responses, 1000, 20_000)),
]
