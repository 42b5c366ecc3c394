import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sources.reading import read

from fitline.errors import DataError
from fitline.sources import from_arrays, open_source, with_columns

DATA = {"x": [1.5, 2.5], "g": ["a", "b"], "ok": [True, False]}


@pytest.mark.parametrize(
    "make", [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda d: pd.DataFrame(d).to_records(index=False)]
)
def test_tables_of_every_library_read_alike(make):
    source = open_source(make(DATA))
    assert source.in_memory
    assert [source.kind(name) for name in source.names] == ["number", "text", "boolean"]
    assert read(source) == DATA


@pytest.mark.parametrize("make", [dict, lambda d: pd.DataFrame(d, copy=False), pl.DataFrame, pa.table])
def test_numbers_are_not_copied(make):
    x = np.arange(1000.0)
    (batch,) = open_source(make({"x": x})).batches({"x": "auto"})
    assert np.shares_memory(batch.columns["x"].values, x)


def test_long_chunks_become_batches_without_a_copy():
    x = np.arange(120_000.0)
    table = pa.table({"x": pa.chunked_array([x[:60_000], x[60_000:]]), "g": ["a", "b"] * 60_000})
    for data in (table, pl.from_arrow(table, rechunk=False)):
        first, second = open_source(data).batches({"x": "auto", "g": "auto"})
        assert np.shares_memory(second.columns["x"].values, x)
        assert (first.n_rows, len(second.columns["g"].codes)) == (60_000, 60_000)
        assert second.locate(1).startswith("row 60001")


def test_scalars_are_repeated():
    assert read(open_source({"x": 3, "g": "a"})) == {"x": [3], "g": ["a"]}
    assert read(open_source({"x": [1, 2], "g": "a"})) == {"x": [1, 2], "g": ["a", "a"]}


def test_duplicate_names_are_all_numbered():
    assert open_source(pd.DataFrame([[1, 2, 3]], columns=["a", "a", "a_1"])).names == ("a_2", "a_3", "a_1")


def test_arrays_are_named_and_viewed():
    x = np.arange(6.0).reshape(3, 2)
    source = from_arrays(x, np.ones((3, 1)))
    assert not source.named
    assert read(source) == {"x1": [0, 2, 4], "x2": [1, 3, 5], "y": [1, 1, 1]}
    assert np.shares_memory(next(source.batches({"x2": "auto"})).columns["x2"].values, x)
    assert read(from_arrays([[1, "a"], [2, "b"]])) == {"x1": [1, 2], "x2": ["a", "b"]}
    named = from_arrays(pd.Series([1], name="y"), [2])
    assert (named.named, named.names) == (True, ("y", "y_"))


def test_names_match_by_position():
    assert read(from_arrays(3, names=["x"])) == {"x": [3]}
    assert read(from_arrays([3, 4], names=["x"])) == {"x": [3, 4]}
    assert read(from_arrays([3, 4], names=["a", "b"])) == {"a": [3], "b": [4]}


def test_pandas_in_gives_pandas_out():
    source = from_arrays(pd.Series([1, 2], index=["p", "q"]), [3, 4])
    assert source.table({"fit": np.ones(2)}, per_row=True).index.tolist() == ["p", "q"]
    assert source.table({"n": [1]}, per_row=False).index.tolist() == [0]
    assert isinstance(from_arrays([1]).table({"n": [1]}, per_row=True), pl.DataFrame)


def test_columns_are_attached():
    source = with_columns(open_source({"x": [1, 2]}), {"w": [3, 4], "c": "a"})
    assert source.kind("c") == "text"
    assert read(source) == {"x": [1, 2], "w": [3, 4], "c": ["a", "a"]}


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: from_arrays([1, 2], [1]), "'x' has 2 rows but 'y' has 1"),
        (lambda: from_arrays(pd.Series([1]), pd.Series([1], index=[5])), "index"),
        (lambda: from_arrays([[1, 2], [3]]), "differ in length"),
        (lambda: from_arrays([1], [[1, 2]]), "fit_many"),
        (lambda: from_arrays(np.ones((1, 1, 1))), "two dimensions"),
        (lambda: from_arrays([1, 2, 3], names=["a", "b"]), "2 predictor"),
        (lambda: open_source({"x": [1, 2], "y": [1]}), "same length"),
        (lambda: open_source({"x": [1]}, decimal=";"), "decimal must be"),
        (lambda: open_source({"x": [1]}).kind("z"), "no column 'z'"),
        (lambda: with_columns(open_source({"x": [1]}), {"w": [1, 2]}), "same length"),
        (lambda: with_columns(open_source(pd.DataFrame({"x": [1]})), {"w": pd.Series([1], [5])}), "index"),
    ],
)
def test_mismatches_are_refused(attempt, message):
    with pytest.raises(DataError, match=message):
        attempt()


def test_small_jobs_import_only_numpy():
    code = (
        "import sys, fitline.sources as s;"
        "list(s.open_source({'x': [1], 'g': ['a']}).batches({'x': 'auto', 'g': 'auto'}));"
        "assert not {'polars', 'pandas', 'pyarrow', 'narwhals', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
