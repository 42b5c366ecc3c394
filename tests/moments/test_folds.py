"""Folds depend only on a row's place, and each fold's summary is that of its own rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from opening import open_model

from fitline import DataError
from fitline.moments import folds as module
from fitline.moments.folds import Folds, moments_by_fold
from fitline.moments.reading import Reading


def summaries(data, folds):
    source, design = open_model("y ~ x + g", data, None)[:2]
    return moments_by_fold(Reading.of(source, design), folds)


@pytest.mark.parametrize("count", [2, 7, 10, 200])
def test_folds_are_even_and_the_same_however_the_rows_are_cut(count):
    folds = Folds(count, seed=3)
    whole = folds.of_rows(0, 1003)
    assert np.ptp(np.bincount(whole, minlength=count)) <= 1
    pieces = [folds.of_rows(start, stop) for start, stop in [(0, 1), (1, 1), (1, 456), (456, 1003)]]
    assert np.array_equal(np.concatenate(pieces), whole)
    assert not np.array_equal(Folds(count, seed=4).of_rows(0, 1003), whole)


def test_data_that_repeats_in_cycles_is_spread_over_all_the_folds():
    places = np.arange(10_000) % 10
    counts = np.bincount(10 * places + Folds(10).of_rows(0, 10_000))
    assert counts.min() > 60 and counts.max() < 140


@pytest.mark.parametrize("container", ["frame", "pieces", "dask"])
def test_each_summary_is_of_its_own_rows(container, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(503), "g": rng.choice(["a", "b"], 503), "y": rng.random(503)})
    frame.loc[[4, 90], "x"] = np.nan
    if container == "pieces":
        monkeypatch.setattr(module, "VALUES_AT_A_TIME", 1)
    found = summaries(dd.from_pandas(frame, npartitions=4) if container == "dask" else frame, Folds(3))
    expected = frame.assign(fold=Folds(3).of_rows(0, 503)).dropna().groupby("fold")["y"]
    assert [moments.tally.n for moments in found] == expected.size().tolist()
    assert [moments.response_mean for moments in found] == pytest.approx(expected.mean().tolist(), rel=1e-13)


def test_a_fold_may_be_empty_and_a_bad_row_is_named_by_its_own_place():
    data = {"x": [1.0, 2, 3, 4], "g": list("abab"), "y": [1.0, 3, 2, 5]}
    assert sorted(moments.tally.n for moments in summaries(data, Folds(6))) == [0, 0, 1, 1, 1, 1]
    with pytest.raises(DataError, match="infinite in row 3"):
        summaries(data | {"x": [1, 2, 3, np.inf]}, Folds(2))


@pytest.mark.parametrize("columns", [slice(0, 5), slice(1, 4), slice(None, None, -2)])
def test_columns_that_share_a_matrix_are_taken_with_their_own_rows(columns):
    table = np.random.default_rng(1).random((90, 6))
    source, design = open_model(table[5:, :5][:, columns], table[5:, 5], None)[:2]
    found = module.by_fold(
        Reading.of(source, design), Folds(4), lambda rows, _: [v.values for v in rows.variables], np.hstack
    )
    expected = np.column_stack([table[5:, :5][:, columns], table[5:, 5]])
    for fold, values in enumerate(found):
        assert np.array_equal(np.transpose(values), expected[Folds(4).of_rows(0, 85) == fold])
