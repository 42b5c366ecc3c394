"""Conditions, dates, splines and bins, from the formula to the fit."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference.terms import CASES, answers, table

import fitline
from fitline.api.model_frame import model_frame
from fitline.api.verbs import checked
from fitline.errors import DataError, FitlineError, FormulaError, ModelFileError
from fitline.moments import quantiles
from fitline.moments.reading import Reading

ANSWERS = answers()
LEARNING = "price ~ ns(lotsize, 4) + scale(stories) + cut(bedrooms, 2)"


@pytest.fixture(scope="module")
def houses():
    return table("AER/HousePrices")


@pytest.mark.parametrize("name", CASES)
def test_against_r(name):
    case, expected = CASES[name], ANSWERS[name]
    options = {key: case[key] for key in ("where", "weights") if key in case}
    m = fitline.fit(case["formula"], table(case["dataset"]), **options)
    assert m.n == expected["n"]
    np.testing.assert_allclose(m.coef, expected["coef"], rtol=1e-9, atol=1e-13)
    np.testing.assert_allclose(m.stderr, expected["stderr"], rtol=1e-9)
    if "new" in case:
        found = pickle.loads(pickle.dumps(m)).predict_interval(case["new"])
        np.testing.assert_allclose(
            found["fit", "lower", "upper"].to_numpy(), expected["intervals"], rtol=1e-9
        )


def test_names(houses):
    m = fitline.fit("price ~ ns(lotsize, df=2) + cut(stories, [0, 2, Inf]) + I(aircon=='yes')", houses)
    assert m.names[1:] == [
        "ns(lotsize, 2)[1]",
        "ns(lotsize, 2)[2]",
        "cut(stories, c(0, 2, Inf))[(2,Inf]]",
        'I(aircon == "yes")[True]',
    ]
    assert m.anova().height == 4
    m = fitline.fit('pop ~ C(quarter(date), base="Q4") + I(month(date))', table("ggplot2/economics"))
    assert m.names[1:] == ["quarter(date)[Q1]", "quarter(date)[Q2]", "quarter(date)[Q3]", "month(date)"]


@pytest.mark.parametrize("most_cells", [150, 1 << 17])
def test_knots_are_the_same_for_any_split(houses, monkeypatch, most_cells):
    monkeypatch.setattr(quantiles, "MOST_CELLS", most_cells)
    data = houses.assign(lotsize=houses.lotsize - 4000 + np.random.default_rng(0).normal(size=len(houses)))
    parts = [data[:1], data[1:1], data[1:200], data[200:]]
    whole, split = (dict(fitline.fit(LEARNING, own).design.plan.learned) for own in (data, parts))
    assert split["ns(lotsize, 4)"] == whole["ns(lotsize, 4)"]
    np.testing.assert_allclose(
        whole["ns(lotsize, 4)"], np.quantile(data.lotsize, [0, 0.25, 0.5, 0.75, 1]), rtol=1e-15
    )
    np.testing.assert_allclose(split["scale(stories)"], whole["scale(stories)"], rtol=1e-15)


def test_counts_stand_for_repeated_rows_and_weight_zero_for_none(houses):
    data = houses.assign(k=np.arange(len(houses)) % 3)
    repeated = fitline.fit(LEARNING, data.loc[data.index.repeat(data.k)])
    np.testing.assert_allclose(fitline.fit(LEARNING, data, counts="k").coef, repeated.coef, rtol=1e-11)
    kept = fitline.fit(LEARNING, data[data.k > 0], weights="k")
    np.testing.assert_allclose(fitline.fit(LEARNING, data, weights="k").coef, kept.coef, rtol=1e-11)


def test_a_dropped_row_may_lie_outside_the_learned_bins():
    data = {"x": [1, 2, 3, 4, 99, 99], "y": [1, 2, 4, 7, None, 1], "g": [*"abab", "a", None]}
    assert fitline.fit("y ~ cut(x, 2) + g", data).coef.tolist() == pytest.approx([0.5, 4, 2])


def test_a_large_offset_in_x_changes_nothing(houses):
    formula = "price ~ ns(lotsize, 4) + scale(stories)"
    far = houses.assign(lotsize=houses.lotsize + 1e12, stories=houses.stories + 1e12)
    np.testing.assert_allclose(
        fitline.fit(formula, far).coef[1:], fitline.fit(formula, houses).coef[1:], rtol=1e-11
    )


def test_update_keeps_what_was_learned(houses):
    first, rest = houses[:300], houses[300:]
    least, middle, most = np.quantile(first.lotsize, [0, 0.5, 1])
    written = f"price ~ ns(lotsize, knots={middle}, Boundary.knots=c({least}, {most}))"
    updated = fitline.fit("price ~ ns(lotsize, 2)", first).update(rest)
    np.testing.assert_allclose(updated.coef, fitline.fit(written, houses).coef, rtol=1e-11)
    merged = fitline.merge([fitline.fit(written, first), fitline.fit(written, iter([rest]))])
    np.testing.assert_allclose(merged.coef, updated.coef, rtol=1e-11)
    with pytest.raises(DataError, match="cannot be merged"):
        fitline.merge([fitline.fit("price ~ ns(lotsize, 2)", part) for part in (first, rest)])


@pytest.mark.parametrize(
    "damage", [{}, {"scale(stories)": [1.0]}, {"scale(stories)": [1.0, 0.0]}, {"scale(stories)": "a"}]
)
def test_damaged_statistics_are_refused(houses, tmp_path, damage):
    fitline.fit("price ~ scale(stories)", houses).save(path := tmp_path / "m.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"learned": damage}))
    with pytest.raises(ModelFileError):
        fitline.load(path)


def test_only_rows_past_the_boundary_knots_are_extrapolated(houses):
    m = fitline.fit("price ~ ns(lotsize, 6)", houses)
    grid = np.arange(1000, 17000, 50)
    outside = (grid < houses.lotsize.min()) | (grid > houses.lotsize.max())
    assert m.predict_interval({"lotsize": grid})["extrapolated"].to_list() == outside.tolist()


def test_the_calendar_is_that_of_the_place():
    times = pd.date_range("2019-12-31 20:00", periods=12, freq="h", tz="Asia/Tokyo")
    data = pd.DataFrame({"t": times, "y": times.hour + 100.0 * times.year})
    for own in (data, pl.from_pandas(data), data.astype({"t": str})):
        m = fitline.fit("y ~ I(hour(t)) + year(t)", own)
        np.testing.assert_allclose(m.coef[1:], [1, 100], rtol=1e-12)
        assert fitline.fit("y ~ 1", own, where='t >= "2020-01-01"').n == 8


def test_a_column_comes_before_a_constant():
    data = {"pi": [1, 2, 4], "y": [2, 8, 32], "x": [1, 2, 4]}
    assert fitline.fit("y ~ 0 + I(pi * x)", data).slope == pytest.approx(2)
    with pytest.raises(FormulaError, match="Type PI for the column"):
        fitline.fit("y ~ I(pi * x)", {"PI": data["pi"], "y": data["y"], "x": data["x"]})


def test_the_words_of_conditions_are_still_names():
    data = dict(zip(["y", "or", "not", "in"], np.random.default_rng(0).normal(size=(4, 9)), strict=True))
    assert (
        fitline.fit("y ~ or + I(not - in) + I(not or or > 0):in", data | {"not": data["not"] > 0}).names[1]
        == "or"
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("price ~ cut(stories, c(1, 2, 4))", {}, r"undefined in row \d+.*'stories' is 1.*from \(1,2\]"),
        ("price ~ ns(garage, 2)", {}, "lower df"),
        ("price ~ scale(stories)", {"where": "stories == 1"}, "does not vary"),
        ("price ~ lotsize + offset(stories)", {}, r"I\(price - stories\)"),
        ("price ~ a * lotsize / (b + lotsize)", {}, "with a, b to be estimated, use fit_curve"),
        ("price ~ a * exp(-k * lotsize)", {}, "fit_curve"),
        ("price ~ lotsize", {"weights": "1 / (stories - 1)"}, "is infinite in row"),
        ("price ~ lotsize", {"weights": "stories - 2"}, "cannot be negative"),
        ("price ~ lotsize", {"weights": "scale(stories)"}, "only in the formula"),
        ("price ~ lotsize", {"weights": "no such column"}, "There is no column"),
    ],
)
def test_refusals(houses, formula, options, message):
    with pytest.raises(FitlineError, match=message):
        fitline.fit(formula, houses, **options)


def test_transforms_nested_to_the_limit(houses):
    m = fitline.fit("price ~ " + "scale(" * 30 + "lotsize" + ")" * 30, houses)
    assert m.slope == pytest.approx(fitline.fit("price ~ lotsize", houses).slope * houses.lotsize.std())


def test_a_stream_cannot_learn(houses):
    with pytest.raises(DataError, match="write the numbers out"):
        fitline.fit(LEARNING, iter([houses]))


def test_a_weights_column_comes_before_an_expression_and_only_it_leaves_the_dot():
    data = {"x": [1, 2, 3, 4], "1/x": [1, 1, 1, 1], "y": [1, 3, 2, 7]}
    assert fitline.fit("y ~ .", data, weights="1/x").slope == pytest.approx(1.7)
    del data["1/x"]
    assert (
        fitline.fit("y ~ .", data, weights="1/x").slope
        == fitline.fit("y ~ x", data, weights=1 / np.arange(1, 5)).slope
    )


def test_rows_give_their_offsets_and_trials():
    data = {
        "y": [1, 2, 3, 4],
        "t": [1, 2, None, 4],
        "z": [1, 1, 1, 2],
        "n": [5, None, 7, 8],
        "x": [3, 1, 2, 5],
    }
    options = checked("fit", {})
    options.given = {"exposure": "t", "trials": "n"}
    source, design = model_frame("y ~ . - z + offset(z)", data, None, options, takes=["offset"])
    assert design.plan.text == "y ~ x + offset(z) + offset(log(t))"
    assert design.plan.input_columns == ("x", "z", "t")
    for response, used in ((True, [0, 3]), (False, [0, 1, 3])):
        rows = Reading.of(source, design, response=response).fold(lambda rows: rows, None)
        assert np.flatnonzero(rows.used()).tolist() == used
        np.testing.assert_allclose(rows.offset[used], (np.log([1, 2, 1, 4]) + data["z"])[used])
        assert not response or rows.trials[used].tolist() == [5, 8]
    source, design = model_frame("y ~ x", data | {"t": [1, 1, 0, 1]}, None, options, takes=["offset"])
    with pytest.raises(DataError, match="infinite in row 2"):
        Reading.of(source, design).fold(lambda rows: rows, None)
