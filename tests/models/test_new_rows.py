"""What is passed to a fitted model finds the right columns, or is refused."""

import io

import numpy as np
import pandas as pd
import pytest

import fitline
from fitline import FitlineError

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.integers(1, 20, (40, 3)), columns=list("abc")).assign(k=np.arange(40) % 2)
FRAME = FRAME.assign(y=1 + 2 * FRAME.a + 30 * FRAME.b + 400 * FRAME.k, e=rng.normal(size=40))


def test_a_labelled_row_is_matched_by_its_labels():
    m = fitline.fit("y ~ a + b + k", FRAME)
    assert m.predict(pd.Series({"k": 0, "b": 1, "a": 2})).tolist() == [35]
    assert m.predict(FRAME.iloc[3]).tolist() == [FRAME.y[3]]
    with pytest.raises(FitlineError, match="no column"):
        m.predict(pd.Series({"k": 0, "b": 1, "z": 2}))


def test_a_column_as_long_as_a_row_is_not_taken_for_one():
    with pytest.raises(FitlineError, match="1 column"):
        fitline.fit("y ~ a + b", FRAME).predict(FRAME.a[:2])


def test_arrays_go_by_the_order_of_the_formula():
    assert fitline.fit("y ~ C(k) + b + a", FRAME).predict([[1, 0, 1]]).tolist() == [403]
    assert fitline.fit("y ~ a * b + k", FRAME).predict([1, 0, 1]).tolist() == [403]
    with pytest.raises(FitlineError, match="Positions cannot tell"):
        fitline.fit("y ~ a:b + c", FRAME).predict([[1, 2, 3]])


def test_a_label_is_not_taken_for_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").mkdir()
    data = {"g": ["docs", "A*"] * 4, "h": ["u", "u", "v", "v"] * 2, "y": [1, 2, 11, 12] * 2}
    assert fitline.fit("y ~ g", data).predict(["docs", "A*"]).tolist() == [6, 7]
    assert fitline.fit("y ~ g + h", data).predict(["A*", "v"]).tolist() == [12]


def test_the_order_of_dates_can_be_given_for_bare_values():
    m = fitline.fit("y ~ t", {"t": np.datetime64("2024-01-01") + np.arange(3), "y": [0, 1, 2]})
    assert m.predict("01/02/2024", dates="dmy").tolist() == [31]
    assert m.predict(["01/02/2024"], dates="mdy").tolist() == [1]


def test_degree_keeps_the_terms_in_order():
    assert fitline.fit("e ~ a + C(k) + b", FRAME, degree=2).names[1:] == ["a", "a^2", "k[1]", "b", "b^2"]


def test_an_unnamed_line_is_nested_in_a_wider_fit():
    x, y = FRAME[["a", "b"]].to_numpy(), FRAME.e.to_numpy()
    large = fitline.fit(x, y)
    assert fitline.compare(fitline.fit(x[:, 0], y), large).statistic == pytest.approx(large.t[2] ** 2)
    with pytest.raises(FitlineError, match="different rows"):
        fitline.compare(fitline.fit(FRAME.c.to_numpy(), y), large)


def test_a_check_that_cannot_be_made_is_not_passed():
    assert "-- curvature" in repr(fitline.fit("e ~ k", FRAME).check())


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda m: fitline.fit("e ~ a", FRAME, intercept="False"), "True or False"),
        (lambda m: fitline.fit(FRAME.a, FRAME.e, intercept=None), "True or False"),
        (lambda m: fitline.fit_logistic("k ~ a", FRAME, firth="no"), "True or False"),
        (lambda m: fitline.fit("e ~ a", FRAME, ridge=True), "ridge must be"),
        (lambda m: fitline.fit("e ~ a", FRAME, ridge=np.ones(2)), "ridge must be"),
        (lambda m: fitline.fit(FRAME.a.values, FRAME.e.values, ridge=np.ones(2)), "ridge must be"),
        (lambda m: fitline.fit(FRAME, "e ~ a"), "first argument is a formula"),
        (lambda m: fitline.fit("e ~ 1", FRAME).vif(), "at least one predictor"),
        (lambda m: fitline.fit_logistic("k ~ a", FRAME, firth=True).anova(), "different penalties"),
        (lambda m: fitline.fit("e ~ a", FRAME, weights=FRAME.b).diagnostics(FRAME), "weights as values"),
        (lambda m: m.test(["a = 0"]), "one text"),
        (lambda m: m.check(FRAME.assign(e=FRAME.c)), "very rows"),
        (lambda m: fitline.merge(m), "list of fits"),
        (lambda m: m.save(io.StringIO()), "path of a file"),
        (lambda m: m.report(None), "path of a file"),
        (lambda m: fitline.load(3), "path of a file"),
    ],
)
def test_misuse_gets_a_clear_error(misuse, message):
    with pytest.raises(FitlineError, match=message):
        misuse(fitline.fit("e ~ a", FRAME))


@pytest.mark.parametrize("dtype", [float, np.float32, int, np.uint8, bool])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("wrap", [np.asarray, np.ndarray.tolist])
def test_a_few_plain_numbers_give_what_a_table_does(dtype, weighted, wrap):
    x, y = (FRAME.a.to_numpy() % 4).astype(dtype), FRAME.e.to_numpy()
    weights = wrap(FRAME.b.to_numpy(np.uint8)) if weighted else None
    few = fitline.fit(wrap(x), wrap(y), weights=weights)
    table = fitline.fit("y ~ x", {"x": x, "y": y}, weights=weights)
    assert (str(few), few.loglik) == (str(table), table.loglik)
    assert few.diagnostics().equals(table.diagnostics())
    assert few.predict(wrap(x)).tolist() == table.predict({"x": x}).tolist()


def test_plain_rows_are_predicted_or_refused_as_a_tables_are():
    m = fitline.fit("y ~ a + b + k", FRAME)
    assert m.predict([2, 1, 0]).tolist() == m.predict(np.array([[2.0, 1, 0]])).tolist() == [35]
    np.testing.assert_array_equal(m.predict(np.array([[2, np.nan, 0], [2, 1, 0]])), [np.nan, 35])
    with pytest.raises(FitlineError, match="'b' is infinite"):
        m.predict([2, np.inf, 0])
    with pytest.raises(FitlineError, match="1 column"):
        m.predict([2, 1])


def test_a_result_shares_no_memory_with_the_data():
    frame = FRAME.assign(t=np.arange(40.0))
    rolled = fitline.fit_rolling("y ~ a", frame, window=5, on="t", by="k")
    rolled.loc[0, ["t", "k", "n", "r2"]] = 9
    assert frame.loc[0, ["t", "k"]].tolist() == [0, 0]
