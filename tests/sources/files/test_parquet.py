"""Parquet and Arrow files as other programs write them."""

import datetime as dt

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from sources.reading import read

import fitline
from fitline.sources import open_source

XY = {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}


@pytest.mark.parametrize(
    "key",
    [[9, 9, 10, 10], ["a b", "a b", "c/d=e", None], ["07", "07", "7", "7"], ["1.1", "1.1", "1.10", "1.10"]],
)
def test_hive_folders_are_columns(tmp_path, key):
    pq.write_to_dataset(pa.table({**XY, "key": key}), tmp_path, partition_cols=["key"])
    found = read(open_source(tmp_path / "**" / "*.parquet"), x="auto", key="label")
    assert found == read(open_source(tmp_path), x="auto", key="label")
    assert dict(zip(found["x"], found["key"], strict=True)) == dict(zip(XY["x"], key, strict=True))


def test_a_folder_that_all_files_share_is_a_column_only_if_named(tmp_path):
    pq.write_to_dataset(pa.table({**XY, "year": [2024] * 4}), tmp_path, partition_cols=["year"])
    files = tmp_path / "*" / "*.parquet"
    assert open_source(files).names == ("x", "y")
    assert read(open_source(files, mentioned=["year"]))["year"] == [2024] * 4


def test_a_column_that_polars_rejects_is_no_obstacle(tmp_path):
    zoned = pa.array([dt.datetime(2025, 1, day) for day in XY["x"]], pa.timestamp("us", "+05:30"))
    pq.write_table(pa.table({**XY, "when": zoned}), tmp_path / "zone.parquet")
    pyarrow.feather.write_feather(pa.table({**XY, "when": zoned}), tmp_path / "zone.arrow")
    intervals = duckdb.sql("select x, 2 * x + 1 as y, to_days(x::int) as wait from range(1, 5) t(x)")
    intervals.write_parquet(str(tmp_path / "interval.parquet"))
    for path in tmp_path.iterdir():
        assert fitline.fit("y ~ x", path).slope == 2


@pytest.mark.parametrize("kind", ["parquet", "feather"])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_categorical_keeps_its_order(tmp_path, kind, ordered):
    dose = pd.Categorical(["high", "none", "low"] * 2, ["none", "low", "high"], ordered)
    frame = pd.DataFrame({"dose": dose, "y": [9, 1, 4, 11, 3, 6]}, index=[5, 3, 8, 1, 0, 2])
    getattr(frame, f"to_{kind}")(tmp_path / "data")
    assert fitline.fit("y ~ .", tmp_path / "data").coef == pytest.approx([2, 3, 8])
