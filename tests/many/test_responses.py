import numpy as np
import pandas as pd
import polars as pl
import pytest
from many_checks import assert_equals_fit, assert_exact, assert_no_fit, assert_same_tables, hard_lines

import fitline
from fitline import fit_many


def genes(n=150, count=21):
    random = np.random.default_rng(0)
    x = random.normal(size=(n, 2))
    ys = x @ random.normal(size=(2, count)) + random.normal(size=(n, count))
    ys[:, 9:][random.random((n, count - 9)) < 0.1] = np.nan
    x[3, 1] = np.nan
    return x, ys


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False},
        {"degree": 3},
        {"weights": np.arange(150) % 7 / 3, "counts": np.arange(150) % 3},
    ],
)
@pytest.mark.parametrize(
    "layout", [np.ascontiguousarray, np.asfortranarray, lambda ys: ys[:, ::-2], np.float32]
)
def test_each_response_equals_fit(layout, options):
    x, ys = genes()
    ys = layout(ys)
    table = fit_many(x, ys, **options)
    assert table["response"].to_list() == list(range(ys.shape[1]))
    for row, y in zip(table.iter_rows(named=True), ys.T, strict=True):
        assert_equals_fit(row, x, y, **options)


@pytest.mark.parametrize("design", ["plain", "offset x", "outlier", "huge"])
def test_the_promise_holds_for_each_response(design):
    lines = hard_lines(np.random.default_rng(1))
    x, ys = (
        lines[design][0],
        np.column_stack([y for name, (_, y) in lines.items() if design != "huge" or "tiny" not in name]),
    )
    ys[5, ::2] = np.nan
    for row, y in zip(fit_many(x, ys).iter_rows(named=True), ys.T, strict=True):
        assert_exact(row, x[y == y], y[y == y])


def test_large_integers_are_not_rounded():
    x = np.arange(9)
    ys = np.column_stack([2**60 + x**2, x**3])
    for given in (ys, {"a": ys[:, 0], "b": ys[:, 1] * 1.0}):
        for row, y in zip(fit_many(x, given).iter_rows(named=True), ys.T, strict=True):
            assert_exact(row, x, y)


def test_a_response_that_cannot_be_fitted_says_why():
    nan = np.nan
    table = fit_many([1, 1, 2, 3], np.array([[nan] * 4, [1, 2, nan, nan], [1, np.inf, 3, 4], [2, 2, 4, 6]]).T)
    for row, status in zip(
        table.iter_rows(named=True), ["too few rows", "no variation", "invalid value"], strict=False
    ):
        assert_no_fit(row, status)
    assert table.select("n", "coef_x", "sigma", "status").row(3) == (4, 2, 0, "ok")


def test_several_threads_worth_of_responses():
    x, ys = genes(200, 5003)
    table = fit_many(x, ys)
    for place in (0, 2501, 2502, 5002):
        assert_equals_fit(table.row(place, named=True), x, ys[:, place])


def test_frames_name_the_responses():
    x, ys = genes()
    names, expected = [f"gene{number}" for number in range(21)], fit_many(x, ys)
    table = fit_many(x, pd.DataFrame(ys, columns=names))
    assert (table["response"].tolist(), table["coef_x1"].tolist()) == (names, expected["coef_x1"].to_list())
    for frame in (pl.DataFrame(ys, schema=names).fill_nan(None), dict(zip(names, ys.T, strict=True))):
        assert_same_tables(fit_many(x, frame), expected.with_columns(response=pl.Series(names)))


def test_a_formula_takes_the_other_numeric_columns(tmp_path):
    x, ys = genes()
    data = pl.DataFrame({
        "dose": x[:, 0], "batch": list("abc") * 50, "note": "text", "w": np.arange(150) % 4, "p": ys[:, 0],
        "q": ys[:, 10], "exact": x[:, 0] / 3, "count": [None, *range(149)],
    })  # fmt: skip
    table = fit_many("~ dose + batch", data, weights="w")
    assert table["response"].to_list() == ["p", "q", "exact", "count"]
    for row in table.iter_rows(named=True):
        assert_equals_fit(row, f"{row['response']} ~ dose + batch", data, weights="w")
    data.write_csv(tmp_path / "genes.csv")
    for source in (tmp_path / "genes.csv", list(data.iter_slices(40))):
        assert_same_tables(fit_many("~ dose + batch", source, weights="w"), table)
    chosen = fit_many("~ .", data.select("dose", "p", "q"), responses=["q", "p"])
    assert_equals_fit(chosen.row(0, named=True), "q ~ dose", data)


def test_uncompiled(jit_mode):
    jit_mode("never")
    x, ys = genes(70)
    ys[:, 0] = x[:, 0] / 3
    for row, y in zip(fit_many(x, ys).iter_rows(named=True), ys.T, strict=True):
        assert_equals_fit(row, x, y)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, 2, 3], np.ones((2, 3))), {}, "3 rows but 'ys' has 2"),
        (([1, 2, 3],), {}, "a column per response"),
        (([1, 2, 3], np.ones((3, 0))), {}, "no responses"),
        (([1, 2, np.inf], np.ones((3, 2))), {}, "'x' is infinite"),
        (([1, 2, 3], [[1, 2], [3, np.nan], [5, 6]]), {"missing": "raise"}, "missing in row 1"),
        (("y ~ x", {"x": [1, 2], "y": [1, 2]}), {}, "responses="),
        (("~ x", {"x": [1, 2], "y": [1, 2]}), {"responses": ["z"]}, "z"),
        (("~ x", {"x": [1, 2], "y": [1, 2]}), {"responses": ["y", "y"]}, "'y' twice"),
        (("~ x", {"x": [1, 2], "y": ["a", "b"]}), {}, "no responses"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fit_many(*arguments, **options)
