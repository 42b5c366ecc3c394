"""What the rows cannot estimate is NaN, and a window that would not be the one meant is refused."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from many_checks import assert_equals_fit

import fitline
from fitline import fit_groups, fit_many, fit_rolling


def wages(n=240):
    random = np.random.default_rng(0)
    person, year = np.arange(n) % 6, np.arange(n) // 6 % 4
    return pl.DataFrame({
        "region": np.arange(n) // 120, "person": person, "year": year,
        "educ": np.array([9.1, 12, 12, 16, 11, 14])[person],
        "treated": 1.0 * (person < 2), "x": random.normal(size=n), "y": random.normal(size=n),
    })  # fmt: skip


@pytest.mark.parametrize(
    "right",
    [
        "educ + treated + x + C(person)",
        "educ * x + C(person)",
        "treated:C(year, base=1) + C(person) + C(year)",
    ],
)
def test_the_column_left_out_is_that_of_fit(right):
    data, formula = wages(), f"y ~ {right}"
    rows = [
        (fit_groups(formula, data, by="region").row(1, named=True), data[120:]),
        (fit_many(f"~ {right}", data, responses=["y"]).row(0, named=True), data),
        (fit_rolling(formula, data, window=48).row(100, named=True), data[53:101]),
    ]
    for row, own in rows:
        assert_equals_fit(row, formula, own)
        assert np.isnan(row["coef_educ" if "educ" in right else "coef_treated:year[1]"])
        assert np.isfinite(row["coef_person[5]"])


def test_a_term_absorbed_by_a_factor_goes_even_where_levels_are_lacking():
    table = fit_groups("y ~ educ + x + C(person)", wages(), by=wages()["person"] // 3)
    assert table["status"].to_list() == ["missing level", "no baseline"]
    assert table["coef_educ"].is_nan().all()
    assert table["coef_x"].is_finite().all()


@pytest.mark.parametrize(
    "options", [{}, {"weights": np.full(12, 1e-30)}, {"half_life": 9}, {"intercept": False}]
)
def test_a_forecast_off_the_plane_is_nan(options):
    x = np.array([3, 1, 4, 1.5, 9, 2.6, 5, 3.5, 8, 9.7, 7, 2])
    z = np.where(np.arange(12) == 9, 0.5, x / 10)
    table = fit_rolling(np.column_stack([x, z]), 2 * x, window=6, forecast=True, **options)
    assert table["status"].to_list()[5:10] == ["collinear"] * 4 + ["ok"]
    np.testing.assert_allclose(table["forecast"][6:], np.where(np.arange(12) == 9, np.nan, 2 * x)[6:])


def test_a_predictor_that_first_moves_cannot_be_forecast():
    data = {"x": [1, 2, 4, 3, 5, 6], "crisis": [0, 0, 0, 0, 0, 1], "y": [2, 4, 8, 6, 10, 0]}
    np.testing.assert_array_equal(
        fit_rolling("y ~ x + crisis", data, window=4, forecast=True)["forecast"][4:], [10, np.nan]
    )


NOISE = np.random.default_rng(0).normal(size=(2, 400))
DAYS = pl.date_range(dt.date(2002, 1, 1), dt.date(2003, 2, 4), eager=True)


@pytest.mark.parametrize(
    "codes",
    [
        197001 + np.arange(400) // 12 * 100 + np.arange(400) % 12,
        197001.0 + np.arange(400) // 52 * 100 + np.arange(400) % 52,
        19001 + np.arange(400) // 4 * 10 + np.arange(400) % 4,
        *(DAYS.cast(pl.Datetime).dt.strftime(form).cast(int) for form in ("%Y%m%d", "%Y%j", "%Y%m%d%H%M")),
    ],
)
def test_codes_for_dates_are_not_measured(codes):
    for option in ("window", "half_life"):
        with pytest.raises(fitline.DataError, match="codes for dates"):
            fit_rolling(*NOISE, on=codes, **{option: 60})
    assert fit_rolling(*NOISE, on=codes)["n"][-1] == 400


@pytest.mark.parametrize("first", [1900, 20_000, 200_150, 20_021_200, 1_801_010_100])
def test_plain_numbers_are_not_taken_for_codes(first):
    assert fit_rolling(*NOISE, on=first + np.arange(400), window=60)["n"][-1] == 60


@pytest.mark.parametrize("steps", [3, 7, 10])
@pytest.mark.parametrize(
    "times",
    [
        np.arange(400) / 10,
        np.arange(400) * 0.1 - 20,
        np.full(400, 0.1).cumsum(),
        1.7e9 + np.arange(400) / 10,
        np.float32(np.arange(400) / 10),
    ],
)
def test_decimal_steps_give_even_windows(times, steps):
    assert set(fit_rolling(*NOISE, on=times, window=steps / 10)["n"][steps:]) == {steps}
    assert set(fit_rolling(*NOISE, on=times, window=steps / 10 + 0.01)["n"][steps:]) == {steps + 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": DAYS, "window": "12m"}, "is in minutes"),
        ({"on": DAYS.gather(np.arange(400) // 10), "window": "12m"}, "is in minutes"),
        ({"on": DAYS, "half_life": "6m"}, "is in minutes"),
        ({"on": DAYS, "window": "2d"}, "never holds more than 2 row"),
        ({"on": DAYS, "window": "30d", "min_rows": 60}, "a fit needs 60"),
        ({"on": np.arange(400) * 100, "window": 60}, "never holds more than 1 row"),
        ({"window": 1}, "a fit needs 2"),
    ],
)
def test_a_window_too_short_for_any_fit_is_refused(options, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fit_rolling(*NOISE, **options)
