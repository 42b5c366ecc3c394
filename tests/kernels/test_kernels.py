"""The kernels against exact fractions, compiled and not. `test_processors.py` reruns these for other processors."""

from fractions import Fraction

import numpy as np
import pytest
from rational import assert_promise, design, exact_fit, fractions

import fitline
from fitline.kernels import matrices, solve
from fitline.kernels.program import NEVER_SHIFT, input_table, write_program
from fitline.kernels.sums import sum_products


@pytest.fixture(params=["always", "never"], autouse=True)
def mode(request, jit_mode):
    jit_mode(request.param)


def value(pair):
    return Fraction(pair[0]) + Fraction(pair[1])


@pytest.mark.parametrize("n", [1, 7, 8, 9, 256, 257, 1100])
@pytest.mark.parametrize("weighted", [False, True])
def test_sums_are_within_their_error_bounds(n, weighted):
    rng = np.random.default_rng(n)
    wide = rng.standard_cauchy(size=(n, 2))
    columns = [wide[:, 0], wide[::-1, 1], rng.integers(-(2**62), 2**62, n) >> 3, rng.random(n, "f4")]
    weights = [rng.uniform(0.1, 9, n)] * weighted
    program = write_program([NEVER_SHIFT] * 4, [], range(5), [], 5, 1)
    sums, bounds, _, kept, missing = sum_products(program, input_table(columns + weights), len(weights), n)
    assert (kept, missing) == (n, 0)
    exact = np.array([[Fraction(1)] * n, *map(fractions, columns)])
    products = (exact * fractions(weights[0]) if weighted else exact) @ exact.T
    for i, j in np.ndindex(5, 5):
        assert abs(value(sums[:, i, j]) - products[i, j]) <= bounds[i] * bounds[j]
    assert (bounds**2 < 2e-26 * sums[0].diagonal()).all()


def test_matrix_products_keep_30_digits():
    a, b = np.random.default_rng(0).uniform(1, 2, size=(2, 2, 19, 19)) * np.array([1, 1e-17])[:, None, None]
    exact = np.apply_along_axis(value, 0, a) @ np.apply_along_axis(value, 0, b)
    assert np.abs(np.apply_along_axis(value, 0, matrices.product(a, b)) / exact - 1).max() < 1e-30


def test_a_solve_in_short_calls_is_the_same(monkeypatch):
    x = np.random.default_rng(4).normal(size=(40, 8)) + 1000
    x[:, 3] = 2 * x[:, 1]

    def results():
        with pytest.warns(match="x4"):
            m = fitline.fit(x[:, :7], x[:, 7])
        return [*m.coef, *m.stderr, m.digits, m.r2, *m.cov.ravel()]

    whole = results()
    for module in (solve, matrices):
        monkeypatch.setattr(module, "MOST_PRODUCTS", 100)
    np.testing.assert_array_equal(results(), whole)


def test_a_refined_fit_with_levels_gaps_and_powers_and_its_predictions():
    rng = np.random.default_rng(1)
    x, flag = rng.uniform(2000, 2020, 300), rng.random(300) < 0.5
    y = (x - 2010) ** 3 + flag + 1e-9 * rng.normal(size=300)
    m = fitline.fit("y ~ poly(x, 3) + flag", {"x": [*x, np.nan], "flag": [*flag, True], "y": [*y, 1]})
    columns = [*design(x, 3), fractions(flag)]
    exact = exact_fit(columns, y)
    assert_promise(m, exact)
    residuals = [float(Fraction(seen) - exact.predict(row)) for seen, *row in zip(y, *columns, strict=True)]
    np.testing.assert_allclose(m.residuals(), [*residuals, np.nan], rtol=1e-13)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_long_line_with_surprises_after_its_first_tile(offset):
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=6000) + offset, rng.normal(size=6000)
    x[1200], y[2300], x[3400], y[4500] = 0.1, 1e7, np.nan, np.nan
    m, complete = fitline.fit(x, y), ~np.isnan(x + y)
    assert (m.n, m.n_dropped) == (5998, 2)
    assert_promise(m, exact_fit(design(x[complete]), y[complete]))
    assert m.predict_interval([np.nanmax(x), np.nanmax(x) + 0.01])["extrapolated"].to_list() == [False, True]
    y[5200] = np.inf
    with pytest.raises(fitline.FitlineError, match="infinite in row 5200"):
        fitline.fit(x, y)
