import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitline
from fitline import FitlineError

X, Y = np.array([1.0, 2, 4, 5, 8]), np.array([2.0, 1, 5, 4, 9])
SUMS = {"n": 5, "sum_x": 20, "sum_y": 21, "sum_xx": 110, "sum_xy": 116, "sum_yy": 127}
SUMMARY = {"n": 20, "mean_x": 10, "mean_y": 50, "sd_x": 2, "sd_y": 8, "r": 0.5}


def summarised(ddof):
    sds = {"sd_x": X.std(ddof=ddof), "sd_y": Y.std(ddof=ddof)}
    return fitline.from_summary(n=5, mean_x=4, mean_y=4.2, **sds, r=np.corrcoef(X, Y)[0, 1], ddof=ddof)


def test_figures_give_the_fit_of_their_rows(tmp_path):
    expected = stats.linregress(X, Y)
    fitline.from_sums(**SUMS).save(tmp_path / "m.json")
    for m in (summarised(0), summarised(1), fitline.from_sums(**SUMS), fitline.load(tmp_path / "m.json")):
        assert_allclose(m.coef, [expected.intercept, expected.slope], rtol=1e-12)
        assert_allclose([m.stderr[1], m.p[1], m.r], [expected.stderr, expected.pvalue, expected.rvalue])
        assert m.digits >= 13
        assert not m.predict_interval(99)["extrapolated"][0]


def test_figures_can_be_updated_with_rows():
    expected = stats.linregress([*X, 30, 7], [*Y, 2, 2])
    assert_allclose(
        fitline.from_sums(**SUMS).update([30, 7], [2, 2]).coef, [expected.intercept, expected.slope]
    )


@pytest.mark.parametrize(("mean", "unit"), [(1.7e15, 1), (0, 1e200), (0, 1e-200)])
def test_far_and_extreme_figures(mean, unit):
    m = fitline.from_summary(n=20, mean_x=mean, mean_y=0, sd_x=2 * unit, sd_y=8 * unit, r=0.5)
    assert_allclose([m.slope, m.r, m.sigma / unit], [2, 0.5, math.sqrt(64 * 0.75 * 19 / 18)], rtol=1e-14)


def test_a_perfect_line_survives_rounding():
    x = np.arange(1, 8) / 7
    y = 0.1 + 0.3 * x
    m = fitline.from_sums(n=7, sum_x=x.sum(), sum_y=y.sum(), sum_xx=x @ x, sum_xy=x @ y, sum_yy=y @ y)
    assert_allclose([*m.coef, m.r], [0.1, 0.3, 1], rtol=1e-12)
    assert fitline.from_summary(**SUMMARY | {"r": -1}).sse == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"r": 1.01}, "between -1 and 1"),
        ({"sd_y": -1}, "sd_y is -1"),
        ({"sd_x": 0}, "does not vary"),
        ({"n": 1}, "at least 2"),
        ({"n": 4.5}, "whole number"),
        ({"n": 2}, "must be 1 or -1"),
        ({"mean_x": math.nan}, "mean_x must be a finite number"),
        ({"ddof": 2}, "ddof"),
    ],
)
def test_impossible_summaries_are_refused(change, cause):
    with pytest.raises(FitlineError, match=cause):
        fitline.from_summary(**SUMMARY | change)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sum_xx": 30}, "variance negative"),
        ({"sum_xy": 200}, "outside -1 to 1"),
        ({"sum_xx": 80}, "not vary"),
    ],
)
def test_impossible_sums_are_refused(change, cause):
    with pytest.raises(FitlineError, match=cause):
        fitline.from_sums(**SUMS | change)
