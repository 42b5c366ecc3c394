import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import ANSWERS, table
from scipy import stats

import fitline
from fitline import DataError, FitlineError, FitlineWarning

CARS = table("cars_calibration")
WEIGHTS = 1 + np.arange(50) % 3


@pytest.fixture(scope="module")
def cars():
    return fitline.fit("dist ~ speed", CARS)


def test_reverse_is_the_fit_of_x_on_y(cars):
    expected = stats.linregress(CARS.dist, CARS.speed)
    for back in (cars.reverse(), pickle.loads(pickle.dumps(cars)).reverse()):
        assert back.formula == "speed ~ dist"
        assert_allclose(back.coef, [expected.intercept, expected.slope], rtol=1e-13)
        assert_allclose(back.stderr, [expected.intercept_stderr, expected.stderr], rtol=1e-12)
        assert round(back.predict(100)[0], 1) == 24.8
    assert_allclose(cars.reverse().residuals(), CARS.speed - expected.intercept - expected.slope * CARS.dist)


@pytest.mark.parametrize(
    ("formula", "back", "options"),
    [
        ("log(dist) ~ speed", "speed ~ log(dist)", {"weights": WEIGHTS}),
        ("dist ~ 0 + speed", "speed ~ 0 + dist", {"counts": WEIGHTS}),
        ("I(dist^2) ~ speed", "speed ~ I(dist^2)", {}),
        ("dist ~ speed", "speed ~ dist", {"cov": "HC3"}),
        ("dist ~ speed", "speed ~ dist", {"cov": "HAC", "lags": 7}),
        ("dist ~ speed", "speed ~ dist", {"cluster": np.arange(50) // 5}),
    ],
)
def test_reverse_keeps_the_options(formula, back, options):
    found, expected = fitline.fit(formula, CARS, **options).reverse(), fitline.fit(back, CARS, **options)
    assert_allclose([found.coef, found.stderr], [expected.coef, expected.stderr], rtol=1e-12)


def test_reverse_with_robust_errors_needs_the_rows():
    m = fitline.fit("dist ~ speed", CARS, cov="HC1")
    with pytest.raises(FitlineError, match="data="):
        m.detach().reverse()
    assert_allclose(m.detach().reverse(data=CARS).stderr, m.reverse().stderr)


@pytest.mark.parametrize("verb", ["reverse()", "deming()", "mse_of(1, 0)"])
@pytest.mark.parametrize(
    ("options", "cause"), [({"degree": 2}, "one predictor"), ({"ridge": 1.0}, "ridge penalty")]
)
def test_other_fits_are_refused(verb, options, cause):
    m = fitline.fit("dist ~ speed", CARS, **options)
    with pytest.raises(FitlineError, match=cause):
        eval(f"m.{verb}", {"m": m})


@pytest.mark.parametrize("name", ["cars_calibration", "mtcars_calibration"])
def test_calibration_agrees_with_r(name):
    case = ANSWERS[name]
    m, answers = fitline.fit(case["formula"], table(case)).detach(), case["answers"]
    for replicates, interval in ((1, "interval"), (math.inf, "mean_interval")):
        found = m.calibrate(answers["y0"], replicates=replicates).row(0)[:3]
        assert_allclose(found, [answers["x"], *answers[interval]], rtol=1e-11)


@pytest.mark.parametrize(
    "options", [{"cov": "HC3"}, {"intercept": False}, {"weights": WEIGHTS * 1e40}, {"counts": WEIGHTS}]
)
def test_calibration_limits_are_where_the_band_crosses_the_reading(options):
    m = fitline.fit("dist ~ speed", CARS, **options)
    weight = 2e40 if "weights" in options else None
    x, lower, upper, _ = m.calibrate(60, level=0.9, weights=weight).row(0)
    band = m.predict_interval([x, lower, upper], level=0.9, weights=weight)
    assert_allclose([band["fit"][0], band["upper"][1], band["lower"][2]], 60, rtol=1e-12)


def test_replicates_act_as_a_weight(cars):
    assert_allclose(cars.calibrate(60, replicates=4).row(0), cars.calibrate(60, weights=4).row(0))


def test_calibration_follows_its_input(cars):
    found = cars.calibrate(pd.DataFrame({"dist": [100, None], "other": 1}, index=["a", "b"]))
    assert list(found.index) == ["a", "b"]
    assert found.iloc[:, :3].loc["a"].round(1).tolist() == [29.9, 21.8, 39.3]
    assert found.iloc[:, :3].loc["b"].isna().all()
    assert cars.calibrate(np.array([100.0]))["x"][0] == found.x["a"]


def test_a_reading_is_transformed_like_the_response():
    m = fitline.fit("log(dist) ~ speed", CARS)
    assert_allclose(m.predict(m.calibrate(40)["x"]), math.log(40))


@pytest.mark.parametrize(("origin", "unit"), [(1.7e12, 1.0), (0.0, 1e-200), (0.0, 1e200)])
def test_origins_and_units_change_nothing(cars, origin, unit):
    m = fitline.fit(origin + CARS.speed * unit, CARS.dist * unit)
    found = (np.array(m.calibrate(100 * unit).row(0)[:3]) - origin) / unit
    assert_allclose(found, cars.calibrate(100).row(0)[:3], rtol=1e-12, atol=np.spacing(origin))
    assert_allclose(
        [m.deming().slope, m.deming().slope_stderr], [5.953501, cars.deming().slope_stderr], rtol=1e-6
    )
    assert_allclose(m.reverse().slope, cars.reverse().slope, rtol=1e-13)


def test_a_weak_slope_has_no_finite_interval():
    with pytest.warns(FitlineWarning, match="no finite interval"):
        found = fitline.fit([1, 2, 3, 4], [1, 3, 1, 3]).calibrate(2).row(0)
    assert found == (2.5, -math.inf, math.inf, False)


def test_bad_calibrations_are_refused(cars):
    with pytest.raises(FitlineError, match="flat"):
        fitline.fit([1, 2, 3], [1, 2, 1]).calibrate(1)
    with pytest.raises(FitlineError, match="weights="):
        fitline.fit("dist ~ speed", CARS, weights=WEIGHTS).calibrate(1)
    with pytest.raises(FitlineError, match="replicates"):
        cars.calibrate(1, replicates=0)
    with pytest.raises(DataError, match="'dist' is infinite"):
        cars.calibrate([1, math.inf])


@pytest.mark.parametrize("name", ["cars_deming", "mtcars_deming"])
def test_deming_agrees_with_r(name):
    case = ANSWERS[name]
    m = fitline.fit(case["formula"], table(case))
    for expected in case["answers"]:
        found = m.deming(expected["ratio"])
        assert_allclose([getattr(found, key) for key in expected], list(expected.values()), rtol=1e-10)
        reach = stats.t.ppf(0.975, m.n - 2) * expected["slope_stderr"]
        assert_allclose([found.slope_lower, found.slope_upper], expected["slope"] + np.array([-reach, reach]))


def test_deming_lies_between_the_two_lines(cars):
    assert_allclose(
        [cars.deming(1e300).slope, cars.deming(1e-300).slope], [cars.slope, 1 / cars.reverse().slope]
    )


def test_deming_counts_are_repeated_rows():
    counted = fitline.fit("dist ~ speed", CARS, counts=WEIGHTS).deming()
    repeated = fitline.fit("dist ~ speed", CARS.loc[CARS.index.repeat(WEIGHTS)]).deming()
    assert_allclose(list(vars(counted).values())[2:], list(vars(repeated).values())[2:], rtol=1e-10)


def test_deming_without_its_rows(cars):
    assert math.isnan(cars.detach().deming().slope_stderr)
    assert "data=" in str(cars.detach().deming())
    assert cars.detach().deming(data=CARS) == cars.deming()
    assert str(cars.deming()).startswith("dist = -48.7039 + 5.9535 speed")
    with pytest.raises(DataError, match="very rows"):
        cars.deming(data=CARS.assign(dist=CARS.dist + 1))


def test_bad_deming_lines_are_refused(cars):
    for ratio in (0, -1, math.nan, "1"):
        with pytest.raises(FitlineError, match="ratio"):
            cars.deming(ratio)
    with pytest.raises(FitlineError, match="vertical"):
        fitline.fit([1, 2, 3], [1, 9, 1]).deming()


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("origin", [0, 10**12])
def test_the_parts_of_a_lines_error_add_up(weights, origin):
    x, y, intercept = (CARS.speed + origin).tolist(), CARS.dist.tolist(), -4 * origin - 10
    m = fitline.fit(x, y, weights=weights)
    each = [1] * 50 if weights is None else weights.tolist()
    expected = Fraction(sum(w * (b - intercept - 4 * a) ** 2 for a, b, w in zip(x, y, each, strict=True)), 50)
    split = m.mse_of(4, intercept)
    assert_allclose([split.total, split.floor], [float(expected), m.mse], rtol=1e-14)
    assert split.total == split.floor + split.from_slope + split.from_intercept


def test_the_split_by_hand():
    split = fitline.fit([0, 2, 0, 2], [0, 2, 2, 4]).mse_of(3, 2)
    assert (split.floor, split.from_slope, split.from_intercept, split.total) == (1, 4, 9, 14)
    assert "64.3%" in str(split)
    with pytest.raises(FitlineError, match="intercept"):
        fitline.fit([1, 2], [1, 3], intercept=False).mse_of(1, 0)
