import datetime as dt
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from many_checks import (
    assert_equals_fit,
    assert_exact,
    assert_no_fit,
    assert_same_tables,
    estimates,
    hard_lines,
)
from rational import design, exact_fit

import fitline
from fitline import fit_rolling

CASES = [
    case
    for case in json.loads((Path(__file__).parents[1] / "hard.json").read_text())
    if case["job"] == "rolling"
]
LINES = hard_lines(np.random.default_rng(0), 40)


def prices(n=120, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=n), random.normal(size=n)
    y = np.where(random.random(n) < 0.1, np.nan, 1 + x - z + random.normal(size=n))
    hours = np.cumsum(random.choice([0, 1, 5, 30], n))
    return pl.DataFrame({
        "x": x, "z": z, "y": y, "w": random.choice([0, 0.3, 1, 7.5], n), "stock": random.choice(["p", "q"], n),
        "hour": hours, "time": np.datetime64("2024-01-01T00", "ns") + hours.astype("m8[h]"), "row": range(n),
    })  # fmt: skip


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_hard_cases(case):
    x, y = (np.array(case["data"][name], float) for name in "xy")
    table = fit_rolling(x, y, window=case["window"])
    for term, expected in case["expect"]["coef_by_row"].items():
        np.testing.assert_allclose(table[f"coef_{term}"], np.array(expected, float), rtol=1e-13)


@pytest.mark.parametrize("name", LINES)
@pytest.mark.parametrize("window", [7, None])
def test_every_window_keeps_the_promise(name, window):
    x, y = LINES[name]
    for stop, row in enumerate(fit_rolling(x, y, window=window, min_rows=3).iter_rows(named=True), 1):
        rows = slice(max(stop - (window or stop), 0), stop)
        if stop >= 3:
            assert_exact(row, x[rows], y[rows])


def test_one_hard_stretch_after_another():
    x, y = (np.concatenate([line[axis] for name, line in LINES.items() if name != "huge"]) for axis in (0, 1))
    for stop, row in enumerate(fit_rolling(x, y, window=25).iter_rows(named=True), 1):
        if stop >= 25:
            assert_exact(row, x[stop - 25 : stop], y[stop - 25 : stop])


@pytest.mark.parametrize("mode", ["always", "never"])
def test_sliding_lines_keep_the_promise(mode, jit_mode):
    """Enough rows for each window that the line's own kernel is used, which must hand the hard stretches on."""
    jit_mode(mode)
    x, y = (np.concatenate([line[axis] for line in LINES.values()]) for axis in (0, 1))
    group = np.arange(len(x)) // 40
    for stop, row in enumerate(fit_rolling(x, y, window=9, by=group, min_rows=3).iter_rows(named=True), 1):
        rows = slice(max(stop - 9, 40 * group[stop - 1]), stop)
        if stop - rows.start >= 3:
            assert_exact(row, x[rows], y[rows])


def test_powers_of_years():
    x, y = 1950.0 + np.arange(60), np.random.default_rng(1).normal(size=60)
    for stop, row in enumerate(fit_rolling(x, y, window=12, degree=5)[11:].iter_rows(named=True), 12):
        assert_exact(row, x[stop - 12 : stop], y[stop - 12 : stop], degree=5)


def assert_decayed(row, m, decay):
    effective = decay.sum() ** 2 / (decay**2).sum()
    df = effective - len(m.coef) if effective > len(m.coef) else np.nan
    expected = [
        *m.coef,
        m.r2,
        *m.stderr * np.sqrt(m.df_resid / df),
        np.sqrt(m.sse / decay.sum() * effective / df),
    ]
    names = [*(f"coef_{name}" for name in m.names), "r2", *(f"se_{name}" for name in m.names), "sigma"]
    np.testing.assert_allclose([row[name] for name in names], expected, rtol=1e-11)


def assert_equals_refits(data, formula, table, hours=None, window=None, by=None, half_life=None, **options):
    for row, own in zip(table.iter_rows(named=True), data.iter_rows(named=True), strict=True):
        rows = data[: own["row"] + 1].filter(**({by: own[by]} if by else {}) or {"stock": pl.col("stock")})
        rows = rows.filter(pl.col("hour") > own["hour"] - hours) if hours else rows[-(window or len(rows)) :]
        weights = rows["w"].to_numpy() if options.get("weights") else np.ones(len(rows))
        used = (weights > 0) & rows["y"].is_not_nan().to_numpy()
        assert row["n"] == used.sum()
        if row["n"] < options["min_rows"]:
            assert_no_fit(row, "too few rows")
        elif half_life:
            decay = 0.5 ** (np.arange(len(rows))[::-1] / half_life)
            assert_decayed(row, fitline.fit(formula, rows, weights=weights * decay), decay[used])
        else:
            assert_equals_fit(row, formula, rows, weights=weights)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 99),
    formula=st.sampled_from(["y ~ x", "y ~ x + z", "y ~ 0 + x", "y ~ hour + I(hour^2)"]),
    span=st.integers(4, 30).map(lambda rows: {"window": rows})
    | st.integers(20, 200).map(lambda h: {"hours": h})
    | st.just({}),
    options=st.fixed_dictionaries(
        {"min_rows": st.integers(1, 4)}, optional={"by": st.just("stock"), "weights": st.just("w")}
    ),
)
def test_each_window_equals_fit_on_its_rows(seed, formula, span, options):
    data = prices(50, seed)
    window = {"window": f"{span['hours']}h", "on": "time"} if "hours" in span else span
    assert_equals_refits(data, formula, fit_rolling(formula, data, **window, **options), **span, **options)


