import datetime as dt
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cluster import cluster  # noqa: F401
from many_checks import assert_equals_fit, assert_exact, assert_no_fit, assert_same_tables, hard_lines

import fitline
from fitline import fit_groups


def sales(n=600, groups=7, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=n), random.uniform(1, 9, n)
    y = 1 + x - z + random.normal(size=n)
    x[random.random(n) < 0.05] = np.nan
    return pl.DataFrame({
        "store": random.integers(-3, groups - 3, n), "x": x, "z": z, "y": y, "year": random.integers(1990, 2025, n),
        "kind": random.choice(["a", "b", "c"], n), "shift": random.choice(["day", "night"], n),
        "w": random.choice([0, 0.3, 1, 7.5], n), "c": random.integers(0, 4, n),
    })  # fmt: skip


def hard_table():
    lines = hard_lines(np.random.default_rng(1))
    parts = [pl.DataFrame({"case": name, "x": x, "y": y}) for name, (x, y) in lines.items()]
    return lines, pl.concat(parts).sample(fraction=1, shuffle=True, seed=1)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {}),
        ("y ~ 1", {}),
        ("y ~ x + z", {"intercept": False}),
        ("y ~ year", {"degree": 5}),
        ("log(z) ~ x * year", {"weights": "w"}),
        ("y ~ x", {"weights": "w", "counts": "c"}),
        ("y ~ year * kind + shift", {"counts": "c"}),
        ("y ~ 0 + kind + kind:z", {}),
        ("y ~ kind * shift + x", {}),
        ('y ~ C(kind, base="b") + x', {}),
        ("y ~ z + I(z / 10) + x", {}),
    ],
)
def test_each_group_equals_fit_on_its_rows(formula, options):
    data = sales()
    table = fit_groups(formula, data, by="store", **options)
    assert table["store"].to_list() == list(range(-3, 4))
    for row in table.iter_rows(named=True):
        assert_equals_fit(row, formula, data.filter(store=row["store"]), **options)


