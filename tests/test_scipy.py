import warnings

import numpy as np
import pytest
from scipy import stats

from fitline.scipy import linregress

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 12, 3))
GAP = np.where(np.arange(12) == 4, np.nan, Y[:, 0])


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        (X[:, 0], Y[:, 0], {}),
        (X[:, 0].tolist(), Y[:, 1].tolist(), {"alternative": "less"}),
        (X[:, 0], Y[:, 1], {"alternative": "greater"}),
        (X[:, 0], GAP, {}),
        (X[:, 0], GAP, {"nan_policy": "omit"}),
        (X[:, 0], np.ma.masked_invalid(GAP), {}),
        (X, Y, {}),
        (X[:, :1], Y, {"keepdims": True}),
        (X, Y, {"axis": 1}),
        (X, Y, {"axis": None}),
        ([1, 2], [3, 5], {}),
        ([1, 2, np.nan], [np.nan, 1, 2], {}),
        ([1], [2], {}),
        ([], [], {}),
    ],
)
def test_matches_scipy(x, y, options):
    with warnings.catch_warnings(action="ignore"):
        expected = stats.linregress(x, y, **options)
    found = linregress(x, y, **options)
    assert (len(found), found._fields) == (5, expected._fields)
    for name in (*expected._fields, "intercept_stderr"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9, strict=True)


@pytest.mark.parametrize(
    ("x", "y", "options", "words"),
    [
        ([1, 2, 3], [1, 2], {}, "length"),
        (X[:, 0], GAP, {"nan_policy": "raise"}, "missing"),
        ([1, 2, 3], [1, 2, 4], {"alternative": "both"}, "alternative"),
    ],
)
def test_refusals_are_value_errors(x, y, options, words):
    with pytest.raises(ValueError, match=words):
        linregress(x, y, **options)


@pytest.mark.parametrize("x", [np.ones(12), np.column_stack([X[:, :2], np.ones(12)])])
def test_a_constant_x_is_refused_or_nan_as_in_the_installed_scipy(x):
    y = Y if x.ndim == 2 else Y[:, 0]
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = stats.linregress(x, y)
    except ValueError:
        with pytest.raises(ValueError, match="does not vary"):
            linregress(x, y)
    else:
        np.testing.assert_allclose(linregress(x, y), expected, rtol=1e-9)