@pytest.mark.parametrize("options", [{}, {"window": 20}, {"by": "stock", "weights": "w"}])
@pytest.mark.parametrize("half_life", [1, 7.5])
def test_forgetting_equals_fit_with_weights(options, half_life):
    data, options = prices(), {"half_life": half_life, "min_rows": 6, **options}
    assert_equals_refits(data, "y ~ x + z", fit_rolling("y ~ x + z", data, **options), **options)


def test_a_response_that_stops_moving_fades_to_a_flat_line():
    x = np.random.default_rng(0).normal(size=1500)
    table = fit_rolling(x, np.where(np.arange(1500) < 20, x, 0.7), half_life=1)
    assert set(table["status"][2:]) == {"ok"}
    assert set(table["coef_Intercept"][200:]) == {0.7}
    assert table["coef_x"][200:].abs().max() < 1e-24


def test_forgetting_by_time_does_not_drift():
    data = prices(50_000)
    table = fit_rolling("y ~ hour", data, on="time", half_life="2d")
    assert set(table["status"][10:]) == {"ok"}
    for stop in (500, 31_007, 50_000):
        rows = data[:stop].drop_nans()
        decay = 0.5 ** ((data["hour"][stop - 1] - rows["hour"]).to_numpy() / 48)
        m = fitline.fit("y ~ hour", rows, weights=decay)
        row = table.row(stop - 1, named=True)
        assert row["n"] == len(rows)
        np.testing.assert_allclose(estimates(row).coef, m.coef, rtol=1e-12)
        assert_decayed(row, m, decay)


def test_intervals_with_forgetting_cover_the_true_slope():
    x, noise = np.random.default_rng(0).normal(size=(2, 60_000))
    table = fit_rolling(x, 2 * x + 3 * noise, half_life=20)[200:]
    assert ((table["coef_x"] - 2).abs() < 2 * table["se_x"]).mean() == pytest.approx(0.95, abs=0.015)
    assert (table["sigma"] ** 2).mean() == pytest.approx(9, rel=0.02)


