import numpy as np
import pytest

from fitline.formula.binding import bind_phrase
from fitline.formula.compiler import FUNCTIONS
from fitline.formula.derivative import is_linear, value_and_gradient


def expression(text):
    return bind_phrase(text, ["a", "b", "x", "g"], lambda name: "text" if name == "g" else "number")


@pytest.mark.parametrize(
    "text",
    [
        "a * x / (b + x) - a",
        "-(x / a)^b",
        "a^2 + b^x",
        "b * (x > a) * (x - a)",
        *(f"b * {function}(a * x)" for function in FUNCTIONS),
    ],
)
def test_derivatives_agree_with_central_differences(text):
    point, formula = {"a": 0.7, "b": 1.3, "x": np.array([0.4, 1.1])}, expression(text)
    value, gradient = value_and_gradient(formula, point.get, list(point))
    assert value == pytest.approx(formula.evaluate(point.get), rel=1e-15)
    for name, slope in zip(point, gradient, strict=True):
        above, below = (formula.evaluate((point | {name: point[name] + h}).get) for h in (1e-6, -1e-6))
        assert np.broadcast_to(slope, 2) == pytest.approx((above - below) / 2e-6, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("power", [-2.5, -0.5, 0.5, 1.0, 2.5])
@pytest.mark.parametrize(
    "text", ["1 / (1 + (x/a)^b)", "1 / (1 + (a/x)^b)", "1 / (1 + exp(b * (log(x) - a)))"]
)
def test_at_a_dose_of_zero_the_slopes_are_their_limits(text, power):
    point = {"a": 2.0, "b": power, "x": np.zeros(1)}
    value, gradient = value_and_gradient(expression(text), point.get, ["a", "b"])
    assert value[0] in (0, 1)
    assert np.ravel(gradient).tolist() == [0, 0]


def test_the_slope_of_a_power_at_zero():
    slopes = value_and_gradient(expression("x^b"), {"x": 0.0, "b": np.array([0.5, 1, 2])}.get, ["x"])[1]
    assert slopes[0].tolist() == [np.inf, 1, 0]


def test_linearity_is_read_off_the_expression():
    assert is_linear(expression("a + (b - a) / (1 + x)"), ["a", "b"])
    assert is_linear(expression("a * exp(b * x)"), ["a"])
    assert not is_linear(expression("a * b * x"), ["a", "b"])
    assert not is_linear(expression("x / a"), ["a"])


def test_a_level_is_a_constant():
    point = {"a": 2.0, "x": np.array([3.0, 4.0])}
    value, (slope,) = value_and_gradient(
        expression('a * x * (g == "u")'), point.get, ["a"], lambda column, level: np.array([1.0, 0.0])
    )
    assert (value.tolist(), slope.tolist()) == ([6, 0], [3, 0])
