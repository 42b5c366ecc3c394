"""Undoing the arithmetic on one column."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

from fitline.formula import bind, parse
from fitline.formula.inverse import inverse_of


def expression(text):
    return bind(parse(f"{text} ~ 1"), ["x", "z"], lambda name: "number").response


@pytest.mark.parametrize(
    "text",
    [
        *("x", "log(x)", "log2(x)", "log10(x + 1)", "log1p(x)", "exp(-x / 3)", "sqrt(2 * x)", "I(1 / x)"),
        *("I(5 - x)", "I((x - 2)^3)", "I(x^-1)", "I(x^(1/3))", "I(x^-0.5)", "I(0.5^x)", "I(-2 / (x - 3))"),
        *("I((x^0.3 - 1) / 0.3)", "I(1000 / (273.15 + x))", "I(log(x) / log(3))"),
    ],
)
def test_the_inverse_gives_the_column_back(text):
    x, forward = np.array([0.25, 1.0, 7.5, nan]), expression(text)
    values, *ends = (forward.evaluate(lambda _, own=own: own) for own in (x, 0.9 * x, 1.1 * x))
    inverse = inverse_of(forward)
    assert_allclose(inverse(values), x, rtol=1e-12)
    assert_allclose(inverse.with_interval(values, *np.sort(ends, axis=0)), [x, 0.9 * x, 1.1 * x], rtol=1e-12)


@pytest.mark.parametrize(
    "text", ["abs(x)", "sin(x)", "I(x^2)", "I(x^-2)", "I(x / z)", "I(x + log(x))", "I(0 * x)", "I(1^x)"]
)
def test_an_expression_that_loses_the_column_has_no_inverse(text):
    assert inverse_of(expression(text)) is None


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        ("sqrt(x)", (1, -2, 3), (1, 0, 9)),
        ("sqrt(x)", (-1, -2, 3), (nan, 0, 9)),
        ("sqrt(x)", (-2, -3, -1), (nan, nan, nan)),
        ("I(1 / x)", (1, -1, 2), (1, 0.5, inf)),
        ("I(1 / x)", (-1, -2, 1), (-1, -inf, -0.5)),
        ("I(-1 / x)", (1, -1, 2), (-1, -inf, -0.5)),
        ("log(x)", (0, -inf, inf), (1, 0, inf)),
    ],
)
def test_an_interval_is_cut_to_what_the_expression_can_give(text, given, expected):
    assert_allclose(inverse_of(expression(text)).with_interval(*np.array(given, float)), expected)