@pytest.mark.parametrize("window", [3, 255, 256, 257, 1000, 70_001, None])
def test_long_windows_on_several_threads(window):
    data = prices(150_000).drop_nans()
    table = fit_rolling("y ~ x", data, window=window, min_rows=3)
    for stop in [3, 256, 257, 513, 70_001, 70_002, len(data) // 2 + 1, len(data) // 2 + 300, len(data)]:
        assert_equals_fit(table.row(stop - 1, named=True), "y ~ x", data[:stop][-(window or stop) :])


@pytest.mark.parametrize("options", [{"window": 9}, {}, {"half_life": 4}])
@pytest.mark.parametrize("later", [1e300, np.inf, np.nan])
def test_nothing_later_leaks_in(options, later):
    x, y = LINES["rounded"]
    changed = (np.where(np.arange(40) < 23, values, later) for values in (x, y))
    asked = {"residual": True, "forecast": True, **options}
    assert fit_rolling(*changed, **asked)[:23].equals(fit_rolling(x, y, **asked)[:23])


@pytest.mark.parametrize(("formula", "options"), [("y ~ log(z)", {}), ("y ~ x", {"weights": "z"})])
def test_a_row_that_fit_refuses_spoils_only_its_windows(formula, options):
    x, y = LINES["plain"]
    data = {"x": x, "y": y, "z": np.abs(np.arange(40) - 20.0) - 0.5}
    statuses = fit_rolling(formula, data, window=5, **options)["status"].to_list()
    assert statuses == ["too few rows"] * 4 + ["ok"] * 16 + ["invalid value"] * 5 + ["ok"] * 15


def test_an_infinite_value_spoils_only_its_windows():
    x, y = LINES["plain"]
    table = fit_rolling(x, np.where(np.arange(40) == 20, -np.inf, y), window=5, residual=True)
    for row in table[20:25].iter_rows(named=True):
        assert_no_fit(row, "invalid value")
        assert np.isnan(row["residual"])
    assert_same_tables(table[25:], fit_rolling(x, y, window=5, residual=True)[25:])


@pytest.mark.parametrize("name", ["plain", "offset x", "rounded", "huge"])
def test_residuals_and_forecasts_are_exact(name):
    x, y = LINES[name]
    table = fit_rolling(x, y, window=8, residual=True, forecast=True)
    assert np.isnan([*table["residual"][:7], *table["forecast"][:8]]).all()
    for stop in range(8, 40):
        line = exact_fit(design(x[stop - 8 : stop]), y[stop - 8 : stop])
        residual = Fraction(y[stop - 1]) - line.predict([1, Fraction(x[stop - 1])])
        assert table["residual"][stop - 1] == pytest.approx(float(residual), rel=1e-12, abs=0)
        assert table["forecast"][stop] == pytest.approx(
            float(line.predict([1, Fraction(x[stop])])), rel=1e-13
        )


def test_a_forecast_needs_no_response_but_stays_in_its_group_and_levels():
    data = {"g": list("aaaabbbbb"), "x": [1, 2, 3, 4, 1, 2, 3, None, 5], "y": [2, 4, 6, None, 1, 2, 3, 4, 9]}
    table = fit_rolling("y ~ x", data, by="g", forecast=True)
    np.testing.assert_array_equal(table["forecast"], [np.nan] * 3 + [8] + [np.nan] * 4 + [5])
    data = {"k": list("ababacb"), "y": [1, 3, 1, 3, 1, 9, 3]}
    table = fit_rolling("y ~ k", data, min_rows=4, forecast=True)
    np.testing.assert_array_equal(table["forecast"], [np.nan] * 4 + [1, np.nan, 3])
    assert table["status"].to_list()[3:] == ["missing level"] * 2 + ["ok"] * 2


def test_ways_to_give_a_length_of_time():
    data = prices()
    expected = fit_rolling("y ~ x", data, window="1d12h", on="time")
    assert expected.columns[:2] == ["time", "n"]
    for window in ("1.5d", "2160m", dt.timedelta(hours=36), np.timedelta64(36, "h")):
        assert fit_rolling("y ~ x", data, window=window, on="time").equals(expected)
    assert_same_tables(fit_rolling("y ~ x", data, window=36, on="hour").drop("hour"), expected.drop("time"))
    by_values = fit_rolling(data["x"], data["y"], window=36, on=data["hour"].to_numpy() * 1.0)
    assert_same_tables(by_values.drop("time"), expected.drop("time"))
    assert (
        fit_rolling("y ~ x", data, window=9, on="time")
        .drop("time")
        .equals(fit_rolling("y ~ x", data, window=9))
    )


def test_pandas_keeps_its_index():
    frame = prices().to_pandas().set_index("row").iloc[5:]
    table = fit_rolling("y ~ x", frame, window="3d", on="time", by="stock")
    assert table.index.equals(frame.index)
    assert table[["stock", "time"]].equals(frame[["stock", "time"]])


def test_streams_and_files_equal_the_table(tmp_path):
    data = prices(900).with_columns(pl.col("time").cast(pl.Datetime("us")), kind=pl.col("row") // 2 % 3 > 0)
    options = {"window": "9d", "on": "time", "by": "stock", "weights": "w", "forecast": True}
    expected = fit_rolling("y ~ x + C(kind)", data, **options)
    data.write_csv(tmp_path / "prices.csv")
    for source in (data.iter_slices(37), tmp_path / "prices.csv"):
        assert_same_tables(fit_rolling("y ~ x + C(kind)", source, **options), expected)


def test_uncompiled(jit_mode):
    jit_mode("never")
    x, y = LINES["rounded"]
    for stop, row in enumerate(fit_rolling(x, y, window=15)[14:].iter_rows(named=True), 15):
        assert_exact(row, x[stop - 15 : stop], y[stop - 15 : stop])
    data, options = prices(40), {"half_life": 5, "min_rows": 4, "by": "stock", "weights": "w"}
    assert_equals_refits(data, "y ~ x", fit_rolling("y ~ x", data, forecast=True, **options), **options)


def test_a_transform_that_would_see_later_rows_is_refused():
    with pytest.raises(fitline.FitlineError, match="later ones"):
        fit_rolling("y ~ scale(x)", {"x": [1, 2, 4, 7], "y": [1, 3, 2, 5]}, window=3)


def test_too_few_rows():
    asked = {"residual": True, "forecast": True, "half_life": "1d", "on": "time", "by": "stock"}
    assert fit_rolling("y ~ x", prices()[:0], **asked).shape == (0, 12)
    assert set(fit_rolling("y ~ x", prices().with_columns(y=np.nan), **asked)["status"]) == {"too few rows"}
    assert set(fit_rolling("y ~ x", prices(), window=10**30)["status"]) == {"too few rows"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "above zero"),
        ({"window": 2.5}, "whole number"),
        ({"window": "30d"}, "on= must name a column of dates"),
        ({"window": "3mo", "on": "time"}, "Months and years"),
        ({"window": [3]}, "must be a number"),
        ({"half_life": -1}, "above zero"),
        ({"window": 5, "min_rows": 6}, "more than a window"),
        ({"min_rows": 0}, "min_rows must be"),
        ({"on": "x"}, "'x' is not in order: row 1 "),
        ({"on": "y"}, "'y' is missing"),
        ({"on": "stock"}, "dates or numbers"),
        ({"missing": "raise"}, "'y' is missing in row"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fit_rolling("y ~ x", prices(), **options)