@pytest.mark.parametrize("cuts", [1, 5])
def test_the_promise_holds_whatever_the_other_groups_hold(cuts):
    lines, data = hard_table()
    table = fit_groups("y ~ x", list(data.iter_slices(len(data) // cuts)) if cuts > 1 else data, by="case")
    assert table["case"].to_list() == sorted(lines)
    for row in table.iter_rows(named=True):
        assert_exact(row, *lines[row["case"]])


@pytest.mark.parametrize("weighted", [False, True])
def test_long_runs_of_one_group_keep_the_promise(weighted):
    lines = hard_lines(np.random.default_rng(3), 150)
    x, y = (np.concatenate([line[axis] for line in lines.values()]) for axis in (0, 1))
    key, weights = np.arange(len(x)) // 150, np.arange(len(x)) % 7 + 0.1 if weighted else None
    for row in fit_groups(x, y, by=key, weights=weights).iter_rows(named=True):
        own = key == row["group"]
        assert_exact(row, x[own], y[own], weights[own] if weighted else None)


def test_nearly_collinear_and_weighted_groups_keep_the_promise():
    random = np.random.default_rng(2)
    key, a, weights = np.repeat(range(6), 30), random.normal(size=180), random.uniform(0.1, 9, 180)
    x = np.column_stack([a, a + 10.0 ** (-2 * key - 1) * random.normal(size=180)])
    y, weights = x.sum(axis=1) + random.normal(size=180), weights * 10.0 ** (-60 * key)
    for row in fit_groups(x, y, by=key, weights=weights).iter_rows(named=True):
        own = key == row["group"]
        assert_exact(row, x[own], y[own], weights[own])


def test_a_group_that_cannot_be_fitted_says_why():
    groups = {
        "empty": ([np.nan, 1], [1, np.nan]),
        "flat": ([0.1, 0.1, 0.1], [1, 2, 3]),
        "infinite": ([1, 2, 3], [1, np.inf, 3]),
        "lone": ([1], [1]),
        "pair": ([1, 3], [1, 5]),
    }
    data = pl.concat(
        pl.DataFrame({"g": name, "x": np.array(x, float), "y": np.array(y, float)})
        for name, (x, y) in groups.items()
    )
    table = fit_groups("y ~ x", data, by="g")
    assert table.columns == [
        "g",
        "n",
        "coef_Intercept",
        "coef_x",
        "se_Intercept",
        "se_x",
        "r2",
        "sigma",
        "status",
    ]
    assert table["n"].to_list() == [0, 3, 3, 1, 2]
    *refused, pair = table.iter_rows(named=True)
    for row, status in zip(
        refused, ["too few rows", "no variation", "invalid value", "too few rows"], strict=True
    ):
        assert_no_fit(row, status)
    assert (pair["coef_Intercept"], pair["coef_x"], pair["r2"], pair["status"]) == (-1, 2, 1, "ok")
    assert np.isnan([pair["se_x"], pair["sigma"]]).all()


def test_a_lacking_level_never_changes_a_coefficients_meaning():
    store, kind = pl.col("store"), pl.col("kind")
    data = sales().filter(~((store == 0) & (kind == "a")), ~((store == 1) & (kind == "b")))
    table = fit_groups("y ~ x + kind", data, by="store")
    assert_equals_fit(table.row(by_predicate=store == 1, named=True), "y ~ x + kind", data.filter(store=1))
    row, alone = (
        table.row(by_predicate=store == 0, named=True),
        fitline.fit("y ~ x + kind", data.filter(store=0)),
    )
    assert row["status"] == "no baseline"
    assert np.isnan(
        [row["coef_Intercept"], row["coef_kind[b]"], row["se_kind[b]"], row["coef_kind[c]"]]
    ).all()
    assert [row["coef_x"], row["sigma"]] == pytest.approx([alone.coef[1], alone.sigma], rel=1e-13)


KEYS = [
    pl.Series([2**62 + 1, -(2**62), 2**62]),
    pl.Series([2**64 - 1, 0, 7], dtype=pl.UInt64),
    pl.Series([3, None, -1], dtype=pl.Int8),
    pl.Series([True, False, None]),
    pl.Series([0.5, None, -1.0]),
    pl.Series(["7", "007", None]),
    pl.Series(["10", "9", "8"]),
    pl.Series(["low", "high", "mid"], dtype=pl.Enum(["low", "mid", "high", "unused"])),
    pl.Series(["b", None, "a"], dtype=pl.Categorical),
    pl.Series([dt.date(2024, 5, 1), None, dt.date(1969, 1, 1)]),
    pl.Series([dt.datetime(2024, 5, day) for day in (3, 1, 2)]).dt.replace_time_zone("Asia/Tokyo"),
    pl.Series([Decimal("1.10"), Decimal("0.25"), None]),
]


@pytest.mark.parametrize("keys", KEYS, ids=lambda keys: str(keys.dtype))
@pytest.mark.parametrize("repeats", [4, 9000])
def test_keys_come_back_sorted_and_in_their_own_type(keys, repeats):
    which, x = np.tile([0, 1, 2], repeats), np.arange(3.0 * repeats)
    table = fit_groups("y ~ x", pl.DataFrame({"k": keys[which], "x": x, "y": x * (which + 1)}), by="k")
    order = keys.arg_sort(nulls_last=True)
    assert (table["k"].dtype, table["k"].to_list()) == (keys.dtype, keys[order].to_list())
    assert table["coef_x"].to_list() == (order + 1).to_list()


def test_pandas_and_arrow_give_the_same_numbers():
    data = sales()
    expected = fit_groups("y ~ x", data, by=["kind", "store"])
    assert expected.select("kind", "store").equals(
        data.select("kind", "store").unique().sort("kind", "store")
    )
    assert_equals_fit(expected.row(8, named=True), "y ~ x", data.filter(kind="b", store=-2))
    assert_same_tables(fit_groups("y ~ x", pa.table(data.to_dict()), by=["kind", "store"]), expected)
    frame = data.to_pandas().astype({"kind": "category"})
    table = fit_groups("y ~ x", frame, by=["kind", "store"])
    assert isinstance(table, pd.DataFrame)
    assert (table["kind"].dtype, table["status"].dtype.name) == (frame["kind"].dtype, "category")
    assert table["coef_x"].tolist() == expected["coef_x"].to_list()
    by_values = fit_groups(data["x"], data["y"], by=[data["kind"], data["store"]])
    assert_same_tables(by_values, expected)
    assert fit_groups(data["x"], data["y"], by=data["kind"].to_list())["group"].to_list() == ["a", "b", "c"]


@pytest.mark.parametrize("n_stores", [3, 5000])
def test_several_threads_worth_of_rows(n_stores):
    data = sales(700_000, n_stores)
    table = fit_groups("y ~ x + z", data, by="store")
    assert table["n"].sum() == data["x"].is_not_nan().sum()
    for row in table[:: n_stores // 5 + 1].iter_rows(named=True):
        assert_equals_fit(row, "y ~ x + z", data.filter(store=row["store"]))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_files_equal_the_table(tmp_path, form):
    data = sales(3000, 40).with_columns(pl.col("kind").replace("c", None)).sort("store")
    for number, part in enumerate(data.iter_slices(700)):
        getattr(part, f"write_{form}")(tmp_path / f"part{number}.{form}")
    for formula, by in (("y ~ x + shift", "store"), ("I(z / 3) ~ z", ["kind", "store"])):
        assert_same_tables(
            fit_groups(formula, tmp_path / f"*.{form}", by=by), fit_groups(formula, data, by=by)
        )


def test_a_stream_says_where_one_pass_is_not_enough():
    lines, data = hard_table()
    cases = ["plain", "offset x", "rounded"]
    table = fit_groups("y ~ x", iter([data.filter(case=case) for case in cases]), by="case")
    assert table["status"].to_list() == ["imprecise", "ok", "imprecise"]
    assert_exact(table.row(1, named=True), *lines["plain"])
    assert_exact(
        fit_groups("y ~ x", iter([data.filter(case="offset x")]), by="case").row(0, named=True),
        *lines["offset x"],
    )


def test_memory_does_not_grow_with_a_streams_rows():
    batch = sales(20_000, 2000).select("store", "x", "y")
    fit_groups("y ~ x", iter([batch] * 5), by="store")
    tracemalloc.start()
    table = fit_groups("y ~ x", iter([batch] * 100), by="store")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table["n"].sum() == 100 * batch["x"].is_not_nan().sum()
    assert peak < 5e6


def test_on_a_cluster(cluster):  # noqa: F811
    import dask.dataframe as dd

    def spread(data):
        frame = dd.from_pandas(data.to_pandas(), npartitions=4)
        return dd.concat([frame, frame[frame["y"] != frame["y"]]])

    lines, hard = hard_table()
    data = sales().sort("kind")
    with cluster.client():
        table, settled = (
            fit_groups("y ~ x + kind", spread(data), by="store"),
            fit_groups("y ~ x", spread(hard), by="case"),
        )
    for row in table.to_dict("records"):
        assert_equals_fit(row, "y ~ x + kind", data.filter(store=row["store"]))
    assert settled["case"].tolist() == sorted(lines)
    for row in settled.to_dict("records"):
        assert_exact(row, *lines[row["case"]])


def test_many_scattered_keys():
    data = sales(60_000, 9000)
    expected = fit_groups("y ~ x", data, by="store").drop("store")
    store = pl.col("store") + 3
    for key in (store * 10**14, store / 7, store.cast(pl.String).str.zfill(20)):
        assert_same_tables(
            fit_groups("y ~ x", data.with_columns(store=key), by="store").drop("store"), expected
        )


def test_uncompiled(jit_mode):
    jit_mode("never")
    lines, data = hard_table()
    for row in fit_groups("y ~ x", data, by="case").iter_rows(named=True):
        assert_exact(row, *lines[row["case"]])
    spread = np.tile([2**62, -5, -(2**63)], 6000)
    assert fit_groups(spread, spread, by=spread)["group"].to_list() == [-(2**63), -5, 2**62]
    data, options = sales(), {"weights": "w", "counts": "c"}
    for row in fit_groups("y ~ x * kind", data, by="shift", **options).iter_rows(named=True):
        assert_equals_fit(row, "y ~ x * kind", data.filter(shift=row["shift"]), **options)


@pytest.mark.parametrize(
    ("formula", "options", "bad"),
    [
        ("y ~ log(z)", {}, -1),
        ("sqrt(z) ~ y", {}, -1),
        ("y ~ exp(-z) + kind", {}, np.inf),
        ("y ~ year", {"weights": "z"}, -1),
        ("y ~ year", {"counts": "c"}, 0.5),
    ],
)
def test_a_row_that_fit_refuses_spoils_only_its_group(formula, options, bad):
    data, column = sales(), "c" if "counts" in options else "z"
    spoiled = data.with_columns(data[column].cast(pl.Float64).scatter(0, bad))
    for row in fit_groups(formula, spoiled, by="store", **options).iter_rows(named=True):
        if row["store"] == data["store"][0]:
            assert_no_fit(row, "invalid value")
        else:
            assert_equals_fit(row, formula, data.filter(store=row["store"]), **options)


def test_no_rows_give_no_groups():
    assert fit_groups("y ~ x", sales()[:0], by=["store", "kind"]).shape == (0, 10)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"by": "shop"}, "shop"),
        ("y ~ x", {"by": None}, "by must be"),
        ("y ~ x", {"by": []}, "by must be"),
        ("y ~ x", {"by": [1, 2]}, "2 values but the data has 600 rows"),
        ("y ~ x", {"by": "n"}, "two columns named 'n'"),
        ("y ~ x", {"by": "coef_x"}, "two columns named 'coef_x'"),
        ("y ~ x", {"by": "store", "missing": "raise"}, "'x' is missing in row"),
        ("y ~ x", {"by": ["store", "store"]}, "two columns named 'store'"),
        ('y ~ C(kind, base="d")', {"by": "store"}, "no level 'd'"),
        ("y ~ C(z)", {"by": "store"}, "600 coefficients"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fit_groups(formula, sales().with_columns(n=1, coef_x=1), **options)
