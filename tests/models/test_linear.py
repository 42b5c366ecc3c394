"""The conventions of a least-squares fit, and what a fitted model can do."""

import math
import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from rational import assert_promise, design, exact_fit

import fitline
from fitline import FitlineError, FitlineWarning

rng = np.random.default_rng(0)
X = rng.integers(1, 100, size=(60, 3))
Y = X @ [1, -2, 0.5] + rng.normal(size=60)
TABLE = {"a": X[:, 0], "b": X[:, 1] / 4, "g": np.repeat(["north", "west", "east"], 20), "y": Y}
x, y = [1.0, 2, 3, 4, 5], [2.0, 4, 5, 4, 7]


def assert_same(a, b):
    assert (a.names, a.n, a.n_dropped) == (b.names, b.n, b.n_dropped)
    np.testing.assert_allclose([a.coef, a.stderr], [b.coef, b.stderr], rtol=1e-13)
    np.testing.assert_allclose([a.r2, a.loglik], [b.r2, b.loglik], rtol=1e-13)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("mode", ["always", "never"])
@pytest.mark.parametrize(
    "given",
    [
        *(
            X.astype(code)
            for code in ("f8", "f4", "f2", "g", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", ">f8", "O")
        ),
        np.asfortranarray(X * 1.0),
        np.repeat(X * 1.0, 2, axis=0)[::2],
        (X * 1.0)[::-1].copy()[::-1],
        read_only(X * 1.0),
        X.tolist(),
    ],
)
def test_any_numeric_array(given, mode, jit_mode):
    jit_mode(mode)
    m = fitline.fit(given, Y)
    assert m.names == ["Intercept", "x1", "x2", "x3"]
    assert_promise(m, exact_fit(design(X), Y))


def test_unsigned_integers_near_their_top():
    big = np.uint64(2**64 - 200) + X[:, 0].astype("u8")
    assert_promise(fitline.fit(big, Y), exact_fit(design(big), Y))


def test_every_kind_of_source_gives_the_same_fit(tmp_path):
    frame, formula = pl.DataFrame(TABLE), "y ~ a * g + log(b)"
    frame.write_csv(tmp_path / "t.csv")
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_ipc(tmp_path / "t.arrow")
    frame.write_ndjson(tmp_path / "t.jsonl")
    pd.DataFrame(TABLE).to_csv(tmp_path / "t.csv.gz")
    for number, part in enumerate(frame.iter_slices(13)):
        part.write_csv(tmp_path / f"part{number}.tsv", separator="\t")
    arrow = pa.table(TABLE)
    sources = [frame, frame.lazy(), pd.DataFrame(TABLE), arrow, arrow.to_reader(7), duckdb.from_arrow(arrow)]
    sources += [frame.iter_slices(11), frame.to_dicts(), str(tmp_path / "part*.tsv"), *tmp_path.glob("t.*")]
    for source in sources:
        assert_same(fitline.fit(formula, source), fitline.fit(formula, data=TABLE))


def test_statistics_of_a_line_worked_by_hand():
    m = fitline.fit(x, y)  # Sxx = 10, Sxy = 10, Syy = 13.2
    expected = {"slope": 1, "intercept": 1.4, "sse": 3.2, "mse": 0.64, "sigma": (3.2 / 3) ** 0.5, "f": 9.375}
    expected |= {"r2": 10 / 13.2, "r": (10 / 13.2) ** 0.5, "df_resid": 3}
    assert {name: getattr(m, name) for name in expected} == pytest.approx(expected, rel=1e-15)
    np.testing.assert_allclose(m.residuals(), [-0.4, 0.6, 0.6, -1.4, 0.6], rtol=1e-15)
    assert m.table().columns == ["name", "coef", "stderr", "t", "p", "lower", "upper"]
    assert str(m).startswith("y = 1.4 + 1 x\n")


def test_a_fit_cannot_be_changed():
    m = fitline.fit(x, y)
    for values in (m.coef, m.stderr, m.t, m.p):
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 0
    with pytest.raises(AttributeError):
        m.slope = 2


@pytest.mark.parametrize(
    "gappy",
    [
        [1, None, 3, 4, 5],
        np.ma.masked_equal([1, 2, 3, 4, 5], 2),
        pd.array([1, None, 3, 4, 5]),
        pl.Series([1, None, 3, 4, 5]),
    ],
)
def test_missing_rows_are_dropped_counted_and_predicted_as_nan(gappy):
    m = fitline.fit(gappy, y)
    assert (m.n, m.n_dropped) == (4, 1)
    assert_promise(m, exact_fit(design([1, 3, 4, 5]), [2, 5, 4, 7]))
    assert "1 row with a missing value was dropped" in str(m)
    assert np.isnan(m.predict(gappy)).tolist() == np.isnan(m.residuals()).tolist() == [0, 1, 0, 0, 0]


def test_mostly_missing_rows_on_several_threads():
    wide = np.full((400_000, 3), np.nan)
    wide[-60:] = X + 1e9
    m = fitline.fit(wide, np.resize(Y[::-1], 400_000)[::-1])
    assert m.n_dropped == 400_000 - 60
    assert_promise(m, exact_fit(design(X + 1e9), Y))


@pytest.mark.parametrize(
    ("args", "options", "words"),
    [
        ((x, y[:4]), {}, "5 .* 4"),
        (([], []), {}, "no rows"),
        (([1], [2]), {}, "one row"),
        (([3, 3, 3], [1, 2, 3]), {}, "'x' does not vary"),
        (([0, 0], [1, 2]), {"intercept": False}, "'x' does not vary"),
        (([np.nan] * 5, y), {}, "No row can be used"),
        (([1, 2, -np.inf, 4, 5], y), {}, "'x' is infinite in row 2"),
        ((np.float32([1e6, 1e6 + 1, np.inf, 1e6, 1e6]), y), {}, "'x' is infinite in row 2"),
        (([1, 2, 3, np.nan, 5], y), {"missing": "raise"}, "'x' is missing in row 3"),
        ((x, y), {"missing": "omit"}, "missing must be"),
        ((x, y), {"weights": [1, 1, -1, 1, 1]}, "row 2.*negative"),
        ((x, y), {"weights": [1, 1, np.inf, 1, 1]}, "infinite in row 2"),
        ((x, y), {"weights": [0] * 5}, "weight above zero"),
        ((x, y), {"weights": [1, 2]}, "same length"),
        ((x, y), {"counts": [1, 1.5, 1, 1, 1]}, "whole numbers"),
        ((x, y), {"degree": 0}, "degree"),
        ((x, y), {"degree": 2.5}, "degree"),
        ((x, y), {"degree": 31}, "degree"),
        ((x, y), {"ridge": -1}, "ridge"),
        ((x, y), {"cov": "HC9"}, "cov"),
        ((x, y), {"lags": 2}, "HAC"),
        ((x,), {}, "response"),
        (("y ~ x",), {}, "data"),
        (("~ a", TABLE), {}, "response"),
        ((np.zeros((5, 2, 2)), y), {}, "dimensions"),
        ((pd.Series(x), pd.Series(y, index=range(1, 6))), {}, "index"),
        (("y ~ log(x)", {"x": [1, 0, 2], "y": [1, 2, 3]}), {}, r"'log\(x\)' is infinite in row 1"),
        (("y ~ sqrt(x)", {"x": [1, 2, -2], "y": [1, 2, 3]}), {}, "undefined in row 2.*'x' is -2"),
        (("y ~ aa", TABLE), {}, "nearest|mean"),
        (("g ~ a", TABLE), {}, "'north'"),
        (("y ~ C(g, base='south')", TABLE), {}, "no level 'south'"),
        (("y ~ a + id", TABLE | {"id": [f"r{i}" for i in range(60)]}), {}, "'id' .* identifier"),
        (("y ~ id", {"id": [f"r{i}" for i in range(9000)], "y": np.arange(9000)}), {}, "'id' .* identifier"),
        (("y ~ a", iter([TABLE])), {"cov": "HC1"}, "more than once"),
    ],
)
def test_bad_input_is_refused_by_cause(args, options, words):
    with pytest.raises(FitlineError, match=words):
        fitline.fit(*args, **options)


def test_undefined_statistics_are_nan():
    flat, two = fitline.fit(x, [0.1] * 5), fitline.fit([2, 6], [1, 11])
    assert np.isnan([flat.r2, flat.r, flat.r2_adj, flat.f, flat.f_p, flat.loglik, *flat.t, *flat.p]).all()
    assert np.isnan([two.sigma, two.r2_adj, two.f, two.aic, *two.p, *two.conf_int().ravel()]).all()
    assert "does not vary" in str(flat)
    assert "as many coefficients as rows" in str(two)


def test_an_exact_line_has_exact_zeros_and_no_p_value_of_0():
    m = fitline.fit([1, 2, 3, 7], [3, 6, 9, 21])
    assert (m.coef.tolist(), m.stderr.tolist(), m.sse, m.r2, m.digits >= 13) == ([0, 3], [0, 0], 0, 1, True)
    assert "<1e-300" in str(m)


def test_a_collinear_term_is_nan_and_later_powers_are_unharmed():
    data = {"z": 2 * X[:, 0] + 4000, "x": X[:, 0] + 2000, "y": Y}
    with pytest.warns(FitlineWarning, match="'x' is collinear with 'z'") as caught:
        m = fitline.fit("y ~ z + x + x^2", data)
    assert caught[0].filename == __file__
    ones, _, squares = design(data["x"], 2)
    exact = exact_fit([ones, design(data["z"])[1], squares], Y)
    np.testing.assert_allclose(m.coef, np.insert(np.array(exact.coef, float), 2, np.nan), rtol=1e-13)
    np.testing.assert_allclose(m.stderr, np.insert(exact.stderr, 2, np.nan), rtol=1e-13)


def test_collinearity_allows_for_the_precision_of_float32():
    a, b = rng.normal(size=(2, 60)).astype("f4")
    with pytest.warns(FitlineWarning, match="'x3' is collinear"):
        fitline.fit(np.column_stack([a, b, a + b]), Y)
    assert np.isfinite(fitline.fit(np.column_stack([a, b, a + b]).astype(float), Y).coef).all()


def test_more_columns_than_rows():
    with pytest.warns(FitlineWarning, match="'x3' is collinear"):
        m = fitline.fit(X[:3], Y[:3])
    np.testing.assert_allclose(m.predict(X[:3]), Y[:3], rtol=1e-14)


def test_levels_follow_declared_order_and_unused_ones_vanish():
    declared = pd.Categorical(TABLE["g"], ["west", "south", "north", "east"])
    assert fitline.fit("y ~ g", TABLE | {"g": declared}).names == ["Intercept", "g[north]", "g[east]"]
    m = fitline.fit("y ~ g", TABLE | {"y": np.where(TABLE["g"] == "east", np.nan, Y)})
    assert m.names == ["Intercept", "g[west]"]
    assert "The baseline of 'g' is 'north'." in m.notes
    with pytest.raises(FitlineError, match=r"'east' in row 1.*not seen"):
        m.predict({"g": ["west", "east"]})


def test_a_thousand_levels():
    codes, values = rng.integers(0, 1000, 50_000), rng.normal(size=50_000)
    m = fitline.fit("y ~ 0 + C(g)", {"g": codes, "y": values})
    np.testing.assert_allclose(m.coef, np.bincount(codes, values) / np.bincount(codes), atol=1e-14)


def test_a_level_first_met_in_update_or_merge():
    formula, frame = "y ~ a * g", pl.DataFrame(TABLE)
    whole, first = fitline.fit(formula, TABLE), fitline.fit(formula, frame[:30])
    assert_same(first.update(frame[30:]), whole)
    assert_same(first.update(frame[30:59]).update(frame[59:]).update(frame[:0]), whole)
    assert_same(fitline.merge([fitline.fit(formula, frame[30:]), first]), whole)
    assert first.n == 30


def test_update_with_arrays_and_weights():
    w = rng.uniform(1, 2, 60)
    first = fitline.fit(X[:20], Y[:20], weights=w[:20])
    assert_same(first.update((X[20:], Y[20:]), weights=w[20:]), fitline.fit(X, Y, weights=w))
    with pytest.raises(FitlineError, match="need weights="):
        first.update(X[20:], Y[20:])


def test_only_fits_that_moments_can_continue_are_merged():
    plain = fitline.fit(x, y)
    others = [fitline.fit(x, y, **options) for options in ({"cov": "HC1"}, {"degree": "auto"})]
    for m in [*others, fitline.fit_logistic(x, [0, 1, 0, 1, 1])]:
        with pytest.raises(FitlineError, match="all its rows"):
            m.update(x, y)
        with pytest.raises(FitlineError, match="merged"):
            fitline.merge([m, m])
    for options in ({"degree": 2}, {"ridge": 1}, {"weights": x}):
        with pytest.raises(FitlineError, match="one model"):
            fitline.merge([plain, fitline.fit(x, y, **options)])


def test_predict_matches_tables_by_name_and_arrays_by_position():
    m = fitline.fit("y ~ a + b", TABLE)
    expected = [m.coef @ [1, 10, 2]]
    for new in (
        {"B ": 2, "a": 10},
        pl.DataFrame({"b": [2], "a": [10]}),
        [10, 2],
        [[10, 2]],
        [{"b": 2, "a": 10}],
    ):
        np.testing.assert_allclose(m.predict(new), expected, rtol=1e-14)
    with pytest.raises(FitlineError, match=r"\bb\b"):
        m.predict({"a": [1], "c": [2]})
    unnamed = fitline.fit(x, y)
    assert unnamed.predict(6) == unnamed.predict({"x": 6}) == unnamed.predict(pd.DataFrame({"t": [6]})) == 7.4
    assert fitline.fit("y ~ g", TABLE).predict("west") == pytest.approx(Y[20:40].mean())


def test_a_weighted_prediction_interval_needs_weights():
    m = fitline.fit(x, y, weights=[4] * 5)
    with pytest.raises(FitlineError, match="weights="):
        m.predict_interval([3])
    np.testing.assert_allclose(m.predict_interval([3], weights=4), fitline.fit(x, y).predict_interval([3]))


def test_rows_are_read_again_only_if_unchanged():
    values = Y.copy()
    m = fitline.fit(X, values)
    before = m.residuals()
    values[7] += 1e-9
    for method in (m.residuals, m.diagnostics, m.check):
        with pytest.raises(FitlineError, match="has changed"):
            method()
    for without in (m.detach(), pickle.loads(pickle.dumps(m))):
        with pytest.raises(FitlineError, match="data="):
            without.residuals()
        np.testing.assert_array_equal(without.residuals(data=(X, Y)), before)


def test_the_summary_says_how_to_read_it():
    assert "uncentred R²" in str(fitline.fit(x, y, intercept=False))
    assert "on the scale of log(y)" in str(fitline.fit("log(y) ~ x", {"x": x, "y": y}))
    assert "\x1b" not in str(fitline.fit(pd.Series(x, name="\x1b[2J"), y))


def test_the_printed_equation_keeps_the_digits_that_cancel():
    years = np.arange(2015, 2023)
    m = fitline.fit(years, np.sqrt(years - 2014), degree=3)
    words = str(m).splitlines()[0].replace("- ", "-").replace("+ ", "").split()
    printed = [float(word) for word in words[2:] if not word.startswith("x")]
    assert math.fsum(c * 2020**k for k, c in enumerate(printed)) == pytest.approx(
        m.predict(2020)[0], abs=0.01
    )
